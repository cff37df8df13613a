"""mininet/station as its users run it, and the judges that it relies on."""

import json
import subprocess

import pytest

from lab.station.audit import Row, audit
from lab.station.machine import Fault
from lab.station.probe import longest_gap_ms
from lab.station.report import Round
from lab.system import REPOSITORY

STATION = REPOSITORY / "mininet/station"


def station(greylag, *arguments):
    done = subprocess.run(
        [STATION, "--binary", greylag, *arguments], stdout=subprocess.PIPE, text=True
    )
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_the_pair_recovers_from_every_fault(greylag, keepalived_installed):
    findings = json.loads(station(greylag, "--json"))

    # At its default, keepalived waits for three adverts that are a second apart.
    (baseline,) = findings["keepalived_outages_ms"]
    assert baseline > 2000
    assert [result["fault"] for result in findings["rounds"]] == list(Fault)
    for result in findings["rounds"]:
        old, new, timeline = result["old_active"], result["new_active"], result["timeline_ms"]
        states = {
            node: [change["state"] for change in result["states"] if change["node"] == node]
            for node in (old, new)
        }
        assert (states[new][0], states[new][-1]) == ("promoting", "active"), result
        assert states[old][-1] == "standby", result
        assert timeline["address"] > 0 and timeline["switch"] > 0
        assert ("released" in timeline) == (result["fault"] in (Fault.KILL, Fault.FREEZE))


def test_the_timeline_tells_when_the_databases_took_writes(greylag, databases_installed):
    timeline = station(greylag, "--databases", "--fault", "switchover")

    for event in ("PostgreSQL takes a write", "Redis takes a write", "is standby", "was out for"):
        assert event in timeline


def test_a_soak_of_every_kind_loses_nothing(greylag):
    findings = json.loads(station(greylag, "--json", "--soak", "12", "--seed", "1"))

    assert len(findings["trials"]) == 13
    assert len(findings["copies"]) == 2
    for copy in findings["copies"].values():
        assert copy["entries"] > findings["acknowledged"] > 0
        assert copy["examples"] == []


def test_a_soak_with_databases_loses_nothing(greylag, databases_installed):
    findings = json.loads(station(greylag, "--json", "--databases", "--soak", "4", "--seed", "1"))

    assert findings["rows_found_in_dumps"] > 0
    assert len(findings["copies"]) == 4
    for copy in findings["copies"].values():
        assert copy["entries"] > findings["acknowledged"] > 0
        assert copy["examples"] == []


WHOLE = [Row("1-a", 1, ""), Row("1-a", 2, "first"), Row("1-a", 3, "second")]


@pytest.mark.parametrize(
    ("rows", "complaints"),
    [
        (WHOLE, []),
        (WHOLE[:2], ["lost: second", "only elsewhere: 1-a-3"]),
        (WHOLE[1:], ["hole: 1-a-1", "only elsewhere: 1-a-1"]),
        ([*WHOLE, WHOLE[0]], ["twice: 1-a-1"]),
        ([*WHOLE, Row("1-b", 1, "first")], ["twice: first"]),
    ],
)
def test_the_audit_names_what_is_wrong_with_a_copy(rows, complaints):
    found = audit({"this": rows, "other": WHOLE}, ["first", "second"])["this"]

    assert (found.examples, found.is_clean) == (complaints, not complaints)


def test_an_outage_counts_from_the_last_answer_before_the_fault():
    assert longest_gap_ms([1, 2, 5, 6], start=3, end=6) == 3000
    assert longest_gap_ms([1, 2, 3], start=2, end=7) == 4000


@pytest.mark.parametrize(
    ("fault", "outage", "timeline", "over"),
    [
        (Fault.CUT, 200, {"postgres": 3000}, []),
        (Fault.CUT, 201, {}, ["outage"]),
        (Fault.KILL, 17, {"released": 3001}, ["released", "outage"]),
        (Fault.SWITCHOVER, 11, {}, ["outage"]),
        (Fault.FREEZE, 500, {"postgres": 3001, "redis": 3001}, ["postgres", "redis"]),
    ],
)
def test_a_slow_round_is_over_target(fault, outage, timeline, over):
    result = Round(fault, 1, 2, 1, outage, 1, timeline, [])
    result.judge(keepalived_ms=[2700, 3000, 3600])

    assert result.over_target == over


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--rounds", "0"], "--rounds must"),
        (["--soak", "0"], "--soak must"),
        (["--soak", "5", "--fault", "cut"], "takes no --fault"),
        (["--seed", "5"], "is for --soak"),
        (["--targets", "--no-keepalived"], "drop --no-keepalived"),
        (["--no-keepalived", "--state", REPOSITORY / "docs"], "is not empty"),
    ],
)
def test_a_senseless_drill_is_refused(arguments, complaint):
    done = subprocess.run([STATION, *arguments], capture_output=True, text=True)

    assert done.returncode == 2
    assert complaint in done.stderr.splitlines()[-1]
