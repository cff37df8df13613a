"""Topologies for `mn --custom mininet/topologies.py --topo ring,7`.

Switch sN has dpid N, as in a fleet from `greylag init`, and host hN on its port 1.
"""

from collections.abc import Iterable
from itertools import combinations, pairwise

from mininet.topo import Topo


def ring(size: int = 7) -> Topo:
    """A ring, with a chord across it from every other switch of its first half."""
    if size < 3:
        raise ValueError("a ring needs at least 3 switches")
    rim = [(n, n % size + 1) for n in range(1, size + 1)]
    chords = [(n, n + size // 2) for n in range(1, size // 2 + 1, 2)]
    return from_links(size, rim + chords)


def torus(rows: int = 3, columns: int = 3) -> Topo:
    """A grid whose edges wrap round, numbered row by row."""
    if min(rows, columns) < 3:
        raise ValueError("a torus needs at least 3 rows and 3 columns")

    def at(row: int, column: int) -> int:
        return row % rows * columns + column % columns + 1

    cells = [(row, column) for row in range(rows) for column in range(columns)]
    across = [(at(row, column), at(row, column + 1)) for row, column in cells]
    down = [(at(row, column), at(row + 1, column)) for row, column in cells]
    return from_links(rows * columns, across + down)


def mesh(size: int = 4) -> Topo:
    """Every switch linked to every other."""
    if size < 2:
        raise ValueError("a mesh needs at least 2 switches")
    return from_links(size, combinations(range(1, size + 1), 2))


def line(size: int = 3) -> Topo:
    """The only one with no loop, so the only one for a controller that floods."""
    if size < 2:
        raise ValueError("a line needs at least 2 switches")
    return from_links(size, pairwise(range(1, size + 1)))


def from_links(size: int, links: Iterable[tuple[int, int]]) -> Topo:
    topology = Topo()
    for n in range(1, size + 1):
        topology.addLink(topology.addHost(f"h{n}"), topology.addSwitch(f"s{n}"))
    for one, other in sorted({(min(link), max(link)) for link in links}):
        topology.addLink(f"s{one}", f"s{other}")
    return topology


topos = {"ring": ring, "torus": torus, "mesh": mesh, "line": line}
