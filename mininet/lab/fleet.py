"""A Mininet network with one node beside each switch."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from mininet.net import Mininet
from mininet.node import OVSSwitch
from mininet.topo import Topo

from lab import control, fleet_file, mastery, namespaces, ovs
from lab.fleet_file import Table
from lab.node import TOKEN_FILE, Node
from lab.system import LabError, require, wait_for

FIRST_DIAL_PORT = 5700
FILE = namespaces.SCRATCH / "fleet.toml"
KEY_FILE = namespaces.SCRATCH / "cluster.key"


class Fleet:
    """It lasts as long as its sandbox, which holds one fleet.

    `tables` are further tables of its file. With `tls` among them, switches attach by TLS.
    `relay` is the command of a controller that each node runs and relays to.
    """

    def __init__(
        self,
        topology: Topo,
        binary: Path,
        attach: str = "all",
        election: str | None = None,
        logs: Path = namespaces.SCRATCH,
        capacity: int | None = None,
        tables: dict[str, Any] | None = None,
        relay: str | None = None,
    ) -> None:
        if not namespaces.inside():
            raise LabError("a fleet must run inside mininet/sandbox")
        self.attach = attach
        self.tables = dict(tables or {})
        self._scheme = "ssl" if "tls" in self.tables else "tcp"
        self.switches: list[str] = topology.switches()
        self.links: list[tuple[str, str]] = [
            link for link in topology.links() if all(map(topology.isSwitch, link))
        ]

        # Mininet's own initialisation raises kernel limits of the whole machine.
        Mininet.inited = True
        switch = partial(OVSSwitch, datapath=ovs.datapath(), batch=True)
        self.net = Mininet(topology, switch=switch, controller=None, autoSetMacs=True)
        self.net.start()
        ovs.Server().tune_for_measuring()

        control.start()
        self.nodes = [Node(n + 1, binary, FILE, logs, relay) for n in range(len(self.switches))]
        self.tables["cluster"] = {"key_file": KEY_FILE.name, "token_file": TOKEN_FILE.name}
        if election:
            self.tables["cluster"]["election"] = election
        self.tables["node"] = [
            self.entry(node, switch) | ({"capacity": capacity} if capacity else {})
            for node, switch in zip(self.nodes, self.switches, strict=True)
        ]
        fleet_file.write_new_secret(KEY_FILE)
        fleet_file.write_new_secret(TOKEN_FILE)
        self.write_file()
        for node in self.nodes:
            node.start()
            if node.controller:
                node.controller.start()
        for node in self.nodes:
            wait_for(f"node {node.id} to start", node.status)
        for node in self.nodes:
            self.attach_switch(node)

    def switch_of(self, node: Node) -> str:
        return self.switches[self.nodes.index(node)]

    def attach_switch(self, own: Node) -> None:
        ovs.Server().set_controllers(self.switch_of(own), self.targets(own), own.switch_dscp)

    def detach_switch(self, own: Node) -> None:
        # With no controller at all, the switch would clear its flows.
        ovs.Server().set_controllers(self.switch_of(own), ["tcp:127.0.0.1:1"])

    def port(self, switch: str, towards: str) -> int:
        ((interface, _),) = self.net[switch].connectionsTo(self.net[towards])
        return int(self.net[switch].ports[interface])

    def write_file(self) -> None:
        fleet_file.write(FILE, self.tables)

    def entry(self, node: Node, switch: str | None = None) -> Table:
        """A node's table in the file."""
        entry: Table = {
            "id": node.id,
            "openflow": self._openflow(node).removeprefix("tcp:"),
            "peer": f"{node.address}:{control.PEER_PORT}",
            "http": node.http,
        }
        if switch:
            entry["switch"] = self._dpid(switch)
        if switch and self.attach == "own":
            entry["dial"] = f"{self._scheme}:{control.SWITCH_ADDRESS}:{FIRST_DIAL_PORT + node.id}"
        if node.controller:
            entry["relay"] = node.controller.address
        return entry

    def targets(self, own: Node) -> list[str]:
        """The controllers that a node's own switch should list."""
        if self.attach == "all":
            return [self._openflow(node) for node in self.nodes]
        listener = f"p{self._scheme}:{FIRST_DIAL_PORT + own.id}:{control.SWITCH_ADDRESS}"
        return [self._openflow(own), listener]

    @property
    def healthy(self) -> list[Node]:
        return [node for node in self.nodes if node.fault is None]

    def generations(self) -> dict[str, int]:
        return {switch: ovs.generation(switch) for switch in self.switches}

    def domains(
        self, candidates: list[Node], switches: list[str] | None = None
    ) -> dict[Node, list[str]]:
        statuses = {node: node.status() for node in candidates}
        return mastery.domains(statuses, {it: self._dpid(it) for it in switches or self.switches})

    def owner(self, candidates: list[Node], switches: list[str] | None = None) -> Node:
        """The candidate that is master of those switches, or of every one."""
        owners = list(self.domains(candidates, switches))
        require(len(owners) == 1, f"nodes {sorted(n.id for n in owners)} share the switches")
        return owners.pop()

    def settle(self) -> Node:
        """Waits until the healthy nodes are ready for a fault, and returns their master."""
        return wait_for("one master that all follow", self._settled_master)

    def _settled_master(self) -> Node:
        for node in self.healthy:
            if node.controller:
                node.controller.check_running()
                state = node.status()["controller"]
                require(state == "up", f"the controller of node {node.id} is {state}")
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
            if node is master and not node.controller:
                links = status["links"]
                require(links == len(self.links), f"{links} of {len(self.links)} links are known")
        if self.healthy == self.nodes:
            for pid in (os.getpid(), *(node.process.pid for node in self.nodes)):
                stuck = control.connections_backing_off(pid)
                require(not stuck, f"TCP is still backing off: {stuck}")
        return master

    def _dpid(self, switch: str) -> int:
        return int(self.net[switch].dpid, 16)

    def _openflow(self, node: Node) -> str:
        return f"{self._scheme}:{node.address}:{control.OPENFLOW_PORT}"
