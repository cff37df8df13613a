"""The soak's schedule, and what each of its faults may rightly change."""

import contextlib
import random
import signal
from collections.abc import Iterator
from dataclasses import dataclass

from lab import chance
from lab.fleet import Fleet
from lab.node import Fault, Node
from lab.partition import partition
from lab.soak.promises import Promise
from lab.system import wait_for

KINDS = [
    *(
        f"{fault}-{role}"
        for fault in ("kill", "stop", "freeze", "partition")
        for role in ("master", "follower")
    ),
    "handover",
    "reload",
    "link-down",
    "detach-switch",
]
# The short ones end while the fleet is still reacting. The longest outlasts its connections.
HOLD_SECONDS = (*(0, 0.1, 0.3, 1, 2, 3) * 3, 12)
# The long ones outlast the audit that comes 2 s after a takeover.
REST_SECONDS = (0, 0.5, 1, 3)
EXIT_STATUS = {Fault.KILL: -signal.SIGKILL, Fault.STOP: 0}


@dataclass(frozen=True)
class Trial:
    """`pick`, from 0 to 1, chooses among whatever nodes or links can be hit by then."""

    kind: str
    pick: float = 0
    hold: float = 0
    rest: float = 0


def schedule(seed: int) -> Iterator[Trial]:
    source = random.Random(seed)
    for kind in chance.in_turn(KINDS, source):
        yield Trial(kind, source.random(), source.choice(HOLD_SECONDS), source.choice(REST_SECONDS))


class Disturbance:
    """A trial, aimed at the fleet as it is. The `spared` node is never restarted."""

    def __init__(self, trial: Trial, fleet: Fleet, master: Node, spared: Node) -> None:
        self._fleet, self._master = fleet, master
        self._fault, _, role = trial.kind.partition("-")
        candidates = fleet.nodes
        if self._fault in EXIT_STATUS:
            candidates = [node for node in candidates if node is not spared]
        if role == "master" and master in candidates:
            candidates = [master]
        elif role in ("master", "follower") or self._fault == "handover":
            candidates = [node for node in candidates if node is not master]
        self.node = candidates[int(trial.pick * len(candidates))]
        self._link = fleet.links[int(trial.pick * len(fleet.links))]
        self._switch = fleet.switch_of(self.node)

        self.hits_master = role == "master" and self.node is master
        self.heir = self.node if self._fault == "handover" else None
        # A switch that is away from its master must be claimed anew.
        self.away = self._switch if self._fault in ("partition", "detach") else None
        self.kind = trial.kind if self.hits_master else trial.kind.replace("master", "follower")
        self.target = {"link": "-".join(self._link), "detach": self._switch}.get(
            self._fault, str(self.node)
        )

    def changes(self, path: list[str]) -> bool:
        if self._fault == "link":
            return set(self._link) <= set(path)
        # Paths avoid a switch that has no master, if they can.
        return self.away in (path[1:-1] if self._fault == "detach" else path)

    @contextlib.contextmanager
    def lasting(self) -> Iterator[None]:
        fleet = self._fleet
        match self._fault:
            case "handover":
                self._master.hand_over(to=self.node.id)
                yield
            case "reload":
                self.node.cli("reload")
                yield
            case "partition":
                with partition(fleet, self.node):
                    yield
            case "link":
                fleet.net.configLinkStatus(*self._link, "down")
                yield
                fleet.net.configLinkStatus(*self._link, "up")
            case "detach":
                fleet.detach_switch(self.node)
                yield
                fleet.attach_switch(self.node)
            case _:
                fault, process = Fault(self._fault), self.node.process
                self.node.suffer(fault)
                yield
                self.node.restore()
                Promise.NO_CRASH.check(
                    process.returncode == EXIT_STATUS.get(fault),
                    f"{self.node} exited with status {process.returncode} at a {fault}",
                )

    def await_heir(self) -> Node:
        """While the master is out: the node that has every switch that it can reach."""
        others = [node for node in self._fleet.nodes if node is not self._master]
        switches = [switch for switch in self._fleet.switches if switch != self.away]
        with Promise.ALWAYS_A_MASTER.at_stake():
            return wait_for("another master", lambda: self._fleet.owner(others, switches))
