"""At each tick, each pair of hosts starts a new flow and sends once more on a running flow."""

import contextlib
import ctypes
import math
import multiprocessing
import os
import signal
import struct
import time
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import cycle, pairwise
from multiprocessing.connection import Connection

from mininet.node import Host

from lab.daemon import Daemon
from lab.system import NotYet, wait_for
from lab.tap import BROADCAST, Tap

# Seconds until a new flow's addresses come round again, well past a flow's idle timeout of 60 s.
ADDRESS_CYCLE = 90
NEW_FLOWS_MATCH = "dl_src=02:a0:00:00:00:00/ff:ff:00:00:00:00"
ANNOUNCEMENT_PAUSE = 0.001

PAYLOAD = struct.Struct("!B?Q")
# Linux drops a frame with no payload once a switch has tagged it.
FILLER = bytes(2)


@dataclass
class Stream:
    """When each packet of one kind arrived, by sequence number."""

    arrivals: dict[int, float] = field(default_factory=dict)
    duplicates: int = 0

    def add(self, sequence: int, at: float) -> None:
        if sequence in self.arrivals:
            self.duplicates += 1
        else:
            self.arrivals[sequence] = at

    def longest_gap_within(self, start: float, end: float) -> float:
        """Counts only the part of a gap that lies in the window."""
        times = sorted(at for at in self.arrivals.values() if start < at < end)
        return max(later - earlier for earlier, later in pairwise([start, *times, end]))

    def longest_gap_touching(self, start: float, end: float) -> float:
        """Counts the whole of a gap that reaches into the window."""
        before = max((at for at in self.arrivals.values() if at <= start), default=start)
        after = min((at for at in self.arrivals.values() if at >= end), default=end)
        return self.longest_gap_within(before, after)


class Pair:
    def __init__(self, number: int, sender: Host, receiver: Host, interval: float) -> None:
        def address(kind: str, n: int) -> str:
            return f"02:{kind}:00:{number:02x}:{n >> 8:02x}:{n & 255:02x}"

        pool = range(math.ceil(math.sqrt(ADDRESS_CYCLE / interval)))
        self._number = number
        self._sender, self._receiver = Tap(sender), Tap(receiver)
        self._sources = [address("a0", n) for n in pool]
        self._destinations = [address("b0", n) for n in pool]
        self.running_source, self._running_destination = address("c0", 1), address("c0", 2)
        self.running_match = f"dl_src={self.running_source},dl_dst={self._running_destination}"
        self.destination_match = f"dl_dst={self._running_destination}"
        self.addresses_per_host = len(pool) + 1
        self.new, self.running = Stream(), Stream()
        self.sent_at: dict[int, float] = {}

    def announce(self, pause: float) -> None:
        """Shows the master every address, so that no packet goes to an unknown host."""
        sources = [*self._sources, self.running_source]
        destinations = [*self._destinations, self._running_destination]
        for source, destination in zip(sources, destinations, strict=True):
            self._sender.send(source, BROADCAST, FILLER)
            self._receiver.send(destination, BROADCAST, FILLER)
            # A switch queues only 100 PACKET_INs.
            time.sleep(pause)

    def send_on_running_flow(self, payload: bytes = FILLER) -> None:
        """By default the packet is not counted, but has the flow installed."""
        self._sender.send(self.running_source, self._running_destination, payload)

    def send(self, sequence: int) -> None:
        pool = len(self._sources)
        destination, source = divmod(sequence % pool**2, pool)
        self.send_on_running_flow(PAYLOAD.pack(self._number, False, sequence))
        payload = PAYLOAD.pack(self._number, True, sequence)
        self._sender.send(self._sources[source], self._destinations[destination], payload)

    def collect(self, first: int) -> None:
        # The kernel would keep all that the sending host hears.
        self._sender.receive()
        for arrival in self._receiver.receive():
            if len(arrival.payload) == PAYLOAD.size:
                number, is_new, sequence = PAYLOAD.unpack(arrival.payload)
                if number == self._number and sequence >= first:
                    (self.new if is_new else self.running).add(sequence, arrival.time)


class Traffic:
    def __init__(self, ends: list[tuple[Host, Host]], interval: float) -> None:
        self.pairs = [Pair(number, *hosts, interval) for number, hosts in enumerate(ends)]
        self._interval = interval
        self._next = multiprocessing.RawValue(ctypes.c_uint64, 0)
        self._stop = multiprocessing.RawValue(ctypes.c_bool, False)
        self._first = 0

    def announce_to(self, nodes: Sequence[Daemon]) -> None:
        expected = sum(2 * pair.addresses_per_host for pair in self.pairs)

        def announce_if_unknown() -> None:
            known = {node: node.status()["hosts"] for node in nodes}
            if min(known.values()) < expected:
                for pair in self.pairs:
                    pair.announce(ANNOUNCEMENT_PAUSE)
                raise NotYet(f"of {expected} they know {known}")

        wait_for("every node to know the hosts", announce_if_unknown)

    @contextlib.contextmanager
    def flowing(self) -> Iterator[None]:
        """Starts every count anew. Each pair has its `sent_at` afterwards."""
        self._first, self._stop.value = self._next.value, False
        for pair in self.pairs:
            pair.new, pair.running, pair.sent_at = Stream(), Stream(), {}
        context = multiprocessing.get_context("fork")
        reader, writer = context.Pipe(duplex=False)
        process = context.Process(target=self._send, args=[writer], daemon=True)
        process.start()
        writer.close()
        try:
            yield
        except BaseException:
            process.kill()
            raise
        self._stop.value = True
        for pair, at in zip(cycle(self.pairs), reader.recv()):
            pair.sent_at[self._first + len(pair.sent_at)] = at
        process.join()

    def collect(self) -> None:
        for pair in self.pairs:
            pair.collect(self._first)

    def await_delivery(self) -> None:
        """Waits until a packet of each kind that is yet to be sent has arrived."""
        self._await_packet("packets to reach the receiving host", self._next.value)

    def await_last_packets(self) -> None:
        """If they never come, they count as lost."""
        with contextlib.suppress(NotYet):
            self._await_packet("the last packets", self._next.value - 1)

    def _await_packet(self, what: str, sequence: int) -> None:
        def arrived() -> bool:
            self.collect()
            streams = (stream for pair in self.pairs for stream in (pair.new, pair.running))
            return all(max(stream.arrivals, default=-1) >= sequence for stream in streams)

        wait_for(what, arrived)

    def _send(self, results: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # A late sender would show as a gap.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        turn = self._interval / len(self.pairs)
        times = array("d")
        while not self._stop.value:
            for pair in self.pairs:
                time.sleep(turn - time.monotonic() % turn)
                times.append(time.time())
                pair.send(self._next.value)
            self._next.value += 1
        results.send(times)
