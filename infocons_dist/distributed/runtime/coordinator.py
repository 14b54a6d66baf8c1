"""Hands items to the actors and gathers each result exactly once, whatever happens to them.

A worker that dies has its items queued again. One that is silent for too long may be hung, cut off or merely slow, and
nothing tells these apart. So it keeps its work while another gets a copy; the first answer counts; and it is ended only
once all that it holds has been done elsewhere.
"""

import itertools
import logging
import pickle
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import cloudpickle
from ray.exceptions import RayError, RaySystemError, RayTaskError

from infocons_dist.distributed.runtime.jobs import ClusterError, Crash, Job
from infocons_dist.distributed.runtime.pool import Call, Member, Pool, gist
from infocons_dist.distributed.runtime.work_queue import ATTEMPTS, Backlog
from infocons_dist.distributed.runtime.worker import Reply
from infocons_dist.errors import InputError
from infocons_dist.search.problem import Problem

log = logging.getLogger(__name__)

_TEND_SECONDS = 0.5
_NOTICE_SECONDS = 60.0
_BATCH_BYTES = 16 << 20

Finished = list[tuple[int, Any]]  # an item's index and its result


@dataclass(frozen=True)
class _Shared:
    """A value in the object store. Workers are told by its number whether they hold it already."""

    value: Any
    number: int
    reference: Any


class Coordinator:
    def __init__(self, workers: int | None, patience: float) -> None:
        self.busy_seconds = 0.0  # of all workers together
        self.limit: int | None = None  # use only so many of the workers
        self._pool = Pool(workers)
        self._patience = patience
        self._call_seconds: deque[float] = deque([0.0], maxlen=64)
        self._numbers = itertools.count()
        self._model: _Shared | None = None
        self._job: _Shared | None = None
        self._turn = threading.RLock()
        self._is_mapping = False
        self._tended = self._heard = time.monotonic()

    @property
    def workers(self) -> int:
        return self.limit or self._pool.size

    def close(self) -> None:
        self._pool.close()
        self._model = self._job = None

    def wait_for_workers(self) -> None:
        while len(self._pool.available()) < self._pool.size:
            self._collect()
            self._tend()

    def solve(self, problem: Problem[Any], job: Job) -> list[Any]:
        """One search, cell by cell. `job` makes a worker's own `problem.run`."""
        with self._turn:
            answers = list(problem.search(lambda _, tasks: self.gather(job, tasks) if tasks else []))
            self._forget_job()
        return answers

    def gather(self, job: Job, tasks: Sequence[Any]) -> list[Any]:
        """The results in the order of the tasks."""
        results: list[Any] = [None] * len(tasks)

        def keep(index: int, result: Any) -> None:
            if isinstance(result, Crash):
                raise InputError(f"a task {result.message}")
            results[index] = result

        self.map(job, len(tasks), tasks.__getitem__, keep)
        return results

    def _forget_job(self) -> None:
        """Frees the scene everywhere. The next one then reuses its memory, which is far faster than fresh pages."""
        self._job = None
        for member in self._pool.members:
            if member.job_number is not None:
                member.job_number = None
                member.actor.forget_job.remote()

    def map(
        self,
        job: Job,
        count: int,
        item_at: Callable[[int], Any],
        on_result: Callable[[int, Any], None],
        first_batch: int | None = None,
    ) -> None:
        """Calls `on_result(index, result or Crash)` once for each item, in the order in which they finish.

        `item_at` is asked when an item is sent, and a worker has at most two calls, so little is in flight.
        """
        with self._turn:
            if self._is_mapping:
                raise ClusterError("a cluster cannot be given work from within its own callback")
            if not ray.is_initialized():  # the next call would start another, with Ray's own defaults
                raise ClusterError("Ray was shut down while this Cluster was open")
            backlog = Backlog(count, first_batch)
            try:
                self._is_mapping = True
                self._share(job)
                self._work_off(backlog, item_at, on_result)
            except BaseException:
                backlog.abandon()
                for member in self._pool.members:  # it is not known what reached them
                    member.job_number = member.model_number = None
                raise
            finally:
                self._is_mapping = False

    def _work_off(self, backlog: Backlog, item_at: Callable[[int], Any], on_result: Callable[[int, Any], None]) -> None:
        self._heard = time.monotonic()
        self._dispatch(backlog, item_at)
        while backlog.unfinished:
            finished = self._collect()
            self._tend()
            self._dispatch(backlog, item_at)  # before the callbacks, so that no worker waits for them
            for index, result in finished:
                on_result(index, result)

    def _share(self, job: Job) -> None:
        if self._model is None or self._model.value is not job.model:
            self._model = _Shared(job.model, next(self._numbers), _put(job.model))
        if self._job is None or self._job.value is not job:
            self._job = _Shared(job, next(self._numbers), _put(replace(job, model=None)))

    def _dispatch(self, backlog: Backlog, item_at: Callable[[int], Any]) -> None:
        members = self._pool.available()[: self.limit]
        for member in members:
            if not member.calls and backlog.has_suspects:
                self._send(member, backlog, [backlog.take_suspect()], item_at, alone=True)
            elif not member.calls and backlog.waiting:
                self._send(member, backlog, backlog.take(self.workers), item_at)
        # A second call hides the round trip. The last items wait instead, for whoever is free first.
        for member in members:
            has_room = len(member.calls) == 1 and member.calls[0].backlog is backlog and not member.calls[0].alone
            if has_room and backlog.waiting > len(members) and not backlog.has_suspects:
                self._send(member, backlog, backlog.take(self.workers), item_at)

    def _send(
        self, member: Member, backlog: Backlog, indices: list[int], item_at: Callable[[int], Any], alone: bool = False
    ) -> None:
        assert self._job and self._model
        lacking = [self._job.reference] if member.job_number != self._job.number else []
        lacking += [self._model.reference] if member.model_number != self._model.number else []
        items = list(_within_size(map(item_at, indices)))
        backlog.give_back(indices[len(items) :])
        indices, batch = indices[: len(items)], cloudpickle.dumps(items)
        if not member.calls:
            member.since = time.monotonic()
        member.calls.append(Call(member.actor.run.remote(self._job.number, batch, *lacking), backlog, indices, alone))
        member.job_number, member.model_number = self._job.number, self._model.number

    def _collect(self) -> Finished:
        finished: Finished = []
        dead = []
        for member in self._pool.answered(_TEND_SECONDS):
            if member.greeting:
                self._pool.welcome(member)
                continue
            try:
                finished += self._take_reply(member)
            except _WorkerLost as loss:
                dead.append((member, str(loss)))
        for member, cause in dead:  # last, so that the roll call covers those that have just become idle
            finished += self._bury(member, cause)
        return finished

    def _take_reply(self, member: Member) -> Finished:
        call = member.calls[0]
        try:
            reply: Reply = pickle.loads(ray.get(call.reply))
        except RayTaskError as error:
            self._end_call(member)
            if call.backlog.needed(call.indices):
                raise _own_error(error, member) from error
            return []
        except RayError as error:
            raise _WorkerLost(gist(error)) from error
        self._end_call(member)
        self.busy_seconds += reply.busy_seconds
        self._call_seconds.append(reply.busy_seconds)
        call.backlog.timed(len(reply.results), reply.item_seconds)
        call.backlog.give_back(call.indices[len(reply.results) :])
        return [pair for pair in zip(call.indices, reply.results, strict=False) if call.backlog.finish(pair[0])]

    def _end_call(self, member: Member) -> None:
        member.calls.popleft()
        member.is_overdue = False
        member.since = self._heard = time.monotonic()

    def _bury(self, member: Member, cause: str) -> Finished:
        log.warning("lost a worker (%s); its work is queued again", member.place)
        log.debug("Ray says: %s", cause)
        self._pool.dismiss(member)
        self._pool.roll_call()
        self._pool.staff()
        crash = Crash(f"killed its worker {ATTEMPTS} times (a crash, or too little memory)")
        hopeless = [(call.backlog, index) for call in member.calls for index in call.backlog.blame(call.indices)]
        return [(index, crash) for backlog, index in hopeless if backlog.finish(index)]

    def _tend(self) -> None:
        now = time.monotonic()
        if now - self._tended < _TEND_SECONDS:
            return
        self._tended = now
        for member in [member for member in self._pool.members if member.place and member.awaited]:
            self._check_silence(member, now - member.since)
        self._pool.staff()
        self._pool.report_shortage()
        if now - self._heard > _NOTICE_SECONDS and (busy := [member for member in self._pool.members if member.calls]):
            log.warning("still waiting for %d workers, among them %s", len(busy), busy[0].place)
            self._heard = now

    def _check_silence(self, member: Member, seconds: float) -> None:
        if seconds <= self._patience:
            return
        held = [(call.backlog, index) for call in member.calls for index in call.backlog.needed(call.indices)]
        if not held:
            log.warning("replacing a silent worker (%s), which holds no unfinished work", member.place)
            self._pool.dismiss(member)
            return
        # A copy that is late as well speaks for a slow item, so each further one waits ten times as long.
        copies = min(backlog.copies(index) for backlog, index in held)
        if not member.is_overdue and seconds > max(self._patience, 4 * max(self._call_seconds)) * 10**copies:
            log.warning("no answer from %s for %.0f s; another worker will try its work too", member.place, seconds)
            member.is_overdue = True
            self._pool.roll_call()
            for call in member.calls:
                call.backlog.copy(call.indices)


class _WorkerLost(Exception):
    pass


def _within_size(items: Iterable[Any]) -> Iterator[Any]:
    """A batch is sized by time, and may come upon items far larger than those that were timed."""
    size = 0
    for item in items:
        yield item
        size += getattr(item, "nbytes", 0)
        if size > _BATCH_BYTES:
            return


def _put(value: Any) -> Any:
    try:
        return ray.put(value)
    except (TypeError, pickle.PicklingError) as error:
        cause = gist(error.__cause__ or error)
        raise ClusterError(f"the work cannot be sent to the workers: {cause}; workers=0 runs it here") from error


def _own_error(error: RayTaskError, member: Member) -> BaseException:
    """What the task raised, as if it had run in this process."""
    if isinstance(error.cause, RaySystemError):
        return ClusterError(f"{member.place} cannot load the work; is its code on every node? {gist(error.cause)}")
    cause: BaseException = error.cause
    return cause
