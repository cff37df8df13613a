"""Whole Ethernet frames on one interface."""

import socket
import struct
from collections.abc import Iterator
from pathlib import Path

from lab import netns
from lab.system import SO_RCVBUFFORCE

# From the kernel's headers: Python's socket module lacks them.
ETH_P_ALL = 3
SO_TIMESTAMPNS = 35
SOL_PACKET, PACKET_AUXDATA, PACKET_IGNORE_OUTGOING = 263, 8, 23
TIMESPEC = struct.Struct("ll")
AUXDATA_TAG = struct.Struct("16xHH")

VLAN_TAG = struct.Struct("!HH")


class Wire:
    def __init__(self, interface: str, namespace: Path = netns.OWN) -> None:
        self.socket = netns.call(
            namespace, lambda: socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
        )
        # The kernel stamps and holds the frames, so nobody need read while a gap is measured.
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 128 << 20)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self.socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)
        self.socket.setsockopt(SOL_PACKET, PACKET_IGNORE_OUTGOING, 1)
        self.socket.bind((interface, ETH_P_ALL))

    def receive(self) -> Iterator[tuple[float, bytes]]:
        """The frames that have come in since the last call, each with its time."""
        while True:
            try:
                frame, ancillary, _, _ = self.socket.recvmsg(2048, 256, socket.MSG_DONTWAIT)
            except BlockingIOError:
                return
            extra = {(level, kind): data for level, kind, data in ancillary}
            seconds, nanoseconds = TIMESPEC.unpack(extra[socket.SOL_SOCKET, SO_TIMESTAMPNS])
            # The kernel takes the outer tag off.
            tag, protocol = AUXDATA_TAG.unpack(extra[SOL_PACKET, PACKET_AUXDATA])
            if protocol:
                frame = frame[:12] + VLAN_TAG.pack(protocol, tag) + frame[12:]
            yield seconds + nanoseconds / 1e9, frame
