"""Whether a node's memory and descriptors end where they were once it had warmed up."""

import re
from dataclasses import dataclass
from pathlib import Path
from statistics import median_low

# Two turns of every fault in each quarter.
FEWEST_SAMPLES = 96
MEMORY_SLACK = 0.05


@dataclass(frozen=True)
class Usage:
    rss_kib: int
    descriptors: int

    @staticmethod
    def of(pid: int) -> "Usage":
        (rss,) = re.findall(r"VmRSS:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
        return Usage(int(rss), len(list(Path(f"/proc/{pid}/fd").iterdir())))


@dataclass(frozen=True)
class Level:
    early: Usage
    late: Usage

    @property
    def holds(self) -> bool:
        return (
            self.late.descriptors <= self.early.descriptors
            and self.late.rss_kib <= self.early.rss_kib * (1 + MEMORY_SLACK)
        )


def compare(samples: list[Usage]) -> Level | None:
    """The second quarter against the last, if there are enough."""
    if len(samples) < FEWEST_SAMPLES:
        return None
    quarter = len(samples) // 4
    return Level(_typical(samples[quarter : 2 * quarter]), _typical(samples[-quarter:]))


def _typical(samples: list[Usage]) -> Usage:
    # The fewest, since a master has more connections than a follower, and a leak raises both.
    return Usage(median_low(it.rss_kib for it in samples), min(it.descriptors for it in samples))
