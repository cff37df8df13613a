"""Each millisecond, the first packet of a new flow and one more packet of a running flow."""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import struct
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise

from mininet.node import Host

from lab.system import NotYet, wait_for
from lab.tap import BROADCAST, Tap

INTERVAL = 0.001

# A pair comes round again after 90 s of sending, well past a flow's idle timeout of 60 s.
POOL_SIZE = 300
SOURCES = [f"02:a0:00:00:{n >> 8:02x}:{n & 255:02x}" for n in range(POOL_SIZE)]
DESTINATIONS = [f"02:b0:00:00:{n >> 8:02x}:{n & 255:02x}" for n in range(POOL_SIZE)]
NEW_FLOWS_MATCH = "dl_src=02:a0:00:00:00:00/ff:ff:00:00:00:00"

RUNNING_SOURCE, RUNNING_DESTINATION = "02:c0:00:00:00:01", "02:c0:00:00:00:02"
RUNNING_FLOW_MATCH = f"dl_src={RUNNING_SOURCE},dl_dst={RUNNING_DESTINATION}"

HOSTS = 2 * POOL_SIZE + 2

PAYLOAD = struct.Struct("!?Q")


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


class Traffic:
    def __init__(self, sender: Host, receiver: Host) -> None:
        self._sender, self._receiver = Tap(sender), Tap(receiver)
        self._next = multiprocessing.RawValue(ctypes.c_uint64, 0)
        self._stop = multiprocessing.RawValue(ctypes.c_bool, False)
        self._first = 0
        self.new, self.running = Stream(), Stream()

    @property
    def sent(self) -> int:
        """Packets of each kind, since `flowing` was last entered."""
        return int(self._next.value) - self._first

    def announce(self) -> None:
        """Shows the master every address, so that no packet goes to an unknown host."""
        sources, destinations = [*SOURCES, RUNNING_SOURCE], [*DESTINATIONS, RUNNING_DESTINATION]
        for source, destination in zip(sources, destinations, strict=True):
            self._sender.send(source, BROADCAST)
            self._receiver.send(destination, BROADCAST)
            # A switch queues only 100 PACKET_INs.
            time.sleep(INTERVAL)

    def send_on_running_flow(self) -> None:
        """Sends a packet that is not counted, to have the flow installed."""
        self._sender.send(RUNNING_SOURCE, RUNNING_DESTINATION)

    @contextlib.contextmanager
    def flowing(self) -> Iterator[None]:
        self._first, self._stop.value = self._next.value, False
        self.new, self.running = Stream(), Stream()
        process = multiprocessing.get_context("fork").Process(target=self._send, daemon=True)
        process.start()
        try:
            yield
        finally:
            self._stop.value = True
            process.join()
        # The last packets are still on their way. If they never come, they count as lost.
        with contextlib.suppress(NotYet):
            self._await_packet("the last packets", self._next.value - 1)

    def await_delivery(self) -> None:
        """Waits until a packet of each kind that is yet to be sent has arrived."""
        self._await_packet("packets to reach the receiving host", self._next.value)

    def _await_packet(self, what: str, sequence: int) -> None:
        def arrived() -> bool:
            self._collect()
            return all(max(s.arrivals, default=-1) >= sequence for s in (self.new, self.running))

        wait_for(what, arrived)

    def _collect(self) -> None:
        for arrival in self._receiver.receive():
            if len(arrival.payload) == PAYLOAD.size:
                is_new, sequence = PAYLOAD.unpack(arrival.payload)
                if sequence >= self._first:
                    (self.new if is_new else self.running).add(sequence, arrival.time)

    def _send(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        # A late sender would show as a gap.
        with contextlib.suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        while not self._stop.value:
            sequence = self._next.value
            destination, source = divmod(sequence % POOL_SIZE**2, POOL_SIZE)
            self._sender.send(RUNNING_SOURCE, RUNNING_DESTINATION, PAYLOAD.pack(False, sequence))
            self._sender.send(
                SOURCES[source], DESTINATIONS[destination], PAYLOAD.pack(True, sequence)
            )
            self._next.value = sequence + 1
            time.sleep(INTERVAL - time.monotonic() % INTERVAL)
