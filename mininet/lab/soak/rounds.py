"""One round of the soak: a fault under traffic, its mending, and every check."""

import contextlib
import time
from collections.abc import Iterator
from typing import Any

from lab import mastery
from lab.fleet import Fleet
from lab.node import Node
from lab.soak import priority
from lab.soak.broadcasts import Broadcasts
from lab.soak.faults import Disturbance, Trial
from lab.soak.flows import Flows
from lab.soak.level import Usage
from lab.soak.promises import Broken, Promise
from lab.soak.report import Round
from lab.soak.rules import Rules
from lab.soak.stalls import Stalls
from lab.soak.writers import Writers
from lab.system import LabError

# A master that is out for this long is not brought back until it has been replaced.
SECONDS_TO_REPLACE = 1
# How much of a master's silence one stall must cover to be taken for its cause.
STALLED_SHARE = 0.5


class Soak:
    def __init__(self, fleet: Fleet, spared: Node) -> None:
        self.fleet, self.spared = fleet, spared
        self.master = fleet.settle()
        self.flows, self.rules = Flows(fleet), Rules(fleet)
        self.broadcasts = Broadcasts(fleet.net.hosts)
        self._writers, self._stalls = Writers(), Stalls()
        self._accept(self.master)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with self._stalls.watching(), self.broadcasts.flowing():
            yield

    def round(self, trial: Trial) -> Round:
        fault = Disturbance(trial, self.fleet, self.master, self.spared)
        result = Round(fault.kind, fault.target, time.time(), trial.hold, self.master.id)
        with self.flows.flowing(), self._noting(result):
            with self.flows.changing(fault.changes):
                self._disturb(fault, trial.hold, result)
            time.sleep(trial.rest)
            self._check_calm(result)
            self.rules.check()
            result.new_master = self.master.id
            result.usage = Usage.of(self.spared.process.pid)

        self.flows.count(result)
        for check in (
            self._check_running,
            self.flows.check_hitless,
            self.flows.check_none_cleared,
            self.flows.check_none_doubled,
            self.broadcasts.check,
        ):
            with self._noting(result):
                check()
        result.longest_stall_ms = 1e3 * self._stalls.longest_within(result.began, time.time())
        return result

    @contextlib.contextmanager
    def _noting(self, result: Round) -> Iterator[None]:
        try:
            yield
        except Broken as broken:
            result.broken.setdefault(broken.promise, str(broken))
        except LabError as error:
            result.error = result.error or str(error)

    def _disturb(self, fault: Disturbance, hold: float, result: Round) -> None:
        self._check_calm(result)
        # The node that has just acknowledged a change is the one to be hit.
        self.rules.change_through(fault.node)
        is_replaced = fault.hits_master and hold >= SECONDS_TO_REPLACE
        with fault.lasting():
            time.sleep(hold)
            if is_replaced:
                self._accept(fault.await_heir())
            elif fault.heir:
                self._accept(fault.heir)
            if hold:
                self._check_writers()
                healthy = self.fleet.healthy
                self.rules.change_through(healthy[self.rules.asked % len(healthy)])
        if fault.hits_master and not is_replaced:
            self._accept(self._settle())
        else:
            self._check_calm(result, fault.away)

    def _settle(self) -> Node:
        priority.raise_sessions()
        try:
            with Promise.ALWAYS_A_MASTER.at_stake():
                return self.fleet.settle()
        finally:
            self._check_writers()

    def _accept(self, master: Node) -> None:
        """From now on, this node must keep the switches as it has them."""
        self.master, self._accepted_at = master, time.time()
        self._generations = self.fleet.generations()

    def _check_calm(self, result: Round, away: str | None = None) -> None:
        master = self._settle()
        held = self.fleet.generations()
        excused = {away, *self._switches_of_rescuers()} if away else set()
        claimed = [it for it in held if it not in excused and held[it] != self._generations[it]]
        if master is not self.master or claimed:
            sign = f"{master} claimed {claimed} from {self.master}"
            stall = self._stall_behind_failover()
            Promise.CALM.check(stall, sign)
            result.stalled_out.append(f"{sign}: {stall}")
        self._accept(master)

    def _new_failovers(self) -> Iterator[tuple[Node, dict[str, Any]]]:
        for node in self.fleet.nodes:
            failover = node.status()["failover"]
            if failover and failover["detected"] >= self._accepted_at:
                yield node, failover

    def _switches_of_rescuers(self) -> list[str]:
        """Who takes a switch that no master reaches has a domain, which gets its own switch too."""
        rescuers = (node for node, it in self._new_failovers() if it["cause"] == "unreached")
        return [self.fleet.switch_of(node) for node in rescuers]

    def _stall_behind_failover(self) -> str | None:
        for _, failover in self._new_failovers():
            silence = failover["detected"] - failover["last_alive"]
            stall = self._stalls.longest_within(failover["last_alive"], failover["detected"])
            if failover["from"] == self.master.id and stall > STALLED_SHARE * silence:
                return f"a processor stalled for {1e3 * stall:.0f} of {1e3 * silence:.0f} silent ms"
        return None

    def _check_writers(self) -> None:
        claims = mastery.claims({node: node.status() for node in self.fleet.healthy})
        by_id = {(node.id, dpid): generation for (node, dpid), generation in claims.items()}
        self._writers.check(by_id, self.fleet.generations())

    def _check_running(self) -> None:
        for node in self.fleet.healthy:
            code = node.process.poll()
            Promise.NO_CRASH.check(code is None, f"{node} exited with status {code}")
