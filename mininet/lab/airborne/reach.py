"""Whether every host reaches every other host of its group."""

import struct
import time
from itertools import permutations

from lab.airborne.mesh import Mesh
from lab.system import require
from lab.tap import Tap

# The roll call's number, the sender and the receiver.
CALL = struct.Struct("!IHH")
PAUSE = 0.002


class RollCall:
    def __init__(self, mesh: Mesh) -> None:
        self._mesh = mesh
        self._taps = {n: Tap(platform.host) for n, platform in mesh.platforms.items()}
        self._number = 0
        self._missing: set[tuple[int, int]] = set()

    def begin(self) -> None:
        self._number += 1
        self._missing = set(permutations(self._taps, 2))

    def require_all_heard(self) -> None:
        """Calls again between the connected hosts that have not got through since `begin`."""
        for number, tap in self._taps.items():
            calls = [CALL.unpack(a.payload) for a in tap.receive() if len(a.payload) == CALL.size]
            self._missing -= {
                (sender, receiver)
                for roll_call, sender, receiver in calls
                if (roll_call, receiver) == (self._number, number)
            }
        missing = sorted(pair for pair in self._missing if self._mesh.are_connected(*pair))
        for sender, receiver in missing:
            addresses = self._mesh[sender].host.MAC(), self._mesh[receiver].host.MAC()
            self._taps[sender].send(*addresses, CALL.pack(self._number, sender, receiver))
            # A switch queues only 100 PACKET_INs.
            time.sleep(PAUSE)
        require(not missing, f"{len(missing)} pairs of hosts do not connect: {missing[:10]}")
