"""A real keepalived on a host of the ground's network."""

import subprocess
from pathlib import Path

from lab import namespaces, netns
from lab.station.lan import INTERFACE, Host
from lab.system import PATIENCE

PACKAGE_OF_PROGRAM = {"keepalived": "keepalived"}


class Keepalived:
    """All but `settings`, which are lines of its instance, is at keepalived's default."""

    def __init__(
        self, host: Host, vip: str, vrid: int, *settings: str, logs: Path = namespaces.SCRATCH
    ) -> None:
        self.host = host
        self.log = logs / f"keepalived-{host.name}.log"
        self._files = namespaces.SCRATCH / f"keepalived-{host.name}"
        lines = [f"interface {INTERFACE}", f"virtual_router_id {vrid}", *settings]
        lines += ["virtual_ipaddress {", f"{vip}/24", "}"]
        text = "\n".join(["vrrp_instance ground {", *lines, "}\n"])
        self._files.with_suffix(".conf").write_text(text)

    def start(self) -> None:
        command = ["keepalived", "--dont-fork", "--log-console", "--no-syslog", "--vrrp"]
        command += [f"--use-file={self._files}.conf", f"--pid={self._files}.pid"]
        command += [f"--vrrp_pid={self._files}-vrrp.pid"]
        with self.log.open("a") as log:
            self._process = subprocess.Popen(
                [*netns.prefix(self.host.namespace), *command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def stop(self) -> None:
        self._process.terminate()
        self._process.wait(PATIENCE)
