"""One `greylag run` process in a network namespace."""

import json
import secrets
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

from lab import netns
from lab.system import LabError, NotYet

Status = dict[str, Any]


def http_get(url: str) -> str:
    # A proxy from the environment cannot be reached from inside the sandbox.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(url, timeout=5) as response:
            return str(response.read().decode())
    except OSError as error:
        raise NotYet(f"{url}: {error}") from error


def write_new_key(file: Path) -> None:
    file.touch(mode=0o600)
    file.write_text(secrets.token_hex(32))


class Daemon:
    def __init__(
        self, number: int, binary: Path, file: Path, logs: Path, namespace: Path, http: str
    ) -> None:
        self.id = number
        self.http = http
        self.log = logs / f"node{number}.log"
        self.process: subprocess.Popen[bytes]
        self._namespace = namespace
        self._greylag = [*netns.prefix(namespace), str(binary)]
        self.command = [*self._greylag, "run", "--config", str(file), "--node", str(number)]
        self.log.write_text("")

    def __repr__(self) -> str:
        return f"node {self.id}"

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.log.parent,
                start_new_session=True,
            )

    def status(self) -> Status:
        """It is asked from within its namespace, so it answers even when it is cut off."""
        if (code := self.process.poll()) is not None:
            raise LabError(f"node {self.id} exited with status {code}")
        url = f"http://{self.http}/api/v1/status"
        return dict(json.loads(netns.call(self._namespace, lambda: http_get(url))))
