"""What the soak checks."""

import contextlib
from collections.abc import Iterator
from enum import StrEnum

from lab.system import LabError, NotYet


class Promise(StrEnum):
    ONE_WRITER = "one_writer"
    ALWAYS_A_MASTER = "always_a_master"
    HITLESS = "hitless"
    CALM = "calm"
    NO_STORM = "no_storm"
    NOTHING_LOST = "nothing_lost"
    NO_CRASH = "no_crash"
    LEVEL = "level"

    def check(self, condition: object, otherwise: str) -> None:
        if not condition:
            raise Broken(self, otherwise)

    @contextlib.contextmanager
    def at_stake(self) -> Iterator[None]:
        """A wait that times out within breaks this promise."""
        try:
            yield
        except NotYet as error:
            raise Broken(self, str(error)) from error


class Broken(LabError):
    def __init__(self, promise: Promise, sign: str) -> None:
        super().__init__(sign)
        self.promise = promise
