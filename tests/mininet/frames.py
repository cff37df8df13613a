"""Hand-made IP frames between two hosts, to see which of them a network lets through."""

import ipaddress
import itertools
import struct
import time
from dataclasses import dataclass

from lab import netns
from lab.system import require, wait_for
from lab.wire import VLAN_TAG, Wire

TCP, UDP = 6, 17
BROADCAST = "ff:ff:ff:ff:ff:ff"
SENDER, RECEIVER = "02:00:00:00:aa:01", "02:00:00:00:aa:02"
# It ends each frame: a mark, the round, and the frame's place in the round.
TRAILER = struct.Struct("!4sII")
MARK = b"glag"


@dataclass(frozen=True)
class Frame:
    src_mac: str = SENDER
    dst_mac: str = RECEIVER
    vlan: int = 0
    src_ip: str = "198.51.100.1"
    dst_ip: str = "198.51.100.2"
    protocol: int = UDP
    src_port: int = 4000
    dst_port: int = 5000
    is_later_fragment: bool = False

    def encode(self, payload=b""):
        """With no checksums: a switch reads none, and the hosts' kernels ignore these addresses."""
        ports = struct.pack("!HH", self.src_port, self.dst_port)
        if self.protocol == TCP:
            body = ports + struct.pack("!8xBB6x", 5 << 4, 0x10) + payload
        else:
            body = ports + struct.pack("!H2x", 8 + len(payload)) + payload
        addresses = b"".join(ipaddress.ip_address(it).packed for it in (self.src_ip, self.dst_ip))
        if ":" in self.src_ip:
            protocol = self.protocol
            if self.is_later_fragment:
                protocol, body = 44, struct.pack("!BxH4x", protocol, 100 << 3) + body
            header = struct.pack("!HIHBB", 0x86DD, 6 << 28, len(body), protocol, 64)
        else:
            length, offset = 20 + len(body), 100 * self.is_later_fragment
            header = struct.pack("!HBxH2xHBB2x", 0x0800, 0x45, length, offset, 64, self.protocol)
        macs = bytes.fromhex((self.dst_mac + self.src_mac).replace(":", ""))
        tag = VLAN_TAG.pack(0x8100, self.vlan) if self.vlan else b""
        return macs + tag + header + addresses + body


def wire(host):
    return Wire(host.defaultIntf().name, netns.of_process(host.pid))


class Probe:
    """No rule may stop a plain `Frame()`, which tells a frame that was dropped from a late one."""

    _rounds = itertools.count()

    def __init__(self, sender, receiver):
        self._sender, self._receiver = wire(sender), wire(receiver)

    def _introduce(self, frames):
        """Shows the master where the frames' destinations are."""
        for mac, vlan in {(it.dst_mac, it.vlan) for it in [Frame(), *frames]}:
            self._receiver.socket.send(Frame(src_mac=mac, dst_mac=BROADCAST, vlan=vlan).encode())

    def delivered(self, frames, interval=0.0, size=0):
        """Sends each frame once, and gives each one's time of arrival by its index."""
        this_round, arrivals = next(self._rounds), {}

        def send(index, frame):
            trailer = TRAILER.pack(MARK, this_round, index)
            self._sender.socket.send(frame.encode(trailer.rjust(size - len(frame.encode()), b"\0")))

        def plain_frame_arrived():
            for at, data in self._receiver.receive():
                mark, its_round, index = TRAILER.unpack(data[-TRAILER.size :])
                if (mark, its_round) == (MARK, this_round):
                    arrivals[index] = at
            send(len(frames), Frame())
            return arrivals.pop(len(frames), None) is not None

        for index, frame in enumerate(frames):
            send(index, frame)
            time.sleep(interval)
        wait_for("a frame that no rule stops", plain_frame_arrived)
        return arrivals

    def assert_only(self, passing, stopped):
        """Both as they are now, and after the first frames have had their flows installed."""
        for _ in range(3):
            self._require_only(passing, stopped)

    def await_only(self, passing, stopped):
        wait_for("the rules to take effect", lambda: self._require_only(passing, stopped))
        self.assert_only(passing, stopped)

    def _require_only(self, passing, stopped):
        frames = [*passing, *stopped]
        self._introduce(frames)
        arrived = {frames[index] for index in self.delivered(frames)}
        require(arrived <= set(passing), f"these got through: {arrived - set(passing)}")
        require(arrived == set(passing), f"these were stopped: {set(passing) - arrived}")
