"""Health checks, tracked interfaces and the hook."""

from pathlib import Path

import pytest

from lab import namespaces
from lab.station.lan import INTERFACE, VIP
from lab.station.pair import Pair
from lab.system import wait_for

pytestmark = pytest.mark.sandboxed


def script(name, body):
    path = Path("/tmp", name)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


class SteppedCheck:
    """Each run waits to be told its result. The next one's start shows that it has counted."""

    def __init__(self):
        self._results, self._runs = (namespaces.SCRATCH / it for it in ("results", "runs"))
        self._results.write_text("0\n")
        self.command = script(
            "stepped",
            f"""echo >>{self._runs}; run=$(wc -l <{self._runs})
            until [ $(wc -l <{self._results}) -ge $run ]; do sleep 0.01; done
            exit $(sed -n ${{run}}p {self._results})""",
        )

    def give(self, *results):
        with self._results.open("a") as file:
            file.writelines(f"{result}\n" for result in results)
        wait_for("the check to run", lambda: len(lines(self._runs)) > len(lines(self._results)))


def start_with_first_active(pair):
    active, _ = pair.start()
    if active is not pair.machines[0]:
        active.ask("switchover")
    assert pair.settle() == tuple(pair.machines)
    return pair.machines


def test_a_check_counts_only_after_fall_or_rise_results_in_a_row(greylag):
    pair, check = Pair(greylag), SteppedCheck()
    pair.machines[0].settings["check"] = [
        {"command": check.command, "interval": "100ms", "timeout": "60s", "fall": 3, "rise": 2}
    ]
    checked, other = start_with_first_active(pair)

    check.give(1, 1, 0, 1, 1)
    assert checked.station()["state"] == "active"
    check.give(7)
    (trouble,) = checked.await_state("fault")["troubles"]
    assert check.command in trouble and "7" in trouble
    other.await_state("active")

    check.give(0, 1, 0)
    assert checked.station()["state"] == "fault"
    check.give(0)
    assert pair.settle() == (other, checked)


def test_a_check_that_hangs_fails_and_is_ended_with_its_children(greylag):
    pair = Pair(greylag)
    hang, children = namespaces.SCRATCH / "hang", namespaces.SCRATCH / "children"
    command = script("check", f"[ -e {hang} ] || exit 0; sleep 600 & echo $! >>{children}; wait")
    pair.machines[0].settings["check"] = [{"command": command, "interval": "500ms"}]
    checked, other = start_with_first_active(pair)

    hang.touch()

    assert "took longer than 500ms" in checked.await_state("fault")["troubles"][0]
    other.await_state("active")
    wait_for("its child to end", lambda: not Path("/proc", lines(children)[0]).exists())


def test_a_machine_without_a_tracked_link_yields_only_to_a_healthy_partner(greylag):
    pair = Pair(greylag)
    for machine in pair.machines:
        machine.host.ip("link add antenna up type veth peer name cable")
        machine.host.ip("link set cable up")
        machine.settings["track_interfaces"] = ["antenna"]
    first, second = pair.start()

    first.host.ip("link set cable down")
    assert "antenna is down" in first.await_state("fault")["troubles"][0]
    second.await_state("active")
    wait_for("the address to leave", lambda: not first.host.holds(VIP))

    second.host.ip("link set cable down")
    wait_for("the second to notice", lambda: bool(second.station()["troubles"]))
    first.await_state("standby")
    assert second.leads() and second.host.holds(VIP)

    first.host.ip("link set cable up")
    second.await_state("fault")
    first.await_state("active")


def test_a_machine_whose_own_interface_goes_down_yields_and_returns(greylag):
    pair = Pair(greylag)
    first, second = pair.start()

    first.host.ip(f"link set {INTERFACE} down")
    first.await_state("fault")
    second.await_state("active")
    first.host.ip(f"link set {INTERFACE} up")

    assert pair.settle() == (second, first)


def test_a_slow_hook_hears_every_change_in_order_and_delays_none(greylag):
    pair = Pair(greylag)
    heard, gate = namespaces.SCRATCH / "heard", namespaces.SCRATCH / "gate"
    hook = script(
        "hook", f'until [ -e {gate} ]; do sleep 0.05; done; echo "$#|$1|$2|$3|$4" >>{heard}'
    )
    pair.machines[0].settings["notify"] = f"{hook} 'two words'"
    machine, other = start_with_first_active(pair)
    for expected in ((other, machine), (machine, other)):
        machine.ask("switchover")
        assert pair.settle() == expected
    assert lines(heard) == []

    gate.touch()

    def journalled():
        # Their times are estimates, which can swap changes that are milliseconds apart.
        entries = machine.history("--kind=station", "--node=1")
        entries.sort(key=lambda it: int(it["id"].rpartition("-")[2]))
        changes = (it["detail"] for it in entries)
        return [f"4|two words|{it['state']}|{it['from']}|{it['why']}" for it in changes]

    wait_for("the hook to hear what the journal has", lambda: lines(heard) == journalled())
    assert [line.split("|")[2] for line in lines(heard)] == machine.logged_states()[1:]
    assert "4|two words|becoming-standby|active|a switchover was asked for" in lines(heard)
