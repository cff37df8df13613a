"""What a station lacks is named at its start, with the fix."""

import subprocess

import pytest

from lab.station.lan import INTERFACE
from lab.station.machine import write_fleet_file
from lab.station.pair import Pair
from lab.system import PATIENCE

pytestmark = pytest.mark.sandboxed


def complaint(pair, *wrapper, **settings):
    """What the first machine says as it refuses to start with those settings on both."""
    for machine in pair.machines:
        machine.table["station"] = machine.settings | settings
    write_fleet_file(*pair.members)
    command = [*wrapper, *pair.machines[0].command]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode in (1, 2), done.stderr
    return done.stderr


def test_a_missing_privilege_is_named(greylag):
    pair = Pair(greylag)

    for capability in ("net_raw", "net_admin"):
        words = complaint(pair, "setpriv", f"--bounding-set=-{capability}")
        assert f"CAP_{capability.upper()}" in words and "run as root or grant" in words


def test_a_missing_interface_or_command_is_named(greylag):
    pair = Pair(greylag)

    assert 'no interface "eth7"; `ip link`' in complaint(pair, interface="eth7")
    assert 'no interface "eth8"; `ip link`' in complaint(pair, track_interfaces=["eth8"])
    assert 'cannot run "/no/hook"; give' in complaint(pair, notify="/no/hook")
    assert 'cannot run "/no/check"; give' in complaint(pair, check=[{"command": "/no/check"}])

    host = pair.machines[0].host
    host.ip(f"address flush dev {INTERFACE}")
    host.ip(f"address add {host.address}/32 dev lo")
    assert "needs an IPv4 address of its own" in complaint(pair)


def test_a_missing_database_program_is_named_with_its_package(greylag):
    pair = Pair(greylag)

    for server, package in (("postgres", "postgresql"), ("redis", "redis-server")):
        words = complaint(pair, **{server: {"bin_dir": "/tmp"}})
        assert f"install the package {package}" in words and "bin_dir" in words

    data = pair.machines[0].folder / "postgres/data"
    data.mkdir(parents=True)
    (data / "PG_VERSION").write_text("7\n")
    assert "install the package postgresql-7," in complaint(pair, postgres={"bin_dir": "/tmp"})


def test_a_folder_that_greylag_did_not_make_is_left_alone(greylag, databases_installed):
    pair = Pair(greylag)

    for server in ("postgres", "redis"):
        folder = pair.machines[0].folder / server
        folder.mkdir(parents=True)
        (folder / "precious").write_text("data")
        before = folder.stat()

        words = complaint(pair, **{server: {}})

        assert str(folder) in words and "did not make that folder; move it" in words
        assert [(it.name, it.read_text()) for it in folder.iterdir()] == [("precious", "data")]
        assert (folder.stat().st_uid, folder.stat().st_mode) == (before.st_uid, before.st_mode)


def test_a_state_folder_that_the_database_cannot_enter_is_named(greylag, databases_installed):
    pair = Pair(greylag)
    folder = pair.machines[0].folder
    folder.mkdir(mode=0o700)

    assert f"chmod o+x {folder}" in complaint(pair, postgres={})
