"""The drill for a relayed controller, which owns the tables and keeps its hosts to itself."""

from lab import ovs
from lab.drill import Drill
from lab.system import require, wait_for


class RelayDrill(Drill):
    # A controller in Python sees each new flow once for every switch.
    INTERVAL = 0.005

    def _add_foreign_flows(self) -> None:
        """The controller may delete any flow, so none must outlive a round."""

    def _teach(self) -> list[ovs.FlowSnapshot]:
        wait_for("the running flow to be installed", self._announce_and_send)
        return []

    def _announce_and_send(self) -> None:
        self._pair.announce(self.INTERVAL)
        for _ in self.path:
            self._pair.send_on_running_flow()
        for switch in self.path:
            flows = ovs.FlowSnapshot(switch, self._pair.destination_match)
            require(flows.ages, f"{switch} has no flow for its destination")
