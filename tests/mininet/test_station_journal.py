"""The journal as users read it: by the commands, in PostgreSQL and in Redis."""

import csv
import io
import json
import sqlite3
from functools import partial

import pytest

from lab.station import audit, databases
from lab.station.databases import SERVERS
from lab.station.machine import Fault
from lab.station.pair import Pair
from lab.station.writer import Writer
from lab.system import LabError, require, run, wait_for

pytestmark = pytest.mark.sandboxed

AWKWARD = '=1+1, "quoted"\nand a second line, in Ελληνικά'


def notes(machine, *filters):
    return [entry["detail"]["text"] for entry in machine.history("--kind=note", *filters)]


def has_ended(machine, server):
    return not databases.parents(machine, server)


def test_the_commands_show_and_drive_the_pair(greylag):
    pair = Pair(greylag)
    active, standby = pair.start()
    pair.reporter.ask("note", "first")
    standby.ask("note", AWKWARD)

    assert f"Node {active.id} has been active" in active.ask("status")
    assert json.loads(standby.ask("status", "--json"))["partner_state"] == "active"
    assert notes(active) == notes(standby) == ["first", AWKWARD]
    assert notes(active, "--node=3") == ["first"]
    assert notes(active, "--since=1h") == ["first", AWKWARD]
    assert notes(active, "--until=1h") == []
    assert '{"text":"first"}' in active.ask("history")
    rows = csv.DictReader(io.StringIO(active.ask("history", "--csv", "--kind=note")))
    parsed = [row | {"node": int(row["node"]), "detail": json.loads(row["detail"])} for row in rows]
    assert parsed == active.history("--kind=note")
    (newest,) = json.loads(active.ask("history", "--json", "--kind=note", "--limit=1"))
    assert newest["detail"]["text"] == AWKWARD

    standby.ask("switchover")
    assert standby.leads()
    assert pair.settle() == (standby, active)

    active.suffer(Fault.KILL)
    wait_for("the partner to be silent", lambda: standby.station()["partner_state"] is None)
    with pytest.raises(LabError, match="partner"):
        standby.ask("switchover")
    standby.ask("note", "alone")
    assert standby.station()["single_copy"] > 0
    active.restore()
    wait_for("a second copy", lambda: standby.station()["single_copy"] == 0)
    assert notes(active)[-1] == "alone"


def test_a_machine_whose_disk_fills_yields_and_loses_nothing(greylag):
    pair = Pair(greylag)
    for machine in pair.machines:
        machine.folder.mkdir()
        run("mount", "-t", "tmpfs", "-o", "size=16m", "disk", machine.folder)
    full, other = pair.start()
    writers = [Writer(member) for member in pair.members]
    filler = full.folder / "filler"
    try:
        writers[0].await_notes()
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(16 << 20))

        assert full.await_state("fault")["troubles"] == ["journal: database or disk is full"]
        other.await_state("active")
        for writer in writers:
            writer.await_notes()
        assert other.station()["single_copy"] > 0

        filler.unlink()
        assert pair.settle() == (other, full)
        writers[0].await_notes()
    finally:
        for writer in writers:
            writer.stop()

    def is_whole():
        copies = {str(machine): audit.sqlite_rows(machine) for machine in pair.machines}
        found = audit.audit(copies, [text for it in writers for text in it.acknowledged])
        require(all(copy.is_clean for copy in found.values()), f"{found}")

    wait_for("both journals to have every acknowledged note once", is_whole)


def test_old_entries_leave_every_store(greylag, databases_installed):
    pair = Pair(greylag, has_databases=True)
    for machine in pair.machines:
        machine.settings["retention"] = "3s"
    active, standby = pair.start()
    query = "SELECT detail->>'text' FROM greylag.journal WHERE kind = 'note'"

    def copies():
        return [notes(active), notes(standby), *(databases.sql(it, query) for it in pair.machines)]

    active.ask("note", "old")

    wait_for("every store to have it", lambda: copies() == [["old"]] * 4)
    wait_for("every store to drop it", lambda: copies() == [[]] * 4)


def test_a_wall_clock_that_jumps_ahead_ages_no_row_in_postgres(greylag, databases_installed):
    pair = Pair(greylag, has_databases=True)
    old, heir = pair.start()
    heir.suffer(Fault.STOP)
    heir.await_exit()
    # To its next run, the wall clock has gained a year.
    with sqlite3.connect(heir.folder / "journal.sqlite") as journal:
        journal.execute("UPDATE clock SET unix_ms = unix_ms - 365 * 86400000")
    journal.close()
    heir.restore()
    pair.settle()
    old.suffer(Fault.SWITCHOVER)
    assert pair.settle() == (heir, old)

    databases.sql(
        heir,
        """INSERT INTO greylag.journal SELECT now() - days * interval '1 day', 9, 'note', '', '{}',
        0, days FROM unnest(ARRAY[366, 400]) AS days""",
    )

    query = "SELECT serial FROM greylag.journal WHERE node = 9"
    wait_for("only the older row to go", lambda: databases.sql(heir, query) == ["366"])


def test_no_server_outlives_a_daemon_that_is_killed_while_redis_first_saves(
    greylag, databases_installed
):
    pair = Pair(greylag, has_databases=True)
    _, standby = pair.start()
    # Redis refuses a plain shutdown until its first file is written, as after each full sync.
    databases.redis(standby, "CONFIG", "SET", "rdb-key-save-delay", "1000000", "appendonly", "no")
    databases.redis(standby, "CONFIG", "SET", "appendonly", "yes")

    standby.suffer(Fault.KILL)

    for server in SERVERS:
        wait_for(f"{server} to end", partial(has_ended, standby, server))


def test_redis_has_the_latest_state_through_a_failover(greylag, databases_installed):
    pair = Pair(greylag, has_databases=True)
    active, standby = pair.start()

    def await_latest(reader, expected, client=None):
        def states():
            values = databases.redis(reader, "HVALS", "greylag:station", client=client)
            return {
                it["node"]: it["detail"]["state"] for it in map(json.loads, filter(None, values))
            }

        wait_for(f"Redis to have {expected}", lambda: states() == expected)

    await_latest(active, {active.id: "active", standby.id: "standby"}, pair.client)
    databases.write("redis", active, "mine", pair.client)
    wait_for("the replica", lambda: databases.redis(standby, "GET", "own-key") == ["mine"])
    with pytest.raises(LabError, match="READONLY"):
        databases.write("redis", standby, "refused")
    assert databases.redis(active, "CONFIG", "GET", "appendfsync") == ["appendfsync", "always"]
    # Each run of the server keeps so many fields and members in another order.
    words = [f"word{number}" for number in range(2000)]
    databases.redis(active, "HSET", "own-hash", *words)
    databases.redis(active, "SADD", "own-set", *words)
    wait_for("the replica", lambda: databases.redis(standby, "SCARD", "own-set") == ["2000"])

    active.suffer(Fault.KILL)
    standby.await_state("active")
    active.restore()

    assert pair.settle() == (standby, active)
    for machine in pair.machines:
        await_latest(machine, {active.id: "standby", standby.id: "active"})
        as_reader = partial(databases.redis, machine, url_file="reader-url")
        assert as_reader("GET", "own-key") == ["mine"]
        for command in ("SET own-key theirs", "CONFIG GET requirepass", "CLIENT PAUSE 1"):
            with pytest.raises(LabError, match="NOPERM"):
                as_reader(*command.split())

    def copies_after_a_restart():
        active.suffer(Fault.KILL)
        active.restore()
        pair.settle()
        return sorted((active.folder / "redis").glob("saved-*.rdb"))

    (first,) = copies_after_a_restart()
    assert b"own-key" in first.read_bytes()
    databases.redis(standby, "HSET", "own-hash", "word0", "changed")
    wait_for("the replica", lambda: "changed" in databases.redis(active, "HVALS", "own-hash"))
    _, second = copies_after_a_restart()
    assert b"changed" in second.read_bytes()
