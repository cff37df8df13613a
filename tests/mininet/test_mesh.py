"""Platforms on one radio medium, with no management network."""

import time
from itertools import permutations

import pytest

from checks import Ping, assert_broadcasts_arrive_once, unanswered_pings
from lab import namespaces, ovs
from lab.fleet_file import write_new_secret
from lab.system import require, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]

# The ends hear only the middle.
LINE = [(1, 2), (2, 3)]
RING = [(1, 2), (2, 3), (3, 4), (4, 5), (5, 6), (1, 6)]


def hosts_of(mesh, numbers=None):
    return [mesh[n].host for n in numbers or mesh.platforms]


def await_pings(hosts):
    def all_answered():
        unanswered = unanswered_pings(hosts, patience=1)
        require(not unanswered, f"no answer for {unanswered}")

    wait_for("the hosts to reach each other", all_answered)


class Listeners:
    """Everything that the hosts hear, as (platform, VLAN, payload)."""

    def __init__(self, mesh):
        from lab.tap import Tap

        self.taps = {n: Tap(platform.host) for n, platform in mesh.platforms.items()}
        self.heard = []

    def await_frame(self, *frame):
        def has_arrived():
            for n, tap in self.taps.items():
                self.heard += [(n, arrival.vlan, arrival.payload) for arrival in tap.receive()]
            return frame in self.heard

        wait_for(f"{frame[2][:20]} to reach host {frame[0]} in VLAN {frame[1]}", has_arrived)


def packet_ins(master):
    return sum(switch["packet_ins"] for switch in master.status()["switches"])


def test_the_ends_of_a_line_reach_each_other_once(start_mesh):
    mesh = start_mesh(LINE)
    first, _, last = hosts = hosts_of(mesh)

    assert unanswered_pings(hosts) == []
    ping = Ping(first, last)
    ping.await_replies()
    ping.assert_no_duplicate()
    assert " 3 received, 0%" in first.cmd(f"ping -n -c 3 -i 0.01 -M do -s 1472 {last.IP()}")
    assert_broadcasts_arrive_once(hosts)


def test_the_medium_carries_a_frame_to_all_in_range_and_no_further(build_mesh):
    from lab.wire import Wire

    mesh = build_mesh([*LINE, (3, 4)])
    radios = {n: Wire("wlan0", platform.namespace) for n, platform in mesh.platforms.items()}
    heard = []

    def has_heard(number, frame):
        for n, radio in radios.items():
            heard.extend((n, frame) for _, frame in radio.receive() if frame[0] == 2)
        return (number, frame) in heard

    # A bridge that learned would carry the answer to the caller alone.
    call = bytes.fromhex("020000000002 020000000001 88b5")
    answer = bytes.fromhex("020000000001 020000000002 81000001 8100000a 88b5") + bytes(1500)
    radios[1].socket.send(call)
    wait_for("the call", lambda: has_heard(2, call))
    radios[2].socket.send(answer)
    wait_for("the answer", lambda: has_heard(1, answer) and has_heard(3, answer))

    assert sorted(heard) == [(1, answer), (2, call), (3, answer)]


def test_a_long_link_delays_each_frame(build_mesh):
    from lab.wire import Wire

    mesh = build_mesh(LINE)
    mesh.medium.lengthen([(1, 2)], round_trip=0.2)
    far, sender, near = (Wire("wlan0", it.namespace) for it in mesh.platforms.values())
    frame = bytes.fromhex("020000000001 020000000002 81000001 88b5") + bytes(50)
    heard = {far: [], near: []}

    def both_have_heard():
        for radio, times in heard.items():
            times.extend(at for at, arrived in radio.receive() if arrived == frame)
        return all(heard.values())

    sent_at = time.time()
    sender.socket.send(frame)
    wait_for("the frame", both_have_heard)

    assert (len(heard[far]), len(heard[near])) == (1, 1)
    assert heard[near][0] < heard[far][0] >= sent_at + 0.1


@pytest.mark.parametrize("vlan_limit", [2, 1])
def test_frames_stay_on_their_vlan(build_mesh, vlan_limit):
    from lab.tap import BROADCAST

    mesh = build_mesh([*LINE, (2, 4), (3, 4)])
    if vlan_limit == 1:
        for platform in mesh.platforms.values():
            platform.ovs.vsctl("remove", "Open_vSwitch", ".", "other_config", "vlan-limit")
    mesh.start()
    (master,) = mesh.settle()
    listeners = Listeners(mesh)
    caller, shared = "02:00:00:00:01:01", "02:00:00:00:01:02"
    # Untagged comes first: a switch's cache must not take the tagged frames for it.
    homes = {0: 3, 2: 4, 3: 2, 4: 3}
    for vlan, home in homes.items():
        listeners.taps[home].send(shared, BROADCAST, b"here", vlan)
        listeners.await_frame(1, vlan, b"here")
    calls = []

    def call_each_home():
        for vlan, home in homes.items():
            calls.append((home, vlan, (b"call %d" % len(calls)).ljust(1500)))
            listeners.taps[1].send(caller, shared, calls[-1][2], vlan)
            listeners.await_frame(*calls[-1])

    def calls_bypass_the_master():
        before = packet_ins(master)
        call_each_home()
        return packet_ins(master) == before

    for _ in range(3):
        call_each_home()
    if vlan_limit == 2:
        wait_for("flows to carry every VLAN", calls_bypass_the_master)

    assert sorted(frame for frame in listeners.heard if frame[2] != b"here") == sorted(calls)


def test_each_half_of_a_split_mesh_forwards_and_one_master_remains(start_mesh):
    mesh = start_mesh(RING)
    hosts = hosts_of(mesh)
    assert unanswered_pings(hosts) == []

    mesh.set_links(set(RING) - {(3, 4), (1, 6)})
    assert len(mesh.settle()) == 2
    assert unanswered_pings(hosts_of(mesh, [3, 4]), patience=0.1) == [("h3", "h4"), ("h4", "h3")]
    for half in ([1, 2, 3], [4, 5, 6]):
        # So that the pings need the half's master, for both ARP and their flows.
        for n, other in permutations(half, 2):
            mesh[n].host.cmd("ip neighbour flush all")
            ovs.ofctl("del-flows", mesh[n].switch, f"dl_dst={mesh[other].host.MAC()}")
        assert unanswered_pings(hosts_of(mesh, half)) == []
        assert_broadcasts_arrive_once(hosts_of(mesh, half))
    ping = Ping(mesh[1].host, mesh[3].host)
    ping.await_replies()

    mesh.set_links(RING)
    assert len(mesh.settle()) == 1
    await_pings(hosts)
    assert_broadcasts_arrive_once(hosts)
    ping.await_replies()
    replies = ping.replies()
    assert sorted(replies) == list(range(1, len(replies) + 1))


def test_traffic_follows_a_host_that_roams(start_mesh):
    mesh = start_mesh(LINE)
    ping = Ping(mesh[3].host, mesh[1].host)
    ping.await_replies()
    mesh[3].ip("link set eth0 down", "link set eth0 name cable", "link set cable up")
    mesh[3].ovs.vsctl("del-port", "eth0")
    at = mesh[3]

    for to in (mesh[2], mesh[1], mesh[3]):
        at.ovs.vsctl("--if-exists", "del-port", "cable")
        at.ip(f"link set cable netns {to.namespace.name}")
        to.ip("link set cable up")
        to.ovs.vsctl("add-port", to.switch, "cable")
        ping.await_replies()
        at = to

    ping.assert_no_duplicate()


@pytest.mark.parametrize("victim", ["follower", "master"])
def test_a_switch_whose_node_is_killed_keeps_a_master(start_mesh, victim):
    from lab import mastery

    mesh = start_mesh([(1, 2), (2, 3), (3, 4), (1, 4)])
    (master,) = mesh.settle()
    dead = master if victim == "master" else mesh[(master.id + 1) % 4 + 1]
    living = [platform for platform in mesh.platforms.values() if platform is not dead]
    dpids = {platform.switch: n for n, platform in mesh.platforms.items()}

    dead.kill_node()

    def every_switch_has_a_master():
        statuses = {platform: platform.status() for platform in living}
        for status in statuses.values():
            require(dead.id not in status["neighbours"] + status["members"], "nobody has noticed")
        mastery.domains(statuses, dpids)

    wait_for("every switch to have a master", every_switch_has_a_master)
    # These are the hosts' first pings, so each needs the master.
    await_pings(hosts_of(mesh))
    every_switch_has_a_master()


def test_a_node_with_the_wrong_key_is_nobodys_neighbour(build_mesh):
    mesh = build_mesh([*LINE, (1, 3)])
    other_key = namespaces.SCRATCH / "other.key"
    write_new_secret(other_key)
    mesh[3].configure(key_file=other_key)
    mesh.start()

    def statuses():
        return [platform.status() for platform in mesh.platforms.values()]

    def all_have_refused_many_hellos():
        return all(it["counters"]["peer_messages_rejected"] >= 20 for it in statuses())

    wait_for("hellos to be refused", all_have_refused_many_hellos)
    wait_for("the others to join", lambda: mesh[1].status()["members"] == [1, 2])
    assert [status["neighbours"] for status in statuses()] == [[2], [1], []]
    assert mesh[3].address not in mesh[1].ip("route show")
