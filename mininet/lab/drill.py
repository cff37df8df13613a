"""One round of the drill: break the master under traffic, check the promises, and restore it."""

import time

from mininet.node import Host

from lab import ovs, traffic
from lab.fleet import Fleet
from lab.node import CONTROLLER_SIGNALS, Fault, Node
from lab.report import TIMELINE, Round
from lab.system import LabError, require, wait_for

FOREIGN_MATCH = "dl_src=02:f0:00:00:00:01"

# Seconds. A cut between peers must outlast their slow hellos, not only the echoes.
PEER_CUT_DURATION = 4.0


class Drill:
    INTERVAL = 0.001

    def __init__(self, fleet: Fleet, window: float) -> None:
        self._fleet = fleet
        self._window = window
        self.path = longest_shortest_path(fleet.links)
        ends = self._host_on(self.path[0]), self._host_on(self.path[-1])
        self._traffic = traffic.Traffic([ends], self.INTERVAL)
        (self._pair,) = self._traffic.pairs
        self._add_foreign_flows()

    def round(self, fault: Fault, *, restore: bool) -> Round:
        master = self._fleet.settle()
        result = Round(fault, master.id, relayed=master.controller is not None)
        flows = self._prepare()
        with self._traffic.flowing():
            try:
                self._measure(master, result, restore)
            except LabError as error:
                result.broken.append(str(error))
        self._traffic.await_last_packets()

        new, running = self._pair.new, self._pair.running
        result.sent = len(self._pair.sent_at)
        result.new_lost = result.sent - len(new.arrivals)
        result.running_lost = result.sent - len(running.arrivals)
        if result.running_lost:
            result.broken.append(f"the running flow lost {result.running_lost} packets")
        result.duplicates = new.duplicates + running.duplicates
        if result.duplicates:
            result.broken.append(f"{result.duplicates} packets arrived twice")
        if cleared := [flow for snapshot in flows for flow in snapshot.cleared()]:
            result.broken.append(f"{len(cleared)} flows were cleared, such as {cleared[0]}")
        return result

    def _add_foreign_flows(self) -> None:
        add_foreign_flows(self._fleet.switches)

    def _prepare(self) -> list[ovs.FlowSnapshot]:
        """Makes each round start alike, and returns the flows that must outlive it."""
        for switch in self._fleet.switches:
            ovs.ofctl("del-flows", switch, traffic.NEW_FLOWS_MATCH)
        return self._teach()

    def _teach(self) -> list[ovs.FlowSnapshot]:
        self._traffic.announce_to(self._fleet.healthy)
        running = wait_for("the running flow to be installed", self._install_running_flow)
        return running + [ovs.FlowSnapshot(name, FOREIGN_MATCH) for name in self._fleet.switches]

    def _install_running_flow(self) -> list[ovs.FlowSnapshot]:
        self._pair.send_on_running_flow()
        flows = [ovs.FlowSnapshot(s, self._pair.running_match) for s in self._fleet.switches]
        hops = sum(bool(snapshot.ages) for snapshot in flows)
        require(hops >= len(self.path), f"it is on {hops} of {len(self.path)} switches")
        return flows

    def _measure(self, master: Node, result: Round, restore: bool) -> None:
        # The sleeps are the windows of measurement, in which the lab keeps off the processors.
        generations = self._fleet.generations()
        self._traffic.await_delivery()
        time.sleep(self._window)
        require(self._fleet.generations() == generations, "the master changed with no fault")
        quiet_from = time.time()
        time.sleep(self._window)

        broken_at = time.time()
        master.suffer(result.fault)
        if result.fault is Fault.FREEZE_CONTROLLER:
            # The gap does not show this if the controller's flows forward unknown hosts.
            wait_for("another master", lambda: self._all_claimed_since(generations), pause=0.01)
            result.timeline_ms["claimed"] = 1e3 * (time.time() - broken_at)
        time.sleep(self._window)
        self._traffic.await_delivery()
        new = self._pair.new
        result.quiet_gap_ms = 1e3 * new.longest_gap_within(quiet_from, broken_at)
        result.gap_ms = 1e3 * new.longest_gap_touching(broken_at, broken_at + self._window)

        if result.fault is Fault.CUT_PEERS:
            time.sleep(max(0, broken_at + PEER_CUT_DURATION - time.time()))
            require(self._fleet.generations() == generations, "the master lost its switches")
            result.new_master = self._fleet.owner(self._fleet.nodes).id
        elif result.fault is Fault.HANDOVER:
            result.new_master = self._fleet.settle().id
            require(result.new_master != master.id, "the master kept its switches")
        elif result.fault in CONTROLLER_SIGNALS:
            # Its node hands over, which it does not record as a failover.
            result.new_master = self._fleet.settle().id
            generations = self._fleet.generations()
        else:
            self._record_failover(self._fleet.settle(), broken_at, result)
            generations = self._fleet.generations()
        if restore and master.fault:
            self._restore(master, generations, result)

    def _all_claimed_since(self, generations: dict[str, int]) -> bool:
        return all(ovs.generation(switch) != old for switch, old in generations.items())

    def _record_failover(self, winner: Node, broken_at: float, result: Round) -> None:
        result.new_master = winner.id
        failover = winner.status()["failover"]
        require(
            failover and failover["from"] == result.old_master,
            f"node {winner.id} took over, but reports the failover {failover}",
        )
        result.cause = failover["cause"]
        result.timeline_ms = {
            step: 1e3 * (failover[step] - broken_at)
            for step in TIMELINE
            if failover[step] is not None
        }

    def _restore(self, node: Node, generations: dict[str, int], result: Round) -> None:
        restored_at = time.time()
        node.restore()
        time.sleep(self._window)
        master = self._fleet.settle()
        settled_at = time.time()
        self._traffic.await_delivery()
        result.rejoin_gap_ms = 1e3 * self._pair.new.longest_gap_touching(restored_at, settled_at)
        require(
            master.id == result.new_master and self._fleet.generations() == generations,
            f"the switches were claimed anew, by node {master.id}, when node {node.id} came back",
        )

    def _host_on(self, switch: str) -> Host:
        net = self._fleet.net
        return next(host for host in net.hosts if net.linksBetween(host, net[switch]))


def add_foreign_flows(switches: list[str]) -> None:
    for switch in switches:
        ovs.ofctl("add-flow", switch, f"cookie=0xf0,{FOREIGN_MATCH},actions=drop")


def longest_shortest_path(links: list[tuple[str, str]]) -> list[str]:
    """The switches between the two that are farthest apart."""
    both_ways = sorted([*links, *((other, one) for one, other in links)])
    longest: list[str] = []
    for start in sorted({one for one, _ in both_ways}):
        paths, seen = [[start]], {start}
        for path in paths:
            for one, other in both_ways:
                if one == path[-1] and other not in seen:
                    seen.add(other)
                    paths.append([*path, other])
        longest = max(longest, paths[-1], key=len)
    return longest
