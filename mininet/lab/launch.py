"""What the lab's commands share: their common options, and moving into a sandbox."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

from lab import binary, namespaces
from lab.system import LabError

LOG_LINES_SHOWN = 15

Stage = Callable[[argparse.Namespace], int]


def add_common_options(parser: argparse.ArgumentParser, has_targets: bool = True) -> None:
    add = parser.add_argument
    if has_targets:
        add("--targets", action="store_true", help="also fail if a time is over its target")
    add("--json", action="store_true", help="print JSON in place of the table")
    add("--logs", type=Path, metavar="DIR", help="keep the nodes' logs there")
    add("--binary", type=Path, metavar="PATH", help="default: the release build, made if missing")


def exit_status(options: argparse.Namespace, enter_sandbox: Stage, in_sandbox: Stage) -> int:
    """Runs the stage of a command that this process is at."""
    try:
        return in_sandbox(options) if namespaces.inside() else enter_sandbox(options)
    except (LabError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def again_in_sandbox(
    options: argparse.Namespace, seconds: float, *folders: Path, **files: Path | None
) -> int:
    """Runs this command anew in a sandbox. `files` are the options that name one.

    They and `folders` stay visible there.
    """
    if reason := namespaces.obstacle():
        raise LabError(reason)
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    files |= {"binary": binary.find(options.binary), "logs": options.logs}
    keep = {option: path.resolve() for option, path in files.items() if path}
    command = [sys.executable, "-B", str(Path(sys.argv[0]).resolve()), *sys.argv[1:]]
    command += [f"--{option}={path}" for option, path in keep.items()]
    return namespaces.run(command, seconds, [*keep.values(), *folders])


def say(options: argparse.Namespace, text: str) -> None:
    if not options.json:
        print(text, flush=True)


def print_log_ends(logs: Path) -> None:
    for log in sorted(logs.glob("node*.log")):
        lines = log.read_text().splitlines()[-LOG_LINES_SHOWN:]
        print(f"\nThe end of {log.name}:", *lines, sep="\n", file=sys.stderr)
