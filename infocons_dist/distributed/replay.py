"""More workers than cores: a job's measured times, waited out by actors under the real coordinator.

A replay shows what scheduling, messages and the serial part cost. It cannot show contention for memory or a network.
"""

import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from infocons_dist.distributed.jobs import Job
from infocons_dist.distributed.workload import Workload
from infocons_dist.search.threads import solve_here

if TYPE_CHECKING:
    from infocons_dist.distributed.coordinator import Coordinator


class TimedTask(NamedTuple):
    seconds: float
    result_bytes: int
    padding: bytes  # as long as the real task


class TimedRound(NamedTuple):
    planning: float  # the driver's time before it
    tasks: list[TimedTask]


@dataclass(frozen=True)
class Recording:
    """As a problem, it takes the time that the recorded one took."""

    rounds: Sequence[TimedRound]
    preparation: float = 0.0  # what each worker spends on the scene before its first task
    decision: float = 0.0
    scene_bytes: int = 0

    @property
    def seconds(self) -> float:
        """In one process, which prepares the scene once, though the first planning may hold that work too."""
        rounds = sum(planning + sum(task.seconds for task in tasks) for planning, tasks in self.rounds)
        return max(0.0, self.preparation - self.rounds[0].planning) + rounds + self.decision

    def next_round(self, done: Sequence[Sequence[bytes]]) -> Sequence[TimedTask]:
        if len(done) == len(self.rounds):
            return []
        time.sleep(self.rounds[len(done)].planning)
        return self.rounds[len(done)].tasks

    def run(self, task: TimedTask) -> bytes:
        return _wait_out(task)

    def decide(self, done: Sequence[Sequence[bytes]]) -> list[None]:
        time.sleep(self.decision)
        return []


def record(workload: Workload) -> Recording:
    return _record_sweep(workload) if workload.is_sweep else _record_search(workload)


def replay(recording: Recording, workload: Workload, coordinator: "Coordinator") -> None:
    if workload.is_sweep:
        scenes = recording.rounds[0].tasks
        coordinator.map(
            Job(_waiter, None, (0.0, None)), len(scenes), scenes.__getitem__, lambda *_: None, first_batch=1
        )
    else:
        coordinator.solve(
            recording, Job(_waiter, None, (recording.preparation, np.zeros(recording.scene_bytes, np.uint8)))
        )


def _waiter(_: None, preparation: float, scene: Any) -> Callable[[TimedTask], bytes]:
    """Bytes stand for the scene, to cost what sending it does. The scene itself would make actors load its code."""
    time.sleep(preparation)
    return _wait_out


def _wait_out(task: TimedTask) -> bytes:
    time.sleep(task.seconds)
    return bytes(task.result_bytes)


def _record_sweep(workload: Workload) -> Recording:
    def search(scene: Any) -> Any:
        return solve_here(workload.problem(scene), threads=1)

    return Recording([TimedRound(0.0, [_run_timed(search, scene)[1] for scene in workload.scenes])])


def _record_search(workload: Workload) -> Recording:
    problem, preparation = _timed(partial(workload.problem, workload.scenes[0]))
    on_worker = workload.problem(workload.scenes[0])  # it gains nothing from what the driver's has prepared
    done: list[Sequence[Any]] = []
    rounds: list[TimedRound] = []
    while True:
        tasks, planning = _timed(partial(problem.next_round, done))
        if not tasks:
            decision = planning + _timed(partial(problem.decide, done))[1]
            return Recording(rounds, preparation, decision, len(pickle.dumps(workload.only_scene)))
        # A round's first task also prepares what the tasks share. Run again, it shows how long that took.
        cold = _run_timed(on_worker.run, tasks[0])[1]
        results, timed = zip(*(_run_timed(on_worker.run, task) for task in tasks), strict=True)
        preparation += max(0.0, cold.seconds - timed[0].seconds)
        done.append(results)
        rounds.append(TimedRound(planning, list(timed)))


def _run_timed(run: Callable[[Any], Any], task: Any) -> tuple[Any, TimedTask]:
    result, seconds = _timed(partial(run, task))
    return result, TimedTask(seconds, len(pickle.dumps(result)), bytes(len(pickle.dumps(task))))


def _timed(action: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return action(), time.perf_counter() - began
