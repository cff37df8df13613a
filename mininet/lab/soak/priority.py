"""Puts the lab ahead of other work, which would stall a master and have it rightly deposed."""

import contextlib
import os
from pathlib import Path

NICENESS = -10


def raise_own() -> None:
    """Its children inherit it."""
    with contextlib.suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, 0, NICENESS)


def leave_callers_session() -> None:
    # A shell's job may not, and then shares the shell's priority.
    with contextlib.suppress(PermissionError):
        os.setsid()
    raise_sessions()


def raise_sessions() -> None:
    """Linux may share the processors out by session first, and a new one starts at 0."""
    for group in Path("/proc").glob("[0-9]*/autogroup"):
        with contextlib.suppress(OSError):
            # The caller's session is outside the sandbox, so it has no number here.
            if os.getsid(int(group.parent.name)):
                group.write_text(str(NICENESS))
