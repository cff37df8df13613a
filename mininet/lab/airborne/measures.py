"""The arithmetic of a flight: delivery and gaps while hosts had a path, Tmax and Oavg."""

from collections.abc import Iterator
from statistics import fmean

import networkx

from lab.airborne.mesh import Groups
from lab.airborne.movement import Link
from lab.system import NotYet
from lab.traffic import Stream

Span = tuple[float, float]


def spans_with_a_path(history: list[tuple[float, Groups]], ends: Link, whole: Span) -> list[Span]:
    """The parts of `whole` in which two platforms were in one group."""
    spans: list[Span] = []
    untils = [*(at for at, _ in history[1:]), whole[1]]
    for (since, groups), until in zip(history, untils, strict=True):
        start, end = max(since, whole[0]), min(until, whole[1])
        if start < end and any(set(ends) <= group for group in groups):
            if spans and spans[-1][1] == start:
                start, _ = spans.pop()
            spans.append((start, end))
    return spans


def fates(
    stream: Stream, sent_at: dict[int, float], spans: list[Span]
) -> Iterator[tuple[float, bool]]:
    """For each packet that had a path: when it was sent, and whether it arrived."""
    for sequence, at in sent_at.items():
        if any(start <= at < end for start, end in spans):
            yield at, sequence in stream.arrivals


def outage(stream: Stream, spans: list[Span], window: Span) -> float | None:
    """The longest gap that reaches into the window, if the hosts had a path as it began."""
    for start, end in spans:
        if start <= window[0] < end:
            before = max(at for at in (start, *stream.arrivals.values()) if at <= window[0])
            after = min((at for at in stream.arrivals.values() if at >= window[1]), default=end)
            return stream.longest_gap_within(max(before, start), min(after, end))
    return None


def placement(
    delays: dict[Link, float], masters: dict[int, int], loads: dict[int, float]
) -> tuple[float, float]:
    """Tmax and Oavg. `masters` gives each follower's master."""
    graph = networkx.Graph()
    graph.add_weighted_edges_from((*link, delay) for link, delay in delays.items())
    try:
        delay = [networkx.dijkstra_path_length(graph, *ends) for ends in masters.items()]
    except networkx.NetworkXException as error:
        raise NotYet("a follower has no path to its master") from error
    overhead = [loads[n] * networkx.shortest_path_length(graph, n, m) for n, m in masters.items()]
    return max(delay) + fmean(delay), fmean(overhead)
