"""Witnesses of the machine: on each processor, a process that only notes when it wakes late."""

import contextlib
import multiprocessing
import os
import time
from collections.abc import Iterator
from typing import NamedTuple

TICK, LATE = 0.005, 0.02


class Stall(NamedTuple):
    start: float
    end: float


class Stalls:
    def __init__(self) -> None:
        self._context = multiprocessing.get_context("fork")
        self._news = self._context.SimpleQueue()
        self._seen: list[Stall] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as witnesses:
            for processor in os.sched_getaffinity(0):
                witness = self._context.Process(target=self._watch, args=[processor], daemon=True)
                witness.start()
                witnesses.callback(witness.kill)
            yield

    def longest_within(self, start: float, end: float) -> float:
        while not self._news.empty():
            self._seen.append(self._news.get())
        return max([0, *(min(end, it.end) - max(start, it.start) for it in self._seen)])

    def _watch(self, processor: int) -> None:
        # Linux may share the processors out by session, and each node has its own.
        os.setsid()
        os.sched_setaffinity(0, {processor})
        woke = time.time()
        while True:
            time.sleep(TICK)
            due, woke = woke + TICK, time.time()
            if woke - due > LATE:
                self._news.put(Stall(due, woke))
