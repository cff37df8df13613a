"""Running programs and waiting for conditions."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

REPOSITORY = Path(__file__).resolve().parents[2]

# Seconds to wait for something that should happen at once, on a machine that is busy.
PATIENCE = 30.0

# Python's socket module lacks it.
SO_RCVBUFFORCE = 33

T = TypeVar("T")


class LabError(Exception):
    """The lab could not do what was asked. The message is for the user."""


class NotYet(LabError):
    """A condition does not hold. The message says what holds instead."""


def run(*command: str | Path, stdin: str = "") -> str:
    done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=PATIENCE)
    if done.returncode != 0:
        raise LabError(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done.stdout


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise NotYet(otherwise)


def wait_for(
    what: str, probe: Callable[[], T], patience: float = PATIENCE, pause: float = 0.05
) -> T:
    """Polls until `probe` returns something other than False, and does not raise NotYet."""
    deadline = time.monotonic() + patience
    while True:
        try:
            if (value := probe()) is not False:
                return value
            detail = ""
        except NotYet as reason:
            detail = f": {reason}"
        if time.monotonic() > deadline:
            raise NotYet(f"timed out waiting for {what}{detail}")
        time.sleep(pause)
