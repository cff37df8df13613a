"""The airborne lab's commands, and its arithmetic."""

import json
import subprocess
from xml.etree import ElementTree

import pytest

from lab.system import REPOSITORY, NotYet

AIRBORNE = REPOSITORY / "mininet/airborne"


def airborne(greylag, *arguments):
    command = [AIRBORNE, *arguments, "--binary", greylag, "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)


def test_a_ring_outlives_its_masters_platform(greylag, tmp_path):
    flight = ["--ring", "6", "--duration", "4", "--lose-every", "4"]
    report = airborne(greylag, *flight, "--chart", tmp_path / "ring.svg")

    (loss,) = report["losses"]
    assert (loss["groups"], loss["crossing"], report["duplicates"]) == (1, 1, 0)
    assert loss["old_master"] not in loss["masters"]
    assert loss["new_flows_outage_ms"] > 0
    assert loss["running_outage_ms"] > 0
    # The silence must cost the flow that crossed it something, or the platform was not lost.
    assert 0 < report["running"]["delivered"] < report["running"]["sent"]


def test_platforms_follow_a_trace_and_the_flight_is_drawn(greylag, tmp_path):
    chart = tmp_path / "relay.svg"
    flight = ["--trace", REPOSITORY / "configs/relay.ns2", "--range", "20km", "--duration", "8"]
    report = airborne(greylag, *flight, "--lose-every", "8", "--chart", chart)

    assert (report["platforms"], len(report["losses"]), report["duplicates"]) == (6, 1, 0)
    assert report["link_changes"] >= 2
    assert report["new_flows"]["delivered"] > 0
    assert report["placement"]
    assert all(sample["t_max_ms"] > 0 and sample["o_avg"] > 0 for sample in report["placement"])
    assert "Tmax, ms" in ElementTree.parse(chart).getroot().itertext()


def test_a_flight_in_which_nobody_is_in_range_does_not_pass(greylag, tmp_path):
    flight = ["--nodes", "3", "--range", "1m", "--duration", "1", "--lose-every", "0"]
    command = [AIRBORNE, *flight, "--binary", greylag]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert done.returncode == 1
    assert "BROKEN: no flow ever had a path" in done.stdout


def test_a_roaming_host_is_reached_whether_or_not_its_old_port_goes_down(greylag):
    report = airborne(greylag, "roam", "--ring", "4", "--rounds", "1")

    assert [len(case["reachable_ms"]) for case in report["cases"]] == [1, 1, 1, 1]


def test_long_links_cause_no_election(greylag):
    report = airborne(greylag, "idle", "--ring", "3", "--round-trip", "200", "--duration", "3")

    assert report["elections"] == 0
    assert report["sent"]["peers, link-local"]["bytes"] > 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--nodes", "2"], "--nodes: must be from 3"),
        (["--duration", "nan"], "--duration: must be"),
        (["--lose-every", "1"], "at least 4 seconds"),
        (["--duration", "10"], "--lose-every must fit"),
        (["--ring", "6", "--speed", "100"], "--speed does not go with --ring"),
        (["--range", "far"], "--range"),
        (["--trace", "missing.ns2"], "missing.ns2"),
        (["--chart", "missing/flight.svg"], "missing/flight.svg"),
        (["idle", "--long-links", "1"], "needs --round-trip"),
    ],
)
def test_a_senseless_flight_is_refused(greylag, tmp_path, arguments, complaint):
    command = [AIRBORNE, *arguments, "--binary", greylag]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)

    assert done.returncode == 2
    assert complaint in done.stderr.partition("error: ")[2]
    assert list(tmp_path.iterdir()) == []


@pytest.mark.sandboxed
def test_the_checks_fail_on_a_broken_mesh(greylag, start_mesh):
    from lab import ovs
    from lab.airborne.reach import RollCall
    from lab.system import wait_for

    mesh = start_mesh([(1, 2), (2, 3)])
    ovs.ofctl("add-flow", "s1", f"priority=60000,dl_dst={mesh[3].host.MAC()},actions=drop")
    roll_call = RollCall(mesh)
    roll_call.begin()

    def misses_only_the_dropped_pair():
        with pytest.raises(NotYet) as failure:
            roll_call.require_all_heard()
        return str(failure.value).endswith("[(1, 3)]")

    wait_for("the other pairs to connect", misses_only_the_dropped_pair)

    # With no listener and no node to call, the switch can have no master.
    mesh[3].ovs.vsctl("del-controller", "s3")

    def has_no_master():
        try:
            mesh.domains()
        except NotYet as failure:
            return "the masters of s3 are []" in str(failure)
        return False

    wait_for("the check to fail", has_no_master)


def test_only_time_with_a_path_counts(greylag):
    from lab.airborne import measures
    from lab.traffic import Stream

    history = [(0, [{1, 2, 3}]), (3, [{1, 2}, {3}]), (6, [{1}, {2, 3}]), (20, [{1, 2, 3}])]
    spans = measures.spans_with_a_path(history, (1, 2), (1, 30))
    stream = Stream({1: 1.5, 2: 2.5, 21: 21.5, 22: 22.5})
    sent_at = {n: n for n in (1, 2, 5, 10, 21, 22)}

    assert spans == [(1, 6), (20, 30)]
    assert [at for at, arrived in measures.fates(stream, sent_at, spans) if not arrived] == [5]
    assert measures.outage(stream, spans, (3, 4)) == 3.5
    assert measures.outage(stream, spans, (10, 11)) is None
    assert measures.outage(stream, spans, (20, 21)) == 1.5
    assert measures.outage(stream, spans, (23, 24)) == 7.5


def test_tmax_and_oavg_are_those_of_greylag_elect(greylag, tmp_path):
    from lab.airborne import measures

    loads = {1: 0.5, 2: 1.5, 3: 1.0, 4: 2.0, 5: 0.25}
    delays = {(1, 2): 1.0, (2, 3): 0.5, (1, 3): 4.0, (3, 4): 2.0, (4, 5): 0.75, (2, 5): 9.0}
    graph = {
        "nodes": [{"id": n, "l": load, "C": 100} for n, load in loads.items()],
        "links": [{"a": a, "b": b, "delay": delay} for (a, b), delay in delays.items()],
    }
    (file := tmp_path / "graph.json").write_text(json.dumps(graph))
    elected = json.loads(subprocess.check_output([greylag, "elect", file, "--json"]))
    (domain,) = elected["domains"]
    masters = {n: domain["master"] for n in loads if n != domain["master"]}

    expected = pytest.approx((elected["Tmax"], elected["Oavg"]))
    assert measures.placement(delays, masters, loads) == expected
