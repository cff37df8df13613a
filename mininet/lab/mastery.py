"""Who is master of which switch, by the word of both the nodes and the switches."""

from collections.abc import Mapping
from typing import TypeVar

from lab import ovs
from lab.daemon import Daemon, Status
from lab.system import require

D = TypeVar("D", bound=Daemon)


def claims(statuses: Mapping[D, Status]) -> dict[tuple[D, int], int]:
    """The generation under which each node says that it is master of a dpid."""
    return {
        (node, int(switch["dpid"], 16)): int(switch["generation"])
        for node, status in statuses.items()
        for switch in status["switches"]
        if switch["role"] == "master"
    }


def domains(statuses: Mapping[D, Status], dpids: Mapping[str, int]) -> dict[D, list[str]]:
    """Each master's switches. One node must claim each, under the generation that it holds."""
    made = claims(statuses)
    found: dict[D, list[str]] = {}
    for name, dpid in dpids.items():
        masters = [node for node in statuses if (node, dpid) in made]
        require(len(masters) == 1, f"the masters of {name} are {[n.id for n in masters]}")
        claimed, held = made[masters[0], dpid], ovs.generation(name)
        require(claimed == held, f"{name} holds generation {held}, not {claimed}")
        found.setdefault(masters[0], []).append(name)
    return found
