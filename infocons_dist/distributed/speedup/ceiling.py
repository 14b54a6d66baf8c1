"""Processes that each do a whole job by themselves. What they reach together is all that the machine can give."""

import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self
from unittest.mock import patch

from infocons_dist.distributed.runtime.jobs import ONE_THREAD
from infocons_dist.errors import InputError


class IndependentProcesses:
    def __init__(self, count: int, subject: Any) -> None:
        context = multiprocessing.get_context("spawn")
        self._processes, self._pipes = [], []
        with patch.dict(os.environ, ONE_THREAD):
            for _ in range(count):
                ours, theirs = context.Pipe()
                process = context.Process(target=_serve, args=(theirs,), daemon=True)
                process.start()
                theirs.close()
                self._processes.append(process)
                self._pipes.append(ours)
        for pipe in self._pipes:
            pipe.send(subject)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.join()

    def run(self, action: Callable[[Any], Any], count: int) -> tuple[Any, float]:
        """The first result of `action(subject)`, run in `count` processes at once, and the time until all are done."""
        began = time.perf_counter()
        try:
            for pipe in self._pipes[:count]:
                pipe.send(action)
            results = [pipe.recv() for pipe in self._pipes[:count]]
        except EOFError, ConnectionError:
            raise InputError(f"one of {count} independent processes died (a crash, or too little memory)") from None
        seconds = time.perf_counter() - began
        for result in results:
            if isinstance(result, Exception):
                raise result
        return results[0], seconds


def _serve(pipe: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends it
    with suppress(EOFError, ConnectionError):
        subject = pipe.recv()
        while action := pipe.recv():
            try:
                pipe.send(action(subject))
            except Exception as error:
                pipe.send(error)
