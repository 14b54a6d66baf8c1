"""Running `drive.py` from a test, and comparing the datasets that come of it."""

import json
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

import psutil

from infocons_dist.files.dataset import Outcome, read_rows, rows_of

ROOT = Path(__file__).resolve().parents[2]
TIMEOUT = 150  # only a failing test waits this long


def results(out) -> list[dict]:
    """All that must not depend on how the run went."""
    rows = [{name: value for name, value in row.items() if name != "seconds"} for row in read_rows(out)]
    return sorted(rows, key=lambda row: (row["scene"], row["rank"] or 0))


def eventually(condition: Callable[[], object], seconds: float = TIMEOUT):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def workers_under(process: psutil.Process) -> list[psutil.Process]:
    def is_worker(child: psutil.Process) -> bool:
        try:
            return child.name().startswith("ray::Worker") and is_alive(child)
        except psutil.NoSuchProcess:
            return False

    return [child for child in process.children(recursive=True) if is_worker(child)]


class Driver:
    def __init__(self, prefix: Sequence[str] = (), environment: dict | None = None, **settings) -> None:
        command = [*prefix, sys.executable, "-u", "-m", "tests.distributed.drive", json.dumps(settings, default=str)]
        self.process = psutil.Popen(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True)
        self.lines: list[str] = []
        self._arriving: queue.Queue[str | None] = queue.Queue()
        threading.Thread(target=self._listen, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if is_alive(self.process):
            for process in [*self.process.children(), self.process]:
                process.kill()
        self.process.wait()

    def _listen(self) -> None:
        with self.process.stdout as output:
            for line in output:
                self._arriving.put(line.rstrip())
        self._arriving.put(None)

    def hear(self, words: str, times: int = 1) -> None:
        while times:
            line = self._arriving.get(timeout=TIMEOUT)
            assert line is not None, f"no {words!r} in {self.messages}"
            self.lines.append(line)
            times -= words in line

    def finish(self) -> int:
        while (line := self._arriving.get(timeout=TIMEOUT)) is not None:
            self.lines.append(line)
        return self.process.wait(TIMEOUT)

    @property
    def messages(self) -> str:
        return "\n".join(line for line in self.lines if line != "scene")


def rows(matches, finder):
    return rows_of(Outcome("scene", matches), finder.pose_fields)
