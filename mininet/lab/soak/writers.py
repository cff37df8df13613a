"""Every claim to a switch that a node has made, against what the switch holds."""

from collections.abc import Mapping

from lab.soak.promises import Promise


class Writers:
    def __init__(self) -> None:
        self._claimants: dict[tuple[int, int], int] = {}
        self._held: dict[str, int] = {}

    def check(self, claims: Mapping[tuple[int, int], int], held: Mapping[str, int]) -> None:
        """A switch tells its masters apart by their generations alone.

        `claims` has the generation for each node's id and dpid, and `held` for each switch.
        """
        for (node, dpid), generation in claims.items():
            first = self._claimants.setdefault((dpid, generation), node)
            sign = f"nodes {first} and {node} both had generation {generation} of switch {dpid}"
            Promise.ONE_WRITER.check(first == node, sign)
        for switch, generation in held.items():
            before = self._held.get(switch, 0)
            sign = f"{switch} went back from generation {before} to {generation}"
            Promise.ONE_WRITER.check(generation >= before, sign)
        self._held |= held
