"""Process 1 of a sandbox. It sets the place up, runs one command, and enforces the limits.

When it exits the kernel ends every other process inside, and drops the mounts and interfaces.
"""

import contextlib
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

from lab import ovs
from lab.namespaces import MARKER, SCRATCH
from lab.system import LabError, run

MEMORY_LIMIT = 4 << 30
TMP = Path("/tmp")


def make_folders_private(keep: list[Path]) -> None:
    """Hides /run, with the machine's own Open vSwitch, and /tmp, where `mn` deletes by name."""
    run("mount", "-t", "tmpfs", "-o", "size=512m", "lab", "/run")
    # A PostgreSQL that is killed leaves its shared memory there.
    run("mount", "-t", "tmpfs", "-o", "size=512m", "lab", "/dev/shm")
    real_tmp = SCRATCH / "real-tmp"
    real_tmp.mkdir(parents=True)
    run("mount", "--rbind", TMP, real_tmp)
    run("mount", "-t", "tmpfs", "-o", "size=512m", "lab", TMP)
    for path in sorted(path for path in keep if TMP in path.parents):
        source = real_tmp / path.relative_to(TMP)
        if source.is_dir():
            path.mkdir(parents=True, exist_ok=True)
        elif not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        run("mount", "--rbind", source, path)
    run("umount", "--lazy", real_tmp)


def resident_bytes() -> int:
    pages = 0
    for statm in Path("/proc").glob("[0-9]*/statm"):
        with contextlib.suppress(OSError):
            pages += int(statm.read_text().split()[1])
    return pages * resource.getpagesize()


def supervise(command: list[str], seconds: float) -> int:
    deadline = time.monotonic() + seconds
    child = subprocess.Popen(command)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    while True:
        # Orphans come to process 1 too.
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child.pid:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
        if time.monotonic() > deadline:
            raise LabError(f"the lab reached its time limit of {seconds:g} s")
        if resident_bytes() > MEMORY_LIMIT:
            raise LabError(f"the lab reached its memory limit of {MEMORY_LIMIT >> 30} GiB")
        if pid == 0:
            signal.sigtimedwait([signal.SIGCHLD], 1)


def main() -> int:
    order = json.loads(sys.argv[1])
    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        make_folders_private([Path(path) for path in order["keep"]])
        # Mininet writes its history in the home folder, and cleans ~/.ssh/mn.
        os.environ.update({MARKER: "1", "HOME": str(SCRATCH), "TMPDIR": str(TMP)})
        os.environ["XDG_STATE_HOME"] = str(SCRATCH / "state")
        # They would describe the caller's own fleet.
        for name in ("GREYLAG_HTTP", "GREYLAG_TOKEN_FILE"):
            os.environ.pop(name, None)
        run("ip", "link", "set", "lo", "up")
        ovs.start(SCRATCH)
        return supervise(order["command"], order["seconds"])
    except (LabError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
