"""A flight: platforms move under traffic, and the master's is lost again and again."""

import contextlib
import math
import threading
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

from lab.airborne import measures
from lab.airborne.flight_report import Delivery, FlightReport, Loss, Placement
from lab.airborne.mesh import Mesh
from lab.airborne.movement import Step
from lab.airborne.reach import RollCall
from lab.system import LabError, NotYet, require, wait_for
from lab.traffic import Pair, Traffic

# Seconds after a loss in which a gap counts as its outage.
WINDOW = 1.0
# The least time that the groups get to recover, however short the period.
LEAST_PATIENCE = 10.0


@dataclass(frozen=True)
class Fault:
    at: float
    crossing: list[Pair]
    loss: Loss


class Flight:
    def __init__(self, mesh: Mesh, steps: list[Step], interval: float) -> None:
        self._mesh, self._steps, self._interval = mesh, steps, interval
        size = len(mesh.platforms)
        # Two apart, so that on a ring a flow crosses each platform.
        self._ends = [(n, (n + 1) % size + 1) for n in mesh.platforms]
        self._traffic = Traffic([(mesh[a].host, mesh[b].host) for a, b in self._ends], interval)
        self._roll_call = RollCall(mesh)
        self._report = FlightReport(size)
        self._faults: list[Fault] = []
        self._step = steps[0]
        self._start = 0.0
        self._landed = threading.Event()

    def fly(self, duration: float, period: float) -> FlightReport:
        self._mesh.settle()
        wait_for("the masters to know the hosts", self._announce_hosts)
        with self._traffic.flowing(), ThreadPoolExecutor() as threads:
            self._check(LEAST_PATIENCE)
            self._start = time.time()
            tasks = [threads.submit(self._move), threads.submit(self._sample)]
            try:
                self._follow_script(duration, period)
            except LabError as error:
                self._report.broken.append(str(error))
            finally:
                self._landed.set()
            end = time.time()
            # This also gives the last packets time to arrive.
            time.sleep(WINDOW)
        if not self._report.broken:
            for task in tasks:
                task.result()
            try:
                self._check(LEAST_PATIENCE)
            except LabError as error:
                self._report.broken.append(f"after the flight: {error}")
        self._count((self._start, end))
        return self._report

    def _announce_hosts(self) -> None:
        for pair in self._traffic.pairs:
            # Each announcement is flooded to every platform.
            pair.announce(pause=len(self._ends) / 4000)
        for master, switches in self._mesh.domains().items():
            expected = 2 * len(switches) * self._traffic.pairs[0].addresses_per_host
            known = master.status()["hosts"]
            require(known >= expected, f"{master} knows {known} of {expected}")

    def _follow_script(self, duration: float, period: float) -> None:
        for number in range(int(duration // period) if period else 0):
            self._lose_master(at_s=(number + 0.5) * period, away=period / 2)
        self._sleep_until(self._start + duration)

    def _lose_master(self, at_s: float, away: float) -> None:
        listening = 3 * self._interval
        self._sleep_until(self._start + at_s - listening)
        domains = wait_for("every group to have its masters", self._mesh.domains)
        master = max(domains, key=lambda it: len(domains[it]))
        sources = {f[6:12].hex(":") for f in self._mesh.medium.overhear([master.id], listening)}
        crossing = [
            pair
            for pair, ends in zip(self._traffic.pairs, self._ends, strict=True)
            if pair.running_source in sources and master.id not in ends
        ]

        lost_at = self._mesh.lose(master)
        loss = Loss(lost_at - self._start, master.id, len(crossing))
        self._faults.append(Fault(lost_at, crossing, loss))
        self._report.losses.append(loss)
        self._sleep_until(lost_at + WINDOW)
        try:
            loss.masters = self._check(max(away - WINDOW, LEAST_PATIENCE))
        except NotYet as error:
            raise LabError(f"after {master} was lost: {error}") from error
        loss.groups, loss.checked_after_s = len(self._mesh.groups), time.time() - lost_at
        self._sleep_until(self._start + at_s + away)
        self._mesh.bring_back(master)

    def _check(self, patience: float) -> list[int]:
        """Waits until each group has its masters and its hosts reach each other."""

        def masters() -> list[int]:
            self._roll_call.require_all_heard()
            return sorted(master.id for master in self._mesh.domains())

        self._roll_call.begin()
        return wait_for("every group to be in order", masters, patience)

    def _move(self) -> None:
        for step in self._steps:
            if self._sleep_until(self._start + step.at_s):
                return
            self._report.link_changes += len(step.delays_ms.keys() ^ self._step.delays_ms.keys())
            self._mesh.set_links(step.delays_ms)
            self._step = step

    def _sample(self) -> None:
        # On the half second, so as not to compete with a takeover.
        for at_s in count(0.5):
            if self._sleep_until(self._start + at_s):
                return
            self._traffic.collect()
            # There is no placement to measure in the middle of a change.
            with contextlib.suppress(LabError):
                self._report.placement.append(Placement(at_s, *self._placement()))

    def _placement(self) -> tuple[float, float]:
        step, graph = self._step, self._mesh.graph
        masters, loads = {}, {}
        for number in graph:
            for switch in self._mesh[number].status()["switches"]:
                if switch["role"] == "master":
                    dpid = int(switch["dpid"], 16)
                    require(dpid not in masters, "two nodes claim a switch")
                    masters[dpid], loads[dpid] = number, switch["load"]
        followers = {n: master for n, master in masters.items() if n != master}
        require(followers and masters.keys() == set(graph), "a switch has no master")
        delays = {link: ms for link, ms in step.delays_ms.items() if set(link) <= set(graph)}
        return measures.placement(delays, followers, loads)

    def _sleep_until(self, moment: float) -> bool:
        """Returns whether the flight has ended."""
        return self._landed.wait(max(0, moment - time.time()))

    def _count(self, whole: measures.Span) -> None:
        report = self._report
        self._traffic.collect()
        spans = {
            pair: measures.spans_with_a_path(self._mesh.history, ends, whole)
            for pair, ends in zip(self._traffic.pairs, self._ends, strict=True)
        }
        report.delivery_by_second = [Delivery() for _ in range(math.ceil(whole[1] - whole[0]))]
        for pair in spans:
            for stream, total in ((pair.new, report.new_flows), (pair.running, report.running)):
                report.duplicates += stream.duplicates
                for at, arrived in measures.fates(stream, pair.sent_at, spans[pair]):
                    for delivery in (total, report.delivery_by_second[int(at - whole[0])]):
                        delivery.sent += 1
                        delivery.delivered += arrived
                for span in spans[pair]:
                    gap_ms = 1e3 * stream.longest_gap_within(*span)
                    report.longest_gap_ms = max(report.longest_gap_ms, gap_ms)
        if not report.running.sent:
            report.broken.append("no flow ever had a path, so nothing was shown: try more --range")
        if report.duplicates:
            report.broken.append(f"{report.duplicates} packets arrived twice")

        for fault in self._faults:
            window = fault.at, fault.at + WINDOW
            new = (measures.outage(pair.new, spans[pair], window) for pair in spans)
            running = (measures.outage(p.running, spans[p], window) for p in fault.crossing)
            fault.loss.new_flows_outage_ms = _worst_ms(new)
            fault.loss.running_outage_ms = _worst_ms(running)


def _worst_ms(gaps: Iterable[float | None]) -> float | None:
    return max((1e3 * gap for gap in gaps if gap is not None), default=None)
