"""A client that pings an address each millisecond, and notes which host answers when."""

import contextlib
import multiprocessing
import os
import socket
import time
from collections import defaultdict
from itertools import pairwise
from typing import Self

from lab import netns
from lab.station.lan import INTERFACE, Host
from lab.system import wait_for
from lab.wire import Wire

INTERVAL = 0.001
ECHO_REQUEST = bytes.fromhex("0800f7ff00000000")
IPV4, ECHO_REPLY = b"\x08\x00", 0


class Probe:
    def __init__(self, client: Host, address: str) -> None:
        self._address = address
        self._wire = Wire(INTERFACE, client.namespace)
        self._socket = netns.call(
            client.namespace,
            lambda: socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP),
        )
        self._answers: dict[bytes, list[float]] = defaultdict(list)
        self._sender = multiprocessing.get_context("fork").Process(target=self._send, daemon=True)

    def __enter__(self) -> Self:
        self._sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._sender.kill()
        self._sender.join()
        self._socket.close()
        self._wire.socket.close()

    def answers(self, host: Host) -> list[float]:
        """When each of that host's answers arrived."""
        source = socket.inet_aton(self._address)
        for at, frame in self._wire.receive():
            is_icmp = frame[12:14] == IPV4 and frame[23] == socket.IPPROTO_ICMP
            if is_icmp and frame[26:30] == source and frame[34] == ECHO_REPLY:
                self._answers[frame[6:12]].append(at)
        return self._answers[host.mac]

    def await_answer(self, host: Host) -> float:
        """Waits for an answer that is yet to come, and returns its time."""
        known = len(self.answers(host))
        wait_for(f"{host.name} to answer at the address", lambda: len(self.answers(host)) > known)
        return self.answers(host)[known]

    def _send(self) -> None:
        # A late sender would show as an outage.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        while True:
            time.sleep(INTERVAL - time.monotonic() % INTERVAL)
            with contextlib.suppress(OSError):
                self._socket.sendto(ECHO_REQUEST, socket.MSG_DONTWAIT, (self._address, 0))


def longest_gap_ms(answers: list[float], start: float, end: float) -> float:
    """Counts from the last answer before `start`."""
    first = max((at for at in answers if at <= start), default=start)
    times = [first, *sorted(at for at in answers if start < at < end), end]
    return 1e3 * max(later - earlier for earlier, later in pairwise(times))
