"""What a keepalived pair at its default settings does when its master is cut off."""

import random
import time
from pathlib import Path

from lab.station.keepalived import Keepalived
from lab.station.lan import Host
from lab.station.probe import Probe, longest_gap_ms
from lab.system import require, wait_for

VIP, VRID = "192.0.2.20", 52
HOSTS = (21, 22)
ADVERT_INTERVAL = 1.0


def outages_ms(client: Host, rounds: int, logs: Path) -> list[float]:
    routers = [Keepalived(Host(number), VIP, VRID, logs=logs) for number in HOSTS]
    for router in routers:
        router.start()
    outages = [_outage_ms(client, [router.host for router in routers]) for _ in range(rounds)]
    for router in routers:
        router.stop()
    return outages


def _outage_ms(client: Host, hosts: list[Host]) -> float:
    def settled() -> list[Host]:
        holders = [host for host in hosts if host.holds(VIP)]
        require(len(holders) == 1, f"{len(holders)} hold the address")
        return sorted(hosts, key=lambda host: host not in holders)

    wait_for("keepalived to have one master", settled)
    # Two that start together may both be master until the next advert. The rest of the pause
    # keeps the cut from falling at one point between two adverts every time.
    time.sleep(ADVERT_INTERVAL * random.uniform(1, 2))
    master, backup = wait_for("keepalived to have one master", settled)
    client.ip(f"neighbour flush to {VIP}")
    with Probe(client, VIP) as probe:
        start = probe.await_answer(master)
        master.cut()
        end = probe.await_answer(backup)
        outage = longest_gap_ms(probe.answers(master), start, end)
    master.heal()
    return outage
