"""The choices of a soak, which its seed repeats."""

import random
from collections.abc import Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def seed(chosen: int | None) -> int:
    return random.randrange(10**6) if chosen is None else chosen


def in_turn(kinds: Sequence[T], source: random.Random) -> Iterator[T]:
    """Each comes once, in a random order, before any comes again."""
    while True:
        yield from source.sample(kinds, len(kinds))
