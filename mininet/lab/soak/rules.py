"""Rules that come, change and go through the API, and what was acknowledged of them."""

import contextlib
import json
import re

from lab import ovs
from lab.fleet import Fleet
from lab.node import Node
from lab.soak.promises import Promise
from lab.system import LabError, require, wait_for

# The names come round, so that a node has no good reason to grow.
NAMES = 16
REMOVE_EVERY = 5
FIRST_PORT, PORTS = 1024, 60000


class Rules:
    def __init__(self, fleet: Fleet) -> None:
        self.asked = self.acknowledged = 0
        self._fleet = fleet
        # The port that each name drops, or None once it is removed.
        self._ports: dict[str, int | None] = {}

    def change_through(self, node: Node) -> None:
        name, port = f"soak-{self.asked % NAMES}", FIRST_PORT + self.asked % PORTS
        self.asked += 1
        # A change that is not acknowledged may or may not take effect.
        is_there = self._ports.pop(name, None) is not None
        with contextlib.suppress(LabError):
            if is_there and self.asked % REMOVE_EVERY == 0:
                node.cli("rule", "remove", name)
                self._ports[name] = None
            else:
                node.cli("rule", "add", name, "drop", "--protocol=udp", f"--dst-port={port}")
                self._ports[name] = port
            self.acknowledged += 1

    def check(self) -> None:
        with Promise.NOTHING_LOST.at_stake():
            wait_for("the acknowledged rules to be everywhere", self._require_everywhere)

    def _require_everywhere(self) -> None:
        for node in self._fleet.nodes:
            rules = json.loads(node.get("/api/v1/rules"))
            listed = {it["name"]: it["rule"]["dst_port"] for it in rules}
            wrong = [name for name, port in self._ports.items() if listed.get(name) != port]
            require(not wrong, f"{node} differs in {wrong}")
        for switch in self._fleet.switches:
            dropped = re.findall(r"tp_dst=(\d+)", ovs.ofctl("dump-flows", switch, "table=199"))
            missing = set(self._ports.values()) - {None, *map(int, dropped)}
            require(not missing, f"{switch} does not drop the ports {missing}")
