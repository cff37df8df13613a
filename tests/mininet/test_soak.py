import contextlib
import json
import multiprocessing
import os
import signal
import socket
import subprocess
from functools import partial
from itertools import islice

import pytest

from lab import control, ovs
from lab.node import Fault
from lab.soak import level
from lab.soak.level import Usage
from lab.soak.promises import Broken, Promise
from lab.soak.writers import Writers
from lab.system import REPOSITORY, wait_for

SOAK = REPOSITORY / "mininet/soak"


def test_a_short_soak_breaks_no_promise(greylag):
    from lab.soak.faults import schedule

    command = [SOAK, "--binary", greylag, "--minutes", "0.33", "--seed", "77", "--json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    found = json.loads(done.stdout)

    assert (found["broken"], found["error"]) == ({}, None)
    assert done.returncode == (3 if found["stalled_out"] else 0)
    rounds = found["rounds"]
    assert [it["hold_s"] for it in rounds] == [it.hold for it in islice(schedule(77), len(rounds))]
    assert all(it["sent"] > it["new_lost"] for it in rounds)
    assert any(it["new_master"] != it["old_master"] for it in rounds)
    assert found["broadcasts_heard"] and found["rule_changes_acknowledged"]


@pytest.mark.sandboxed
def test_each_check_fails_when_its_promise_is_broken(start_fleet, monkeypatch):
    from lab.soak.faults import Trial
    from lab.soak.flows import SWITCHES
    from lab.soak.rounds import Soak
    from topologies import ring

    fleet = start_fleet(topology=ring(SWITCHES))
    soak = Soak(fleet, spared=fleet.nodes[0])

    def broken():
        return soak.round(Trial("reload")).broken

    def impatient(patch, *modules):
        for module in modules:
            patch.setattr(f"lab.{module}.wait_for", partial(wait_for, patience=0.5))

    def stall(*processes):
        """They stop until the master, which is one of them, has been replaced."""
        others = [node for node in fleet.nodes if node is not soak.master]
        for process in processes:
            os.kill(process.pid, signal.SIGSTOP)
        wait_for("another master", lambda: fleet.owner(others))
        for process in processes:
            os.kill(process.pid, signal.SIGCONT)

    with soak.running():
        assert broken() == {}

        stall(*multiprocessing.active_children(), soak.master.process)
        result = soak.round(Trial("reload"))
        assert (result.broken, len(result.stalled_out)) == ({}, 1)

        with monkeypatch.context() as patch:
            impatient(patch, "soak.rules")
            soak.master.cli("rule", "remove", "soak-0")
            assert list(broken()) == [Promise.NOTHING_LOST]
        soak.master.cli("rule", "add", "soak-0", "drop", "--protocol=udp", "--dst-port=1024")

        # Every packet of a running flow dies on s3, until the flow that drops them times out.
        drop = f"priority=9,hard_timeout=3,{soak.flows.traffic.pairs[0].running_match},actions=drop"
        ovs.ofctl("add-flow", "s3", drop)
        assert "s2-s3-s4 lost" in broken()[Promise.HITLESS]

        ovs.ofctl("del-flows", "s5", "cookie=0xf0/-1")
        assert "were cleared" in broken()[Promise.HITLESS]

        # Besides going to the master, h1's broadcasts go back to it.
        echo = "priority=9,in_port=1,dl_dst=ff:ff:ff:ff:ff:ff,actions=in_port,goto_table:199"
        ovs.ofctl("add-flow", "s1", echo)
        assert Promise.NO_STORM in broken()

        stall(soak.master.process)
        assert Promise.CALM in broken()

        impatient(monkeypatch, "fleet", "traffic", "soak.broadcasts")
        fleet.detach_switch(fleet.nodes[1])
        assert Promise.ALWAYS_A_MASTER in broken()

        fleet.nodes[2].suffer(Fault.KILL)
        fleet.nodes[2].fault = None
        assert "node 3 exited" in broken()[Promise.NO_CRASH]


@pytest.mark.sandboxed
def test_a_follower_that_takes_an_absent_switch_is_not_blamed_for_its_own(start_fleet, monkeypatch):
    from lab.soak.faults import Disturbance, Trial
    from lab.soak.flows import SWITCHES
    from lab.soak.rounds import Soak
    from topologies import ring

    fleet = start_fleet(topology=ring(SWITCHES))
    soak, server = Soak(fleet, spared=fleet.nodes[0]), ovs.Server()

    @contextlib.contextmanager
    def left_to_one_follower(fault):
        """As when the master is the last that a switch comes back to."""
        rescuer = next(it for it in fleet.nodes if it not in (soak.master, fault.node))
        before, every = fleet.generations(), server.vsctl("get-controller", fault.away).split()
        server.set_controllers(fault.away, [it for it in every if rescuer.address in it])
        wait_for(
            "two switches to move", lambda: len(fleet.generations().items() - before.items()) == 2
        )
        yield
        server.set_controllers(fault.away, every)

    monkeypatch.setattr(Disturbance, "lasting", left_to_one_follower)
    with soak.running():
        assert soak.round(Trial("detach-follower")).broken == {}


@pytest.mark.sandboxed
def test_a_move_back_that_falls_between_two_readings_is_not_a_clearing(start_fleet, monkeypatch):
    from lab.soak.faults import Trial
    from lab.soak.flows import SWITCHES
    from lab.soak.rounds import Soak
    from topologies import ring

    fleet = start_fleet(topology=ring(SWITCHES))
    soak, read = Soak(fleet, spared=fleet.nodes[0]), ovs.FlowSnapshot
    cut = next(n for n, link in enumerate(fleet.links) if set(link) == {"s1", "s2"})
    detours = []

    def read_slowly(switch, match):
        """The detour from s5 leaves by the same port, so only s1 shows that it has ended."""
        if switch == "s1" and soak.flows.traffic.pairs[1].running_match in match:
            detours.append(not read(switch, match).ages)
            wait_for("the move back", lambda: bool(read(switch, match).ages))
        return read(switch, match)

    def cut_and_mend():
        """The audit that follows a start may end the first round's detour at once."""
        trial = Trial("link-down", (cut + 0.5) / len(fleet.links), hold=0.3)
        assert soak.round(trial).broken == {}
        return any(detours)

    with soak.running():
        with monkeypatch.context() as patch:
            patch.setattr(ovs, "FlowSnapshot", read_slowly)
            wait_for("a detour that lasts until it is read", cut_and_mend)
        assert soak.round(Trial("reload")).broken == {}


@pytest.mark.sandboxed
def test_a_node_that_gains_descriptors_or_memory_is_not_level(start_fleet):
    def holds(early, late):
        return level.compare([early] * 50 + [late] * 50).holds

    node = start_fleet().nodes[0]
    before = Usage.of(node.process.pid)
    with socket.create_connection((node.address, control.HTTP_PORT)):
        wait_for("one more descriptor", lambda: not holds(before, Usage.of(node.process.pid)))

    assert holds(before, before)
    assert not holds(before, Usage(before.rss_kib, before.descriptors + 1))
    assert not holds(before, Usage(before.rss_kib * 11 // 10, before.descriptors))
    assert level.compare([before] * 10) is None


@pytest.mark.parametrize(
    ("claims", "held", "complaint"),
    [({(2, 1): 7}, {"s1": 7}, "nodes 1 and 2 both"), ({}, {"s1": 6}, "went back")],
)
def test_a_second_writer_is_noticed(claims, held, complaint):
    writers = Writers()
    writers.check({(1, 1): 7}, {"s1": 7})

    with pytest.raises(Broken, match=complaint):
        writers.check(claims, held)


@pytest.mark.parametrize("minutes", ["0", "nan", "1e9"])
def test_a_senseless_soak_is_refused(minutes):
    done = subprocess.run([SOAK, "--minutes", minutes], capture_output=True, text=True)

    assert done.returncode == 2
    assert "--minutes must" in done.stderr
