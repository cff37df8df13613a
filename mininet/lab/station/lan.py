"""The ground's network: one bridge, with a namespace for each host."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from lab import netns
from lab.control import SWITCH_ADDRESS
from lab.system import run

BRIDGE, INTERFACE = "lan", "eth0"
VIP = "192.0.2.10"


def start() -> None:
    """The sandbox's own namespace, where Open vSwitch runs, is on the bridge too."""
    script = f"""
        link add {BRIDGE} address 02:00:00:00:00:fe up type bridge mcast_snooping 0
        address add {SWITCH_ADDRESS}/24 dev {BRIDGE}
    """
    run("ip", "-batch", "-", stdin=script.strip())


class Host:
    def __init__(self, number: int) -> None:
        self.name = f"host{number}"
        self.address = f"192.0.2.{number}"
        self.mac = bytes([2, 0, 0, 0, 0, number])
        self.namespace = netns.named(self.name)
        run("ip", "netns", "add", self.name)
        far_end = f"peer name {INTERFACE} address {self.mac.hex(':')} netns {self.name}"
        run("ip", *f"link add {self.name} up master {BRIDGE} type veth {far_end}".split())
        self.ip("link set lo up")
        self.ip(f"link set {INTERFACE} up")
        self.ip(f"address add {self.address}/24 dev {INTERFACE}")

    def run(self, *command: str | Path) -> str:
        return run(*netns.prefix(self.namespace), *command)

    def ip(self, command: str) -> str:
        return self.run("ip", *command.split())

    def holds(self, address: str) -> bool:
        (interface,) = json.loads(self.ip(f"-json address show dev {INTERFACE}"))
        return any(entry["local"] == address for entry in interface["addr_info"])

    def cut(self) -> None:
        """Silently: its interface keeps its carrier."""
        run("ip", "link", "set", self.name, "nomaster")

    def isolate(self) -> None:
        """It no longer hears other isolated hosts, but still hears the rest."""
        run("bridge", "link", "set", "dev", self.name, "isolated", "on")

    @contextlib.contextmanager
    def deaf_to_the_switch(self) -> Iterator[None]:
        run("ip", "route", "add", "blackhole", self.address)
        try:
            yield
        finally:
            run("ip", "route", "delete", "blackhole", self.address)

    def heal(self) -> None:
        run("ip", "link", "set", self.name, "master", BRIDGE)
        run("bridge", "link", "set", "dev", self.name, "isolated", "off")
