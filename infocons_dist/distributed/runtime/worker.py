"""The actor. It holds one model and one job, and runs batches of items."""

import os
import pickle
import platform
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import ray

from infocons_dist.distributed.runtime.jobs import ONE_THREAD, Job, own_version
from infocons_dist.distributed.runtime.user_code import Raised, packed

# A batch that takes longer than its sender thought is cut short, so that the rest can be shared out.
SLICE_SECONDS = 1.0


class Handshake(NamedTuple):
    place: str
    node: str
    versions: dict[str, str]


class Reply(NamedTuple):
    results: list[Any]  # of the first items of the batch
    item_seconds: float
    busy_seconds: float  # with the preparation of the job


def versions() -> dict[str, str]:
    python = ".".join(platform.python_version_tuple()[:2])
    return {"infocons-dist": own_version(), "Ray": ray.__version__, "Python": python}


class Worker:
    """The actor. Batches and replies travel as plain pickles: that is Ray's fastest path, and arrays stay writable."""

    def __init__(self) -> None:
        os.environ.update(ONE_THREAD)  # before a model imports its libraries
        self._model: Any = None
        self._job_number: int | None = None
        self._run_item: Callable[[Any], Any] | None = None

    def handshake(self) -> Handshake:
        node = ray.get_runtime_context().get_node_id()
        return Handshake(f"process {os.getpid()} on {ray.util.get_node_ip_address()}", node, versions())

    def forget_job(self) -> None:
        self._job_number = self._run_item = None

    def run(self, job_number: int, batch: bytes, job: Job | None = None, *model: Any) -> bytes:
        """The pickled `Reply` to a batch, or `Raised`. `job` and `model` come only with the first call to need them."""
        try:
            return packed(self._reply(job_number, batch, job, model))
        except BaseException as error:  # Ray would take `sys.exit` in a user's function for the actor's end
            return packed(Raised(error))

    def _reply(self, job_number: int, batch: bytes, job: Job | None, model: tuple[Any, ...]) -> Reply:
        called = time.perf_counter()
        if job is not None:
            self.forget_job()
            self._model = model[0] if model else self._model
            self._job_number, self._run_item = job_number, replace(job, model=self._model).start()
        if self._run_item is None or job_number != self._job_number:
            raise RuntimeError("the job of this batch failed to start")
        began = slice_began = time.perf_counter()
        results = []
        for item in pickle.loads(batch):
            results.append(self._run_item(item))
            if len(results) == 1 and getattr(item, "may_seek", False):  # a cut would cost the rest another long seek
                slice_began = time.perf_counter()
            if time.perf_counter() - slice_began > SLICE_SECONDS:
                break
        ended = time.perf_counter()
        return Reply(results, ended - began, ended - called)
