"""What the hosts of a network can see of it."""

import re
import subprocess
from collections import Counter
from itertools import permutations

from lab import namespaces, ovs
from lab.system import wait_for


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
