"""Runs a command in private network, process and mount namespaces, seen from outside."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from lab.system import REPOSITORY, LabError

SCRATCH = Path("/run/lab")
MARKER = "GREYLAG_SANDBOX"

PACKAGE_OF_PROGRAM = {
    "ethtool": "ethtool",
    "ip": "iproute2",
    "mnexec": "mininet",
    "nft": "nftables",
    "ovs-vswitchd": "openvswitch-switch",
    "ping": "iputils-ping",
    "unshare": "util-linux",
}


def inside() -> bool:
    return MARKER in os.environ


def obstacle() -> str | None:
    """Why this machine cannot run a lab, if it cannot."""
    if os.geteuid() != 0:
        return "real switches need root"
    missing = {package for name, package in PACKAGE_OF_PROGRAM.items() if not shutil.which(name)}
    if missing:
        return f"install {', '.join(sorted(missing))}"
    if not importlib.util.find_spec("mininet"):
        return f"{sys.executable} cannot import Mininet"
    return None


def run(command: list[str], seconds: float, keep: Iterable[Path] = ()) -> int:
    """Returns the command's exit status. `keep` stays visible even if it is under /tmp."""
    if reason := obstacle():
        raise LabError(reason)
    # A program in a virtual environment needs the folder above its own too.
    programs = [Path(folder) for folder in os.get_exec_path() if Path(folder).is_dir()]
    keep = [*keep, *programs, *(folder.parent for folder in programs)]
    order = {
        "command": command,
        "seconds": seconds,
        "keep": [str(path.resolve()) for path in (REPOSITORY, Path(sys.prefix), *keep)],
    }
    # However this process ends, the kernel kills unshare, then process 1, then all the rest.
    chain = ["setpriv", "--pdeathsig", "KILL"]
    chain += ["unshare", "--net", "--pid", "--mount", "--ipc"]
    chain += ["--fork", "--mount-proc", "--kill-child"]
    chain += [sys.executable, "-B", "-m", "lab.supervisor", json.dumps(order)]
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "mininet")}
    return subprocess.run(chain, env=environment).returncode
