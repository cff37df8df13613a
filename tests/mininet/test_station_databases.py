"""What users keep in PostgreSQL and Redis, as the servers stop, recover and change places."""

import contextlib
import os
import shutil
import signal
from pathlib import Path

import pytest

from lab import namespaces
from lab.station import databases
from lab.station.databases import SERVERS
from lab.station.machine import Fault
from lab.station.pair import Pair
from lab.system import run, wait_for

pytestmark = [pytest.mark.sandboxed, pytest.mark.usefixtures("databases_installed")]

VERSIONS = Path("/usr/lib/postgresql")


@contextlib.contextmanager
def replication_held_up(machine, ports="5432, 6379"):
    """What its servers send to other machines arrives only afterwards."""
    machine.host.run(
        "nft",
        "add table ip lag; add chain ip lag out { type filter hook postrouting priority 0; };"
        f"add rule ip lag out oifname != lo tcp sport {{ {ports} }} drop",
    )
    yield
    machine.host.run("nft", "delete table ip lag")


def await_service(machine, server, words):
    wait_for(f"{server} to be {words}", lambda: words in machine.station()["services"][server])


def install_a_newer_postgres():
    """Its programs all fail, as real ones would on older data."""
    newer = namespaces.SCRATCH / "versions/99/bin"
    newer.mkdir(parents=True)
    for program in {it.name for it in VERSIONS.glob("*/bin/*")}:
        (newer / program).symlink_to("/bin/false")
    layers = f"lowerdir={newer.parents[1]}:{VERSIONS}"
    run("mount", "-t", "overlay", "-o", layers, "newer", VERSIONS)


@pytest.mark.parametrize("fault", [Fault.SWITCHOVER, Fault.STOP])
def test_a_planned_move_leaves_no_write_behind_and_a_stop_no_server(greylag, fault):
    pair = Pair(greylag, has_databases=True)
    old, heir = pair.start()

    with replication_held_up(old):
        for server in SERVERS:
            databases.write(server, old, "last")
        old.suffer(fault)
        heir.await_state("promoting", "active")
    old.restore()

    assert pair.settle() == (heir, old)
    assert databases.own_rows(heir) == databases.redis(heir, "GET", "own-key") == ["last"]

    for machine in (old, heir):
        machine.suffer(Fault.STOP)
        machine.process.wait()
        assert not (machine.folder / "postgres/data/postmaster.pid").exists()
        assert [databases.parents(machine, server) for server in SERVERS] == [{}, {}]


def test_a_machine_that_is_stopping_begins_no_rejoin(greylag):
    pair = Pair(greylag, has_databases=True)
    old, heir = pair.start()
    databases.write("postgres", old, "mine")

    # It stays on for the heir's Redis, long after the heir's PostgreSQL leads.
    with replication_held_up(old, ports="6379"):
        databases.write("redis", old, "last")
        old.suffer(Fault.STOP)
        old.await_exit()

    assert databases.dumps(old) == set()
    old.restore()
    assert pair.settle() == (heir, old)
    assert len(databases.dumps(old)) == 1


def test_a_standby_follows_a_primary_whose_limits_are_raised(greylag):
    pair = Pair(greylag, has_databases=True)
    active, standby = pair.start()
    limits = {"max_connections": "150", "max_prepared_transactions": "5"}

    for setting, value in limits.items():
        databases.sql(active, f"ALTER SYSTEM SET {setting} = {value}")
    os.kill(databases.supervised(active, "postgres"), signal.SIGINT)
    wait_for("a restart", lambda: databases.sql(active, "SHOW max_connections") == ["150"])
    databases.write("postgres", active, "later")

    wait_for("the standby to replay it", lambda: databases.own_rows(standby) == ["later"])
    active.suffer(Fault.KILL)
    standby.await_state("active")
    assert {it: databases.sql(standby, f"SHOW {it}")[0] for it in limits} == limits


def test_a_long_recovery_is_waited_for_and_by_the_version_of_the_data(greylag, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/sbin:/usr/bin")
    pair = Pair(greylag, has_databases=True)
    old, heir = pair.start()
    databases.write("postgres", old, "mine")
    # Its next recovery takes longer than a server is given to answer.
    slow = "test -e ../slept || { sleep 8 && touch ../slept; }; false"
    databases.sql(old, f"ALTER SYSTEM SET restore_command = '{slow}'")
    old.suffer(Fault.STOP)
    old.await_exit()
    (old.folder / "postgres/data/recovery.signal").touch()
    shutil.chown(old.folder / "postgres/data/recovery.signal", "postgres")
    install_a_newer_postgres()

    old.restore()

    assert pair.settle() == (heir, old)
    assert (old.folder / "postgres/slept").exists()
    (dump,) = databases.dumps(old)
    assert "mine" in databases.dumped_lines(dump)


def test_a_replacement_that_has_seen_its_partners_database_makes_no_empty_one(greylag):
    pair = Pair(greylag, has_databases=True)
    old, new = pair.start()
    databases.write("postgres", old, "mine")
    new.suffer(Fault.STOP)
    new.await_exit()
    shutil.rmtree(new.folder)
    # A base backup begins with a checkpoint.
    query = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
    os.kill(int(databases.sql(old, query)[0]), signal.SIGSTOP)
    new.restore()
    await_service(new, "postgres", "taking a base backup")

    old.suffer(Fault.KILL)
    databases.kill(list(databases.parents(old, "postgres")))

    await_service(new, "postgres", "needs its partner's data")
    old.restore()
    assert pair.settle() == (old, new)
    wait_for("the standby to have it", lambda: databases.own_rows(new) == ["mine"])
