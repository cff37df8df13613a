"""The command line of mininet/airborne."""

import argparse
import importlib.util
import json
import sys
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from lab import binary, launch, namespaces
from lab.airborne import movement
from lab.system import PATIENCE, LabError

if TYPE_CHECKING:
    from lab.airborne.flight_report import FlightReport
    from lab.airborne.idle import IdleReport
    from lab.airborne.roam import RoamReport

FEWEST_PLATFORMS, MOST_PLATFORMS = 3, 64
DEFAULT_PLATFORMS = 18
# These go to `greylag sim` as they are, which checks them.
MOVEMENT_OPTIONS = {
    "area": ("LENGTH", "the side of a square, or WIDTHxHEIGHT (default 50km)"),
    "range": ("LENGTH", "how far a radio carries (default 20km, or 250m with --trace)"),
    "speed": ("LOW..HIGH", "in metres a second (default 200..300)"),
    "seed": ("S", "fixes the movement (default 1)"),
}


def main() -> int:
    return launch.exit_status(parse(sys.argv[1:]), enter_sandbox, run)


def within(kind: type[float], low: float, high: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high}")
        return kind(text)

    return number


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description="Run a mesh of platforms, each with a real Open vSwitch, a node and a host, on "
        "one radio medium. Exits with 1 if a promise broke."
    )
    commands = parser.add_subparsers(dest="command")
    size = within(int, FEWEST_PLATFORMS, MOST_PLATFORMS)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary)
        launch.add_common_options(added)
        added.set_defaults(trace=None, chart=None)
        return added

    def add_ring(to: argparse.ArgumentParser) -> None:
        to.add_argument("--ring", type=size, default=6, metavar="N", help="platforms (default 6)")

    def add_duration(to: argparse.ArgumentParser, default: int) -> None:
        kind, text = within(float, 1, 1800), f"default {default}"
        to.add_argument("--duration", type=kind, default=default, metavar="SECONDS", help=text)

    fly = command("fly", "move under traffic, and lose the master's platform (the default)")
    layout = fly.add_mutually_exclusive_group().add_argument
    layout("--nodes", type=size, metavar="N", help="platforms on random waypoints (default 18)")
    layout("--trace", type=Path, metavar="FILE", help="follow an ns-2 movement trace")
    layout("--ring", type=size, metavar="N", help="hold still in a ring")
    add = fly.add_argument
    for name, (metavar, text) in MOVEMENT_OPTIONS.items():
        add(f"--{name}", metavar=metavar, help=text)
    add_duration(fly, 120)
    text = "the master is away for the second half of each period; 0 for never (default 20)"
    add("--lose-every", type=within(float, 0, 1800), default=20, metavar="SECONDS", help=text)
    text = "between the packets of a flow, and between a host's new flows (default 50)"
    add("--interval", type=within(float, 5, 200), default=50, metavar="MS", help=text)
    add("--chart", type=Path, default="airborne.svg", metavar="FILE", help="default airborne.svg")

    roam = command("roam", "time a host that moves between the platforms of a ring")
    add_ring(roam)
    text = "moves of each kind (default 10)"
    roam.add_argument("--rounds", type=within(int, 1, 1000), default=10, metavar="N", help=text)

    idle = command("idle", "count the control traffic and the elections of a ring with no traffic")
    add_ring(idle)
    add_duration(idle, 30)
    add = idle.add_argument
    add("--round-trip", type=within(float, 1, 2000), metavar="MS", help="make links this long")
    text = "how many of them (default: all)"
    add("--long-links", type=within(int, 1, MOST_PLATFORMS), metavar="N", help=text)

    if not arguments or (arguments[0].startswith("-") and arguments[0] not in ("-h", "--help")):
        arguments = ["fly", *arguments]
    options = parser.parse_args(arguments)
    if options.command == "fly":
        if 0 < options.lose_every < 4:
            fly.error("--lose-every must be 0, or at least 4 seconds")
        if options.lose_every > options.duration:
            fly.error("--lose-every must fit in --duration, or be 0")
        for name in MOVEMENT_OPTIONS:
            if options.ring and getattr(options, name):
                fly.error(f"--{name} does not go with --ring, which holds still")
    if options.command == "idle" and options.long_links:
        if not options.round_trip:
            idle.error("--long-links needs --round-trip")
        if options.long_links > options.ring:
            idle.error(f"--long-links must be at most {options.ring}, the links of the ring")
    return options


def enter_sandbox(options: argparse.Namespace) -> int:
    if reason := namespaces.obstacle():
        raise LabError(reason)
    missing = [name for name in ("matplotlib", "networkx") if not importlib.util.find_spec(name)]
    if missing:
        raise LabError(f"install {', '.join(f'python3-{name}' for name in missing)}")
    # Mistakes in these show before anything is started.
    plan(options)
    if options.chart:
        options.chart.open("a").close()

    # A move takes under 2 s, and there are four kinds. Slow checks can stretch a flight.
    seconds = 8 * options.rounds if options.command == "roam" else 4 * options.duration
    try:
        files = {"trace": options.trace, "chart": options.chart}
        return launch.again_in_sandbox(options, seconds + 8 * PATIENCE, **files)
    finally:
        if options.chart and options.chart.is_file() and options.chart.stat().st_size == 0:
            options.chart.unlink()


def plan(options: argparse.Namespace) -> list[movement.Step]:
    if options.ring:
        return [movement.ring(options.ring)]
    arguments = [f"--duration={round(1e3 * options.duration)}ms"]
    if options.trace:
        arguments.append(f"--trace={options.trace}")
    else:
        arguments += ["--waypoint", f"--nodes={options.nodes or DEFAULT_PLATFORMS}"]
    arguments += [f"--{name}={it}" for name in MOVEMENT_OPTIONS if (it := getattr(options, name))]
    steps = movement.simulated(binary.find(options.binary), arguments)
    if not FEWEST_PLATFORMS <= (size := len(steps[0].positions)) <= MOST_PLATFORMS:
        raise LabError(
            f"{options.trace} has {size} nodes: "
            f"the lab takes from {FEWEST_PLATFORMS} to {MOST_PLATFORMS}"
        )
    return steps


def run(options: argparse.Namespace) -> int:
    logs = options.logs or namespaces.SCRATCH
    try:
        report = exercise(options, logs)
    except LabError as error:
        launch.print_log_ends(logs)
        print(f"error: {error}", file=sys.stderr)
        return 1
    if report.broken:
        launch.print_log_ends(logs)
    if options.json:
        verdict = {"promises_kept": not report.broken, "on_target": report.on_target}
        print(json.dumps(verdict | asdict(report), indent=2))
    else:
        verdicts = [f"BROKEN: {promise}" for promise in report.broken] or ["Every promise held."]
        print(report.table(), "", *verdicts, sep="\n")
        if options.chart:
            print(f"The charts are in {options.chart}.")
    return 1 if report.broken or (options.targets and not report.on_target) else 0


def exercise(options: argparse.Namespace, logs: Path) -> "FlightReport | IdleReport | RoamReport":
    # These need libraries that --help and the advice to install them must do without.
    from lab.airborne import idle
    from lab.airborne.flight import Flight
    from lab.airborne.mesh import Mesh
    from lab.airborne.roam import Roaming

    steps = plan(options)
    size, links = len(steps[0].positions), list(steps[0].delays_ms)
    if not options.json:
        print(f"Starting {size} platforms with {len(links)} links.\n", flush=True)
    mesh = Mesh(size, links, binary.find(options.binary), logs)
    if options.command == "idle" and options.round_trip:
        mesh.medium.lengthen(links[: options.long_links], options.round_trip / 1e3)
    mesh.start()
    if options.command == "idle":
        return idle.watch(mesh, options.duration)
    if options.command == "roam":
        return Roaming(mesh).measure(options.rounds)

    report = Flight(mesh, steps, options.interval / 1e3).fly(options.duration, options.lose_every)
    from lab.airborne import chart

    chart.draw(report, steps, options.chart)
    return report
