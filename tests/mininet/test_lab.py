"""The lab itself: a drill that passes means little if its instruments cannot fail."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from lab import ovs
from lab.system import REPOSITORY, run, wait_for

SANDBOX = REPOSITORY / "mininet/sandbox"


def descendants(pid):
    found = []
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            found += [child, *descendants(child)]
    return found


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_an_interrupted_drill_leaves_nothing_running(greylag, ending):
    command = [REPOSITORY / "mininet/drill", "--binary", greylag, "--nodes", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as drill:
        assert b"3 switches" in drill.stdout.readline()
        processes = descendants(drill.pid)
        if ending == "ctrl-c":
            os.killpg(drill.pid, signal.SIGINT)
        else:
            drill.kill()

        assert drill.wait() == (130 if ending == "ctrl-c" else -signal.SIGKILL)
        assert len(processes) > 10
        wait_for("the lab's processes to end", lambda: not any(map(is_running, processes)))


def test_a_sandbox_ends_at_its_time_limit(greylag):
    command = [SANDBOX, "--seconds", "0.1", "sleep", "600"]
    done = subprocess.run(command, capture_output=True, text=True)

    assert done.returncode == 2
    assert "time limit" in done.stderr


def test_a_sandbox_has_its_own_tmp_and_passes_on_the_exit_status(greylag):
    file = Path(f"/tmp/greylag-sandbox-{os.getpid()}")

    assert subprocess.run([SANDBOX, "sh", "-c", f"touch {file} && exit 7"]).returncode == 7
    assert not file.exists()


@pytest.mark.sandboxed
def test_a_flow_that_was_put_back_counts_as_cleared(greylag):
    run("ovs-vsctl", "add-br", "s1", "--", "set", "Bridge", "s1", "datapath_type=netdev")
    for port in (1, 2, 3):
        ovs.ofctl("add-flow", "s1", f"in_port={port},actions=drop")
    wait_for("the flows to age", lambda: min(ovs.FlowSnapshot("s1").ages.values()) > 0.1)
    snapshot = ovs.FlowSnapshot("s1")

    ovs.ofctl("del-flows", "s1", "in_port=1")
    ovs.ofctl("del-flows", "s1", "in_port=2")
    ovs.ofctl("add-flow", "s1", "in_port=2,actions=drop")

    assert sorted(snapshot.cleared()) == ["s1 in_port=1 actions=drop", "s1 in_port=2 actions=drop"]


def test_gaps_and_duplicates_are_counted(greylag):
    from lab.traffic import Stream

    stream = Stream()
    for sequence, at in [(0, 0), (1, 1), (2, 3), (2, 6), (3, 10), (4, 11)]:
        stream.add(sequence, at)

    assert stream.duplicates == 1
    assert stream.longest_gap_within(0, 4) == 2
    assert stream.longest_gap_touching(0, 4) == 7
    assert stream.longest_gap_touching(10, 20) == 9
