"""More workers than cores: a job's measured times, waited out by actors under the real coordinator.

A replay shows what scheduling, messages and the serial part cost. It cannot show contention for memory or a network.
"""

import pickle
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from infocons_dist.distributed.runtime.jobs import Job
from infocons_dist.distributed.speedup.workload import Workload
from infocons_dist.search.problem import RunStage, localities_of
from infocons_dist.search.threads import solve_here

if TYPE_CHECKING:
    from infocons_dist.distributed.runtime.coordinator import Coordinator


class TimedTask(NamedTuple):
    seconds: float
    result_bytes: int
    padding: bytes  # as long as the real task
    locality: Hashable = None


class TimedStage(NamedTuple):
    name: str
    planning: float  # the driver's time before it
    tasks: list[TimedTask]


@dataclass(frozen=True)
class Recording:
    """A problem whose stages and tasks only sleep, each for as long as the recorded one took."""

    stages: Sequence[TimedStage]
    preparation: float = 0.0  # what each worker spends on the scene before its first task
    by_locality: Mapping[Hashable, float] = field(default_factory=dict)  # and before its first task in each locality
    decision: float = 0.0
    scene_bytes: int = 0

    @property
    def seconds(self) -> float:
        """The job's time in one process. Preparation that the first stage's planning includes counts once."""
        stages = sum(planning + sum(task.seconds for task in tasks) for _, planning, tasks in self.stages)
        preparation = max(0.0, self.preparation - self.stages[0].planning) + sum(self.by_locality.values())
        return preparation + stages + self.decision

    def search(self, run_stage: RunStage) -> list[None]:
        for name, planning, tasks in self.stages:
            time.sleep(planning)
            run_stage(name, tasks)
        time.sleep(self.decision)
        return []

    def run(self, task: TimedTask) -> bytes:
        return _wait_out(task)


def record(workload: Workload) -> Recording:
    return _record_sweep(workload) if workload.is_sweep else _record_search(workload)


def replay(recording: Recording, workload: Workload, coordinator: "Coordinator") -> None:
    if workload.is_sweep:
        scenes = recording.stages[0].tasks
        coordinator.map(
            Job(_waiter, None, (0.0, {}, None)), len(scenes), scenes.__getitem__, lambda *_: None, first_batch=1
        )
    else:
        scene = np.zeros(recording.scene_bytes, np.uint8)
        coordinator.solve(recording, Job(_waiter, None, (recording.preparation, recording.by_locality, scene)))


def _waiter(
    _: None, preparation: float, by_locality: Mapping[Hashable, float], scene: Any
) -> Callable[[TimedTask], bytes]:
    """The function that sleeps through tasks. `scene` is blank bytes, as costly to send as the real scene."""
    time.sleep(preparation)
    unprepared = dict(by_locality)
    return lambda task: _wait_out(task, unprepared.pop(task.locality, 0.0))


def _wait_out(task: TimedTask, preparation: float = 0.0) -> bytes:
    time.sleep(preparation + task.seconds)
    return bytes(task.result_bytes)


def _record_sweep(workload: Workload) -> Recording:
    def search(scene: Any) -> Any:
        return solve_here(workload.problem(scene), threads=1)

    return Recording([TimedStage("scenes", 0.0, [_run_timed(search, scene)[1] for scene in workload.scenes])])


def _record_search(workload: Workload) -> Recording:
    problem, preparation = _timed(partial(workload.problem, workload.scenes[0]))
    on_worker = workload.problem(workload.scenes[0])  # it gains nothing from what the driver's has prepared
    stages: list[TimedStage] = []
    by_locality: dict[Hashable, float] = {}
    since = time.perf_counter()

    def run_stage(name: str, tasks: Sequence[Any]) -> Sequence[Any]:
        nonlocal preparation, since
        if not tasks:
            return []
        planning = time.perf_counter() - since
        done: list[tuple[Any, TimedTask]] = []
        for locality, count in localities_of(tasks):
            # The first task also prepares what the tasks share. Run again, it shows how long that took.
            cold = _run_timed(on_worker.run, tasks[len(done)])[1]
            done += [_run_timed(on_worker.run, task) for task in tasks[len(done) : len(done) + count]]
            shared = max(0.0, cold.seconds - done[-count][1].seconds)
            if locality is None:
                preparation += shared
            else:
                by_locality.setdefault(locality, shared)
        stages.append(TimedStage(name, planning, [timed for _, timed in done]))
        since = time.perf_counter()
        return [result for result, _ in done]

    problem.search(run_stage)
    decision = time.perf_counter() - since
    return Recording(stages, preparation, by_locality, decision, len(pickle.dumps(workload.only_scene)))


def _run_timed(run: Callable[[Any], Any], task: Any) -> tuple[Any, TimedTask]:
    result, seconds = _timed(partial(run, task))
    padding = bytes(len(pickle.dumps(task)))
    return result, TimedTask(seconds, len(pickle.dumps(result)), padding, localities_of([task])[0][0])


def _timed(action: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return action(), time.perf_counter() - began
