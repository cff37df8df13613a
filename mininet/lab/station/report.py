"""What the station drill found, its targets, and how it is printed."""

from dataclasses import dataclass, field
from operator import itemgetter
from statistics import median

from lab.station.audit import Audit
from lab.station.machine import Fault
from lab.station.soak import Soak

OUTAGE_TARGETS_MS = {Fault.KILL: 16.0, Fault.SWITCHOVER: 10.0}
TIMES_FASTER_THAN_KEEPALIVED = 15
EVENT_TARGETS_MS = {"postgres": 3000.0, "redis": 3000.0, "released": 3000.0}

EVENTS = {
    "address": "node {new} answers the client at the address",
    "switch": "node {new} is master of the switch",
    "postgres": "PostgreSQL takes a write",
    "redis": "Redis takes a write",
    "released": "the address has left node {old}",
    "restored": "the drill brings node {old} back",
}


@dataclass
class Change:
    ms: float
    node: int
    state: str
    why: str


@dataclass
class Round:
    """Times are milliseconds. Those of the timeline and the states count from the fault."""

    fault: Fault
    old_active: int
    new_active: int
    quiet_gap_ms: float
    outage_ms: float
    return_gap_ms: float
    timeline_ms: dict[str, float]
    states: list[Change]
    target_ms: float | None = None
    over_target: list[str] = field(default_factory=list)

    def judge(self, keepalived_ms: list[float]) -> None:
        self.target_ms = OUTAGE_TARGETS_MS.get(self.fault)
        if self.fault is Fault.CUT and keepalived_ms:
            self.target_ms = median(keepalived_ms) / TIMES_FASTER_THAN_KEEPALIVED
        self.over_target = [
            event
            for event, most in EVENT_TARGETS_MS.items()
            if self.timeline_ms.get(event, 0) > most
        ]
        if self.target_ms is not None and self.outage_ms > self.target_ms:
            self.over_target.append("outage")


def timeline(result: Round) -> str:
    def mark(event: str) -> str:
        return "  OVER TARGET" if event in result.over_target else ""

    events = [(it.ms, f"node {it.node} is {it.state}: {it.why}") for it in result.states]
    events += [
        (ms, EVENTS[event].format(old=result.old_active, new=result.new_active) + mark(event))
        for event, ms in result.timeline_ms.items()
        if event in EVENTS
    ]
    target = "" if result.target_ms is None else f" (target {result.target_ms:.0f})"
    return "\n".join(
        [
            f"{result.fault}: node {result.old_active} > node {result.new_active}",
            *(f"{max(ms, 0):9.1f} ms  {text}" for ms, text in sorted(events, key=itemgetter(0))),
            f"  The address was out for {result.outage_ms:.1f} ms{target}.{mark('outage')}",
            f"  The longest gap was {result.quiet_gap_ms:.1f} ms before, "
            f"and {result.return_gap_ms:.1f} ms on the return.\n",
        ]
    )


def spread(times: list[float]) -> str:
    return f"median {median(times):.1f} ms, from {min(times):.1f} to {max(times):.1f}"


def summary(rounds: list[Round]) -> str:
    lines = ["The address's outage at the client:"]
    for fault in dict.fromkeys(result.fault for result in rounds):
        lines.append(f"  {fault:<12}{spread([it.outage_ms for it in rounds if it.fault is fault])}")
    on_target = sum(not result.over_target for result in rounds)
    return "\n".join([*lines, f"{on_target} of {len(rounds)} rounds were on target."])


def soak_summary(soak: Soak, copies: dict[str, Audit]) -> str:
    kills = ", ".join(f"{count} in {state}" for state, count in soak.killed_in.most_common())
    lines = [
        f"\n{soak.failovers} failovers in {soak.trials.total()} trials. "
        f"{len(soak.acknowledged)} notes were acknowledged.",
        f"Daemons killed: {kills or 'none'}.",
    ]
    if soak.pair.has_databases:
        lines.append(f"Splits whose loser's own row is in its dump: {soak.rows_found_in_dumps}.")
    lines.append("\ncopy                   entries    lost   twice   holes  only elsewhere")
    lines += [
        f"{name:<22}{it.entries:8}{it.lost:8}{it.duplicated:8}{it.holes:8}{it.only_elsewhere:16}"
        for name, it in copies.items()
    ]
    return "\n".join(lines)
