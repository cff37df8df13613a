"""Faucet behind the relay, with VLANs, trunks and an ACL."""

import contextlib
import re
import threading

import pytest

from controllers import FAUCET_CONFIG, faucet
from frames import BROADCAST, Frame, Probe, wire
from lab import namespaces, netns, ovs
from lab.controller import Controller
from lab.node import Fault
from lab.system import require, run, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag", "faucet_installed")]

FORBIDDEN, METERED = Frame(dst_port=69), Frame(dst_port=514)
LAB_VLAN = 200
STRAY = "dl_src=02:f0:00:00:00:01"


def tables(fleet):
    """Every flow, group and meter, but for the flows of learned hosts, which alone time out."""
    found = set()
    for switch in fleet.switches:
        flows = ovs.ofctl("--no-stats", "dump-flows", switch).splitlines()
        groups = re.findall(r"group_id=.*", ovs.ofctl("dump-groups", switch))
        meters = re.findall(r"meter=.*\n.*", ovs.ofctl("dump-meters", switch))
        found |= {f"{switch} {it}" for it in flows + groups + meters if "_timeout=" not in it}
    return found


def await_tables(fleet, expected):
    def same():
        found = tables(fleet)
        require(found == expected, f"they add {found - expected}, and lack {expected - found}")

    wait_for("the tables to match", same)


def add_stray_flows(fleet):
    """They go only if the next master does write its Faucet's tables."""
    for switch in fleet.switches:
        ovs.ofctl("add-flow", switch, f"{STRAY},actions=drop")


def complaints(controller):
    lines = re.findall(r".*(?:Traceback|ERROR|CRITICAL).*", controller.log.read_text())
    # Faucet logs this while a switch connects, with no relay too.
    return [line for line in lines if not line.endswith("DP not up")]


def assert_same_with_no_relay(fleet, command, expected):
    """Ends the fleet, and gives blank switches to one Faucet."""
    for node in fleet.nodes:
        node.suffer(Fault.KILL)
        node.process.wait()
    for switch in fleet.switches:
        for kind in ("flows", "groups", "meters"):
            ovs.ofctl(f"del-{kind}", switch)
    assert not tables(fleet)
    direct = Controller(command, 0, netns.OWN, namespaces.SCRATCH)
    direct.start()
    for switch in fleet.switches:
        ovs.Server().set_controllers(switch, [direct.address])
    await_tables(fleet, expected)


def flap(fleet, interface):
    def heard(state):
        return [
            node.controller.log.read_text().count(f"s2 Port 1 (1) {state}") for node in fleet.nodes
        ]

    for state in ("down", "up"):
        before = heard(state)
        run("ip", "link", "set", interface, state)
        wait_for(
            f"every Faucet to see the port go {state}",
            lambda state=state, before=before: all(map(int.__gt__, heard(state), before)),
        )


def cold_starts(nodes):
    return [node.controller.log.read_text().count("Cold start configuring") for node in nodes]


@contextlib.contextmanager
def nothing_leaks(sender, receiver, outsider):
    """Meanwhile sends, each millisecond, what the ACL forbids and what one VLAN should hold in."""
    source, inside, outside = wire(sender), wire(receiver), wire(outsider)
    forbidden, broadcast = FORBIDDEN.encode(b"leak"), Frame(dst_mac=BROADCAST).encode(b"leak")
    done = threading.Event()

    def send():
        while not done.wait(0.001):
            source.socket.send(forbidden)
            source.socket.send(broadcast)

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    arrived = [frame for _, frame in inside.receive()]
    assert broadcast in arrived
    assert arrived.count(forbidden) == 0
    assert sum(frame.endswith(b"leak") for _, frame in outside.receive()) == 0


def assert_lab_vlan_crosses(sender, receiver):
    source, sink = wire(sender), wire(receiver)

    def arrived():
        source.socket.send(Frame(vlan=LAB_VLAN).encode(b"lab"))
        return Frame().encode(b"lab") in [frame for _, frame in sink.receive()]

    wait_for("a tagged frame to leave the other VLAN's port untagged", arrived)


@pytest.mark.parametrize("extras", [False, True], ids=["plain", "groups-and-meter"])
def test_it_keeps_forwarding_and_its_policy(start_relay, extras):
    from lab.relay_drill import RelayDrill

    config = namespaces.SCRATCH / "faucet.yaml"
    config.write_text(FAUCET_CONFIG.read_text().replace("\n#+", "\n" if extras else "\n#"))
    fleet = start_relay(faucet(config))
    h1, h2, h3 = fleet.net.hosts
    drill, probe = RelayDrill(fleet, window=0.25), Probe(h1, h3)
    probe.await_only([Frame()], [FORBIDDEN])
    first = tables(fleet)
    assert ("group_id=" in str(first), "meter=1" in str(first)) == (extras, extras)

    for fault in (Fault.KILL, Fault.KILL_CONTROLLER, Fault.FREEZE_CONTROLLER):
        master = fleet.settle()
        followers = [node for node in fleet.nodes if node is not master]
        starts = cold_starts(followers)
        if fault is Fault.KILL_CONTROLLER:
            flap(fleet, "s2-eth1")
        add_stray_flows(fleet)

        with nothing_leaks(h1, h3, h2):
            result = drill.round(fault, restore=True)

        assert result.broken == [], fault
        assert result.new_master != master.id
        assert tables(fleet) == first, fault
        assert cold_starts(followers) == starts, fault
        probe.assert_only([Frame()], [FORBIDDEN])
        assert_lab_vlan_crosses(h1, h2)
        passed = len(probe.delivered([METERED] * 200))
        assert 0 < passed < 100 if extras else passed == 200, fault

    # The Faucet that was frozen saw its connections end and begin again all at once.
    add_stray_flows(fleet)
    fleet.settle().hand_over(to=master.id)
    await_tables(fleet, first)
    assert fleet.settle() is master

    for node in fleet.nodes:
        assert complaints(node.controller) == []
    assert_same_with_no_relay(fleet, faucet(config), first)
