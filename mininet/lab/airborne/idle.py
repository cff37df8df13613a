"""What a mesh with no traffic sends, and whether it keeps its master."""

import socket
import struct
from dataclasses import dataclass, field

from lab import ovs
from lab.airborne.mesh import Mesh
from lab.airborne.platform import DIAL_PORT
from lab.airborne.reach import RollCall
from lab.system import wait_for

IPV4, IPV6, LLDP = b"\x08\x00", b"\x86\xdd", b"\x88\xcc"
# An IPv4 header with no options, and the ports that follow it.
IPV4_PROTOCOL_AND_PORTS = struct.Struct("!9xB10xHH")
IPV6_PROTOCOL_OFFSET = 6


@dataclass
class Rate:
    frames: float = 0
    bytes: float = 0


@dataclass
class IdleReport:
    platforms: int
    links: int
    elections: int
    # Each second, by all platforms together, with the Ethernet header.
    sent: dict[str, Rate]
    broken: list[str] = field(default_factory=list)
    on_target = True

    def table(self) -> str:
        rates = self.sent.values()
        total = Rate(sum(rate.frames for rate in rates), sum(rate.bytes for rate in rates))
        lines = ["each second          frames     bytes   per platform   per link"]
        for kind, rate in [*sorted(self.sent.items()), ("total", total)]:
            lines.append(
                f"{kind:<20}{rate.frames:7.1f}{rate.bytes:10.0f}"
                f"{rate.bytes / self.platforms:15.0f}{rate.bytes / self.links:11.0f}"
            )
        return "\n".join([*lines, "", f"Elections: {self.elections}"])


def watch(mesh: Mesh, seconds: float) -> IdleReport:
    def elections() -> int:
        return sum(it.status()["counters"]["elections"] for it in mesh.platforms.values())

    def generations() -> list[int]:
        return [ovs.generation(platform.switch) for platform in mesh.platforms.values()]

    mesh.settle()
    roll_call = RollCall(mesh)
    roll_call.begin()
    wait_for("the hosts to reach each other", roll_call.require_all_heard)

    elections_before, generations_before = elections(), generations()
    sent: dict[str, Rate] = {}
    for frame in mesh.medium.overhear(mesh.platforms, seconds):
        rate = sent.setdefault(kind_of(frame), Rate())
        rate.frames += 1 / seconds
        rate.bytes += len(frame) / seconds
    size, links = len(mesh.platforms), len(mesh.graph.edges)
    report = IdleReport(size, links, elections() - elections_before, sent)
    if report.elections or generations() != generations_before:
        report.broken.append("there was an election or a takeover, with no fault")
    return report


def kind_of(frame: bytes) -> str:
    ethertype, packet = frame[12:14], frame[14:]
    if ethertype == LLDP:
        return "link probes"
    if ethertype == IPV6 and packet[IPV6_PROTOCOL_OFFSET] == socket.IPPROTO_UDP:
        return "peers, link-local"
    if ethertype == IPV4:
        protocol, *ports = IPV4_PROTOCOL_AND_PORTS.unpack_from(packet)
        if protocol == socket.IPPROTO_UDP:
            return "peers, routed UDP"
        if protocol == socket.IPPROTO_TCP:
            return "OpenFlow" if DIAL_PORT in ports else "peers, TCP"
    return "other"
