"""What each round of the soak found, and how it is printed."""

from dataclasses import dataclass, field

from lab.soak.level import FEWEST_SAMPLES, Level, Usage
from lab.soak.promises import Promise


@dataclass
class Round:
    """`stalled_out` has the evidence for each master that a stall of the machine deposed."""

    fault: str
    target: str
    began: float
    hold_s: float
    old_master: int
    new_master: int | None = None
    sent: int = 0
    new_lost: int = 0
    running_lost: int = 0
    lost_on_changed_paths: int = 0
    longest_stall_ms: float = 0
    usage: Usage | None = None
    stalled_out: list[str] = field(default_factory=list)
    detours: list[str] = field(default_factory=list)
    broken: dict[Promise, str] = field(default_factory=dict)
    error: str | None = None


def table(rounds: list[Round]) -> str:
    def row(name: str, some: list[Round]) -> str:
        return (
            f"{name:<20}{len(some):6}{sum(it.new_master != it.old_master for it in some):7}"
            f"{sum(it.sent for it in some):9}{sum(it.running_lost for it in some):9}"
            f"{sum(it.lost_on_changed_paths for it in some):9}{sum(it.new_lost for it in some):7}"
            f"{max((it.longest_stall_ms for it in some), default=0):10.0f}"
        )

    faults = sorted({it.fault for it in rounds})
    return "\n".join(
        [
            "                          master                  packets lost        longest",
            "fault               rounds  moved     sent  running  changed    new  stall, ms",
            *(row(fault, [it for it in rounds if it.fault == fault]) for fault in faults),
            row("all", rounds),
        ]
    )


def level_line(node: int, level: Level | None) -> str:
    if level is None:
        return f"Memory and descriptors were not judged: that takes {FEWEST_SAMPLES} rounds."
    early, late = level.early, level.late
    return (
        f"Node {node}, never restarted, had {early.rss_kib} KiB and {early.descriptors} "
        f"descriptors early, and {late.rss_kib} KiB and {late.descriptors} late."
    )
