"""Breaks a pair in many ways, one after another, while all three nodes write notes."""

import contextlib
import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import takewhile

from lab import chance
from lab.station import audit, databases
from lab.station.machine import LEADING, Fault, Machine
from lab.station.pair import Pair
from lab.station.writer import Writer
from lab.system import PATIENCE, LabError, NotYet, require, wait_for

# Takes the active machine and the standby, and leaves both running and connected.
Trial = Callable[[Machine, Machine], None]

# About how many seconds each passing state lasts with databases. With none it is over at once.
PASSING_SECONDS = {"promoting": 0.1, "becoming-standby": 1.5}
# The longest outlasts the databases' replication timeouts and the switch's connection.
SPLIT_SECONDS = (0, 0, 0, 1, 12)


class Soak:
    """A failover is counted when the standby is seen to lead."""

    def __init__(self, pair: Pair, seed: int) -> None:
        self.pair = pair
        self.failovers = 0
        self.trials: Counter[str] = Counter()
        self.killed_in: Counter[str] = Counter()
        self.rows_found_in_dumps = 0
        self._random = random.Random(seed)
        self._order = random.Random(seed)
        self._writers = {member: Writer(member) for member in pair.members}
        self._kinds: dict[str, Trial] = {
            **{str(it): partial(self._fail_over, it) for it in Fault if it is not Fault.CUT},
            "split-active": lambda active, standby: self._split(active, standby, active),
            "split-standby": lambda active, standby: self._split(active, standby, standby),
            "split-between": lambda active, standby: self._split(active, standby, None),
            "kill-negotiating": self._kill_negotiating,
            "kill-promoting": self._kill_promoting,
            "kill-rejoining": self._kill_rejoining,
            "kill-while-partner-rejoins": self._kill_while_partner_rejoins,
            "start-together": self._start_together,
            "stale-first": self._start_stale_first,
        }
        if pair.has_databases:
            self._kinds |= {
                "crash": self._crash,
                "kill-primary": lambda active, _: self._kill_databases(active),
                "kill-replica": lambda _, standby: self._kill_databases(standby),
            }

    @property
    def acknowledged(self) -> list[str]:
        return [text for writer in self._writers.values() for text in writer.acknowledged]

    def kinds(self, failovers: int) -> Iterator[str]:
        order = chance.in_turn(list(self._kinds), self._order)
        return takewhile(lambda _: self.failovers < failovers, order)

    def run(self, kind: str) -> None:
        active, standby = self.pair.settle()
        self._kinds[kind](active, standby)
        self.pair.settle()
        for writer in self._writers.values():
            writer.await_notes()
        self.trials[kind] += 1

    def stop_writing(self) -> None:
        for writer in self._writers.values():
            writer.stop()

    def audit(self) -> dict[str, audit.Audit]:
        """The copies are given time to catch up."""
        found: dict[str, audit.Audit] = {}

        def is_clean() -> bool:
            copies = {f"SQLite on {it}": audit.sqlite_rows(it) for it in self.pair.machines}
            for machine in self.pair.machines if self.pair.has_databases else ():
                copies[f"PostgreSQL on {machine}"] = audit.postgres_rows(machine)
            found.update(audit.audit(copies, self.acknowledged))
            return all(copy.is_clean for copy in found.values())

        try:
            wait_for("every copy of the journal to be whole", is_clean)
        except NotYet:
            if not found:
                raise
        return found

    def _await_failover(self, heir: Machine) -> None:
        heir.await_state(*LEADING)
        self.failovers += 1

    def _await_notes_through(self, leader: Machine) -> None:
        for member in (leader, self.pair.reporter):
            self._writers[member].await_notes()

    def _kill(self, *machines: Machine) -> None:
        for machine in machines:
            machine.suffer(Fault.KILL)
        for machine in machines:
            machine.await_exit()
            self.killed_in[machine.logged_states()[-1]] += 1

    def _restore_in_any_order(self) -> None:
        for machine in self._random.sample(self.pair.machines, 2):
            machine.restore()
            time.sleep(self._random.choice([0, 0.1, 2]))

    @contextlib.contextmanager
    def _until_in(self, state: str, machine: Machine) -> Iterator[None]:
        """Ends at some point of the state that the body brings on. Its API would tell too late."""
        with machine.log.open(errors="replace") as log:
            log.read()
            yield
            deadline, news = time.monotonic() + PATIENCE, ""
            while f"the station is {state}" not in news:
                require(time.monotonic() < deadline, f"{machine} was never {state}")
                news += log.read()
        if self.pair.has_databases:
            time.sleep(self._random.uniform(0, PASSING_SECONDS[state]))

    def _fail_over(self, fault: Fault, active: Machine, standby: Machine) -> None:
        if fault is Fault.KILL:
            self._kill(active)
        else:
            active.suffer(fault)
        self._await_failover(standby)
        self._await_notes_through(standby)
        active.restore()

    def _crash(self, active: Machine, standby: Machine) -> None:
        """The servers get no chance to shut down."""
        active.suffer(Fault.FREEZE)
        self._kill_databases(active)
        self._fail_over(Fault.KILL, active, standby)

    def _kill_databases(self, machine: Machine) -> None:
        servers = [databases.supervised(machine, server) for server in databases.SERVERS]
        databases.kill(servers)
        if machine.fault is None:
            for server in databases.SERVERS:
                wait_for(f"a new {server}", partial(_runs_anew, machine, server, servers))

    def _kill_promoting(self, active: Machine, standby: Machine) -> None:
        # It stays in that state while it waits for the switch's answer.
        with standby.host.deaf_to_the_switch():
            with self._until_in("promoting", standby):
                active.suffer(Fault.KILL)
            self._kill(standby, active)
        self.failovers += 1
        self._restore_in_any_order()

    def _kill_negotiating(self, active: Machine, standby: Machine) -> None:
        self._kill(active, standby)
        first = self._random.choice(self.pair.machines)
        first.restore()
        wait_for(f"{first} to start", first.status)
        time.sleep(self._random.uniform(0, 1))
        self._kill(first)
        self._restore_in_any_order()

    def _kill_rejoining(self, active: Machine, standby: Machine) -> None:
        self._kill(active)
        self._await_failover(standby)
        with self._until_in("becoming-standby", active):
            active.restore()
        self._kill(active)
        active.restore()

    def _kill_while_partner_rejoins(self, active: Machine, standby: Machine) -> None:
        self._kill(active)
        self._await_failover(standby)
        with self._until_in("becoming-standby", active):
            active.restore()
        self._kill(standby)
        self._await_failover(active)
        self._await_notes_through(active)
        standby.restore()

    def _start_together(self, active: Machine, standby: Machine) -> None:
        self._kill(active, standby)
        for machine in self._random.sample(self.pair.machines, 2):
            machine.restore()

    def _start_stale_first(self, active: Machine, standby: Machine) -> None:
        self._kill(standby)
        self._await_notes_through(active)
        self._kill(active)
        standby.restore()
        self._await_failover(standby)
        self._await_notes_through(standby)
        active.restore()

    def _split(self, active: Machine, standby: Machine, lone: Machine | None) -> None:
        """With no `lone` machine, both still hear everyone but each other."""
        machines = self.pair.machines
        if lone:
            lone.host.cut()
        else:
            for machine in machines:
                machine.host.isolate()
        self._await_failover(standby)
        rows = {it: f"row of {it} in failover {self.failovers}" for it in machines}
        for machine in machines:
            self._writers[machine].await_notes()
            if self.pair.has_databases:
                write = partial(databases.write, "postgres", machine, rows[machine])
                wait_for(f"PostgreSQL on {machine} to take a write", write)
        time.sleep(self._random.choice(SPLIT_SECONDS))
        require(active.leads(), f"{active} stepped down before the split healed")
        earlier_dumps = databases.dumps(active) | databases.dumps(standby)
        for machine in machines:
            machine.host.heal()

        winner, loser = self.pair.settle()
        if winner is lone:
            raise LabError(f"{lone} won the split, although the network was with {loser}")
        if self.pair.has_databases:
            if rows[winner] not in databases.own_rows(winner):
                raise LabError(f"{winner} won the split, but has lost its own row")
            dumps = databases.dumps(loser) - earlier_dumps
            if not any(rows[loser] in databases.dumped_lines(dump) for dump in dumps):
                raise LabError(f"{loser} lost the split, and its own row is in no dump")
            self.rows_found_in_dumps += 1


def _runs_anew(machine: Machine, server: str, killed: list[int]) -> bool:
    return databases.supervised(machine, server) not in killed
