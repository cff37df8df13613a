"""A ring of five switches, from which s1 is cut off with its node and its two hosts."""

import subprocess

import pytest

from checks import Ping, assert_broadcasts_arrive_once, forget_paths, unanswered_pings
from lab import namespaces, ovs
from lab.system import require, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]

# At least 3 s of pings, which outlasts the audit that comes 2 s after a takeover.
REPLIES_PAST_THE_AUDIT = 300
PATH_FLOWS = "cookie=0x676c616702000000/0xffffffffff000000"


def watch_deletions(switch):
    """Returns a function that lists the flows deleted since. A rewritten flow is not among them."""
    file = namespaces.SCRATCH / f"{switch}.events"
    with file.open("w") as output:
        command = ["ovs-ofctl", "-O", "OpenFlow14", "monitor", switch, "watch:!add,!modify"]
        subprocess.Popen(command, stdout=output, stderr=output)
    wait_for("the monitor to start", lambda: "event=" in file.read_text())
    return lambda: [line for line in file.read_text().splitlines() if "event=DELETED" in line]


def require_a_master_on_each_side(fleet):
    lone, *rest = fleet.nodes
    domains = fleet.domains(fleet.nodes)
    require(domains.get(lone) == ["s1"] and len(domains) == 2, f"the domains are {domains}")
    (other,) = set(domains) - {lone}
    for master, side in [(lone, [lone]), (other, rest)]:
        for node in side:
            status = node.status()
            view = (status["masters"], status["members"])
            require(view == ([master.id], [n.id for n in side]), f"{node} sees {view}")
    links = other.status()["links"]
    require(links == sum("s1" not in link for link in fleet.links), f"{links} links are in use")


@pytest.mark.parametrize(("attach", "cut_off"), [("all", "follower"), ("own", "master")])
def test_each_side_forwards_and_healing_clears_no_flow(start_fleet, attach, cut_off):
    from lab.partition import partition
    from topologies import ring

    topology = ring(5)
    topology.addLink(topology.addHost("h6"), "s1")
    fleet = start_fleet(attach, topology)
    fleet.settle().hand_over(to=1 if cut_off == "master" else 2)
    fleet.settle()
    h1, h2, h3, h4, h5, h6 = hosts = fleet.net.hosts
    assert unanswered_pings(hosts) == []

    with partition(fleet, fleet.nodes[0]):
        wait_for("a master on each side", lambda: require_a_master_on_each_side(fleet))
        assert unanswered_pings([h1, h2], patience=0.1) == [("h1", "h2"), ("h2", "h1")]
        for side in ([h1, h6], [h2, h3, h4, h5]):
            forget_paths(fleet, side)
            assert unanswered_pings(side) == []
            assert_broadcasts_arrive_once(side)
        # Healing gives h2 and h5 a shorter way, through s1, to which their flow must move unharmed.
        pings = [Ping(h1, h6), Ping(h2, h5)]
        pings[1].await_replies()
        paths = [ovs.FlowSnapshot(switch, PATH_FLOWS) for switch in fleet.switches]
        assert all(snapshot.ages for snapshot in paths)
        deletions = [watch_deletions(switch) for switch in fleet.switches]

    fleet.settle()
    moved = [f"dl_src={a.MAC()},dl_dst={b.MAC()}" for a, b in [(h2, h5), (h5, h2)]]
    wait_for("the flow to move", lambda: all(ovs.FlowSnapshot("s1", it).ages for it in moved))
    pings[0].await_replies(REPLIES_PAST_THE_AUDIT)
    assert [flow for deleted in deletions for flow in deleted()] == []
    rewritten = [flow for snapshot in paths for flow in snapshot.cleared()]
    assert [flow for flow in rewritten if not any(match in flow for match in moved)] == []
    for ping in pings:
        replies = ping.replies()
        assert sorted(replies) == list(range(1, len(replies) + 1))
    assert unanswered_pings(hosts) == []
    assert_broadcasts_arrive_once(hosts)

    # The watch itself must be able to fail.
    ovs.ofctl("del-flows", "s1", moved[0])
    wait_for("a deletion to be seen", lambda: bool(deletions[0]()))
