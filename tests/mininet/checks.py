"""What the hosts of a network can see of it."""

import contextlib
import re
import subprocess
from collections import Counter
from itertools import permutations

from lab import namespaces, ovs
from lab.system import run, wait_for

INTERVAL = 0.005


class Ping:
    def __init__(self, source, destination):
        self.output = namespaces.SCRATCH / f"ping-{source}-{destination}"
        command = ["ping", "-n", "-i", "0.01", "-w", "200", destination.IP()]
        with self.output.open("w") as output:
            source.popen(command, stdout=output, stderr=subprocess.STDOUT)

    def replies(self):
        return [int(n) for n in re.findall(r"icmp_seq=(\d+) ttl", self.output.read_text())]

    def await_replies(self, count=30):
        """By default, waits for more replies than can have been on their way."""
        wanted = len(self.replies()) + count
        wait_for("replies to ping", lambda: len(self.replies()) >= wanted)

    def assert_no_duplicate(self):
        replies = self.replies()
        assert len(replies) == len(set(replies)), replies


@contextlib.contextmanager
def lossless_traffic(fleet, sender, receiver):
    """Yields the traffic. Its running flow may lose nothing, and no packet may come twice."""
    from lab.traffic import Traffic

    traffic = Traffic([(fleet.net[sender], fleet.net[receiver])], INTERVAL)
    (pair,) = traffic.pairs
    traffic.announce_to(fleet.nodes)
    with traffic.flowing():
        traffic.await_delivery()
        flows = [ovs.FlowSnapshot(switch, pair.running_match) for switch in fleet.switches]
        yield traffic
    traffic.await_last_packets()

    lost = sorted(pair.sent_at.keys() - pair.running.arrivals.keys())
    assert not lost, f"the running flow lost {len(lost)} packets: {lost}"
    assert not pair.running.duplicates + pair.new.duplicates, "packets came twice"
    cleared = [flow for snapshot in flows for flow in snapshot.cleared()]
    assert not cleared, cleared


def await_new_flows(traffic, seconds):
    """Waits for as many as start in that time."""
    (pair,) = traffic.pairs
    traffic.collect()
    enough = len(pair.new.arrivals) + seconds / INTERVAL
    wait_for("more new flows", lambda: traffic.collect() or len(pair.new.arrivals) > enough)


def limit_table(switch, table, flows):
    command = f"""
        -- --id=@table create Flow_Table flow_limit={flows} overflow_policy=refuse
        -- set Bridge {switch} flow_tables:{table}=@table
    """
    run("ovs-vsctl", *command.split())


def unanswered_pings(hosts, patience=5):
    """Mininet's `pingall`, one ping a pair, but it names the pairs that failed."""
    return [
        (source.name, destination.name)
        for source, destination in permutations(hosts, 2)
        if " 1 received" not in source.cmd(f"ping -n -c 1 -W {patience} {destination.IP()}")
    ]


def forget_paths(fleet, hosts):
    """Makes the hosts' next pings need the masters, for both ARP and their flows."""
    for host in hosts:
        host.cmd("ip neighbour flush all")
        for switch in fleet.switches:
            ovs.ofctl("del-flows", switch, f"dl_src={host.MAC()}")


def assert_broadcasts_arrive_once(hosts):
    from lab.tap import BROADCAST, Tap

    taps = {host: Tap(host) for host in hosts}
    heard, expected = [], []

    def all_have_arrived():
        for host, tap in taps.items():
            # The frames of a background load are empty.
            heard.extend((host.name, frame.payload) for frame in tap.receive() if frame.payload)
        return set(heard) >= set(expected)

    # A late copy from one round shows in the next.
    for lap in range(3):
        for sender, tap in taps.items():
            payload = f"{sender} {lap}".encode()
            tap.send(sender.MAC(), BROADCAST, payload)
            expected += [(host.name, payload) for host in hosts if host is not sender]
        wait_for("every broadcast to arrive", all_have_arrived)
    extra = Counter(heard) - Counter(expected)
    assert not extra, extra
