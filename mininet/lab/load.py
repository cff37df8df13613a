"""Steady loads, each from a process of its own."""

import contextlib
import itertools
import multiprocessing
import time
from collections.abc import Callable, Iterator

from mininet.node import Host

from lab.tap import Tap

# No bridge forwards it, so a frame to it costs a PACKET_IN and nothing else.
LINK_LOCAL = "01:80:c2:00:00:0e"


def packet_ins(hosts: list[Host], per_second: float) -> contextlib.AbstractContextManager[None]:
    """Each host sends at that rate."""
    senders = [(Tap(host), host.MAC()) for host in hosts]

    def send(_: int) -> None:
        for tap, source in senders:
            tap.send(source, LINK_LOCAL)

    return repeating(send, per_second)


@contextlib.contextmanager
def repeating(action: Callable[[int], None], per_second: float) -> Iterator[None]:
    """The action is told how many times it has run."""

    def repeat() -> None:
        began = time.monotonic()
        for done in itertools.count():
            time.sleep(max(0, began + done / per_second - time.monotonic()))
            action(done)

    process = multiprocessing.get_context("fork").Process(target=repeat, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
        process.join()
