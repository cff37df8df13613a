"""Finds or builds the greylag program."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from lab.system import REPOSITORY, LabError

RELEASE_BUILD = REPOSITORY / "target/release/greylag"


def find(chosen: Path | None = None) -> Path:
    if named := chosen or os.environ.get("GREYLAG_BINARY"):
        if not (Path(named).is_file() and os.access(named, os.X_OK)):
            raise LabError(f"{named} is not a program")
        return Path(named).resolve()
    if RELEASE_BUILD.exists():
        return RELEASE_BUILD.resolve()
    if installed := shutil.which("greylag"):
        return Path(installed).resolve()
    return _build()


def _build() -> Path:
    command = ["cargo", "build", "--release", "--manifest-path", str(REPOSITORY / "Cargo.toml")]
    command += ["--target-dir", str(RELEASE_BUILD.parents[1])]
    # Under sudo the toolchain is the caller's, and so should the build's files be.
    if user := os.environ.get("SUDO_USER"):
        command = ["sudo", "--login", "--user", user, *command]
    if not shutil.which(command[0]) or subprocess.run(command, stdout=sys.stderr).returncode != 0:
        raise LabError("could not build greylag: run `cargo build --release`, or give --binary")
    return RELEASE_BUILD.resolve()
