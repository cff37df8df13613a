"""A Mininet network with one node beside each switch."""

import os
from functools import partial
from pathlib import Path

from mininet.net import Mininet
from mininet.node import OVSSwitch
from mininet.topo import Topo

from lab import control, mastery, namespaces, ovs
from lab.daemon import write_new_key
from lab.node import Node
from lab.system import LabError, require, wait_for

FIRST_DIAL_PORT = 5700


class Fleet:
    """It lasts as long as its sandbox, which holds one fleet."""

    def __init__(
        self,
        topology: Topo,
        binary: Path,
        attach: str = "all",
        election: str | None = None,
        logs: Path = namespaces.SCRATCH,
        capacity: int | None = None,
    ) -> None:
        if not namespaces.inside():
            raise LabError("a fleet must run inside mininet/sandbox")
        self.attach = attach
        self.switches: list[str] = topology.switches()
        self.links: list[tuple[str, str]] = [
            link for link in topology.links() if all(map(topology.isSwitch, link))
        ]

        # Mininet's own initialisation raises kernel limits of the whole machine.
        Mininet.inited = True
        switch = partial(OVSSwitch, datapath=ovs.datapath(), batch=True)
        self.net = Mininet(topology, switch=switch, controller=None, autoSetMacs=True)
        self.net.start()
        server = ovs.Server()
        server.tune_for_measuring()

        control.start()
        file = namespaces.SCRATCH / "fleet.toml"
        self.nodes = [Node(n + 1, binary, file, logs) for n in range(len(self.switches))]
        self._write_file(file, election, capacity)
        for node in self.nodes:
            node.start()
        for node in self.nodes:
            wait_for(f"node {node.id} to start", node.status)
        for node, name in zip(self.nodes, self.switches, strict=True):
            server.set_controllers(name, self._targets(node), node.switch_dscp)

    @property
    def healthy(self) -> list[Node]:
        return [node for node in self.nodes if node.fault is None]

    def generations(self) -> dict[str, int]:
        return {switch: ovs.generation(switch) for switch in self.switches}

    def domains(self, candidates: list[Node]) -> dict[Node, list[str]]:
        statuses = {node: node.status() for node in candidates}
        return mastery.domains(statuses, {name: self._dpid(name) for name in self.switches})

    def owner(self, candidates: list[Node]) -> Node:
        """The candidate that is master of every switch."""
        owners = list(self.domains(candidates))
        require(len(owners) == 1, f"nodes {sorted(n.id for n in owners)} share the switches")
        return owners.pop()

    def settle(self) -> Node:
        """Waits until the healthy nodes are ready for a fault, and returns their master."""
        return wait_for("one master that all follow", self._settled_master)

    def _settled_master(self) -> Node:
        master = self.owner(self.healthy)
        for node in self.healthy:
            status = node.status()
            role = "master" if node is master else "follower"
            require(
                (status["role"], status["master"]) == (role, master.id),
                f"node {node.id} is {status['role']} under {status['master']}, "
                f"while node {master.id} has the switches",
            )
            attached = sum(
                switch["reached"] and switch["role"] in ("master", "slave")
                for switch in status["switches"]
            )
            expected = len(self.switches) if self.attach == "all" else 1
            require(attached >= expected, f"node {node.id} has {attached} of {expected} switches")
            if node is master:
                absent = {node.id for node in self.healthy} - set(status["members"])
                require(not absent, f"nodes {sorted(absent)} are not members")
                links = status["links"]
                require(links == len(self.links), f"{links} of {len(self.links)} links are known")
        if self.healthy == self.nodes:
            for pid in (os.getpid(), *(node.process.pid for node in self.nodes)):
                stuck = control.connections_backing_off(pid)
                require(not stuck, f"TCP is still backing off: {stuck}")
        return master

    def _dpid(self, switch: str) -> int:
        return int(self.net[switch].dpid, 16)

    def _targets(self, own: Node) -> list[str]:
        if self.attach == "all":
            return [f"tcp:{node.address}:{control.OPENFLOW_PORT}" for node in self.nodes]
        listener = f"ptcp:{FIRST_DIAL_PORT + own.id}:{control.SWITCH_ADDRESS}"
        return [f"tcp:{own.address}:{control.OPENFLOW_PORT}", listener]

    def _write_file(self, file: Path, election: str | None, capacity: int | None) -> None:
        key = file.with_name("cluster.key")
        write_new_key(key)
        lines = ["[cluster]", f'key_file = "{key.name}"']
        if election:
            lines.append(f'election = "{election}"')
        for node, switch in zip(self.nodes, self.switches, strict=True):
            lines += [
                "[[node]]",
                f"id = {node.id}",
                f"switch = {self._dpid(switch)}",
                f'openflow = "{node.address}:{control.OPENFLOW_PORT}"',
                f'peer = "{node.address}:{control.PEER_PORT}"',
                f'http = "{node.http}"',
            ]
            if capacity:
                lines.append(f"capacity = {capacity}")
            if self.attach == "own":
                lines.append(f'dial = "tcp:{control.SWITCH_ADDRESS}:{FIRST_DIAL_PORT + node.id}"')
        file.write_text("\n".join(lines) + "\n")
