"""Timing one job on several numbers of workers, beside one process and beside the machine's own ceiling."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from infocons_dist.distributed.cluster import Cluster
from infocons_dist.distributed.speedup.ceiling import IndependentProcesses
from infocons_dist.distributed.speedup.replay import record, replay
from infocons_dist.distributed.speedup.workload import Workload
from infocons_dist.errors import InputError

if TYPE_CHECKING:
    from infocons_dist.distributed.runtime.coordinator import Coordinator

log = logging.getLogger(__name__)


class Trial(NamedTuple):
    """One repeat at one count. The times were taken one after the other, so a drift of the machine cancels."""

    workers: int
    alone: float  # seconds in one process with one thread
    seconds: float  # on the workers
    busy: float  # the share of that time in which a worker was at work
    together: float | None = None  # for as many independent processes to do the whole job each


@dataclass(frozen=True)
class Measurement:
    scenes: int
    is_replay: bool
    startup: float  # seconds until Ray ran and all workers had answered
    first_run: float  # seconds for the first job, in which they load its code; no trial holds either
    trials: list[Trial]
    same_matches: bool | None = None  # as one process, in every trial; a replay finds none


def measure(workload: Workload, counts: Sequence[int], repeats: int, address: str | None = None) -> Measurement:
    """The workload's times at each count of workers.

    With an address there is no ceiling, since the independent processes would run on another machine.
    """
    _check(counts, repeats)
    local = 1 if address else max(counts)
    with IndependentProcesses(local, workload) as processes:
        processes.run(Workload.warm_up, local)
        with _started(max(counts), address) as (cluster, coordinator, startup):
            spread = partial(workload.spread, cluster)
            _, first_run, _ = _time(spread, coordinator, max(counts))
            trials, same_matches = [], True
            for repeat in range(repeats):
                log.info("Repeat %d of %d.", repeat + 1, repeats)
                expected, alone = processes.run(Workload.alone, 1)
                for count in counts:
                    together = None if address else processes.run(Workload.alone, count)[1] if count > 1 else alone
                    outcomes, seconds, busy = _time(spread, coordinator, count)
                    same_matches &= workload.findings(outcomes) == workload.findings(expected)
                    trials.append(Trial(count, alone, seconds, busy, together))
    return Measurement(len(workload.scenes), False, startup, first_run, trials, same_matches)


def measure_replay(workload: Workload, counts: Sequence[int], repeats: int, address: str | None = None) -> Measurement:
    _check(counts, repeats)
    with IndependentProcesses(1, workload) as processes:
        processes.run(Workload.warm_up, 1)
        recording, _ = processes.run(record, 1)
    tasks = sum(len(one.tasks) for one in recording.stages)
    log.info("Recorded %d tasks, %.1f s in one process.", tasks, recording.seconds)
    with _started(max(counts), address) as (_, coordinator, startup):
        spread = partial(replay, recording, workload, coordinator)
        _, first_run, _ = _time(spread, coordinator, max(counts))
        trials = []
        for repeat in range(repeats):
            log.info("Repeat %d of %d.", repeat + 1, repeats)
            trials += [Trial(count, recording.seconds, *_time(spread, coordinator, count)[1:]) for count in counts]
    return Measurement(len(workload.scenes), True, startup, first_run, trials)


def _check(counts: Sequence[int], repeats: int) -> None:
    if not counts or min(counts) < 1 or repeats < 1:
        raise InputError("the worker counts and the number of repeats must be at least 1")


@contextmanager
def _started(workers: int, address: str | None) -> Iterator[tuple[Cluster, "Coordinator", float]]:
    began = time.perf_counter()
    with Cluster(workers, address) as cluster:
        assert cluster.coordinator
        cluster.coordinator.wait_for_workers()
        yield cluster, cluster.coordinator, time.perf_counter() - began


def _time(job: Callable[[], Any], coordinator: "Coordinator", workers: int) -> tuple[Any, float, float]:
    """The job's result, its seconds and the workers' busy share."""
    coordinator.limit, coordinator.busy_seconds = workers, 0.0
    began = time.perf_counter()
    result = job()
    seconds = time.perf_counter() - began
    return result, seconds, coordinator.busy_seconds / (workers * seconds)
