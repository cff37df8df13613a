"""One node's copy of a relayed controller."""

import os
import shlex
from pathlib import Path

from lab import netns
from lab.process import Process

FIRST_PORT = 6700


class Controller(Process):
    def __init__(self, command: str, node: int, namespace: Path, logs: Path) -> None:
        port = FIRST_PORT + node
        self.address = f"tcp:127.0.0.1:{port}"
        filled = command.replace("{port}", str(port)).replace("{node}", str(node))
        super().__init__(
            f"the controller of node {node}",
            [*netns.prefix(namespace), *shlex.split(filled)],
            logs / f"node{node}-controller.log",
        )

    def signal(self, number: int) -> None:
        """Reaches its children too, since the command may be only a launcher."""
        os.killpg(self.process.pid, number)
