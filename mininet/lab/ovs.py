"""The sandbox's Open vSwitch servers, and what their switches say of themselves."""

import ctypes
import os
import re
import signal
import socket
import stat
import struct
import time
from pathlib import Path

from lab import netns
from lab.system import PATIENCE, SO_RCVBUFFORCE, LabError, run, wait_for

HEADER = struct.Struct("!BBHI")
ROLE = struct.Struct("!I4xQ")
OPENFLOW_1_4, HELLO, ROLE_REQUEST, ROLE_REPLY, NO_CHANGE = 5, 0, 24, 25, 0
SYS_PIDFD_GETFD = 438
DEFAULT_DSCP = 48


def start(folder: Path) -> None:
    os.environ.update({f"OVS_{kind}DIR": str(folder) for kind in ("RUN", "DB", "LOG")})
    Server().start()


def datapath() -> str:
    """Mininet's name for the datapath that this machine has."""
    return "kernel" if Path("/sys/module/openvswitch").exists() else "user"


class Server:
    """A database and an ovs-vswitchd. The one with no name is the one that the tools default to.

    All share one folder, so `ofctl` and `generation` find any switch by its name.
    """

    def __init__(self, name: str = "", namespace: Path = netns.OWN) -> None:
        self._files = f"{os.environ['OVS_RUNDIR']}/{name}"
        self._socket = f"unix:{self._files}db.sock"
        self._namespace = namespace

    def start(self) -> None:
        database = f"{self._files}conf.db"
        run("ovsdb-tool", "create", database)
        run(*self._daemon("ovsdb-server"), database, f"--remote=p{self._socket}")
        self.vsctl("--no-wait", "init")
        self.start_switches()

    def start_switches(self) -> None:
        run(*netns.prefix(self._namespace), *self._daemon("ovs-vswitchd"), self._socket)

    def kill_switches(self) -> None:
        os.kill(self._switches_pid(), signal.SIGKILL)

    def restart_switches(self) -> None:
        process = Path(f"/proc/{self._switches_pid()}")
        self.kill_switches()
        wait_for("ovs-vswitchd to end", lambda: not process.exists())
        self.start_switches()

    def vsctl(self, *arguments: str) -> str:
        return run("ovs-vsctl", f"--db={self._socket}", *arguments)

    def set_controllers(self, switch: str, targets: list[str], dscp: int = DEFAULT_DSCP) -> None:
        command = []
        for index, target in enumerate(targets):
            # By default a switch waits up to 8 s before it dials a restarted controller.
            command += ["--", f"--id=@c{index}", "create", "Controller", f'target="{target}"']
            command += ["max_backoff=1000", f"other_config:dscp={dscp}"]
        rows = ",".join(f"@c{index}" for index in range(len(targets)))
        self.vsctl(*command, "--", "set", "Bridge", switch, f"controller=[{rows}]")

    def add_controller(self, switch: str, target: str) -> None:
        create = ["--id=@c", "create", "Controller", f'target="{target}"', "max_backoff=1000"]
        self.vsctl("--", *create, "--", "add", "Bridge", switch, "controller", "@c")

    def tune_for_measuring(self) -> None:
        # Every flow change rechecks every cached flow, so keep the cache small.
        self.vsctl("set", "Open_vSwitch", ".", "other_config:max-idle=500")
        _deepen_port_queues(self._switches_pid())

    def _daemon(self, program: str) -> list[str]:
        files = [f"--pidfile={self._files}{program}.pid", f"--log-file={self._files}{program}.log"]
        return [program, *files, "--detach", "-vconsole:off", "-vsyslog:off"]

    def _switches_pid(self) -> int:
        return int(Path(f"{self._files}ovs-vswitchd.pid").read_text())


def _deepen_port_queues(pid: int) -> None:
    """Makes a stall of ovs-vswitchd show as a gap, rather than as loss on a running flow.

    The userspace datapath reads each port through a socket that holds about 250 frames. It has
    no setting for that, and the default is the whole machine's, so this borrows the sockets.
    """
    process = os.pidfd_open(pid)
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        copy = ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, process, int(descriptor.name), 0)
        if copy < 0:
            continue
        if not stat.S_ISSOCK(os.fstat(copy).st_mode):
            os.close(copy)
            continue
        with socket.socket(fileno=copy) as port:
            if port.family == socket.AF_PACKET:
                port.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 4 << 20)
    os.close(process)


def ofctl(*arguments: str) -> str:
    return run("ovs-ofctl", "-O", "OpenFlow14", *arguments)


def generation(switch: str) -> int:
    """The generation id that the switch holds. No ovs tool prints it."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as replies:
        connection.settimeout(PATIENCE)
        connection.connect(f"{os.environ['OVS_RUNDIR']}/{switch}.mgmt")
        connection.sendall(
            HEADER.pack(OPENFLOW_1_4, HELLO, HEADER.size, 1)
            + HEADER.pack(OPENFLOW_1_4, ROLE_REQUEST, HEADER.size + ROLE.size, 2)
            + ROLE.pack(NO_CHANGE, 0)
        )
        while header := replies.read(HEADER.size):
            _, kind, length, _ = HEADER.unpack(header)
            body = replies.read(length - HEADER.size)
            if kind == ROLE_REPLY:
                return int(ROLE.unpack(body)[1])
    raise LabError(f"{switch} did not answer a role request")


class FlowSnapshot:
    """Some flows of a switch with their ages, which tell a flow that stayed from one put back."""

    def __init__(self, switch: str, match: str = "") -> None:
        self.switch = switch
        self.match = match
        self.ages = self._read_ages()
        self._taken = time.monotonic()

    def cleared(self) -> list[str]:
        """The flows that have since gone, or been installed anew."""
        # The switch rounds ages to a millisecond.
        elapsed = time.monotonic() - self._taken - 0.01
        now = self._read_ages()
        return [
            f"{self.switch} {flow}"
            for flow, age in self.ages.items()
            if flow not in now or now[flow] < age + elapsed
        ]

    def _read_ages(self) -> dict[str, float]:
        table = ofctl("dump-flows", self.switch, self.match)
        flows = re.findall(r"duration=([\d.]+)s,.* n_bytes=\d+, (.*)", table)
        return {flow: float(age) for age, flow in flows}
