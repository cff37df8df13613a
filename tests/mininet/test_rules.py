"""Rules on a ring of three switches. Host h4 shares s1 with h1."""

import json
from dataclasses import replace

import pytest

from checks import Ping, limit_table
from frames import TCP, Frame, Probe, wire
from lab import ovs
from lab.node import Fault
from lab.system import LabError, require, run, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]

RULE_TABLE = "table=199"
TELNET = Frame(protocol=TCP, dst_port=23)
NO_TELNET = {"name": "no-telnet", "action": "drop", "protocol": "tcp", "dst_port": 23}


@pytest.fixture
def start(start_fleet):
    def start(**tables):
        from topologies import ring

        topology = ring(3)
        topology.addLink(topology.addHost("h4"), "s1")
        return start_fleet(topology=topology, **tables)

    return start


def follower(fleet):
    master = fleet.settle()
    return next(node for node in fleet.healthy if node is not master)


def add(node, name, action, **fields):
    options = [f"--{key.replace('_', '-')}={value}" for key, value in fields.items()]
    node.cli("rule", "add", name, action, *options)


def await_states(node, expected):
    def probe():
        rules = {it["name"]: it for it in json.loads(node.cli("rule", "list", "--json"))}
        states = {name: rule["state"] for name, rule in rules.items()}
        require(states == expected, f"{node} lists {rules}")
        return rules

    return wait_for(f"the rules to be {expected}", probe)


def fail_over(fleet):
    old = fleet.settle()
    old.suffer(Fault.KILL)
    fleet.settle()
    return old


def test_a_drop_rule_stops_a_running_flow_and_outlives_every_node(start):
    fleet = start()
    h1, h2, _, _ = fleet.net.hosts
    probe, ping = Probe(h1, h2), Ping(h1, h2)
    ping.await_replies()
    probe.await_only([TELNET], [])

    add(follower(fleet), **NO_TELNET)
    probe.await_only([], [TELNET])

    old = fail_over(fleet)
    probe.assert_only([], [TELNET])
    await_states(follower(fleet), {"no-telnet": "installed"})
    old.restore()
    fleet.settle()

    for is_wiped in (False, True):
        for node in fleet.nodes:
            node.suffer(Fault.KILL)
            node.process.wait()
        if is_wiped:
            ping.await_replies()
            replies = ping.replies()
            assert replies == list(range(replies[0], replies[-1] + 1))
            for switch in fleet.switches:
                ovs.ofctl("del-flows", switch)
        for node in fleet.nodes:
            node.restore()
        # From the first frame that gets through, so a switch never forwards without its rules.
        probe.assert_only([], [TELNET])
        await_states(follower(fleet), {"no-telnet": "installed"})
        probe.assert_only([], [TELNET])

    follower(fleet).cli("rule", "remove", "no-telnet")
    probe.await_only([TELNET], [])


def test_rules_match_by_each_field_and_the_highest_wins(start):
    fleet = start()
    probe = Probe(fleet.net["h1"], fleet.net["h2"])
    v6, other = "2001:db8::1", "02:00:00:00:bb:0"
    # Each rule, a frame that it stops, and one that it only just lets by.
    cases = [
        ({"vlan": 10}, Frame(vlan=10), Frame(vlan=11)),
        ({"src_mac": f"{other}1"}, Frame(src_mac=f"{other}1"), Frame(src_mac=f"{other}2")),
        ({"dst_mac": f"{other}3"}, Frame(dst_mac=f"{other}3"), Frame(dst_mac=f"{other}4")),
        (
            {"src_ip": "203.0.113.0/25"},
            Frame(src_ip="203.0.113.127"),
            Frame(src_ip="203.0.113.128"),
        ),
        (
            {"dst_ip": "2001:db8:a::/48"},
            Frame(src_ip=v6, dst_ip="2001:db8:a:ffff::1"),
            Frame(src_ip=v6, dst_ip="2001:db8:b::1"),
        ),
        ({"protocol": "tcp", "dst_port": 23}, TELNET, Frame(dst_port=23)),
        (
            {"protocol": "udp", "src_port": 69},
            Frame(src_ip=v6, dst_ip="2001:db8::2", src_port=69),
            Frame(src_ip=v6, dst_ip="2001:db8::2", dst_port=69),
        ),
    ]
    rules, stopped, passing = zip(*cases, strict=True)
    trusted, banned = (Frame(src_ip=f"203.0.113.{n}") for n in (5, 6))
    probe.await_only([*passing, *stopped, trusted, banned], [])

    node = follower(fleet)
    for number, fields in enumerate(rules):
        add(node, f"rule-{number}", "drop", priority=100, **fields)
    add(node, "above", "allow", priority=101, src_ip=trusted.src_ip)
    add(node, "level", "allow", priority=100, src_ip=banned.src_ip)

    probe.await_only([*passing, trusted], [*stopped, banned])
    # An address that the master has never seen, so it is the master that would send this on.
    assert not probe.delivered([Frame(protocol=TCP, dst_port=23, dst_mac=f"{other}9")])


def test_an_allow_by_port_passes_a_datagrams_later_fragments(start):
    fleet = start()
    probe = Probe(fleet.net["h1"], fleet.net["h2"])
    node = follower(fleet)
    allowed, stopped = [], []
    for number, (source, to) in enumerate([("203.0.113.1", "203.0.113.2"), ("fd00::1", "fd00::2")]):
        add(node, f"all-{number}", "drop", dst_ip=to)
        add(
            node, f"dns-{number}", "allow", priority=200, src_ip=source, protocol="udp", dst_port=53
        )
        first = Frame(src_ip=source, dst_ip=to, dst_port=53)
        later = replace(first, is_later_fragment=True, dst_port=9)
        allowed += [first, later]
        stopped += [replace(first, dst_port=9), replace(later, src_ip=f"{source}1")]

    probe.await_only(allowed, stopped)


def test_the_fragment_mode_is_put_back_by_the_master_and_by_its_heir(start):
    fleet = start(rule=[NO_TELNET])

    def await_mode():
        wait_for("the mode", lambda: ovs.ofctl("get-frags", "s1").strip() == "nx-match")

    await_mode()
    ovs.ofctl("set-frags", "s1", "normal")
    await_mode()

    fleet.settle().suffer(Fault.FREEZE)
    ovs.ofctl("set-frags", "s1", "normal")
    await_mode()


def test_a_limit_holds_before_and_after_a_failover(start):
    fleet = start()
    probe = Probe(fleet.net["h1"], fleet.net["h2"])
    by_packets, by_bits, free = (Frame(dst_port=port) for port in (1, 2, 3))
    probe.await_only([by_packets, by_bits, free], [])
    node = follower(fleet)
    # Of frames of 1,000 bytes, both allow 100 a second.
    add(node, "packets", "limit", rate="100pps", protocol="udp", dst_port=1)
    add(node, "bits", "limit", rate="800kbit", protocol="udp", dst_port=2)

    def assert_limited():
        await_states(follower(fleet), {"packets": "installed", "bits": "installed"})
        frames = [by_packets, by_bits, free] * 1200
        arrivals = probe.delivered(frames, interval=0.0005, size=1000)
        # The first half uses up the meters' bursts.
        late = {index: at for index, at in arrivals.items() if index >= len(frames) / 2}
        seconds = max(late.values()) - min(late.values())
        kinds = [frames[index] for index in late]
        assert kinds.count(free) > 550
        for limited in (by_packets, by_bits):
            assert kinds.count(limited) / seconds == pytest.approx(100, rel=0.25)

    assert_limited()
    fail_over(fleet)
    assert_limited()


def test_a_deleted_meter_is_put_back_under_1_3_too(start):
    fleet = start()
    master = fleet.settle()

    def ofctl(*arguments):
        return run("ovs-ofctl", "-O", "OpenFlow13", *arguments)

    def has_limit():
        return "meter:" in ofctl("dump-flows", "s1", RULE_TABLE)

    def speaks_1_3():
        return any(it["version"] == "1.3" for it in master.status()["switches"])

    ovs.Server().vsctl("set", "Bridge", "s1", "protocols=OpenFlow13")
    wait_for("s1 to come back", speaks_1_3)
    add(master, "slow", "limit", rate="100pps", vlan=10)

    # The first loss may be mended by the check that follows any change of the rules.
    for _ in range(2):
        wait_for("the limit", has_limit)
        ofctl("del-meters", "s1")
    wait_for("the limit to be back", has_limit)


def test_a_static_flow_overrides_the_path(start):
    fleet = start()
    h1, h2, _, h4 = fleet.net.hosts
    probe = Probe(h1, h2)
    probe.await_only([TELNET], [])
    at_h4 = wire(h4)
    port = fleet.port("s1", "h4")

    add(follower(fleet), **NO_TELNET | {"action": "output", "switch": 1, "output": port})

    probe.await_only([], [TELNET])
    assert any(data.startswith(TELNET.encode()[:14]) for _, data in at_h4.receive())
    assert await_states(follower(fleet), {"no-telnet": "installed"})["no-telnet"]["switches"] == 1


def test_rules_come_and_go_with_the_file(start):
    fleet = start(rule=[NO_TELNET])
    probe = Probe(fleet.net["h1"], fleet.net["h2"])
    ssh = Frame(protocol=TCP, dst_port=22)
    probe.assert_only([ssh], [TELNET])
    rules = await_states(follower(fleet), {"no-telnet": "installed"})
    assert (rules["no-telnet"]["source"], rules["no-telnet"]["switches"]) == ("file", 3)

    fail_over(fleet)
    probe.assert_only([ssh], [TELNET])

    fleet.tables["rule"] = [NO_TELNET | {"name": "no-ssh", "dst_port": 22}]
    fleet.write_file()
    for node in fleet.healthy:
        node.cli("reload", "--only")
    probe.await_only([TELNET], [ssh])


def test_a_switch_that_was_away_catches_up(start):
    fleet = start()
    probe = Probe(fleet.net["h1"], fleet.net["h4"])
    node, ssh = follower(fleet), Frame(protocol=TCP, dst_port=22)
    add(node, **NO_TELNET)
    probe.await_only([ssh], [TELNET])

    fleet.detach_switch(fleet.nodes[0])
    wait_for("s1 to leave", lambda: all(len(n.status()["switches"]) == 2 for n in fleet.nodes))
    node.cli("rule", "remove", "no-telnet")
    add(node, **NO_TELNET | {"name": "no-ssh", "dst_port": 22})
    probe.assert_only([ssh], [TELNET])

    fleet.attach_switch(fleet.nodes[0])
    probe.await_only([TELNET], [ssh])


def test_switches_that_restart_empty_get_their_flows_and_rules_back(start):
    fleet = start()
    h1, h2, _, _ = fleet.net.hosts
    probe, ping = Probe(h1, h2), Ping(h1, h2)
    add(follower(fleet), **NO_TELNET)
    probe.await_only([], [TELNET])
    ping.await_replies()
    ovs.ofctl("add-flow", "s1", "cookie=0xf0,priority=7,udp,tp_dst=9,actions=drop")

    def flows():
        matches = [RULE_TABLE, "table=0,cookie=0x676c616700000000/0xffffffff00000000"]
        matches.append(f"dl_src={h1.MAC()},dl_dst={h2.MAC()}")
        return [sorted(ovs.FlowSnapshot(s, it).ages) for s in ("s1", "s2") for it in matches]

    before = flows()
    assert all(before)

    ovs.Server().restart_switches()

    assert not ovs.FlowSnapshot("s1", "cookie=0xf0/-1").ages
    # From the first frame that gets through, so a switch never forwards without its rules.
    probe.assert_only([], [TELNET])
    ping.await_replies()
    wait_for("the flows to be back", lambda: require(flows() == before, f"{flows()} != {before}"))
    await_states(follower(fleet), {"no-telnet": "installed"})
    ping.assert_no_duplicate()


def test_a_rule_that_a_switch_rejects_is_shown_as_rejected(start):
    fleet = start()
    node = follower(fleet)
    add(node, "fits", "drop", vlan=10)
    await_states(node, {"fits": "installed"})
    limit_table("s2", 199, len(ovs.FlowSnapshot("s2", RULE_TABLE).ages))

    with pytest.raises(LabError, match="rejected"):
        add(node, "one-more", "drop", vlan=11)

    rule = await_states(node, {"fits": "installed", "one-more": "rejected"})["one-more"]
    (rejection,) = rule["rejected"]
    assert (rule["switches"], int(rejection["switch"], 16)) == (2, 2)
    assert "full" in rejection["reason"].lower()
    assert "greylag_rules_rejected 1\n" in fleet.settle().get("/metrics")

    node.cli("rule", "remove", "one-more")
    await_states(node, {"fits": "installed"})
    wait_for("the metric", lambda: "greylag_rules_rejected 0\n" in fleet.settle().get("/metrics"))


def test_rules_that_overfill_a_table_are_all_shown_and_leave_room_for_traffic(start):
    fleet = start()
    node = follower(fleet)
    ping = Ping(*fleet.net.hosts[:2])
    add(node, "fits", "drop", vlan=10)
    await_states(node, {"fits": "installed"})
    limit_table("s1", 199, len(ovs.FlowSnapshot("s1", RULE_TABLE).ages))
    for twin in ("one", "two"):
        with pytest.raises(LabError, match="rejected"):
            add(node, twin, "drop", vlan=9)
    states = {"fits": "installed", "one": "rejected", "two": "rejected"}
    await_states(node, states)

    for empty in (lambda: ovs.ofctl("del-flows", "s1"), ovs.Server().restart_switches):
        empty()
        wait_for("the gate", lambda: "goto_table" in ovs.ofctl("dump-flows", "s1", RULE_TABLE))
        ping.await_replies()
        await_states(node, states)
