"""One `greylag run` process, and the ways to break it."""

import json
import signal
import subprocess
import urllib.request
from enum import StrEnum
from pathlib import Path
from typing import Any

from lab import control
from lab.system import PATIENCE, LabError, NotYet, run

Status = dict[str, Any]


class Fault(StrEnum):
    HANDOVER = "handover"
    STOP = "stop"
    KILL = "kill"
    FREEZE = "freeze"
    ISOLATE = "isolate"
    CUT_PEERS = "cut-peers"
    CUT_SWITCHES = "cut-switches"

    @property
    def removes_node(self) -> bool:
        return self not in (Fault.HANDOVER, Fault.CUT_PEERS)


SIGNALS = {Fault.STOP: signal.SIGTERM, Fault.KILL: signal.SIGKILL, Fault.FREEZE: signal.SIGSTOP}


def http_get(url: str) -> str:
    # A proxy from the environment cannot be reached from inside the sandbox.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=5) as response:
            return str(response.read().decode())
    except OSError as error:
        raise NotYet(f"{url}: {error}") from error


class Node:
    def __init__(self, number: int, binary: Path, fleet_file: Path, logs: Path) -> None:
        self.id = number
        self.address = f"192.0.2.{number}"
        self.http = f"{self.address}:{control.HTTP_PORT}"
        # All switches share one address, so only this mark tells whose a connection is.
        self.switch_dscp = number - 1
        self.log = logs / f"node{number}.log"
        self.fault: Fault | None = None
        self.process: subprocess.Popen[bytes]
        namespace = f"node{number}"
        self._greylag = ["nsenter", f"--net=/run/netns/{namespace}", str(binary)]
        self._command = [*self._greylag, "run", "--config", str(fleet_file), "--node", str(number)]
        self.log.write_text("")
        control.add_namespace(namespace, self.address)

    def __repr__(self) -> str:
        return f"node {self.id}"

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                start_new_session=True,
            )

    def status(self) -> Status:
        if (code := self.process.poll()) is not None:
            raise LabError(f"node {self.id} exited with status {code}")
        return dict(json.loads(http_get(f"http://{self.http}/api/v1/status")))

    def hand_over(self, to: int | None = None) -> None:
        heir = [] if to is None else ["--to", str(to)]
        run(*self._greylag, "handover", "--http", self.http, *heir)

    def suffer(self, fault: Fault) -> None:
        if fault is Fault.HANDOVER:
            self.hand_over()
            return
        self.fault = fault
        if fault in SIGNALS:
            self.process.send_signal(SIGNALS[fault])
        else:
            control.cut(
                self.address,
                peers=fault is not Fault.CUT_SWITCHES,
                switches=fault is not Fault.CUT_PEERS,
            )

    def restore(self) -> None:
        if self.fault in (Fault.STOP, Fault.KILL):
            try:
                self.process.wait(PATIENCE)
            except subprocess.TimeoutExpired as error:
                raise LabError(f"node {self.id} did not exit") from error
            self.start()
        elif self.fault is Fault.FREEZE:
            self.process.send_signal(signal.SIGCONT)
        else:
            control.cut(self.address, peers=False, switches=False)
        self.fault = None
