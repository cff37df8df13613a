"""One radio channel: a hub, and a filter on it that says who hears whom.

A frame reaches every platform in range, unless it is addressed to one radio: the others would
only drop it, and waking their switches for that is most of the lab's work. No carrier ever changes.
"""

import select
import threading
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from lab import netns
from lab.airborne.movement import Link
from lab.system import run
from lab.wire import Wire

# Room for the tag that names the next hop.
MTU = 1504

RULES = """
table bridge medium {
    set hears { type ifname . ifname; }
    chain carry {
        type filter hook forward priority 0; policy drop;
        iifname . oifname @hears accept
    }
}
"""


def antenna(platform: int) -> str:
    """The hub's end of a platform's radio."""
    return f"air{platform}"


class Medium:
    def __init__(self) -> None:
        self._links: set[Link] = set()
        self._long_links: set[Link] = set()
        netns.sysctl(netns.OWN, {"ipv6.conf.default.disable_ipv6": 1})
        # Where the kernel has this, it would rewrite and filter the frames as IP.
        for setting in Path("/proc/sys/net/bridge").glob("bridge-nf-call-*"):
            setting.write_text("0")
        run("ip", "link", "add", "air", "up", "type", "bridge", "mcast_snooping", "0")
        run("nft", "-f", "-", stdin=RULES)

    def add_radio(self, platform: int, namespace: str, name: str) -> None:
        end, address = antenna(platform), f"02:ff:00:00:00:{platform:02x}"
        radio = f"name {name} address {address} mtu {MTU} netns {namespace}"
        script = f"""
            link add {end} mtu {MTU} type veth peer {radio}
            link set {end} master air
            link set {end} type bridge_slave learning off
            link set {end} up
        """
        run("ip", "-batch", "-", stdin=script.strip())
        run("bridge", "fdb", "add", address, "dev", end, "master", "static")

    def carry(self, links: Iterable[Link]) -> None:
        """Makes these the only links, in one transaction."""
        self._links = set(links)
        script = "flush set bridge medium hears\n"
        for one, other in _both_ways(self._links - self._long_links):
            script += f"add element bridge medium hears {{ {antenna(one)} . {antenna(other)} }}\n"
        run("nft", "-f", "-", stdin=script)

    def lengthen(self, links: Iterable[Link], round_trip: float) -> None:
        """Carries these links through a relay, since not every kernel has netem."""
        self._long_links = set(links)
        wires = {end: Wire(antenna(end)) for link in self._long_links for end in link}
        threading.Thread(target=self._relay, args=[wires, round_trip / 2], daemon=True).start()
        self.carry(self._links)

    def overhear(self, platforms: Iterable[int], seconds: float) -> list[bytes]:
        """The frames that these platforms send in that time."""
        wires = [Wire(antenna(platform)) for platform in platforms]
        start = time.time()
        time.sleep(seconds)
        heard = (arrival for wire in wires for arrival in wire.receive())
        return [frame for at, frame in heard if start <= at < start + seconds]

    def _relay(self, wires: dict[int, Wire], delay: float) -> None:
        under_way: deque[tuple[float, int, bytes]] = deque()
        while True:
            wait = max(0, under_way[0][0] - time.time()) if under_way else None
            select.select([wire.socket for wire in wires.values()], [], [], wait)
            directions = _both_ways(self._links & self._long_links)
            for sender, wire in wires.items():
                for at, frame in wire.receive():
                    hearers = (to for source, to in directions if source == sender)
                    under_way.extend((at + delay, to, frame) for to in hearers)
            while under_way and under_way[0][0] <= time.time():
                _, to, frame = under_way.popleft()
                wires[to].socket.send(frame)


def _both_ways(links: set[Link]) -> list[Link]:
    return [*links, *((other, one) for one, other in links)]
