"""One host misbehaves on a ring of four switches, and the others must not notice."""

import json
import random
import struct

import pytest

from checks import await_new_flows, lossless_traffic, unanswered_pings
from frames import wire
from lab.system import wait_for
from lab.wire import Wire

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("greylag")]

HOSTS_ON_A_PORT = 16384
LLDP = b"\x88\xcc"
# In a probe, the sender's dpid and port follow this.
PROBE_MARK = b"\x02gl\x01"
PLACE = struct.Struct("!QI")
# Running flows move to a new link within 3 s.
SECONDS_TO_MOVE = 3.5


@pytest.fixture
def start(start_fleet):
    """Hosts h5 and h7 share s2 with h2, and h6 shares s4 with h4. No link joins those two."""

    def start():
        from topologies import ring

        topology = ring(4)
        for host, switch in [("h5", "s2"), ("h6", "s4"), ("h7", "s2")]:
            topology.addLink(topology.addHost(host), switch)
        return start_fleet(topology=topology)

    return start


def test_a_flood_from_random_addresses_stops_nobody_else(start):
    from lab.load import repeating
    from lab.tap import BROADCAST, Tap

    fleet = start()
    master, flooder, source = fleet.settle(), Tap(fleet.net["h5"]), random.Random(1)

    def flood(number):
        sender, stranger = (f"06:{source.randbytes(5).hex(':')}" for _ in range(2))
        flooder.send(sender, [BROADCAST, stranger, fleet.net["h4"].MAC()][number % 3], b"flood")

    port = fleet.port("s2", "h5")

    def hosts_learned():
        hosts = json.loads(master.get("/api/v1/hosts?switch=2&limit=100000"))
        return sum(it["port"] == port for it in hosts)

    with lossless_traffic(fleet, "h2", "h4") as traffic, repeating(flood, per_second=3000):
        wait_for("its port to be full", lambda: hosts_learned() >= HOSTS_ON_A_PORT, 120, pause=1)
        await_new_flows(traffic, seconds=1)
        # They have yet to talk to each other, and h7 shares the flooder's switch.
        assert unanswered_pings(fleet.net.get("h1", "h3", "h7")) == []
        assert hosts_learned() == HOSTS_ON_A_PORT


def capture_probe(listener):
    def find():
        return next((frame for _, frame in listener.receive() if frame[12:14] == LLDP), False)

    return wait_for("a probe", find)


def forge(probe, dpid, port):
    start = probe.index(PROBE_MARK) + len(PROBE_MARK)
    return probe[:start] + PLACE.pack(dpid, port) + probe[start + PLACE.size :]


def assert_probes_change_nothing(fleet, probes):
    """Each host sends its probes again and again, while h2 sends to h4."""
    from lab.load import repeating
    from lab.tap import Tap

    master = fleet.settle()

    def news_of_links():
        """From the log, since a false link would soon fall silent and go."""
        return [line for line in master.log.read_text().splitlines() if "the link between" in line]

    before = news_of_links()
    assert len(before) >= len(fleet.links)
    wires = {host: wire(fleet.net[host]) for host in probes}

    def send(_):
        for host, frames in probes.items():
            for frame in frames:
                wires[host].socket.send(frame)

    with lossless_traffic(fleet, "h2", "h4") as traffic:
        taps = [Tap(fleet.net[host]) for host in probes]
        with repeating(send, per_second=10):
            await_new_flows(traffic, SECONDS_TO_MOVE)
        assert news_of_links() == before
    (pair,) = traffic.pairs
    assert sorted(pair.sent_at.keys() - pair.new.arrivals.keys()) == []
    assert [frame for tap in taps for frame in tap.receive()] == []


def test_forged_probes_make_no_link_and_steal_no_traffic(start):
    fleet = start()
    at_h5, at_h6 = (capture_probe(wire(fleet.net[host])) for host in ("h5", "h6"))
    port_of_h5, port_of_h6 = (2, fleet.port("s2", "h5")), (4, fleet.port("s4", "h6"))
    assert forge(at_h5, *port_of_h5) == at_h5

    # Each says that it comes from the other's port.
    forged = {"h5": [forge(at_h5, *port_of_h6)], "h6": [forge(at_h6, *port_of_h5)]}
    assert_probes_change_nothing(fleet, forged)
    assert unanswered_pings(fleet.net.get("h5", "h6")) == []


def test_a_replayed_probe_makes_no_link_and_steals_no_traffic(start):
    fleet = start()
    ends = [(one, other) for one in ("s1", "s3") for other in ("s2", "s4")]
    links = [Wire(f"{one}-eth{fleet.port(one, other)}") for one, other in ends]

    overheard = {"h6": [wire(fleet.net["h2"])], "h7": links}
    assert_probes_change_nothing(
        fleet, {host: list(map(capture_probe, wires)) for host, wires in overheard.items()}
    )
