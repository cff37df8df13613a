"""Writes notes through one node, without end, and remembers which were acknowledged."""

import contextlib
import http.client
import itertools
import json
import threading

from lab import netns
from lab.station.machine import Member
from lab.system import wait_for

PAUSE = 0.02
# A node gives up waiting for the station after 2.5 s.
TIMEOUT = 4


class Writer:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.acknowledged: list[str] = []
        self._is_stopping = threading.Event()
        self._thread = threading.Thread(
            target=netns.call, args=[member.host.namespace, self._write]
        )
        self._thread.start()

    def await_notes(self, count: int = 3) -> None:
        wanted = len(self.acknowledged) + count
        what = f"notes from {self.member} to be acknowledged"
        wait_for(what, lambda: len(self.acknowledged) >= wanted)

    def stop(self) -> None:
        self._is_stopping.set()
        self._thread.join()

    def _write(self) -> None:
        for number in itertools.count():
            text = f"note {number} of {self.member}"
            with contextlib.suppress(OSError, http.client.HTTPException):
                if self._post(text) == http.HTTPStatus.OK:
                    self.acknowledged.append(text)
            if self._is_stopping.wait(PAUSE):
                return

    def _post(self, text: str) -> int:
        connection = http.client.HTTPConnection(self.member.http, timeout=TIMEOUT)
        with contextlib.closing(connection):
            headers = {"Content-Type": "application/json"}
            connection.request("POST", "/api/v1/station/notes", json.dumps({"text": text}), headers)
            return connection.getresponse().status
