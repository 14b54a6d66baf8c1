"""The actors: starting them, checking them when they answer, replacing them, and saying when there are too few."""

import logging
import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.exceptions import RayActorError, RayError, RayTaskError

from infocons_dist.distributed.runtime.jobs import ClusterError
from infocons_dist.distributed.runtime.lifeline import Lifeline
from infocons_dist.distributed.runtime.work_queue import WorkQueue
from infocons_dist.distributed.runtime.worker import Worker, versions
from infocons_dist.stopping import Unfinished, check_signals

log = logging.getLogger(__name__)

_FIRST_NOTICE_SECONDS = 10.0
_NOTICE_SECONDS = 60.0


@dataclass(frozen=True)
class Call:
    reply: Any  # Ray's reference to it
    queue: WorkQueue
    indices: list[int]
    alone: bool  # the call is a retry, and no other may queue behind it


@dataclass(eq=False)
class WorkerHandle:
    """The driver's view of one actor, which answers its calls in order."""

    actor: Any
    is_spare: bool
    handshake: Any = None  # awaited; only an actor that has answered it gets work
    place: str = ""  # its process and node, known from its first handshake
    node: str = ""
    calls: deque[Call] = field(default_factory=deque)
    since: float = 0.0  # when it began on the call or handshake that is awaited
    is_overdue: bool = False
    job_number: int | None = None
    model_number: int | None = None

    @property
    def awaited(self) -> Any:
        return self.handshake or (self.calls[0].reply if self.calls else None)

    def ping(self) -> None:
        """Asks the actor for a handshake. It gets no work until it has answered."""
        self.handshake, self.since = self.actor.handshake.remote(), time.monotonic()


class Pool:
    """Keeps `size` actors, or one for each CPU that the cluster has at the time."""

    def __init__(self, size: int | None) -> None:
        self.workers: list[WorkerHandle] = []
        self.size = size or 1
        self._follows_cluster = size is None
        self._actor_class: Any = ray.remote(Worker)
        self._versions = versions()
        self._next_notice: float | None = None
        self._announced = (0, 0)
        self.lifeline = Lifeline()
        self.reconcile()

    def available(self) -> list[WorkerHandle]:
        """The workers that may be given work. Spares are among them only if no other answers."""
        answering = [worker for worker in self.workers if not (worker.handshake or worker.is_overdue)]
        return [worker for worker in answering if not worker.is_spare] or answering

    def reconcile(self) -> None:
        """Starts or kills actors until their number is `size`."""
        self.lifeline.check()
        if self._follows_cluster:
            self.size = max(1, _cluster_cpus())
        regulars = [worker for worker in self.workers if not worker.is_spare]
        for _ in range(self.size - len(regulars)):
            self._start_actor(is_spare=False)
        for worker in [worker for worker in regulars if not worker.place][: max(0, len(regulars) - self.size)]:
            self.kill_actor(worker)
        self._keep_spare([worker for worker in self.workers if worker.place])

    def _keep_spare(self, started: list[WorkerHandle]) -> None:
        """Starts a spare actor while all workers are silent, and kills it afterwards.

        A spare asks Ray for no CPU, since the silent workers may be merely slow and keep theirs.
        """
        spares = [worker for worker in self.workers if worker.is_spare]
        if started and all(worker.is_overdue for worker in started) and all(worker.place for worker in spares):
            self._start_actor(is_spare=True)
        elif any(not worker.is_spare for worker in self.available()):
            for worker in spares:
                if not worker.calls:
                    self.kill_actor(worker)

    def _start_actor(self, is_spare: bool) -> None:
        worker = WorkerHandle(self._actor_class.options(num_cpus=0 if is_spare else 1).remote(), is_spare)
        worker.ping()
        self.workers.append(worker)

    def kill_actor(self, worker: WorkerHandle) -> None:
        self.lifeline.check()
        ray.kill(worker.actor)
        self.workers.remove(worker)

    def close(self) -> None:
        self._announce()
        with closing(self.lifeline), suppress(Unfinished):
            while self.workers and ray.is_initialized():  # or `ray.kill` would start Ray anew
                self.kill_actor(self.workers[0])

    def _announce(self) -> None:
        """Logs how many workers have started and on how many nodes, if that is more than was last said."""
        nodes = [worker.node for worker in self.workers if worker.place and not worker.is_spare]
        if (counts := (len(nodes), len(set(nodes)))) > self._announced:
            self._announced = counts
            log.info("Got %d worker%s on %d node%s.", *(part for n in counts for part in (n, "s" * (n != 1))))

    def ping_idle(self) -> None:
        """Pings every idle worker.

        After a failure, one on the same lost node must not take items, which would then count as having killed it.
        """
        for worker in self.workers:
            if worker.awaited is None:
                worker.ping()

    def answered(self, timeout: float) -> list[WorkerHandle]:
        """The workers whose next answer or failure has arrived. Waits up to `timeout` seconds for the first."""
        awaited = {worker.awaited: worker for worker in self.workers if worker.awaited is not None}
        ready, rest = ray.wait(list(awaited), timeout=timeout)
        check_signals()
        self.lifeline.check_node()
        if ready and rest:
            ready += ray.wait(rest, num_returns=len(rest), timeout=0)[0]
        return [awaited[reference] for reference in ready]

    def finish_handshake(self, worker: WorkerHandle) -> None:
        """Reads the worker's handshake, and refuses one whose versions differ from the driver's."""
        try:
            place, node, theirs = ray.get(worker.handshake)
        except RayError as error:
            self.kill_actor(worker)
            if isinstance(error, RayTaskError) or (isinstance(error, RayActorError) and error.actor_init_failed):
                raise ClusterError(
                    f"a worker cannot start; is infocons-dist on every node? {last_line(error)}"
                ) from error
            log.warning("lost an idle worker (%s); starting another", worker.place or last_line(error))
            return
        for name, ours in self._versions.items():
            if theirs.get(name) != ours:
                self.kill_actor(worker)
                raise ClusterError(f"version mismatch: {name} is {ours} here, but {theirs.get(name)} in {place}")
        worker.handshake, worker.place, worker.node, worker.is_overdue = None, place, node, False
        if all(one.place for one in self.workers):
            self._announce()

    def report_shortage(self) -> None:
        """Warns while actors have not started. Ray silently leaves one pending if no node has room for it."""
        started = sum(bool(worker.place) and not worker.is_spare for worker in self.workers)
        now = time.monotonic()
        if started >= self.size:
            self._next_notice = None
        elif self._next_notice is None:
            self._next_notice = now + _FIRST_NOTICE_SECONDS
        elif now >= self._next_notice:
            self._next_notice = now + _NOTICE_SECONDS * (10 if started else 1)
            message = "waiting for capacity: %d of %d workers have started, and the cluster has %d CPUs"
            log.warning(message, started, self.size, _cluster_cpus())


def _cluster_cpus() -> int:
    return int(ray.cluster_resources().get("CPU", 0))


def last_line(error: BaseException) -> str:
    """The last line of a Ray error, which names the cause. The rest is a traceback."""
    return str(error).strip().rpartition("\n")[2][:300]
