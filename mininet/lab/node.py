"""A node on the control network, and the ways to break it."""

import signal
from enum import StrEnum
from pathlib import Path

from lab import control, namespaces, netns
from lab.controller import Controller
from lab.daemon import Daemon

TOKEN_FILE = namespaces.SCRATCH / "api.token"


class Fault(StrEnum):
    HANDOVER = "handover"
    STOP = "stop"
    KILL = "kill"
    FREEZE = "freeze"
    ISOLATE = "isolate"
    CUT_PEERS = "cut-peers"
    CUT_SWITCHES = "cut-switches"
    KILL_CONTROLLER = "kill-controller"
    FREEZE_CONTROLLER = "freeze-controller"

    @property
    def removes_node(self) -> bool:
        return self not in (Fault.HANDOVER, Fault.CUT_PEERS)


SIGNALS = {Fault.STOP: signal.SIGTERM, Fault.KILL: signal.SIGKILL, Fault.FREEZE: signal.SIGSTOP}
CONTROLLER_SIGNALS = {
    Fault.KILL_CONTROLLER: signal.SIGKILL,
    Fault.FREEZE_CONTROLLER: signal.SIGSTOP,
}

PLAIN_FAULTS = [fault for fault in Fault if fault not in CONTROLLER_SIGNALS]
RELAY_FAULTS = [*SIGNALS, *CONTROLLER_SIGNALS]


class Node(Daemon):
    def __init__(
        self, number: int, binary: Path, fleet_file: Path, logs: Path, relay: str | None = None
    ) -> None:
        self.address = f"192.0.2.{number}"
        # All switches share one address, so only this mark tells whose a connection is.
        self.switch_dscp = number - 1
        self.fault: Fault | None = None
        namespace, http = f"node{number}", f"{self.address}:{control.HTTP_PORT}"
        control.add_namespace(namespace, self.address)
        super().__init__(number, binary, fleet_file, logs, netns.named(namespace), http)
        self.token_file = TOKEN_FILE
        self.controller = Controller(relay, number, netns.named(namespace), logs) if relay else None

    def hand_over(self, to: int | None = None) -> None:
        heir = [] if to is None else ["--to", str(to)]
        self.cli("handover", *heir)

    def suffer(self, fault: Fault) -> None:
        if fault is Fault.HANDOVER:
            self.hand_over()
            return
        self.fault = fault
        if fault in SIGNALS:
            self.process.send_signal(SIGNALS[fault])
        elif self.controller and fault in CONTROLLER_SIGNALS:
            self.controller.signal(CONTROLLER_SIGNALS[fault])
        else:
            control.cut(
                self.address,
                peers=fault is not Fault.CUT_SWITCHES,
                switches=fault is not Fault.CUT_PEERS,
            )

    def restore(self) -> None:
        if self.fault in (Fault.STOP, Fault.KILL):
            self.await_exit()
            self.start()
        elif self.fault is Fault.FREEZE:
            self.process.send_signal(signal.SIGCONT)
        elif self.controller and self.fault is Fault.KILL_CONTROLLER:
            self.controller.process.wait()
            self.controller.start()
        elif self.controller and self.fault is Fault.FREEZE_CONTROLLER:
            self.controller.signal(signal.SIGCONT)
        else:
            control.cut(self.address, peers=False, switches=False)
        self.fault = None
