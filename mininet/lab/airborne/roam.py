"""How soon a host that moves to another platform can be reached there."""

import struct
import time
from dataclasses import dataclass, field
from itertools import count, cycle, product
from statistics import median

from lab.airborne.mesh import Mesh
from lab.airborne.platform import Platform
from lab.system import LabError, require
from lab.tap import BROADCAST, Tap

TARGET_MS = 100
ROAMER = "02:d0:00:00:00:01"
SEQUENCE = struct.Struct("!I")

# Seconds: between the caller's packets, of calls before and after a move, and for the last packet.
INTERVAL, BEFORE, AFTER, DRAIN = 0.001, 0.3, 1.0, 0.2


@dataclass
class Case:
    old_port: str
    first_frame: str
    reachable_ms: list[float] = field(default_factory=list)


@dataclass
class RoamReport:
    cases: list[Case]
    broken: list[str] = field(default_factory=list)

    @property
    def on_target(self) -> bool:
        return all(ms <= TARGET_MS for case in self.cases for ms in case.reachable_ms)

    def table(self) -> str:
        lines = ["old port    first frame   moves   reachable after, ms: median   worst"]
        for case in self.cases:
            if times := case.reachable_ms:
                lines.append(
                    f"{case.old_port:<12}{case.first_frame:<12}{len(times):7}{median(times):30.1f}"
                    f"{max(times):8.1f}{'' if max(times) <= TARGET_MS else '  over target'}"
                )
        return "\n".join(lines)


class Roaming:
    """The host of platform 1 calls an address that moves round the other platforms' host ports."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._caller, self._caller_address = Tap(mesh[1].host), mesh[1].host.MAC()
        self._stops = cycle(platform for n, platform in mesh.platforms.items() if n != 1)
        self._home = next(self._stops)
        self._sequence = count()

    def measure(self, rounds: int) -> RoamReport:
        kinds = product(["stays up", "goes down"], ["broadcast", "unicast"])
        report = RoamReport([Case(*kind) for kind in kinds])
        self._mesh.settle()
        Tap(self._home.host).send(ROAMER, BROADCAST)
        try:
            for case, _ in product(report.cases, range(rounds)):
                case.reachable_ms.append(1e3 * self._move(case))
        except LabError as error:
            report.broken.append(str(error))
        return report

    def _move(self, case: Case) -> float:
        old, new = self._home, next(self._stops)
        replug = case.old_port == "goes down"
        if replug:
            _set_link(new, "down")
        self._call(BEFORE)
        if replug:
            _set_link(old, "down")
            _set_link(new, "up")

        tap = Tap(new.host)
        moved_at = time.time()
        to = BROADCAST if case.first_frame == "broadcast" else self._caller_address
        # Its own words each time: a broadcast that repeats within 2 s is taken for an echo.
        tap.send(ROAMER, to, f"here since {moved_at}".encode())
        sent = self._call(AFTER)
        time.sleep(DRAIN)
        calls = [arrival for arrival in tap.receive() if len(arrival.payload) == SEQUENCE.size]
        arrivals = {SEQUENCE.unpack(call.payload)[0]: call.time for call in calls}
        move = f"the move from platform {old.id} to {new.id}"
        require(sent[-1] in arrivals, f"the host was not reachable {AFTER:g} s after {move}")
        require(len(calls) == len(arrivals), f"packets arrived twice after {move}")
        if replug:
            _set_link(old, "up")
        self._home = new

        # A stray packet that gets through does not count, if later ones are lost.
        last_lost = max(set(sent) - arrivals.keys(), default=sent[0] - 1)
        return arrivals[last_lost + 1] - moved_at

    def _call(self, seconds: float) -> list[int]:
        sent, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            sent.append(next(self._sequence))
            self._caller.send(self._caller_address, ROAMER, SEQUENCE.pack(sent[-1]))
            time.sleep(INTERVAL - time.monotonic() % INTERVAL)
        return sent


def _set_link(platform: Platform, state: str) -> None:
    platform.host.cmd(f"ip link set {platform.host.defaultIntf()} {state}")
