"""What one round of the drill found, and how it is printed."""

from dataclasses import dataclass, field

from lab.node import Fault

TIMELINE = ("detected", "elected", "claimed", "first_flow")

# Milliseconds that the gap may exceed the one with no fault by, or may last in all.
EXTRA_GAP_TARGETS = {Fault.HANDOVER: 5, Fault.STOP: 5, Fault.KILL: 15, Fault.CUT_PEERS: 5}
GAP_TARGETS = {Fault.FREEZE: 150, Fault.ISOLATE: 150, Fault.CUT_SWITCHES: 500}
RELAY_EXTRA_GAP_TARGET = 100
RELAY_GAP_TARGETS = {Fault.FREEZE: 250, Fault.FREEZE_CONTROLLER: 1000}


@dataclass
class Round:
    """Times are milliseconds. Those of the timeline count from the fault."""

    fault: Fault
    old_master: int
    relayed: bool = False
    new_master: int | None = None
    cause: str | None = None
    timeline_ms: dict[str, float] = field(default_factory=dict)
    quiet_gap_ms: float | None = None
    gap_ms: float | None = None
    rejoin_gap_ms: float | None = None
    sent: int = 0
    new_lost: int = 0
    running_lost: int = 0
    duplicates: int = 0
    broken: list[str] = field(default_factory=list)

    @property
    def target_ms(self) -> float:
        if self.relayed:
            usual = (self.quiet_gap_ms or 0) + RELAY_EXTRA_GAP_TARGET
            return RELAY_GAP_TARGETS.get(self.fault, usual)
        if self.fault in GAP_TARGETS:
            return GAP_TARGETS[self.fault]
        return (self.quiet_gap_ms or 0) + EXTRA_GAP_TARGETS[self.fault]

    @property
    def on_target(self) -> bool:
        if self.timeline_ms.get("claimed", 0) > self.target_ms and self.relayed:
            return False
        return self.gap_ms is not None and self.gap_ms <= self.target_ms


HEADING = """\
                           ms after the fault             longest gap, ms             packets lost
fault             master   detect  elect  claim   flow    quiet  fault  target rejoin    new running   dup"""  # noqa: E501


def row(result: Round) -> str:
    def cells(*values: float | None) -> str:
        return "".join("      -" if value is None else f"{value:7.1f}" for value in values)

    masters = f"{result.old_master} > {result.new_master or '?'}"
    line = (
        f"{result.fault:<18}{masters:<8}{cells(*map(result.timeline_ms.get, TIMELINE))}  "
        f"{cells(result.quiet_gap_ms, result.gap_ms)} "
        f"{cells(result.target_ms, result.rejoin_gap_ms)}"
        f"{result.new_lost:7}{result.running_lost:8}{result.duplicates:6}"
        f"{'' if result.on_target else '  over target'}"
    )
    return "\n".join([line, *(f"  BROKEN: {promise}" for promise in result.broken)])
