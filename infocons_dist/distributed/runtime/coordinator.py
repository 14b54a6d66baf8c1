"""Hands items to the actors and gathers each result exactly once, whatever happens to them.

A worker that dies has its items queued again. One that is silent for too long may be hung, cut off or merely slow, and
nothing tells these apart. So it keeps its work while another gets a copy; the first answer counts; and it is ended only
once all that it holds has been done elsewhere. Work that may have side effects is never started twice.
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
from ray.exceptions import RayError, RaySystemError, RayTaskError

from infocons_dist.distributed.runtime.jobs import ClusterError, Crash, Job
from infocons_dist.distributed.runtime.pool import Call, Pool, WorkerHandle, last_line
from infocons_dist.distributed.runtime.user_code import Raised, packed
from infocons_dist.distributed.runtime.work_queue import ATTEMPTS, Held, WorkQueue
from infocons_dist.distributed.runtime.worker import Reply
from infocons_dist.errors import InputError
from infocons_dist.search.problem import Problem, localities_of
from infocons_dist.stopping import Unfinished

log = logging.getLogger(__name__)

_HEALTH_CHECK_SECONDS = 0.5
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
        self._held: Held = set()  # of the present job
        self._lock = threading.RLock()
        self._is_mapping = False
        self._checked = self._last_answer = time.monotonic()

    @property
    def workers(self) -> int:
        return self.limit or self._pool.size

    @property
    def _may_repeat(self) -> bool:
        return not self._job or self._job.value.is_repeatable

    def close(self) -> None:
        self._pool.close()
        self._model = self._job = None

    def wait_for_workers(self) -> None:
        while len(self._pool.available()) < self._pool.size:
            self._collect()
            self._check_health()

    def solve(self, problem: Problem[Any], job: Job, unwrap: Callable[[Any], Any] = lambda result: result) -> list[Any]:
        """The problem's answers, with each stage's tasks shared among the workers.

        `job` gives them `problem.run`, or a function from whose results `unwrap` takes those of `problem.run`.
        """
        with self._lock:
            answers = list(problem.search(lambda _, tasks: [*map(unwrap, self.gather(job, tasks))] if tasks else []))
            self._forget_job()
        return answers

    def gather(self, job: Job, tasks: Sequence[Any]) -> list[Any]:
        """The results in the order of the tasks."""
        results: list[Any] = [None] * len(tasks)

        def keep(index: int, result: Any) -> None:
            if isinstance(result, Crash):
                raise InputError(f"a task {result.message}")
            results[index] = result

        queue = WorkQueue(0, held=self._held)
        for locality, count in localities_of(tasks):
            queue.extend(count, is_span=locality is not None, locality=locality)
        self._run(job, queue, tasks.__getitem__, keep, ())
        return results

    def _forget_job(self) -> None:
        """Frees the scene everywhere. The next one then reuses its memory, which is far faster than fresh pages."""
        self._job = None
        for worker in self._pool.workers:
            if worker.job_number is not None:
                worker.job_number = None
                worker.actor.forget_job.remote()

    def map(
        self,
        job: Job,
        count: int,
        item_at: Callable[[int], Any],
        on_result: Callable[[int, Any], None],
        first_batch: int | None = None,
        more: Iterable[tuple[int, bool, float]] = (),
    ) -> None:
        """Calls `on_result(index, result or Crash)` once for each item, in the order in which they finish.

        `item_at` is asked when an item is sent, and a worker has at most two calls, so little is in flight. `more` is
        asked when the items run low: it gives the arguments of `WorkQueue.extend`.
        """
        self._run(job, WorkQueue(count, first_batch), item_at, on_result, more)

    def _run(
        self,
        job: Job,
        queue: WorkQueue,
        item_at: Callable[[int], Any],
        on_result: Callable[[int, Any], None],
        more: Iterable[tuple[int, bool, float]],
    ) -> None:
        with self._lock:
            if self._is_mapping:
                raise ClusterError("a cluster cannot be given work from within its own callback")
            if not ray.is_initialized():  # the next call would start another, with Ray's own defaults
                raise ClusterError("Ray was shut down while this Cluster was open")
            try:
                self._is_mapping = True
                self._share(job)
                self._drain(queue, item_at, on_result, iter(more))
            except BaseException:
                queue.abandon()
                for worker in self._pool.workers:  # it is not known what reached them
                    worker.job_number = worker.model_number = None
                raise
            finally:
                self._is_mapping = False

    def _drain(
        self,
        queue: WorkQueue,
        item_at: Callable[[int], Any],
        on_result: Callable[[int, Any], None],
        more: Iterator[tuple[int, bool, float]],
    ) -> None:
        self._last_answer = time.monotonic()
        self._refill(queue, more)
        self._dispatch(queue, item_at)
        while queue.unfinished:
            finished = self._collect()
            self._check_health()
            self._dispatch(queue, item_at)  # before the callbacks, so that no worker waits for them
            for index, result in finished:
                on_result(index, result)
            if self._refill(queue, more):
                self._dispatch(queue, item_at)

    def _refill(self, queue: WorkQueue, more: Iterator[tuple[int, bool, float]]) -> bool:
        """Queues further items while they run low. Returns whether there were any."""
        before = queue.unfinished
        while queue.is_running_low(self.workers) and (further := next(more, None)):
            queue.extend(*further)
        return queue.unfinished > before

    def _share(self, job: Job) -> None:
        self._pool.lifeline.check_node()
        if not job.is_repeatable:  # a worker that has died in the meantime must not be given any of it
            self._pool.ping_idle()
        if self._model is None or self._model.value is not job.model:
            self._model = _Shared(job.model, next(self._numbers), _put(job.model))
        if self._job is None or self._job.value is not job:
            self._job = _Shared(job, next(self._numbers), _put(replace(job, model=None)))
            self._held.clear()

    def _dispatch(self, queue: WorkQueue, item_at: Callable[[int], Any]) -> None:
        workers = self._pool.available()[: self.limit]
        queue.release_spans(but_of=workers)
        for worker in workers:
            if not worker.calls and queue.has_retries:
                self._send(worker, queue, [queue.take_retry()], item_at, alone=True)
            elif not worker.calls and queue.waiting:
                self._send(worker, queue, queue.take(self.workers, worker), item_at)
        # A second call hides the round trip. The last items wait instead, for whoever is free first.
        for worker in workers:
            has_room = len(worker.calls) == 1 and worker.calls[0].queue is queue and not worker.calls[0].alone
            if has_room and queue.waiting > len(workers) and not queue.has_retries:
                self._send(worker, queue, queue.take(self.workers, worker, is_idle=False), item_at)

    def _send(
        self,
        worker: WorkerHandle,
        queue: WorkQueue,
        indices: list[int],
        item_at: Callable[[int], Any],
        alone: bool = False,
    ) -> None:
        assert self._job and self._model
        if not indices:
            return
        lacking = [self._job.reference] if worker.job_number != self._job.number else []
        lacking += [self._model.reference] if worker.model_number != self._model.number else []
        items = list(_within_size(map(item_at, indices)))
        queue.give_back(indices[len(items) :])
        indices, batch = indices[: len(items)], packed(items)
        self._pool.lifeline.check_node()
        if not worker.calls:
            worker.since = time.monotonic()
        worker.calls.append(Call(worker.actor.run.remote(self._job.number, batch, *lacking), queue, indices, alone))
        worker.job_number, worker.model_number = self._job.number, self._model.number

    def _collect(self) -> Finished:
        finished: Finished = []
        dead = []
        for worker in self._pool.answered(_HEALTH_CHECK_SECONDS):
            if worker.handshake:
                self._pool.finish_handshake(worker)
                continue
            try:
                finished += self._take_reply(worker)
            except _WorkerLost as loss:
                dead.append((worker, str(loss)))
        for worker, cause in dead:  # last, so that the ping covers those that have just become idle
            finished += self._on_actor_death(worker, cause)
        return finished

    def _take_reply(self, worker: WorkerHandle) -> Finished:
        call = worker.calls[0]
        try:
            reply: Reply | Raised = pickle.loads(ray.get(call.reply))
        except RayTaskError as error:
            self._end_call(worker)
            if call.queue.needed(call.indices):
                raise _original_error(error, worker) from error
            return []
        except RayError as error:
            raise _WorkerLost(last_line(error)) from error
        self._end_call(worker)
        if isinstance(reply, Raised):
            if call.queue.needed(call.indices):
                raise reply.rebuilt()
            return []
        self.busy_seconds += reply.busy_seconds
        self._call_seconds.append(reply.busy_seconds)
        call.queue.record_time(len(reply.results), reply.item_seconds)
        call.queue.give_back(call.indices[len(reply.results) :])
        return [pair for pair in zip(call.indices, reply.results, strict=False) if call.queue.finish(pair[0])]

    def _end_call(self, worker: WorkerHandle) -> None:
        worker.calls.popleft()
        worker.is_overdue = False
        worker.since = self._last_answer = time.monotonic()

    def _on_actor_death(self, worker: WorkerHandle, cause: str) -> Finished:
        self._pool.lifeline.check()
        log.debug("Ray says: %s", cause)
        self._pool.kill_actor(worker)
        self._pool.ping_idle()
        self._pool.reconcile()
        held = [index for call in worker.calls for index in call.queue.needed(call.indices)]
        if held and not self._may_repeat:
            others = f" and {len(held) - 1:,} more" * (len(held) > 1)
            raise Unfinished(
                f"a worker died ({worker.place}) with item {held[0]}{others}, which may have run; "
                "give repeatable=True if an item may safely run twice"
            )
        log.warning("lost a worker (%s); its work is queued again", worker.place)
        crash = Crash(f"killed its worker {ATTEMPTS} times (a crash, or too little memory)")
        given_up = [(call.queue, index) for call in worker.calls for index in call.queue.record_failure(call.indices)]
        return [(index, crash) for queue, index in given_up if queue.finish(index)]

    def _check_health(self) -> None:
        now = time.monotonic()
        if now - self._checked < _HEALTH_CHECK_SECONDS:
            return
        self._checked = now
        for worker in [worker for worker in self._pool.workers if worker.place and worker.awaited]:
            self._check_silence(worker, now - worker.since)
        self._pool.reconcile()
        self._pool.report_shortage()
        if now - self._last_answer > _NOTICE_SECONDS and (
            busy := [worker for worker in self._pool.workers if worker.calls]
        ):
            log.warning("still waiting for %d workers, among them %s", len(busy), busy[0].place)
            self._last_answer = now

    def _check_silence(self, worker: WorkerHandle, seconds: float) -> None:
        if seconds <= self._patience:
            return
        held = [(call.queue, index) for call in worker.calls for index in call.queue.needed(call.indices)]
        if not held:
            log.warning("replacing a silent worker (%s), which holds no unfinished work", worker.place)
            self._pool.kill_actor(worker)
            return
        if not self._may_repeat or (self._job and self._job.value.may_be_slow):
            return
        # If a second worker is late too, the item is probably slow, so each further try waits ten times as long.
        copies = min(queue.copies(index) for queue, index in held)
        if not worker.is_overdue and seconds > max(self._patience, 4 * max(self._call_seconds)) * 10**copies:
            log.warning("no answer from %s for %.0f s; another worker will try its work too", worker.place, seconds)
            worker.is_overdue = True
            self._pool.ping_idle()
            for call in worker.calls:
                call.queue.speculate(call.indices)


class _WorkerLost(Exception):
    pass


def _within_size(items: Iterable[Any]) -> Iterator[Any]:
    """The first items, until they pass `_BATCH_BYTES`. Batches are sized by time, which says nothing of bytes."""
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
        cause = last_line(error.__cause__ or error)
        raise ClusterError(f"the work cannot be sent to the workers: {cause}; workers=0 runs it here") from error


def _original_error(error: RayTaskError, worker: WorkerHandle) -> BaseException:
    """Why Ray could not make the call."""
    if isinstance(error.cause, RaySystemError):
        return ClusterError(f"{worker.place} cannot load the work; is its code on every node? {last_line(error.cause)}")
    cause: BaseException = error.cause
    return cause
