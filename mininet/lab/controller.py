"""One node's copy of a relayed controller."""

import os
import shlex
import subprocess
from pathlib import Path

from lab import netns
from lab.system import LabError

FIRST_PORT = 6700


class Controller:
    def __init__(self, command: str, node: int, namespace: Path, logs: Path) -> None:
        port = FIRST_PORT + node
        self.address = f"tcp:127.0.0.1:{port}"
        self.log = logs / f"node{node}-controller.log"
        self.process: subprocess.Popen[bytes]
        self._node = node
        filled = command.replace("{port}", str(port)).replace("{node}", str(node))
        self._command = [*netns.prefix(namespace), *shlex.split(filled)]
        self.log.write_text("")

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def signal(self, number: int) -> None:
        """Reaches its children too, since the command may be only a launcher."""
        os.killpg(self.process.pid, number)

    def check_running(self) -> None:
        if (code := self.process.poll()) is not None:
            raise LabError(f"the controller of node {self._node} exited with status {code}")
