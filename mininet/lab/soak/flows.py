"""Running flows and new ones over every link, and a foreign flow on every switch."""

import contextlib
import time
from collections.abc import Callable, Iterator
from itertools import pairwise

from lab import drill, ovs, traffic
from lab.fleet import Fleet
from lab.soak.promises import Broken, Promise
from lab.soak.report import Round
from lab.system import PATIENCE, NotYet, require, wait_for

SWITCHES = 5
# On that ring each is the only shortest way between its ends, and no two share a link.
PATHS = [["s2", "s3", "s4"], ["s5", "s1", "s2"], ["s4", "s5"], ["s1", "s3"]]
INTERVAL = 0.01
# It should take 3 s, and 2 ms more for each flow of the path's first switch.
SECONDS_TO_MOVE_BACK = 15
# These bits of a flow's cookie count the links that are left of its path.
COST_IN_COOKIE = 0x3FF


class Flows:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        ends = [(fleet.net[_host(path[0])], fleet.net[_host(path[-1])]) for path in PATHS]
        self.traffic = traffic.Traffic(ends, INTERVAL)
        self._paths = dict(zip(self.traffic.pairs, PATHS, strict=True))
        self.traffic.announce_to(fleet.nodes)
        drill.add_foreign_flows(fleet.switches)
        self._foreign = [ovs.FlowSnapshot(it, drill.FOREIGN_MATCH) for it in fleet.switches]
        self._steps = {pair: self._await_path(pair) for pair in self._paths}
        self._excused: dict[traffic.Pair, tuple[float, float]] = {}
        self._detours: dict[traffic.Pair, str] = {}

    @contextlib.contextmanager
    def flowing(self) -> Iterator[None]:
        self._excused = {}
        for switch in self._fleet.switches:
            for match in (traffic.NEW_FLOWS_MATCH, *(it.running_match for it in self._detours)):
                ovs.ofctl("del-flows", switch, match)
        self._steps |= {pair: self._await_path(pair) for pair in self._detours}
        self._detours = {}
        with self.traffic.flowing():
            yield
        self.traffic.await_last_packets()

    @contextlib.contextmanager
    def changing(self, changes: Callable[[list[str]], bool]) -> Iterator[None]:
        """Those paths may lose packets within. Afterwards they lose none as they move back."""
        changed = [pair for pair, path in self._paths.items() if changes(path)]
        began = time.time()
        self._excused = dict.fromkeys(changed, (began, float("inf")))
        # So that nothing which was sent earlier is still on its way.
        self._await_delivery()
        yield
        self._await_delivery()
        self._excused = dict.fromkeys(changed, (began, time.time()))
        # The hosts of a switch that had no master are forgotten, and the receivers never speak.
        self.traffic.announce_to(self._fleet.nodes)
        for pair in changed:
            try:
                self._steps[pair] = self._await_path(pair, SECONDS_TO_MOVE_BACK)
            except NotYet as error:
                self._detours[pair] = str(error)

    def count(self, result: Round) -> None:
        result.detours = list(self._detours.values())
        for pair in self._paths:
            result.sent += len(pair.sent_at)
            result.new_lost += len(pair.sent_at) - len(pair.new.arrivals)
            result.running_lost += len(self._unexcused_losses(pair))
            result.lost_on_changed_paths += len(pair.sent_at) - len(pair.running.arrivals)
        result.lost_on_changed_paths -= result.running_lost

    def check_hitless(self) -> None:
        for pair, path in self._paths.items():
            if lost := self._unexcused_losses(pair):
                first = time.strftime("%T", time.gmtime(lost[0])) + f"{lost[0] % 1:.3f}"[1:]
                sign = f"{'-'.join(path)} lost {len(lost)} packets, from {first} UTC"
                raise Broken(Promise.HITLESS, sign)

    def check_none_cleared(self) -> None:
        steps = [it for pair in self._paths.keys() - self._excused for it in self._steps[pair]]
        cleared = [flow for snapshot in self._foreign + steps for flow in snapshot.cleared()]
        Promise.HITLESS.check(not cleared, f"these flows were cleared: {cleared}")

    def check_none_doubled(self) -> None:
        for pair in self._paths.keys() - self._excused:
            twice = pair.new.duplicates + pair.running.duplicates
            Promise.NO_STORM.check(not twice, f"{twice} came twice on {self._paths[pair]}")

    def _await_delivery(self) -> None:
        with Promise.ALWAYS_A_MASTER.at_stake():
            self.traffic.await_delivery()

    def _unexcused_losses(self, pair: traffic.Pair) -> list[float]:
        """When each was sent."""
        start, end = self._excused.get(pair, (0, 0))
        lost = (at for number, at in pair.sent_at.items() if number not in pair.running.arrivals)
        return [at for at in lost if not start <= at <= end]

    def _await_path(self, pair: traffic.Pair, patience: float = PATIENCE) -> list[ovs.FlowSnapshot]:
        path, port = self._paths[pair], self._fleet.port
        steps = {here: f"out_port={port(here, onward)}" for here, onward in pairwise(path)}
        steps[path[-1]] = f"in_port={port(path[-1], path[-2])}"
        # A detour may leave by the same port, and a move back rewrites the first flow last.
        steps[path[0]] += f",cookie={len(path) - 1}/{COST_IN_COOKIE}"

        def read() -> list[ovs.FlowSnapshot]:
            pair.send_on_running_flow()
            found = [ovs.FlowSnapshot(it, f"{pair.running_match},{steps[it]}") for it in path]
            missing = [snapshot.switch for snapshot in found if not snapshot.ages]
            require(not missing, f"it is not on {missing}")
            return found

        return wait_for(f"a running flow to take {'-'.join(path)}", read, patience, pause=0.2)


def _host(switch: str) -> str:
    return switch.replace("s", "h")
