"""One round of the drill: break the active machine, time what follows, and bring it back."""

import random
import socket
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from functools import partial

from lab import ovs
from lab.station import databases
from lab.station.lan import INTERFACE, VIP
from lab.station.machine import Fault, Machine
from lab.station.pair import Pair
from lab.station.probe import IPV4, Probe, longest_gap_ms
from lab.station.report import Change, Round
from lab.system import LabError, wait_for
from lab.wire import Wire

QUIET_SECONDS = 0.3
ROLE_MASTER = 2
# Its kernel goes on answering pings, but nothing is served there.
DAEMON_IS_GONE = (Fault.KILL, Fault.FREEZE)


def run_round(pair: Pair, fault: Fault) -> Round:
    old, heir = pair.settle()
    with Probe(pair.client, VIP) as probe:
        began = probe.await_answer(old.host)
        # The fault should fall anywhere between two heartbeats.
        time.sleep(QUIET_SECONDS * random.uniform(1, 1.5))
        to_heir = Wire(INTERFACE, heir.host.namespace)
        broken_at = time.time()
        old.suffer(fault)
        probe.await_answer(heir.host)
        times = _await_services(pair, old, heir)
        times["switch"] = _first_grant(to_heir)
        to_heir.socket.close()
        times["address"] = next(at for at in probe.answers(heir.host) if at > broken_at)

        restored_at = probe.await_answer(heir.host)
        old.restore()
        if pair.settle() != (heir, old):
            raise LabError(f"{old} took the lead back from {heir} after a {fault}")
        times["standby"] = old.station()["since"]
        if fault is not Fault.SWITCHOVER:
            times["restored"] = restored_at
        ended = probe.await_answer(heir.host)
        from_old, from_heir = probe.answers(old.host), probe.answers(heir.host)

    if fault in DAEMON_IS_GONE:
        from_old = [at for at in from_old if at <= broken_at]
    return Round(
        fault,
        old.id,
        heir.id,
        quiet_gap_ms=longest_gap_ms(from_old, began, broken_at),
        outage_ms=longest_gap_ms(from_old + from_heir, broken_at, restored_at),
        return_gap_ms=longest_gap_ms(from_heir, restored_at, ended),
        timeline_ms={event: 1e3 * (at - broken_at) for event, at in times.items()},
        states=_changes(heir, broken_at),
    )


def _await_services(pair: Pair, old: Machine, heir: Machine) -> dict[str, float]:
    """Each is polled, so its time is an upper bound."""

    def time_of(what: str, probe: Callable[[], object]) -> float:
        wait_for(what, probe)
        return time.time()

    with ThreadPoolExecutor() as threads:
        waits = {}
        if old.fault in DAEMON_IS_GONE:
            what = f"the address to leave {old}"
            waits["released"] = threads.submit(time_of, what, lambda: not old.host.holds(VIP))
        for server in databases.SERVERS if pair.has_databases else ():
            write = partial(databases.write, server, heir, "drill", pair.client)
            waits[server] = threads.submit(time_of, f"{server} to take a write", write)
        times = {event: wait.result() for event, wait in waits.items()}
    pair.await_switch(heir)
    heir.await_state("active")
    return times


def _first_grant(wire: Wire) -> float:
    """When the switch's word that this machine is MASTER arrived."""
    for at, frame in wire.receive():
        if frame[12:14] != IPV4 or frame[23] != socket.IPPROTO_TCP:
            continue
        messages = frame[34 + 4 * (frame[46] >> 4) :]
        while len(messages) >= ovs.HEADER.size + ovs.ROLE.size:
            version, kind, length, _ = ovs.HEADER.unpack_from(messages)
            role, _ = ovs.ROLE.unpack_from(messages, ovs.HEADER.size)
            if (version, kind, role) == (ovs.OPENFLOW_1_4, ovs.ROLE_REPLY, ROLE_MASTER):
                return at
            messages = messages[max(length, ovs.HEADER.size) :]
    raise LabError("the switch sent the new active machine no MASTER role")


def _changes(machine: Machine, since: float) -> list[Change]:
    """Both machines' changes of state, as the journal has them, to the millisecond."""

    def read() -> list[Change]:
        return [
            Change(
                1e3 * (datetime.fromisoformat(entry["at"]).timestamp() - since),
                entry["node"],
                entry["detail"]["state"],
                entry["detail"]["why"],
            )
            for entry in machine.history("--kind=station")
        ]

    def is_complete() -> bool:
        return any(it.ms > 0 and it.node != machine.id and it.state == "standby" for it in read())

    wait_for("the journal to have the old machine's return", is_complete)
    return [change for change in read() if change.ms > -1]
