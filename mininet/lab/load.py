"""A steady load of PACKET_INs on every switch."""

import contextlib
import multiprocessing
import time
from collections.abc import Iterator

from mininet.node import Host

from lab.tap import Tap

# No bridge forwards it, so a frame to it costs a PACKET_IN and nothing else.
LINK_LOCAL = "01:80:c2:00:00:0e"


@contextlib.contextmanager
def packet_ins(hosts: list[Host], per_second: float) -> Iterator[None]:
    """Each host sends at that rate."""
    senders = [(Tap(host), host.MAC()) for host in hosts]

    def send() -> None:
        due = time.monotonic()
        while True:
            for tap, source in senders:
                tap.send(source, LINK_LOCAL)
            due += 1 / per_second
            time.sleep(max(0, due - time.monotonic()))

    process = multiprocessing.get_context("fork").Process(target=send, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()
