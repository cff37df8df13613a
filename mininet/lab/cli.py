"""The command line of mininet/drill."""

import argparse
import json
import shlex
import sys
from dataclasses import asdict
from itertools import cycle, islice
from pathlib import Path

from lab import binary, launch, namespaces, ovs, report
from lab.node import PLAIN_FAULTS, RELAY_FAULTS, Fault
from lab.system import PATIENCE, LabError


def main() -> int:
    return launch.exit_status(parse(), enter_sandbox, drill)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Break the master of a fleet on real Open vSwitch, and measure the gap in "
        "new flows at a receiving host. Exits with 1 if a promise broke."
    )
    add = parser.add_argument
    add("--nodes", type=int, default=7, metavar="N", help="switches and nodes (default 7)")
    add("--fault", choices=[*map(str, Fault), "all"], default="all", help="default: all, in turn")
    length = parser.add_mutually_exclusive_group().add_argument
    length("--rounds", type=int, default=1, metavar="N", help="rounds of each fault (default 1)")
    length("--to-last-node", action="store_true", help="leave each master down, until one is left")
    add(
        "--attach",
        choices=["all", "own"],
        default="all",
        help="a switch lists every node (default), or lists its own and is dialled by the master",
    )
    add(
        "--relay",
        metavar="COMMAND",
        help="relay to a copy of this controller on each node, with {port} and {node} filled in",
    )
    add("--election", metavar="NAME", help="default: greylag's own default")
    add("--window", type=float, default=1, metavar="SECONDS", help="of each gap (default 1)")
    launch.add_common_options(parser)
    options = parser.parse_args()
    if not 3 <= options.nodes <= 64:
        parser.error("--nodes must be from 3 to 64")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if not 0.1 <= options.window <= 10:
        parser.error("--window must be from 0.1 to 10 seconds")
    if options.relay is not None:
        check_relay(parser, options.relay)
    if options.fault not in ("all", *possible_faults(options)):
        parser.error(f"{options.fault} {'is not for' if options.relay else 'needs'} --relay")
    if options.to_last_node and options.fault != "all" and not Fault(options.fault).removes_node:
        parser.error(f"{options.fault} removes no node, so it cannot go on to the last node")
    return options


def check_relay(parser: argparse.ArgumentParser, command: str) -> None:
    try:
        shlex.split(command)
    except ValueError as error:
        parser.error(f"--relay: {error}")
    if "{port}" not in command:
        parser.error("--relay must have {port}, where the controller is to listen")


def possible_faults(options: argparse.Namespace) -> list[Fault]:
    return RELAY_FAULTS if options.relay else PLAIN_FAULTS


def schedule(options: argparse.Namespace) -> list[Fault]:
    faults = possible_faults(options) if options.fault == "all" else [Fault(options.fault)]
    if options.to_last_node:
        removing = [fault for fault in faults if fault.removes_node]
        return list(islice(cycle(removing), options.nodes - 1))
    return faults * int(options.rounds)


def enter_sandbox(options: argparse.Namespace) -> int:
    seconds = (len(schedule(options)) + 2) * (2 * PATIENCE + 4 * options.window)
    return launch.again_in_sandbox(options, seconds, Path.cwd())


def drill(options: argparse.Namespace) -> int:
    # These need Mininet, which --help and the advice to install it must do without.
    from lab.drill import Drill
    from lab.fleet import Fleet
    from lab.relay_drill import RelayDrill
    from topologies import line, ring

    logs = options.logs or namespaces.SCRATCH
    rounds: list[report.Round] = []
    failure = None
    try:
        program = binary.find(options.binary)
        shape, kind = (line, RelayDrill) if options.relay else (ring, Drill)
        topology = shape(options.nodes)
        fleet = Fleet(
            topology, program, options.attach, options.election, logs, relay=options.relay
        )
        exercise = kind(fleet, options.window)
        if not options.json:
            print(
                f"{options.nodes} switches with {len(fleet.links)} links, {ovs.datapath()} "
                f"datapath, attached to {options.attach}. "
                f"A new flow every {1e3 * kind.INTERVAL:g} ms "
                f"across {len(exercise.path)} switches.\n"
            )
            print(report.HEADING, flush=True)
        for fault in schedule(options):
            rounds.append(exercise.round(fault, restore=not options.to_last_node))
            if not options.json:
                print(report.row(rounds[-1]), flush=True)
            if rounds[-1].broken:
                break
    except LabError as error:
        failure = str(error)

    kept = failure is None and not any(result.broken for result in rounds)
    over = sum(not result.on_target for result in rounds)
    if options.json:
        summary = {
            "nodes": options.nodes,
            "attach": options.attach,
            "datapath": ovs.datapath(),
            "promises_kept": kept,
            "error": failure,
            "rounds": [
                asdict(result) | {"target_ms": result.target_ms, "on_target": result.on_target}
                for result in rounds
            ],
        }
        print(json.dumps(summary, indent=2), flush=True)
    elif kept:
        print(f"\nEvery promise held. {len(rounds) - over} of {len(rounds)} gaps were on target.")
    if not kept:
        launch.print_log_ends(logs)
    if failure:
        print(f"error: {failure}", file=sys.stderr)
    return 0 if kept and not (options.targets and over) else 1
