"""The control network, and the ways to cut it.

Each node has a namespace, and the switches' namespace routes between them. So one nftables
transaction there makes a whole cut, and a node that sends into it gets no error.
"""

import re
from pathlib import Path

from lab.system import run

SWITCH_ADDRESS = "192.0.2.254"
OPENFLOW_PORT, PEER_PORT, HTTP_PORT = 6653, 7653, 9653

RULES = """
table ip lab {
    set without_peers { type ipv4_addr; }
    set without_switches { type ipv4_addr; }
    chain between_nodes {
        type filter hook forward priority 0;
        ip saddr @without_peers drop
        ip daddr @without_peers drop
    }
    chain to_switches {
        type filter hook input priority 0;
        ip saddr @without_switches drop
    }
    chain from_switches {
        type filter hook output priority 0;
        ip daddr @without_switches drop
    }
}
"""


def start() -> None:
    run("ip", "address", "add", f"{SWITCH_ADDRESS}/32", "dev", "lo")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
    run("nft", "-f", "-", stdin=RULES)


def add_namespace(name: str, address: str) -> None:
    outside = f"""
        netns add {name}
        link add {name} up type veth peer name eth0 netns {name}
        route add {address}/32 dev {name} src {SWITCH_ADDRESS}
    """
    within = f"""
        link set lo up
        link set eth0 up
        address add {address}/32 dev eth0
        route add 192.0.2.0/24 via {SWITCH_ADDRESS} dev eth0 onlink
    """
    run("ip", "-batch", "-", stdin=outside.strip())
    run("ip", "-netns", name, "-batch", "-", stdin=within.strip())


def cut(address: str, *, peers: bool, switches: bool) -> None:
    """Sets what a node is cut off from. With neither, it is healed."""
    script = ""
    for name, wanted in (("without_peers", peers), ("without_switches", switches)):
        # Deleting an element that is not there is an error, while adding one twice is not.
        script += f"add element ip lab {name} {{ {address} }}\n"
        if not wanted:
            script += f"delete element ip lab {name} {{ {address} }}\n"
    run("nft", "-f", "-", stdin=script)


def connections_backing_off(pid: int) -> list[str]:
    """The connections in the namespace of `pid` that wait to resend what a cut dropped."""
    command = ["ss", "--tcp", "--numeric", "--options", "--no-header", "state", "established"]
    table = run("nsenter", "--target", str(pid), "--net", *command)
    resending = re.compile(r"timer:\((on|persist),[^,]*,[1-9]")
    return [" ".join(row.split()) for row in table.splitlines() if resending.search(row)]
