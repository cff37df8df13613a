"""An os-ken learning switch behind the relay."""

import pytest

from checks import forget_paths, unanswered_pings
from controllers import learning_switch
from lab import ovs
from lab.node import Fault

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag", "os_ken_installed")]

STRAY = "dl_src=02:f0:00:00:00:01"


@pytest.mark.parametrize(
    ("version", "wipe", "attach"),
    [("1.3", False, "all"), ("1.4", False, "own"), ("1.3", True, "own"), ("1.4", True, "all")],
)
def test_it_keeps_forwarding(start_relay, version, wipe, attach):
    from lab.relay_drill import RelayDrill

    fleet = start_relay(learning_switch(version, wipe), attach)
    drill = RelayDrill(fleet, window=0.25)
    assert unanswered_pings(fleet.net.hosts) == []

    for fault in (Fault.KILL, Fault.KILL_CONTROLLER, Fault.FREEZE_CONTROLLER):
        for switch in fleet.switches:
            ovs.ofctl("add-flow", switch, f"{STRAY},actions=drop")
        strays = [ovs.FlowSnapshot(switch, STRAY) for switch in fleet.switches]

        result = drill.round(fault, restore=True)

        assert result.broken == [], fault
        assert result.new_master != result.old_master
        assert all(stray.ages for stray in strays)
        assert [bool(stray.cleared()) for stray in strays] == [wipe] * 3, fault
        forget_paths(fleet, fleet.net.hosts)
        assert unanswered_pings(fleet.net.hosts) == [], fault

    for node in fleet.nodes:
        assert f"OpenFlow {version})" in node.log.read_text()
        assert "Traceback" not in node.controller.log.read_text()
