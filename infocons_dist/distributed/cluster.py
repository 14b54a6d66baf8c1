"""Searches, sweeps and a user's own likelihood, on Ray actors or in this process."""

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np

from infocons_dist.distributed.runtime.jobs import ClusterError, Finds, Job
from infocons_dist.distributed.sweep import OnScene, Summary, outcome_of, scene_by_scene, scene_job, sweep
from infocons_dist.errors import InputError
from infocons_dist.files.locations import Location
from infocons_dist.files.scenes import Source, files_of
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here, thread_count

if TYPE_CHECKING:
    from infocons_dist.distributed.runtime.coordinator import Coordinator
    from infocons_dist.search.likelihood import Box, LogLikelihood, Maximum

Item = TypeVar("Item")
Result = TypeVar("Result")

# A process has one connection to Ray, and a second pool would wait for ever for the CPUs of the first.
_RAY_IN_USE = threading.Lock()


class Cluster:
    """`workers` Ray actors with one core each. Close it, or use it as a context manager.

    Without `address` they run on a private Ray on this machine, by default one for each core; `workers=0` does all
    the work in this process. With `address` they run on that cluster, by default one for each of its CPUs. A Ray that
    the caller has started is used instead, and left running.

    A worker that is silent for `patience` seconds keeps its work, but another tries it too.
    """

    def __init__(self, workers: int | None = None, address: str | None = None, patience: float = 30.0) -> None:
        if workers is not None and not (isinstance(workers, int | np.integer) and workers >= 0):
            raise InputError(f"workers must be a whole number of at least 0, not {workers!r}")
        if address is not None and (workers == 0 or address in ("", "local")):
            raise InputError("an address names a running cluster, and needs at least one worker")
        if not patience > 0:
            raise InputError(f"patience must be above 0 seconds, not {patience}")
        with ExitStack() as stack:
            self._coordinator = None if workers == 0 else _start(stack, workers and int(workers), address, patience)
            self._finalizer = weakref.finalize(self, stack.pop_all().close)

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Cluster(workers={self.workers})" if self._finalizer.alive else "Cluster(closed)"

    @property
    def coordinator(self) -> "Coordinator | None":
        """None when the work is done in this process."""
        if not self._finalizer.alive:
            raise ClusterError("this Cluster is closed")
        return self._coordinator

    @property
    def workers(self) -> int:
        return self.coordinator.workers if self.coordinator else 0

    def find(
        self, finder: Finds, scene: Any, max_matches: int | None = None, false_alarms: float = 0.01
    ) -> list[Match]:
        """As `finder.find`, with the cells of the search shared among the workers."""
        return self._find(finder, Query(max_matches, false_alarms), scene)

    def sweep(
        self,
        finder: Finds,
        scenes: Location | Iterable[Location | Sequence[Location]],
        out: Location | None = None,
        max_matches: int | None = None,
        false_alarms: float = 0.01,
        retry_failed: bool = False,
        on_scene: OnScene | None = None,
        progress: bool = True,
    ) -> Summary:
        """Search many scenes: paths or URIs, or one folder, glob or scene list. Several views are a tuple.

        Results stream into the dataset in `out`. Scenes that it holds already are skipped; those that failed are
        tried again if `retry_failed`. `on_scene` is called with each scene's `Outcome` as it finishes. `progress`
        shows a bar on a terminal or in a notebook.
        """
        query = Query(max_matches, false_alarms)
        return sweep(partial(self._search, finder, query), finder, query, scenes, out, retry_failed, on_scene, progress)

    def maximize(
        self, log_likelihood: "LogLikelihood", bounds: "Box", out: Location | None = None, cells: int = 64
    ) -> list["Maximum"]:
        """The distinct local maxima of `log_likelihood(x)`, best first.

        `bounds` holds a (low, high) pair for each element of x, or maps names to such pairs. The box is cut into
        `cells` parts, and one climb starts in each.
        """
        from infocons_dist.distributed.maximize import recorded
        from infocons_dist.search.likelihood import LikelihoodProblem

        problem = LikelihoodProblem(log_likelihood, bounds, cells)

        def solve() -> list["Maximum"]:
            if self.coordinator:
                return self.coordinator.solve(problem, _job_of(problem.run))
            return solve_here(problem, threads=1)  # a user's function need not be safe for threads

        return solve() if out is None else recorded(problem, solve, out)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """`[function(item) for item in items]`, for independent work such as learning one class each."""
        if self.coordinator:
            return self.coordinator.gather(_job_of(function), list(items))
        return list(map(function, items))

    def _find(self, finder: Finds, query: Query, scene: Any) -> list[Match]:
        scene = finder.read(scene)
        problem = finder.problem(scene, query)
        if self.coordinator:
            return self.coordinator.solve(problem, Job(_cell_runner, finder, (scene, query)))
        return solve_here(problem)

    def _search(self, finder: Finds, query: Query, scenes: Sequence[Source], on_scene: OnScene) -> None:
        if self.coordinator and len(scenes) >= self.workers:
            scene_by_scene(self.coordinator, scene_job(finder, query), scenes, on_scene)
            return
        for scene in scenes:
            on_scene(outcome_of(files_of(scene)[0], partial(self._find, finder, query, scene)))


def _start(stack: ExitStack, workers: int | None, address: str | None, patience: float) -> "Coordinator":
    from infocons_dist.distributed.runtime.coordinator import Coordinator
    from infocons_dist.distributed.runtime.startup import ray_session

    if not _RAY_IN_USE.acquire(blocking=False):
        raise ClusterError("this process has a Cluster open already; use that one, or close it first")
    stack.callback(_RAY_IN_USE.release)
    stack.enter_context(ray_session(address, workers or thread_count()))
    return stack.enter_context(closing(Coordinator(workers, patience)))


def _job_of(function: Callable[[Any], Any]) -> Job:
    """Not as the job's model, which workers keep: the function's data may have changed by the next call."""
    return Job(_itself, None, (function,))


def _itself(_: None, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return function


def _cell_runner(finder: Finds, scene: Any, query: Query) -> Callable[[Any], Any]:
    return finder.problem(scene, query).run
