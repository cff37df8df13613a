"""Cuts one node and its switch off from all the rest, silently and in one transaction."""

import contextlib
import re
from collections.abc import Iterator

from lab import control
from lab.fleet import Fleet
from lab.node import Node
from lab.system import run


@contextlib.contextmanager
def partition(fleet: Fleet, lone: Node) -> Iterator[None]:
    switch = fleet.switch_of(lone)
    run("nft", "-f", "-", stdin=_control_rules(lone) + _link_rules(fleet, switch))
    try:
        yield
    finally:
        run("nft", "-f", "-", stdin="delete table ip partition\ndelete table netdev partition\n")


def _control_rules(lone: Node) -> str:
    # Only a switch's own packets are marked. A new connection dies with the first of them, but
    # those that are open must be named for the other direction.
    inbound = "\n".join(
        f"ip saddr {address} tcp dport {port} drop"
        for port, address, dscp in _switch_connections()
        if (address == lone.address) != (dscp == lone.switch_dscp)
    )
    return f"""
        table ip partition {{
            chain between_nodes {{
                type filter hook forward priority 0;
                ip saddr {lone.address} drop
                ip daddr {lone.address} drop
            }}
            chain to_switches {{
                type filter hook input priority 0;
                {inbound}
            }}
            chain from_switches {{
                type filter hook output priority 0;
                ip daddr {lone.address} ip dscp != {lone.switch_dscp} drop
                ip daddr != {lone.address} ip dscp {lone.switch_dscp} drop
            }}
        }}
    """


def _switch_connections() -> list[tuple[int, str, int]]:
    """The switch's port, the node's address and the mark of each."""
    options = ["--tcp", "--numeric", "--tos", "--oneline"]
    table = run("ss", *options, "state", "established", "src", control.SWITCH_ADDRESS)
    rows = re.findall(r":(\d+) +([\d.]+):\d+\s+tos:(\w+)", table)
    return [(int(port), address, int(tos, 16) >> 2) for port, address, tos in rows]


def _link_rules(fleet: Fleet, switch: str) -> str:
    ends = [
        end.name
        for pair in fleet.links
        if switch in pair
        for link in fleet.net.linksBetween(*fleet.net.get(*pair))
        for end in (link.intf1, link.intf2)
    ]
    # On the way out, since the userspace datapath reads a frame before the ingress hook sees it.
    chains = "\n".join(
        f'chain {end} {{ type filter hook egress device "{end}" priority 0; policy drop; }}'
        for end in ends
    )
    return f"table netdev partition {{\n{chains}\n}}\n"
