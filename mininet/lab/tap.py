"""Sends and receives raw test frames on a Mininet host."""

import ctypes
import os
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from mininet.node import Host

from lab.system import SO_RCVBUFFORCE

BROADCAST = "ff:ff:ff:ff:ff:ff"
EXPERIMENTAL_ETHERTYPE = b"\x88\xb5"

# From the kernel's headers: Python's socket module lacks them.
CLONE_NEWNET = 0x40000000
ETH_P_ALL = 3
SO_TIMESTAMPNS = 35
SOL_PACKET, PACKET_AUXDATA = 263, 8
TIMESPEC = struct.Struct("ll")
AUXDATA_VLAN = struct.Struct("16xH2x")


@dataclass(frozen=True)
class Arrival:
    time: float
    vlan: int
    payload: bytes


class Tap:
    def __init__(self, host: Host) -> None:
        # A socket stays in the namespace where it was made, so only a spare thread goes there.
        with ThreadPoolExecutor(1) as thread:
            self._socket = thread.submit(_packet_socket, host.pid).result()
        # The kernel stamps and holds the frames, so nobody need read while a gap is measured.
        self._socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 128 << 20)
        self._socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self._socket.bind((host.defaultIntf().name, ETH_P_ALL))

    def send(self, source: str, destination: str, payload: bytes = b"", vlan: int = 0) -> None:
        addresses = bytes.fromhex((destination + source).replace(":", ""))
        tag = struct.pack("!HH", 0x8100, vlan) if vlan else b""
        self._socket.send(addresses + tag + EXPERIMENTAL_ETHERTYPE + payload)

    def receive(self) -> list[Arrival]:
        """The test frames that have arrived since the last call."""
        arrivals: list[Arrival] = []
        while True:
            try:
                frame, ancillary, _, _ = self._socket.recvmsg(2048, 256, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return arrivals
            if frame[12:14] == EXPERIMENTAL_ETHERTYPE:
                extra = {(level, kind): data for level, kind, data in ancillary}
                seconds, nanoseconds = TIMESPEC.unpack(extra[socket.SOL_SOCKET, SO_TIMESTAMPNS])
                (tag,) = AUXDATA_VLAN.unpack(extra[SOL_PACKET, PACKET_AUXDATA])
                arrivals.append(Arrival(seconds + nanoseconds / 1e9, tag & 0xFFF, frame[14:]))


def _packet_socket(pid: int) -> socket.socket:
    with Path(f"/proc/{pid}/ns/net").open() as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
