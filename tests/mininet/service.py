"""Stands in for systemd: starts a node as the shipped unit says, and hears its notifications.

It applies the user, the capabilities and the umask, but not the unit's mounts or filters.
"""

import os
import shlex
import shutil
import socket
import subprocess
from collections import defaultdict
from pathlib import Path

from lab import namespaces, netns
from lab.system import PATIENCE

UNIT = Path("/lib/systemd/system/greylag@.service")
DROP_INS = Path("/usr/share/greylag/systemd")


class Service:
    def __init__(self, number, drop_in=None, namespace=netns.OWN):
        self.number = number
        self.log = namespaces.SCRATCH / f"node{number}.log"
        self._namespace = namespace
        self._settings = defaultdict(list)
        for file in [UNIT, DROP_INS / drop_in] if drop_in else [UNIT]:
            text = file.read_text().replace("%i", str(number)).replace("%S", "/var/lib")
            for line in text.splitlines():
                key, _, value = line.partition("=")
                self._settings[key].append(value)

        self._address = namespaces.SCRATCH / f"notify{number}"
        self._address.unlink(missing_ok=True)
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._socket.bind(str(self._address))
        self._address.chmod(0o666)

    def __getitem__(self, key):
        return self._settings[key][-1]

    def start(self, watchdog_seconds=5):
        state = Path("/var/lib", self["StateDirectory"])
        state.mkdir(parents=True, exist_ok=True)
        shutil.chown(state, self["User"], self["Group"])
        state.chmod(int(self["StateDirectoryMode"], 8))
        environment = {
            "PATH": os.defpath,
            "NOTIFY_SOCKET": str(self._address),
            "WATCHDOG_USEC": str(int(watchdog_seconds * 1e6)),
        }
        # The shell's process becomes the node's, so it knows the pid.
        command = ["sh", "-c", f"WATCHDOG_PID=$$ exec {self['ExecStart']}"]
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [*self._confinement(), *command],
                env=environment,
                cwd="/",
                umask=int(self["UMask"], 8),
                stdout=log,
                stderr=log,
            )

    def reload(self):
        """Whether each of the unit's commands succeeded."""
        lines = [
            it.replace("$MAINPID", str(self.process.pid)) for it in self._settings["ExecReload"]
        ]
        commands = ([*self._confinement(), *shlex.split(line)] for line in lines)
        return all(subprocess.run(command, cwd="/").returncode == 0 for command in commands)

    def notifies(self, wanted, within=PATIENCE):
        """Reads up to that notification. False if there are none at all for so many seconds."""
        self._socket.settimeout(within)
        try:
            while wanted not in self._socket.recv(4096).decode().splitlines():
                pass
        except TimeoutError:
            return False
        return True

    def _confinement(self):
        def capabilities(key):
            names = " ".join(self._settings[key]).lower().replace("cap_", "+").split()
            return ",".join(["-all", *names])

        ambient = capabilities("AmbientCapabilities")
        return [
            *netns.prefix(self._namespace),
            *("setpriv", "--no-new-privs", "--init-groups"),
            *(f"--reuid={self['User']}", f"--regid={self['Group']}"),
            *(f"--inh-caps={ambient}", f"--ambient-caps={ambient}"),
            f"--bounding-set={capabilities('CapabilityBoundingSet')}",
        ]
