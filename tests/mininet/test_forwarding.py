"""Forwarding on a ring of four switches with a chord from s1 to s3."""

import pytest

from checks import Ping, await_new_flows, limit_table, lossless_traffic
from lab import ovs
from lab.node import Fault
from lab.system import run, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]


def test_traffic_goes_round_a_link_that_is_down(start_fleet):
    fleet = start_fleet()
    master = fleet.settle()
    ping = Ping(fleet.net["h1"], fleet.net["h3"])
    ping.await_replies()
    towards_h3 = f"dl_src={fleet.net['h1'].MAC()},dl_dst={fleet.net['h3'].MAC()}"

    def switches_crossed():
        return {switch for switch in fleet.switches if ovs.FlowSnapshot(switch, towards_h3).ages}

    assert switches_crossed() == {"s1", "s3"}

    fleet.net.configLinkStatus("s1", "s3", "down")
    wait_for("the link to be forgotten", lambda: master.status()["links"] == 4)
    ping.await_replies()
    assert switches_crossed() in ({"s1", "s2", "s3"}, {"s1", "s4", "s3"})

    fleet.net.configLinkStatus("s1", "s3", "up")
    wait_for("the link to be found again", lambda: master.status()["links"] == 5)
    ping.await_replies()
    ping.assert_no_duplicate()


def test_traffic_follows_a_host_that_moves(start_fleet):
    fleet = start_fleet()
    ping = Ping(fleet.net["h2"], fleet.net["h4"])
    ping.await_replies()

    for old, new in [("s2", "s3"), ("s3", "s4"), ("s4", "s2")]:
        run("ovs-vsctl", "del-port", old, "s2-eth1")
        run("ovs-vsctl", "add-port", new, "s2-eth1")
        ping.await_replies()

    ping.assert_no_duplicate()


def test_one_address_is_a_different_host_in_each_vlan(start_fleet):
    from lab.tap import BROADCAST, Tap

    fleet = start_fleet()
    taps = {host.name: Tap(host) for host in fleet.net.hosts}
    caller, shared = "02:00:00:00:01:01", "02:00:00:00:01:02"
    homes = {0: "h2", 10: "h3", 20: "h4"}
    heard = []

    def has_heard(host, vlan, payload):
        for name, tap in taps.items():
            heard.extend((name, frame.vlan, frame.payload) for frame in tap.receive())
        return (host, vlan, payload) in heard

    def announce(vlan):
        taps[homes[vlan]].send(shared, BROADCAST, b"here", vlan)
        return has_heard("h1", vlan, b"here")

    for vlan in homes:
        wait_for(f"a broadcast in VLAN {vlan}", lambda vlan=vlan: announce(vlan))
    # The master delivers the first packet, and the flows that it installs deliver the later ones.
    calls = [(home, vlan, b"call %d" % n) for n in range(3) for vlan, home in homes.items()]
    for call in calls:
        _, vlan, payload = call
        taps["h1"].send(caller, shared, payload, vlan)
        wait_for(f"{call} to arrive", lambda call=call: has_heard(*call))

    assert sorted(frame for frame in heard if frame[2] != b"here") == sorted(calls)


@pytest.mark.parametrize("attach", ["all", "own"])
def test_restarting_every_node_clears_no_flow(start_fleet, attach):
    fleet = start_fleet(attach)
    h1, h2, h3, h4 = fleet.net.hosts
    ovs.ofctl("add-flow", "s1", "cookie=0xf0,priority=7,udp,tp_dst=9,actions=drop")
    ping = Ping(h2, h4)
    ping.await_replies()
    flows = [ovs.FlowSnapshot(switch, f"dl_src={h2.MAC()}") for switch in fleet.switches]
    flows.append(ovs.FlowSnapshot("s1", "cookie=0xf0/-1"))
    assert sum(len(snapshot.ages) for snapshot in flows) >= 4
    replies_before = len(ping.replies())

    for node in fleet.nodes:
        node.suffer(Fault.KILL)
    ping.await_replies()
    for node in fleet.nodes:
        node.restore()
    fleet.settle()
    Ping(h1, h3).await_replies()

    # Open vSwitch publishes roles only every 5 s, which also gives a late audit time to show.
    def switches_report_one_master_each():
        roles = run("ovs-vsctl", "--bare", "--columns=role", "list", "Controller").split()
        if attach == "all":
            return sorted(roles) == ["master"] * 4 + ["slave"] * 12
        return roles.count("slave") == 3

    wait_for("the switches to report the roles", switches_report_one_master_each)
    assert [flow for snapshot in flows for flow in snapshot.cleared()] == []
    replies = ping.replies()[replies_before:]
    assert sorted(replies) == list(range(min(replies), max(replies) + 1))


def test_a_host_is_forgotten_when_its_ports_number_goes_to_another(start_fleet):
    fleet = start_fleet()
    h1, h2 = fleet.net["h1"], fleet.net["h2"]
    master = fleet.settle()
    wait_for("a reply", lambda: " 0% packet loss" in h1.cmd(f"ping -c1 -W1 {h2.IP()}"))
    assert h2.MAC() in master.cli("hosts")
    # Away from its controllers, so that none hears of the change.
    ovs.Server().set_controllers("s2", ["tcp:127.0.0.1:1"])
    command = "del-port s2-eth1 -- add-port s2 other -- set Interface other type=internal"
    run("ovs-vsctl", *command.split(), "ofport_request=1")
    run("ip", "link", "set", "other", "up")
    ovs.Server().set_controllers("s2", fleet.targets(fleet.nodes[0]))

    wait_for("the new port", lambda: "other" in master.cli("ports"))
    assert h2.MAC() not in master.cli("hosts")


def test_nodes_restart_one_by_one_and_a_running_flow_loses_nothing(start_fleet):
    fleet = start_fleet()
    first_master = fleet.settle()
    with lossless_traffic(fleet, "h2", "h4") as traffic:
        # The master goes first, so that its heir is stopped as a master too.
        for node in sorted(fleet.nodes, key=lambda node: node is not first_master):
            node.suffer(Fault.STOP)
            node.await_exit()
            assert node.process.returncode == 0
            traffic.await_delivery()
            node.restore()
            fleet.settle()
            traffic.await_delivery()
        # The last master's audit comes 2 s after its takeover.
        await_new_flows(traffic, seconds=3)


def test_a_full_table_still_delivers_and_takes_flows_once_there_is_room(start_fleet):
    from lab.tap import BROADCAST, Tap
    from topologies import line

    fleet = start_fleet(topology=line(3))
    master, h3 = fleet.settle(), fleet.net["h3"]
    sender, receiver = Tap(fleet.net["h1"]), Tap(h3)
    wait_for("h3 to be known", lambda: receiver.send(h3.MAC(), BROADCAST) or bool(sender.receive()))
    sent, heard = [], []

    def deliver(source):
        """Sends one frame, and returns the switches that then have a flow for it."""
        sent.append(b"frame %d" % len(sent))
        sender.send(source, h3.MAC(), sent[-1])
        wait_for(
            f"{sent[-1]} from {source}, and no other",
            lambda: heard.extend(it.payload for it in receiver.receive()) or heard == sent,
            pause=0.005,
        )
        return {it for it in fleet.switches if ovs.FlowSnapshot(it, f"dl_src={source}").ages}

    # The first switch of the path, the one on the way, the last, and all.
    for number, full in enumerate([["s1"], ["s2"], ["s3"], fleet.switches]):
        source, errors = f"02:00:00:00:cc:0{number}", master.status()["counters"]["switch_errors"]
        for switch in full:
            limit_table(switch, 200, len(ovs.FlowSnapshot(switch, "table=200").ages))
        for _ in range(5):
            assert deliver(source).isdisjoint(full)
        assert master.status()["counters"]["switch_errors"] > errors

        for switch in full:
            run("ovs-vsctl", "clear", "Bridge", switch, "flow_tables")
        wait_for("the whole path", lambda source=source: deliver(source) == set(fleet.switches))
