"""The command line of mininet/station."""

import argparse
import json
import shutil
import signal
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from lab import binary, chance, launch, namespaces
from lab.launch import say
from lab.station import baseline, databases, drill, keepalived, report
from lab.station.machine import Fault
from lab.station.pair import Pair
from lab.station.soak import Soak
from lab.system import PATIENCE, LabError

Findings = dict[str, Any]


def main() -> int:
    return launch.exit_status(parse(), enter_sandbox, exercise)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Build a ground station's pair, break it, and print the timeline. "
        "Exits with 1 if it did not recover, or lost an entry."
    )
    add = parser.add_argument
    add("--databases", action="store_true", help="with PostgreSQL and Redis")
    add("--fault", choices=[*map(str, Fault), "all"], help="default: all, in turn")
    add("--rounds", type=int, metavar="N", help="rounds of each fault (default 1)")
    add(
        "--keepalived",
        action=argparse.BooleanOptionalAction,
        help="also cut off a keepalived pair's master (default: if a fault is cut)",
    )
    add("--soak", type=int, metavar="N", help="N failovers of mixed kinds under steady writes")
    add("--seed", type=int, metavar="N", help="of the soak's order and pauses (default: random)")
    add("--state", type=Path, metavar="DIR", help="keep the journals and databases there")
    launch.add_common_options(parser)
    options = parser.parse_args()

    for name in ("rounds", "soak"):
        if getattr(options, name) is not None and getattr(options, name) < 1:
            parser.error(f"--{name} must be at least 1")
    for name in ("fault", "rounds", "keepalived", "targets"):
        if options.soak and getattr(options, name):
            parser.error(f"--soak picks its own faults and times none, so it takes no --{name}")
    if options.seed is not None and not options.soak:
        parser.error("--seed is for --soak")
    options.rounds = options.rounds or 1
    options.faults = list(Fault) if options.fault in (None, "all") else [Fault(options.fault)]
    has_cut = Fault.CUT in options.faults and not options.soak
    if options.keepalived is None:
        options.keepalived = has_cut
    if options.targets and has_cut and not options.keepalived:
        parser.error("the target of a cut is a share of keepalived's time: drop --no-keepalived")
    return options


def enter_sandbox(options: argparse.Namespace) -> int:
    needs = databases.PACKAGE_OF_PROGRAM if options.databases else {}
    needs = needs | (keepalived.PACKAGE_OF_PROGRAM if options.keepalived else {})
    if missing := [package for name, package in needs.items() if not shutil.which(name)]:
        raise LabError(f"install {', '.join(missing)}")
    seconds = 2 * PATIENCE * (4 + (options.soak or len(options.faults) * options.rounds))
    if options.state:
        options.state.mkdir(parents=True, exist_ok=True)
        if any(options.state.iterdir()):
            raise LabError(f"{options.state} is not empty, and the pair must start with no data")
        return launch.again_in_sandbox(options, seconds, state=options.state)
    # So that the folder is removed then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The sandbox's own folders are in memory, where a sync would cost nothing.
    with tempfile.TemporaryDirectory(prefix="greylag-station-", dir="/var/tmp") as state:
        # The databases run as users of their own.
        Path(state).chmod(0o711)
        return launch.again_in_sandbox(options, seconds, state=Path(state))


def exercise(options: argparse.Namespace) -> int:
    logs = options.logs or namespaces.SCRATCH
    findings: Findings = {"databases": options.databases, "error": None}
    is_on_target = False
    try:
        state = options.state or namespaces.SCRATCH
        pair = Pair(binary.find(options.binary), options.databases, logs, state)
        if options.soak:
            run_soak(pair, options, findings)
        else:
            is_on_target = run_drill(pair, options, logs, findings)
    except LabError as error:
        findings["error"] = str(error)
    if options.json:
        print(json.dumps(findings, indent=2, default=asdict), flush=True)
    if findings["error"]:
        launch.print_log_ends(logs)
        print(f"error: {findings['error']}", file=sys.stderr)
    return 1 if findings["error"] or (options.targets and not is_on_target) else 0


def run_drill(pair: Pair, options: argparse.Namespace, logs: Path, findings: Findings) -> bool:
    """Whether every round was on target."""
    rounds: list[report.Round] = []
    outages = baseline.outages_ms(pair.client, options.rounds, logs) if options.keepalived else []
    findings |= {"keepalived_outages_ms": outages, "rounds": rounds}
    if outages:
        say(options, f"keepalived's outage after a cut: {report.spread(outages)}\n")
    pair.start()
    for fault in options.faults * options.rounds:
        rounds.append(drill.run_round(pair, fault))
        rounds[-1].judge(outages)
        say(options, report.timeline(rounds[-1]))
    say(options, report.summary(rounds))
    return not any(result.over_target for result in rounds)


def run_soak(pair: Pair, options: argparse.Namespace, findings: Findings) -> None:
    findings["seed"] = chance.seed(options.seed)
    say(options, f"Seed {findings['seed']}.\n\nfailovers  trial                       seconds")
    pair.start()
    soak = Soak(pair, findings["seed"])
    try:
        for kind in soak.kinds(options.soak):
            began = time.monotonic()
            try:
                soak.run(kind)
            except LabError as error:
                raise LabError(f"in {kind}: {error}") from error
            say(options, f"{soak.failovers:9}  {kind:<28}{time.monotonic() - began:7.1f}")
    finally:
        soak.stop_writing()
        findings |= {
            "failovers": soak.failovers,
            "trials": dict(soak.trials),
            "killed_in": dict(soak.killed_in),
            "acknowledged": len(soak.acknowledged),
            "rows_found_in_dumps": soak.rows_found_in_dumps,
        }
    findings["copies"] = copies = soak.audit()
    say(options, report.soak_summary(soak, copies))
    for name, copy in copies.items():
        if not copy.is_clean:
            raise LabError(f"the journal in {name} is not whole: {'; '.join(copy.examples)}")
