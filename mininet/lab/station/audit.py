"""Compares each copy of the journal with what was acknowledged."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from lab.station import databases
from lab.station.machine import Machine

EXAMPLES = 5


class Row(NamedTuple):
    """`run` names a node and one of its starts. Only a note has a text."""

    run: str
    serial: int
    text: str


@dataclass
class Audit:
    """`holes` are serials that a run skips, and `only_elsewhere` is in another copy."""

    entries: int
    lost: int
    duplicated: int
    holes: int
    only_elsewhere: int
    examples: list[str]

    @property
    def is_clean(self) -> bool:
        return not self.examples


def sqlite_rows(machine: Machine) -> list[Row]:
    rows = []
    for entry in machine.history():
        run, _, serial = entry["id"].rpartition("-")
        text = entry["detail"]["text"] if entry["kind"] == "note" else ""
        rows.append(Row(run, int(serial), text))
    return rows


def postgres_rows(machine: Machine) -> list[Row]:
    query = """SELECT node || '-' || lpad(to_hex(boot), 16, '0'), serial, detail->>'text'
        FROM greylag.journal"""
    fields = (line.split("|") for line in databases.sql(machine, query))
    return [Row(run, int(serial), text) for run, serial, text in fields]


def audit(copies: dict[str, list[Row]], acknowledged: list[str]) -> dict[str, Audit]:
    anywhere = {row for rows in copies.values() for row in rows}
    return {name: _audit(rows, acknowledged, anywhere) for name, rows in copies.items()}


def _audit(rows: list[Row], acknowledged: list[str], anywhere: set[Row]) -> Audit:
    serials: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        serials[row.run].add(row.serial)
    names = Counter(row.text or f"{row.run}-{row.serial}" for row in rows)
    lost = [f"lost: {text}" for text in acknowledged if text not in names]
    duplicated = [f"twice: {name}" for name, count in names.items() if count > 1]
    holes = [
        f"hole: {run}-{serial}"
        for run, present in serials.items()
        for serial in range(1, max(present))
        if serial not in present
    ]
    elsewhere = [f"only elsewhere: {row.run}-{row.serial}" for row in anywhere - set(rows)]
    examples = [it for kind in (lost, duplicated, holes, elsewhere) for it in kind[:EXAMPLES]]
    return Audit(len(rows), len(lost), len(duplicated), len(holes), len(elsewhere), examples)
