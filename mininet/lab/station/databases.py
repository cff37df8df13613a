"""A machine's PostgreSQL and Redis, as their users reach them."""

import contextlib
import os
import signal
from pathlib import Path

from lab.station.lan import VIP, Host
from lab.station.machine import Machine
from lab.system import LabError, NotYet, require, run

PACKAGE_OF_PROGRAM = {"psql": "postgresql", "redis-server": "redis-server"}
SERVERS = ("postgres", "redis")


def sql(machine: Machine, statement: str, client: Host | None = None) -> list[str]:
    """A client goes by the virtual address. With none, the machine asks its own server."""
    url = _url(machine, "postgres", client) + "?connect_timeout=2"
    options = ["--no-psqlrc", "--quiet", "--tuples-only", "--no-align"]
    return _ask(client or machine.host, "psql", *options, "--command", statement, url)


def redis(
    machine: Machine, *command: str, client: Host | None = None, url_file: str = "url"
) -> list[str]:
    url = _url(machine, "redis", client, url_file)
    return _ask(client or machine.host, "redis-cli", "--no-auth-warning", "-e", "-u", url, *command)


def write(server: str, machine: Machine, text: str, client: Host | None = None) -> None:
    """Writes to a table or a key of the user's own."""
    if server == "postgres":
        table = "CREATE TABLE IF NOT EXISTS own_rows (text text)"
        sql(machine, f"{table}; INSERT INTO own_rows VALUES ('{text}')", client)
    else:
        answer = redis(machine, "SET", "own-key", text, client=client)
        require(answer == ["OK"], f"Redis answers {answer}")


def own_rows(machine: Machine) -> list[str]:
    return sql(machine, "SELECT text FROM own_rows")


def dumps(machine: Machine) -> set[Path]:
    return set((machine.folder / "postgres").glob("saved-*.dump"))


def dumped_lines(dump: Path) -> list[str]:
    return run("pg_restore", "--data-only", "--file=-", dump).splitlines()


def parents(machine: Machine, server: str) -> dict[int, int]:
    """Each process that works in that server's folder, with its parent."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            parent = int((process / "stat").read_text().rpartition(")")[2].split()[1])
            if (process / "cwd").readlink().is_relative_to(machine.folder / server):
                found[int(process.name)] = parent
    return found


def supervised(machine: Machine, server: str) -> int:
    """The server's process, which must be a child of the daemon that now runs."""
    found = parents(machine, server)
    children = [pid for pid, parent in found.items() if parent == machine.process.pid]
    require(len(children) == 1, f"{machine} supervises {children} of {server}'s {sorted(found)}")
    return children[0]


def kill(pids: list[int]) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _url(machine: Machine, server: str, client: Host | None, file: str = "url") -> str:
    url = (machine.folder / server / file).read_text().strip()
    return url if client else url.replace(VIP, machine.host.address)


def _ask(host: Host, *command: str) -> list[str]:
    try:
        return host.run(*command).splitlines()
    except LabError as error:
        raise NotYet(str(error)) from error
