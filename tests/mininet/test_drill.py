import json
import subprocess

import pytest

from controllers import learning_switch
from lab.node import PLAIN_FAULTS, RELAY_FAULTS, Fault
from lab.system import REPOSITORY

DRILL = REPOSITORY / "mininet/drill"


def drill(greylag, *arguments):
    command = [DRILL, "--binary", greylag, "--nodes", "4", "--window", "0.5", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.parametrize("attach", ["all", "own"])
@pytest.mark.parametrize("fault", PLAIN_FAULTS)
def test_every_promise_survives(greylag, fault, attach):
    (result,) = json.loads(drill(greylag, "--json", "--fault", fault, "--attach", attach))["rounds"]

    assert result["sent"] > result["new_lost"]
    assert (result["running_lost"], result["duplicates"], result["broken"]) == (0, 0, [])
    if fault is Fault.CUT_PEERS:
        assert result["new_master"] == result["old_master"]
    else:
        assert result["new_master"] != result["old_master"]
    if fault.removes_node:
        timeline = result["timeline_ms"]
        assert 0 <= timeline["detected"] <= timeline["elected"] <= timeline["claimed"]
        assert timeline["elected"] <= timeline["first_flow"]


@pytest.mark.parametrize("attach", ["all", "own"])
def test_the_last_node_ends_with_every_switch(greylag, attach):
    table = drill(greylag, "--to-last-node", "--attach", attach)

    rows = [line.split() for line in table.splitlines() if " > " in line]
    assert [row[0] for row in rows] == ["stop", "kill", "freeze"]
    assert sorted([rows[0][1], *(row[3] for row in rows)]) == ["1", "2", "3", "4"]


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--nodes", "2"], "--nodes must"),
        (["--rounds", "0"], "--rounds must"),
        (["--window", "nan"], "--window must"),
        (["--to-last-node", "--fault", "cut-peers"], "removes no node"),
        (["--to-last-node", "--fault", "handover"], "removes no node"),
        (["--fault", "kill-controller"], "needs --relay"),
        (["--relay", "app {port}", "--fault", "isolate"], "is not for --relay"),
        (["--relay", "app"], "must have {port}"),
        (["--relay", "app '{port}"], "No closing quotation"),
    ],
)
def test_a_senseless_drill_is_refused(arguments, complaint):
    done = subprocess.run([DRILL, *arguments], capture_output=True, text=True)

    assert done.returncode == 2
    assert complaint in done.stderr.splitlines()[-1]


def test_a_node_that_will_not_start_fails_the_drill_with_its_own_words(greylag):
    command = [DRILL, "--binary", greylag, "--nodes", "3", "--election", "lottery"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 1
    assert "node 1 exited" in done.stderr
    assert "lottery" in done.stderr


@pytest.mark.usefixtures("os_ken_installed")
def test_a_relayed_controller_survives_each_fault(greylag):
    rounds = json.loads(drill(greylag, "--json", "--relay", learning_switch()))["rounds"]

    assert [result["fault"] for result in rounds] == RELAY_FAULTS
    for result in rounds:
        assert result["new_master"] != result["old_master"]
        assert result["sent"] > result["new_lost"]


def test_a_controller_that_will_not_start_fails_the_drill_with_its_own_words(greylag):
    command = [DRILL, "--binary", greylag, "--nodes", "3", "--relay", "cat absent-{node}-{port}"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 1
    assert "the controller of node 1 exited" in done.stderr
    assert "absent-1-6701" in done.stderr
