"""A program that the lab starts, breaks and starts again, with one log for all its runs."""

import os
import subprocess
from pathlib import Path

from lab.system import PATIENCE, LabError


class Process:
    def __init__(self, name: str, command: list[str], log: Path) -> None:
        self.command = command
        self.log = log
        self.working_folder: Path | None = None
        self.environment: dict[str, str] = {}
        self.process: subprocess.Popen[bytes]
        self._name = name
        log.write_text("")

    def __repr__(self) -> str:
        return self._name

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.working_folder,
                env=os.environ | self.environment,
                start_new_session=True,
            )

    def check_running(self) -> None:
        if (code := self.process.poll()) is not None:
            raise LabError(f"{self} exited with status {code}")

    def await_exit(self) -> None:
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired as error:
            raise LabError(f"{self} did not exit") from error
