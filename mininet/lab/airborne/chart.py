"""Draws a flight."""

import math
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lab.airborne.flight_report import OUTAGE_TARGET_MS, FlightReport
from lab.airborne.movement import Step

PANELS = [["map", name] for name in ("delivery", "outage", "t_max", "o_avg")]


def draw(report: FlightReport, steps: list[Step], file: Path) -> None:
    figure = Figure(figsize=(12, 6.5), layout="constrained")
    panels = figure.subplot_mosaic(PANELS, width_ratios=[4, 5])
    _draw_map(panels.pop("map"), steps)

    percents = [_or_blank(second.percent) for second in report.delivery_by_second]
    panels["delivery"].stairs(percents, baseline=None, linewidth=1.5)
    panels["delivery"].set_ylabel("delivered, %")
    _draw_outages(panels["outage"], report)
    times = [sample.at_s for sample in report.placement]
    panels["t_max"].plot(times, [sample.t_max_ms for sample in report.placement])
    panels["t_max"].set(ylabel="Tmax, ms", ylim=(0, None))
    panels["o_avg"].plot(times, [sample.o_avg for sample in report.placement])
    panels["o_avg"].set(ylabel="Oavg, hops/s", ylim=(0, None))
    panels["o_avg"].set_xlabel("seconds; a dotted line is a loss of the master")
    for panel in panels.values():
        panel.set_xlim(0, len(percents))
        for loss in report.losses:
            panel.axvline(loss.at_s, color="grey", linestyle=":", linewidth=1)

    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(file, format="svg", metadata={"Date": None})


def _draw_map(panel: Axes, steps: list[Step]) -> None:
    last = steps[-1]
    for one, other in last.delays_ms:
        panel.plot(*_in_km([last.positions[one - 1], last.positions[other - 1]]), color="silver")
    for index, position in enumerate(last.positions):
        track = _in_km([step.positions[index] for step in steps])
        panel.plot(*track, color="C0", linestyle="--", linewidth=0.6)
        badge = {"boxstyle": "circle", "facecolor": "white", "edgecolor": "C0"}
        (x,), (y,) = _in_km([position])
        panel.text(x, y, str(index + 1), ha="center", va="center", fontsize=8, bbox=badge)
    panel.set(title="Tracks, and the links at the end", xlabel="km", ylabel="km")
    panel.set_aspect("equal", adjustable="datalim")


def _draw_outages(panel: Axes, report: FlightReport) -> None:
    times = [loss.at_s for loss in report.losses]
    new = [_or_blank(loss.new_flows_outage_ms) for loss in report.losses]
    running = [_or_blank(loss.running_outage_ms) for loss in report.losses]
    panel.plot(times, new, "o", label="new flows")
    panel.plot(times, running, "x", label="running flows that crossed")
    panel.axhline(OUTAGE_TARGET_MS, color="C3", linewidth=1, label="target on a ring")
    panel.set(ylabel="outage, ms", ylim=(0, 1.1 * panel.get_ylim()[1]))
    panel.legend(ncols=3, fontsize=8, loc="lower center")


def _in_km(positions: list[list[float]]) -> tuple[list[float], list[float]]:
    return [x / 1e3 for x, _ in positions], [y / 1e3 for _, y in positions]


def _or_blank(value: float | None) -> float:
    return math.nan if value is None else value
