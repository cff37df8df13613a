"""Reaches into a network namespace from outside it."""

import ctypes
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

CLONE_NEWNET = 0x40000000
OWN = Path("/proc/self/ns/net")

T = TypeVar("T")


def named(name: str) -> Path:
    return Path("/run/netns", name)


def of_process(pid: int) -> Path:
    return Path(f"/proc/{pid}/ns/net")


def prefix(namespace: Path) -> list[str]:
    """What to put before a command to run it there."""
    return ["nsenter", f"--net={namespace}"]


def call(namespace: Path, function: Callable[[], T]) -> T:
    """Only a spare thread goes there. A socket that it makes stays there."""

    def enter_and_call() -> T:
        with namespace.open() as file:
            if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET) != 0:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return function()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_call).result()


def sysctl(namespace: Path, settings: dict[str, int]) -> None:
    """The names are those below `net.`."""

    def write() -> None:
        for name, value in settings.items():
            Path("/proc/sys/net", *name.split(".")).write_text(str(value))

    call(namespace, write)
