"""The sandbox's Open vSwitch, and what its switches say of themselves."""

import ctypes
import os
import re
import socket
import stat
import struct
import time
from pathlib import Path

from lab.system import PATIENCE, SO_RCVBUFFORCE, LabError, run

HEADER = struct.Struct("!BBHI")
ROLE = struct.Struct("!I4xQ")
OPENFLOW_1_4, HELLO, ROLE_REQUEST, ROLE_REPLY, NO_CHANGE = 5, 0, 24, 25, 0
SYS_PIDFD_GETFD = 438


def start(folder: Path) -> None:
    os.environ.update({f"OVS_{kind}DIR": str(folder) for kind in ("RUN", "DB", "LOG")})
    daemon = ["--pidfile", "--detach", "--log-file", "-vconsole:off", "-vsyslog:off"]
    run("ovsdb-tool", "create")
    run("ovsdb-server", f"--remote=punix:{folder}/db.sock", *daemon)
    run("ovs-vsctl", "--no-wait", "init")
    run("ovs-vswitchd", *daemon)


def datapath() -> str:
    """Mininet's name for the datapath that this machine has."""
    return "kernel" if Path("/sys/module/openvswitch").exists() else "user"


def deepen_port_queues() -> None:
    """Makes a stall of ovs-vswitchd show as a gap, rather than as loss on a running flow.

    The userspace datapath reads each port through a socket that holds about 250 frames. It has
    no setting for that, and the default is the whole machine's, so this borrows the sockets.
    """
    pid = int(Path(os.environ["OVS_RUNDIR"], "ovs-vswitchd.pid").read_text())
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


def set_controllers(switch: str, targets: list[str], dscp: int) -> None:
    command = ["ovs-vsctl"]
    for index, target in enumerate(targets):
        # By default a switch waits up to 8 s before it dials a restarted controller.
        command += ["--", f"--id=@c{index}", "create", "Controller", f'target="{target}"']
        command += ["max_backoff=1000", f"other_config:dscp={dscp}"]
    rows = ",".join(f"@c{index}" for index in range(len(targets)))
    run(*command, "--", "set", "Bridge", switch, f"controller=[{rows}]")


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
