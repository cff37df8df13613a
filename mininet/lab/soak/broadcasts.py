"""Numbered broadcasts, from each host in turn."""

import contextlib
import struct

from mininet.node import Host

from lab import load
from lab.soak.promises import Promise
from lab.system import require, wait_for
from lab.tap import BROADCAST, Tap

PER_SECOND = 50
NUMBER = struct.Struct("!Q")


class Broadcasts:
    def __init__(self, hosts: list[Host]) -> None:
        self._taps = {host: Tap(host) for host in hosts}
        self._senders = [(tap, host.MAC()) for host, tap in self._taps.items()]
        self._hosts = hosts
        self._heard: dict[Host, set[int]] = {host: set() for host in hosts}

    @property
    def arrivals(self) -> int:
        return sum(map(len, self._heard.values()))

    def flowing(self) -> contextlib.AbstractContextManager[None]:
        return load.repeating(self.send, PER_SECOND)

    def send(self, number: int) -> None:
        tap, source = self._senders[number % len(self._senders)]
        tap.send(source, BROADCAST, NUMBER.pack(number))

    def check(self) -> None:
        """None may have come twice, and each host must now hear every other."""
        self._collect()
        size = len(self._hosts)
        unheard = {(one, other) for one in self._hosts for other in self._hosts if one is not other}

        def all_are_heard() -> None:
            unheard.difference_update(self._collect())
            require(not unheard, f"{len(unheard)} of {size * (size - 1)} pairs hear none")

        with Promise.ALWAYS_A_MASTER.at_stake():
            wait_for("broadcasts", all_are_heard)

    def _collect(self) -> set[tuple[Host, Host]]:
        """Who has heard whom since the last call."""
        pairs = set()
        for host, tap in self._taps.items():
            for arrival in tap.receive():
                if len(arrival.payload) == NUMBER.size:
                    (number,) = NUMBER.unpack(arrival.payload)
                    sender = self._hosts[number % len(self._hosts)]
                    is_first = sender is not host and number not in self._heard[host]
                    Promise.NO_STORM.check(is_first, f"{host} got {sender}'s {number} again")
                    self._heard[host].add(number)
                    pairs.add((host, sender))
        return pairs
