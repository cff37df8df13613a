"""The command line of mininet/soak."""

import argparse
import json
import sys
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from lab import binary, chance, launch, namespaces
from lab.launch import say
from lab.soak import level, priority, report
from lab.soak.promises import Promise
from lab.system import PATIENCE, LabError

STALLED_STATUS = 3


@dataclass
class Findings:
    seed: int
    seconds: float = 0
    broken: dict[Promise, str] = field(default_factory=dict)
    stalled_out: list[str] = field(default_factory=list)
    detours: list[str] = field(default_factory=list)
    error: str | None = None
    never_restarted: int = 0
    usage: level.Level | None = None
    broadcasts_heard: int = 0
    rule_changes: int = 0
    rule_changes_acknowledged: int = 0
    rounds: list[report.Round] = field(default_factory=list)


def main() -> int:
    return launch.exit_status(parse(), enter_sandbox, exercise)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Break a fleet on real Open vSwitch every few seconds, under traffic. "
        "Exits with 1 if a promise broke, and with 3 if a stall of the machine moved a master."
    )
    add = parser.add_argument
    add("--minutes", type=float, default=30, metavar="N", help="default: 30")
    add("--seed", type=int, metavar="N", help="of the faults and their lengths (default: random)")
    launch.add_common_options(parser, has_targets=False)
    options = parser.parse_args()
    if not 0 < options.minutes <= 24 * 60:
        parser.error("--minutes must be above 0, and at most a day")
    return options


def enter_sandbox(options: argparse.Namespace) -> int:
    priority.raise_own()
    return launch.again_in_sandbox(options, 60 * options.minutes + 10 * PATIENCE, Path.cwd())


def exercise(options: argparse.Namespace) -> int:
    logs = options.logs or namespaces.SCRATCH
    findings = Findings(chance.seed(options.seed))
    say(options, f"Seed {findings.seed}, for {options.minutes:g} minutes.\n")
    try:
        run_soak(options, logs, findings)
    except LabError as error:
        findings.error = str(error)

    findings.usage = level.compare([it.usage for it in findings.rounds if it.usage])
    if findings.usage and not findings.usage.holds:
        findings.broken[Promise.LEVEL] = f"node {findings.never_restarted} grew"
    print(json.dumps(asdict(findings), indent=2) if options.json else summary(findings), flush=True)
    if findings.broken or findings.error:
        launch.print_log_ends(logs)
        if findings.error:
            print(f"error: {findings.error}", file=sys.stderr)
        return 1
    return STALLED_STATUS if findings.stalled_out else 0


def run_soak(options: argparse.Namespace, logs: Path, findings: Findings) -> None:
    # These need Mininet, which --help and the advice to install it must do without.
    from lab.fleet import Fleet
    from lab.soak import faults, flows
    from lab.soak.rounds import Soak
    from topologies import ring

    priority.leave_callers_session()
    fleet = Fleet(ring(flows.SWITCHES), binary.find(options.binary), logs=logs)
    soak = Soak(fleet, spared=fleet.nodes[findings.seed % len(fleet.nodes)])
    findings.never_restarted = soak.spared.id
    began = time.monotonic()
    with soak.running():
        for number, trial in enumerate(faults.schedule(findings.seed), start=1):
            result = soak.round(trial)
            where = f"in round {number}, {result.fault} of {result.target}"
            findings.rounds.append(result)
            findings.stalled_out += [f"{where}: {sign}" for sign in result.stalled_out]
            findings.detours += [f"{where}: {sign}" for sign in result.detours]
            findings.broken = {it: f"{where}: {sign}" for it, sign in result.broken.items()}
            findings.error = result.error and f"{where}: {result.error}"
            findings.seconds = time.monotonic() - began
            if result.broken or result.error or findings.seconds >= 60 * options.minutes:
                break
    findings.broadcasts_heard = soak.broadcasts.arrivals
    findings.rule_changes = soak.rules.asked
    findings.rule_changes_acknowledged = soak.rules.acknowledged


def summary(findings: Findings) -> str:
    lines = [
        report.table(findings.rounds),
        f"\nIn {findings.seconds:.0f} s, hosts heard {findings.broadcasts_heard} broadcasts, and "
        f"{findings.rule_changes_acknowledged} of {findings.rule_changes} changes of rules "
        "were acknowledged.",
        report.level_line(findings.never_restarted, findings.usage),
        *(f"DETOUR: {sign}" for sign in findings.detours),
        *(f"STALLED: {sign}" for sign in findings.stalled_out),
        *(f"BROKEN: {promise} {sign}" for promise, sign in findings.broken.items()),
    ]
    if not (findings.broken or findings.error):
        lines.append("No promise broke.")
    return "\n".join(lines)
