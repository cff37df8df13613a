"""One `greylag run` process in a network namespace."""

import json
import os
import subprocess
import urllib.request
from pathlib import Path
from typing import Any

from lab import namespaces, netns
from lab.system import LabError, NotYet, run

Status = dict[str, Any]


def http_get(url: str, token: str | None = None) -> str:
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    # A proxy from the environment cannot be reached from inside the sandbox.
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(urllib.request.Request(url, headers=headers), timeout=5) as response:
            return str(response.read().decode())
    except OSError as error:
        raise NotYet(f"{url}: {error}") from error


class Daemon:
    def __init__(
        self, number: int, binary: Path, file: Path, logs: Path, namespace: Path, http: str
    ) -> None:
        self.id = number
        self.http = http
        self.token_file: Path | None = None
        # The default state folder is named after the OpenFlow address, which namespaces repeat.
        self.state_home = namespaces.SCRATCH / f"state{number}"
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
                env=os.environ | {"XDG_STATE_HOME": str(self.state_home)},
                start_new_session=True,
            )

    def get(self, path: str) -> str:
        """It is asked from within its namespace, so it answers even when it is cut off."""
        if (code := self.process.poll()) is not None:
            raise LabError(f"node {self.id} exited with status {code}")
        token = self.token_file.read_text() if self.token_file else None
        return netns.call(self._namespace, lambda: http_get(f"http://{self.http}{path}", token))

    def status(self) -> Status:
        return dict(json.loads(self.get("/api/v1/status")))

    def cli(self, *arguments: str) -> str:
        """Runs a `greylag` command beside it, and aimed at it."""
        token = ["--token-file", str(self.token_file)] if self.token_file else []
        return run(*self._greylag, *arguments, "--http", self.http, *token)
