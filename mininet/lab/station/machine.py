"""The nodes on the ground's network, and the ways to break a machine of the pair."""

import json
import re
import signal
from enum import StrEnum
from pathlib import Path
from typing import Any

from lab import fleet_file, namespaces
from lab.control import HTTP_PORT, OPENFLOW_PORT, PEER_PORT
from lab.daemon import Daemon, Status
from lab.station.lan import INTERFACE, VIP, Host
from lab.system import require, run, wait_for

FLEET_FILE = namespaces.SCRATCH / "station.toml"
VRID = 51
LEADING = ("becoming-active", "promoting", "active")

Entry = dict[str, Any]


class Fault(StrEnum):
    CUT = "cut"
    KILL = "kill"
    STOP = "stop"
    FREEZE = "freeze"
    SWITCHOVER = "switchover"


SIGNALS = {Fault.KILL: signal.SIGKILL, Fault.STOP: signal.SIGTERM, Fault.FREEZE: signal.SIGSTOP}


class Member(Daemon):
    """A node of the fleet. `table` is its entry in the fleet's file."""

    def __init__(self, number: int, binary: Path, logs: Path) -> None:
        self.host = Host(number)
        http = f"127.0.0.1:{HTTP_PORT}"
        super().__init__(number, binary, FLEET_FILE, logs, self.host.namespace, http)
        self.table: dict[str, Any] = {
            "id": number,
            "openflow": f"0.0.0.0:{OPENFLOW_PORT}",
            "peer": f"{self.host.address}:{PEER_PORT}",
            "http": http,
        }

    def ask(self, *arguments: str) -> str:
        """Runs `greylag station` beside it."""
        return run(*self._greylag, "station", "--http", self.http, *arguments)


class Machine(Member):
    def __init__(self, number: int, binary: Path, logs: Path, state: Path) -> None:
        super().__init__(number, binary, logs)
        self.folder = state / f"machine{number}"
        self.command += ["--state-dir", str(self.folder)]
        self.settings: dict[str, Any] = {"interface": INTERFACE, "vip": f"{VIP}/24", "vrid": VRID}
        self.table["station"] = self.settings
        self.fault: Fault | None = None

    def station(self) -> Status:
        return dict(self.status()["station"])

    def leads(self) -> bool:
        return self.station()["state"] in LEADING

    def await_state(self, *states: str) -> Status:
        def reached() -> Status:
            station = self.station()
            require(station["state"] in states, f"it has {station}")
            return station

        return wait_for(f"{self} to be {' or '.join(states)}", reached)

    def logged_states(self) -> list[str]:
        """Those of all its runs. The log is there to read when the daemon is not."""
        log = self.log.read_text(errors="replace")
        states = re.findall(r"the station is ([a-z-]+): |node \d+ started", log)
        return [state or "negotiating" for state in states]

    def history(self, *filters: str) -> list[Entry]:
        return list(json.loads(self.ask("history", "--json", "--limit=1000000", *filters)))

    def suffer(self, fault: Fault) -> None:
        self.fault = fault
        if fault in SIGNALS:
            self.process.send_signal(SIGNALS[fault])
        elif fault is Fault.CUT:
            self.host.cut()
        else:
            self.ask("switchover")

    def restore(self) -> None:
        if self.fault in (Fault.KILL, Fault.STOP):
            self.await_exit()
            self.start()
        elif self.fault is Fault.FREEZE:
            self.process.send_signal(signal.SIGCONT)
        elif self.fault is Fault.CUT:
            self.host.heal()
        self.fault = None


def write_fleet_file(*members: Member) -> None:
    key = FLEET_FILE.with_name("cluster.key")
    if not key.exists():
        fleet_file.write_new_secret(key)
    nodes = [member.table for member in members]
    fleet_file.write(FLEET_FILE, {"cluster": {"key_file": key.name}, "node": nodes})
