"""The virtual address and VRRP, against the kernel, keepalived, tshark and Open vSwitch."""

import socket
import struct

import pytest

from lab import namespaces, netns
from lab.station import lan
from lab.station.keepalived import Keepalived
from lab.station.lan import INTERFACE, VIP, Host
from lab.station.machine import VRID, Fault, Machine, write_fleet_file
from lab.station.pair import CLIENT, Pair
from lab.station.probe import IPV4, Probe
from lab.system import run, wait_for
from lab.wire import Wire

pytestmark = pytest.mark.sandboxed

VRRP, VRRP_GROUP = 112, "224.0.0.18"
ARP = b"\x08\x06"


def is_advert(frame):
    return frame[12:14] == IPV4 and frame[23] == VRRP


def is_announcement(frame):
    return frame[12:14] == ARP and frame[28:32] == frame[38:42] == socket.inet_aton(VIP)


def await_frames(wire, sender, is_wanted, count=1):
    frames = []

    def have_come():
        frames.extend(it for _, it in wire.receive() if it[6:12] == sender.mac and is_wanted(it))
        return len(frames) >= count

    wait_for(f"{count} frames from {sender.name}", have_come)
    return frames


def lone_machine(greylag, **settings):
    lan.start()
    machine = Machine(1, greylag, namespaces.SCRATCH, namespaces.SCRATCH)
    machine.settings |= settings
    write_fleet_file(machine)
    return machine


def await_only_holder(client, holder, other):
    wait_for(f"only {holder.name} to hold it", lambda: holder.holds(VIP) and not other.holds(VIP))
    with Probe(client, VIP) as probe:
        probe.await_answer(holder)


@pytest.mark.parametrize("mode", ["multicast", "unicast"])
def test_the_address_moves_both_ways_with_keepalived(greylag, keepalived_installed, mode):
    is_unicast = mode == "unicast"
    unicast = {"unicast_peer": "192.0.2.2"} if is_unicast else {}
    machine = lone_machine(greylag, priority=150, advert_interval="200ms", **unicast)
    settings = ["version 3", "state BACKUP", "nopreempt", "advert_int 0.2"]
    if is_unicast:
        settings += ["unicast_peer {", machine.host.address, "}"]
    router, client = Keepalived(Host(2), VIP, VRID, *settings), Host(CLIENT)
    ours, theirs = machine.host, router.host
    machine.start()
    machine.await_state("active")
    router.start()
    wait_for("keepalived to start", lambda: "BACKUP STATE" in router.log.read_text())
    await_frames(Wire(INTERFACE, theirs.namespace), ours, is_advert, 6)
    assert "MASTER STATE" not in router.log.read_text()

    machine.suffer(Fault.STOP)
    await_only_holder(client, theirs, ours)
    machine.restore()
    assert machine.await_state("standby")["partner_state"] == "active"

    theirs.cut()
    machine.await_state("active")
    theirs.heal()
    await_only_holder(client, ours, theirs)

    wait_for("keepalived to be silent", lambda: machine.station()["partner_state"] is None)
    machine.ask("switchover")
    await_only_holder(client, theirs, ours)
    router.stop()
    await_only_holder(client, ours, theirs)

    router.start()
    machine.suffer(Fault.KILL)
    await_only_holder(client, theirs, ours)


@pytest.mark.parametrize("checksum", ["keepalived", "rfc9568"])
def test_tshark_has_no_complaint_about_the_adverts(greylag, tshark_installed, checksum):
    machine = lone_machine(greylag, priority=120, pseudo_header=checksum == "keepalived")
    wire = Wire(INTERFACE, Host(CLIENT).namespace)
    machine.start()
    frames = await_frames(wire, machine.host, is_advert)
    machine.suffer(Fault.STOP)
    frames += await_frames(wire, machine.host, lambda it: is_advert(it) and it[36] == 0)
    capture = namespaces.SCRATCH / "adverts.pcap"
    capture.write_bytes(
        struct.pack("IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
        + b"".join(struct.pack("IIII", 0, 0, len(it), len(it)) + it for it in frames)
    )

    def decode(is_without_pseudo_header):
        fields = "version virt_rtr_id prio short_adver_int ip_addr checksum.status"
        fields = ["ip.dst", "ip.ttl", *(f"vrrp.{it}" for it in fields.split()), "_ws.expert"]
        preference = f"vrrp.v3_checksum_as_in_v2:{is_without_pseudo_header}"
        options = ["-n", "-o", preference, "-Tfields", *(f"-e{it}" for it in fields)]
        return {tuple(it.split()) for it in run("tshark", "-r", capture, *options).splitlines()}

    clean = {(VRRP_GROUP, "255", "3", str(VRID), it, "3", VIP, "1") for it in ("120", "0")}
    assert decode(checksum == "rfc9568") == clean
    assert decode(checksum != "rfc9568").isdisjoint(clean)


def forge_adverts(host, priority):
    def advert(checksum):
        return struct.pack(
            "!BBBBHH4s", 0x31, VRID, priority, 1, 100, checksum, socket.inet_aton(VIP)
        )

    def send():
        with socket.socket(socket.AF_INET, socket.SOCK_RAW, VRRP) as raw:
            raw.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, INTERFACE.encode())
            raw.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_TTL, 255)
            for _ in range(5):
                raw.sendto(advert(0xFFFF - int.from_bytes(advert(0)) % 0xFFFF), (VRRP_GROUP, 0))

    netns.call(host.namespace, send)


def test_a_forged_advert_moves_nothing_between_two_greylags(greylag):
    pair = Pair(greylag)
    active, standby = pair.start()
    before = [machine.station()["since"] for machine in pair.machines]

    for priority in (254, 0):
        forge_adverts(pair.client, priority)
        await_frames(Wire(INTERFACE, pair.client.namespace), active.host, is_advert, 10)

    assert pair.settle() == (active, standby)
    assert [machine.station()["since"] for machine in pair.machines] == before


def test_the_same_advert_moves_a_machine_that_has_no_greylag_partner(greylag):
    machine = lone_machine(greylag)
    machine.start()
    machine.await_state("active")

    forge_adverts(Host(CLIENT), 254)

    wait_for("it to step down", lambda: "becoming-standby" in machine.logged_states())


def test_the_winner_of_a_split_announces_the_address_again(greylag):
    pair = Pair(greylag)
    active, standby = pair.start()
    wire = Wire(INTERFACE, pair.client.namespace)
    standby.suffer(Fault.CUT)
    standby.await_state("active")
    # Adverts go on after the announcements end, so they serve as a clock.
    wait_for(
        "the announcements to end",
        lambda: (
            not any(
                map(
                    is_announcement,
                    await_frames(
                        wire, active.host, lambda it: is_advert(it) or is_announcement(it), 30
                    ),
                )
            )
        ),
    )
    wrong = f"{VIP} lladdr {standby.host.mac.hex(':')} dev {INTERFACE} nud reachable"
    pair.client.ip(f"neighbour replace {wrong}")

    standby.restore()

    await_frames(wire, active.host, is_announcement)
    assert pair.settle() == (active, standby)
    assert active.host.mac.hex(":") in pair.client.ip(f"neighbour show {VIP}")


def test_a_switch_that_knows_only_the_virtual_address_follows_it(greylag):
    pair = Pair(greylag)
    pair.controllers = [VIP]
    active, standby = pair.start()
    assert standby.status()["switches"] == []

    active.suffer(Fault.KILL)
    pair.await_switch(standby)
    active.restore()
    assert pair.settle() == (standby, active)

    standby.suffer(Fault.SWITCHOVER)
    assert pair.settle() == (active, standby)
