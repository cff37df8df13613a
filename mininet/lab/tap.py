"""Sends and receives raw test frames on a Mininet host."""

from dataclasses import dataclass

from mininet.node import Host

from lab import netns
from lab.wire import VLAN_TAG, Wire

BROADCAST = "ff:ff:ff:ff:ff:ff"
EXPERIMENTAL_ETHERTYPE = b"\x88\xb5"
VLAN_ETHERTYPE = 0x8100


@dataclass(frozen=True)
class Arrival:
    time: float
    vlan: int
    payload: bytes


class Tap:
    def __init__(self, host: Host) -> None:
        self._wire = Wire(host.defaultIntf().name, netns.of_process(host.pid))

    def send(self, source: str, destination: str, payload: bytes = b"", vlan: int = 0) -> None:
        addresses = bytes.fromhex((destination + source).replace(":", ""))
        tag = VLAN_TAG.pack(VLAN_ETHERTYPE, vlan) if vlan else b""
        self._wire.socket.send(addresses + tag + EXPERIMENTAL_ETHERTYPE + payload)

    def receive(self) -> list[Arrival]:
        """The test frames that have arrived since the last call."""
        arrivals = []
        for time, frame in self._wire.receive():
            rest, vlan = frame[12:], 0
            if int.from_bytes(rest[:2]) == VLAN_ETHERTYPE:
                rest, vlan = rest[VLAN_TAG.size :], VLAN_TAG.unpack_from(rest)[1] & 0xFFF
            if rest.startswith(EXPERIMENTAL_ETHERTYPE):
                arrivals.append(Arrival(time, vlan, rest[2:]))
        return arrivals
