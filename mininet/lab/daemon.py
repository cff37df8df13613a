"""One `greylag run` process in a network namespace."""

import json
import urllib.request
from pathlib import Path
from typing import Any

from lab import namespaces, netns
from lab.process import Process
from lab.system import NotYet, run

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


class Daemon(Process):
    def __init__(
        self, number: int, binary: Path, file: Path, logs: Path, namespace: Path, http: str
    ) -> None:
        self.id = number
        self.http = http
        self.token_file: Path | None = None
        self._namespace = namespace
        self._greylag = [*netns.prefix(namespace), str(binary)]
        command = [*self._greylag, "run", "--config", str(file), "--node", str(number)]
        super().__init__(f"node {number}", command, logs / f"node{number}.log")
        self.working_folder = logs
        # The default state folder is named after the OpenFlow address, which namespaces repeat.
        self.state_home = namespaces.SCRATCH / f"state{number}"
        self.environment["XDG_STATE_HOME"] = str(self.state_home)

    def get(self, path: str) -> str:
        """It is asked from within its namespace, so it answers even when it is cut off."""
        self.check_running()
        token = self.token_file.read_text() if self.token_file else None
        return netns.call(self._namespace, lambda: http_get(f"http://{self.http}{path}", token))

    def status(self) -> Status:
        return dict(json.loads(self.get("/api/v1/status")))

    def cli(self, *arguments: str) -> str:
        """Runs a `greylag` command beside it, and aimed at it."""
        token = ["--token-file", str(self.token_file)] if self.token_file else []
        return run(*self._greylag, *arguments, "--http", self.http, *token)
