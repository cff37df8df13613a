"""What a flight found, and how it is printed."""

from dataclasses import dataclass, field
from statistics import fmean

OUTAGE_TARGET_MS = 250


@dataclass
class Delivery:
    """Of the packets whose two hosts had a path when they were sent."""

    sent: int = 0
    delivered: int = 0

    @property
    def percent(self) -> float | None:
        return 100 * self.delivered / self.sent if self.sent else None


@dataclass
class Loss:
    at_s: float
    old_master: int
    # The running flows that its platform relayed.
    crossing: int
    new_flows_outage_ms: float | None = None
    running_outage_ms: float | None = None
    groups: int | None = None
    masters: list[int] = field(default_factory=list)
    checked_after_s: float | None = None

    @property
    def on_target(self) -> bool:
        outages = self.new_flows_outage_ms, self.running_outage_ms
        return all(outage is None or outage <= OUTAGE_TARGET_MS for outage in outages)


@dataclass
class Placement:
    at_s: float
    t_max_ms: float
    o_avg: float


@dataclass
class FlightReport:
    platforms: int
    losses: list[Loss] = field(default_factory=list)
    new_flows: Delivery = field(default_factory=Delivery)
    running: Delivery = field(default_factory=Delivery)
    delivery_by_second: list[Delivery] = field(default_factory=list)
    duplicates: int = 0
    longest_gap_ms: float = 0
    link_changes: int = 0
    placement: list[Placement] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)

    @property
    def on_target(self) -> bool:
        return all(loss.on_target for loss in self.losses)

    def table(self) -> str:
        lines = [HEADING, *map(_row, self.losses), ""] if self.losses else []
        for name, count in (("New flows", self.new_flows), ("Running flows", self.running)):
            lines.append(
                f"{name:<15}{_number(count.percent, 2)}% delivered, "
                f"of {count.sent} packets that had a path"
            )
        lines.append(f"Duplicates     {self.duplicates}")
        lines.append(f"Longest gap    {self.longest_gap_ms:.0f} ms, in any flow that had a path")
        lines.append(f"Link changes   {self.link_changes}")
        if self.placement:
            t_max = [sample.t_max_ms for sample in self.placement]
            o_avg = [sample.o_avg for sample in self.placement]
            lines.append(f"Tmax           mean {fmean(t_max):.3f} ms, worst {max(t_max):.3f}")
            lines.append(f"Oavg           mean {fmean(o_avg):.1f} hops/s, worst {max(o_avg):.1f}")
        return "\n".join(lines)


HEADING = """\
                        outage, ms      flows that   afterwards
  at, s  master lost    new   running   crossed it   groups  masters"""


def _row(loss: Loss) -> str:
    return (
        f"{loss.at_s:7.1f}{loss.old_master:13}{_number(loss.new_flows_outage_ms):>7}"
        f"{_number(loss.running_outage_ms):>10}{loss.crossing:13}{_number(loss.groups):>9}  "
        f"{', '.join(map(str, loss.masters)) or '-'}{'' if loss.on_target else '  over target'}"
    )


def _number(value: float | None, decimals: int = 0) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"
