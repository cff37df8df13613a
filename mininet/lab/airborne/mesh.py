"""Platforms on a medium, and whether each connected group of them is in order."""

import threading
import time
from collections.abc import Iterable
from pathlib import Path

import networkx

from lab import mastery, namespaces
from lab.airborne.medium import Medium
from lab.airborne.movement import Link
from lab.airborne.platform import KEY_FILE, Platform
from lab.fleet_file import write_new_secret
from lab.system import LabError, require, wait_for

Groups = list[set[int]]


class Mesh:
    """It lasts as long as its sandbox, which holds one mesh. No node runs until `start`."""

    def __init__(
        self, size: int, links: Iterable[Link], binary: Path, logs: Path = namespaces.SCRATCH
    ) -> None:
        if not namespaces.inside():
            raise LabError("a mesh must run inside mininet/sandbox")
        write_new_secret(KEY_FILE)
        self.medium = Medium()
        self.platforms = {n: Platform(n, binary, logs, self.medium) for n in range(1, size + 1)}
        # Both are replaced whole, so other threads may read them.
        self.graph = networkx.Graph()
        self.groups: Groups = []
        # Each change of the groups, with its time.
        self.history: list[tuple[float, Groups]] = []
        self._in_range = set(links)
        self._on_air = set(self.platforms)
        self._changing = threading.Lock()
        self._apply()

    def __getitem__(self, number: int) -> Platform:
        return self.platforms[number]

    def start(self) -> None:
        for platform in self.platforms.values():
            platform.start()
        for platform in self.platforms.values():
            wait_for(f"{platform} to start", platform.status)
            platform.attach_switch()

    def set_links(self, in_range: Iterable[Link]) -> None:
        if (links := set(in_range)) != self._in_range:
            self._in_range = links
            self._apply()

    def lose(self, platform: Platform) -> float:
        """Its radio goes first, so that not even a reset is heard. Returns the time."""
        self._on_air = self._on_air - {platform.id}
        lost_at = self._apply()
        platform.power_off()
        return lost_at

    def bring_back(self, platform: Platform) -> None:
        platform.power_on()
        wait_for(f"{platform} to start", platform.status)
        self._on_air = self._on_air | {platform.id}
        self._apply()

    def are_connected(self, one: int, other: int) -> bool:
        return any({one, other} <= group for group in self.groups)

    def domains(self) -> dict[Platform, list[str]]:
        """Each master's switches. Every switch and node must have a master in its own group."""
        found: dict[Platform, list[str]] = {}
        for group in self.groups:
            statuses = {self[n]: self[n].status() for n in sorted(group)}
            domains = mastery.domains(statuses, {self[n].switch: n for n in sorted(group)})
            for platform, status in statuses.items():
                require(
                    status["master"] in {master.id for master in domains},
                    f"{platform} is {status['role']} under {status['master']}, "
                    f"while {list(domains)} have the switches",
                )
            found |= domains
        return found

    def settle(self) -> list[Platform]:
        """Waits until a mesh that holds still is fully known. Returns each group's one master."""
        return wait_for("one master for each group, which knows every link", self._settled_masters)

    def _settled_masters(self) -> list[Platform]:
        for number, heard in self.graph.adjacency():
            neighbours = sorted(self[number].status()["neighbours"])
            require(neighbours == sorted(heard), f"node {number} has the neighbours {neighbours}")
        masters = list(self.domains())
        require(len(masters) == len(self.groups), f"the masters are {masters}")
        for master, group in zip(masters, self.groups, strict=True):
            status, links = master.status(), len(self.graph.edges(group))
            require(set(status["members"]) == group, f"{master} leads {status['members']}")
            require(status["links"] >= links, f"{master} knows {status['links']} of {links} links")
        return masters

    def _apply(self) -> float:
        with self._changing:
            graph = networkx.Graph()
            graph.add_nodes_from(self._on_air)
            graph.add_edges_from([link for link in self._in_range if set(link) <= set(graph)])
            groups = sorted(networkx.connected_components(graph), key=min)
            changed_at = time.time()
            self.medium.carry((min(link), max(link)) for link in graph.edges)
            if groups != self.groups:
                self.history.append((changed_at, groups))
            self.graph, self.groups = graph, groups
            return changed_at
