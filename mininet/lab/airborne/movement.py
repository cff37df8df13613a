"""Where the platforms are and who is in range, step by step. The simulator works it out."""

import json
import math
import subprocess
from dataclasses import dataclass
from pathlib import Path

from lab.system import LabError

Link = tuple[int, int]

RING_LINK_METRES = 15_000
LIGHT_METRES_PER_MS = 299_792.458


@dataclass(frozen=True)
class Step:
    at_s: float
    positions: list[list[float]]
    delays_ms: dict[Link, float]


def simulated(binary: Path, arguments: list[str]) -> list[Step]:
    command = [str(binary), "sim", *arguments, "--print-links"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        complaint = done.stderr.removeprefix("error: ").partition("\n\n")[0].strip()
        raise LabError(complaint or f"{binary} exited with status {done.returncode}")
    lines = done.stdout.splitlines()
    return [
        Step(step["at_s"], step["positions"], {(a, b): delay for a, b, delay in step["links"]})
        for step in map(json.loads, lines)
    ]


def ring(platforms: int) -> Step:
    radius = RING_LINK_METRES / 2 / math.sin(math.pi / platforms)
    angles = [math.tau * n / platforms for n in range(platforms)]
    positions = [[radius * (1 + math.cos(a)), radius * (1 + math.sin(a))] for a in angles]
    links = [*((n, n + 1) for n in range(1, platforms)), (1, platforms)]
    return Step(0, positions, dict.fromkeys(links, RING_LINK_METRES / LIGHT_METRES_PER_MS))
