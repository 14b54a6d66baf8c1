"""Searches, sweeps and a user's own likelihood, on Ray actors or in this process."""

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.distributed.feed import Feed
from infocons_dist.distributed.runtime.jobs import ClusterError, FinderLike, Job
from infocons_dist.distributed.sweep import (
    Draw,
    OnScene,
    Summary,
    Sweep,
    draw_on_workers,
    outcome_of,
    overlay_of,
    search_on_workers,
)
from infocons_dist.errors import InputError
from infocons_dist.files.locations import Location
from infocons_dist.files.scene_refs import SceneRef, opened, query_for
from infocons_dist.files.tiled import NotOnThisDisk
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here, thread_count

if TYPE_CHECKING:
    from infocons_dist.distributed.runtime.coordinator import Coordinator
    from infocons_dist.search.likelihood.function import LogLikelihood, Maxima, Maximum, ParameterBounds


# A process has one connection to Ray, and a second pool would wait for ever for the CPUs of the first.
_RAY_IN_USE = threading.Lock()


class Cluster:
    """`workers` Ray actors with one core each. Close it, or use it as a context manager.

    Without `address` they run on a private Ray on this machine, by default one for each core; `workers=0` does all
    the work in this process. With `address` they run on that cluster, by default one for each of its CPUs. A Ray that
    the caller has started is used instead, and left running.

    `patience` is the straggler timeout: a worker that is silent for so many seconds keeps its work, but another
    tries it too.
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
        """The coordinator of the actors; None when the work is done in this process."""
        if not self._finalizer.alive:
            raise ClusterError("this Cluster is closed")
        return self._coordinator

    @property
    def workers(self) -> int:
        return self.coordinator.workers if self.coordinator else 0

    def find(
        self,
        finder: FinderLike,
        scene: Any,
        max_matches: int | None = None,
        false_alarms: float = 0.01,
        min_score: float | None = None,
        region: ArrayLike | None = None,
        camera: Any = None,
    ) -> list[Match]:
        """The matches that `finder.find` gives, with the cells of the search shared among the workers."""
        return self.run_search(finder, scene, Query.of(max_matches, false_alarms, min_score, region, camera))

    def sweep(
        self,
        finder: FinderLike,
        scenes: Location | Iterable[Location | Sequence[Location]],
        out: Location | None = None,
        max_matches: int | None = None,
        false_alarms: float = 0.01,
        retry_failed: bool = False,
        on_scene: OnScene | None = None,
        progress: bool = True,
        min_score: float | None = None,
        region: ArrayLike | None = None,
    ) -> Summary:
        """Searches many scenes, and returns the counts.

        `scenes` are paths or URIs, or one folder, glob or scene list. A video, TIFF stack, archive or Parquet file
        of images stands for the scenes in it. Several views of one scene are a tuple.

        Results stream into the dataset in `out`. Scenes that it holds already are skipped; those that failed are
        tried again if `retry_failed`. `on_scene` is called with each scene's `Outcome` as it finishes. `progress`
        shows a bar on a terminal or in a notebook.
        """
        query = Query.of(max_matches, false_alarms, min_score, region)
        return self.run_sweep(finder, scenes, query, out, retry_failed, on_scene, progress)

    def maximize(
        self,
        log_likelihood: "LogLikelihood",
        bounds: "ParameterBounds",
        out: Location | None = None,
        cells: int = 64,
        budget: int | None = None,
        progress: bool = True,
    ) -> "Maxima":
        """The distinct local maxima of `log_likelihood(x)`, best first.

        `bounds` holds a (low, high) pair for each element of x, or maps names to such pairs. The box is cut into
        `cells` parts, and one local search starts in each. Further rounds follow until the best value has settled or
        `budget` evaluations are spent, by default 20,000 for each parameter. With `out`, the search can be resumed.
        """
        from infocons_dist.distributed.maximize import maximize
        from infocons_dist.search.likelihood.problem import LikelihoodProblem

        problem = LikelihoodProblem(log_likelihood, bounds, cells, budget)

        def solve() -> list["Maximum"]:
            if self.coordinator:
                job = replace(_job_of(problem.run, is_repeatable=True), may_be_slow=True)  # a copy would overspend
                return self.coordinator.solve(problem, job)
            return solve_here(problem, threads=1)  # a user's function need not be safe for threads

        return maximize(problem, solve, out, progress)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], repeatable: bool = False
    ) -> list[Result]:
        """`[function(item) for item in items]`, for independent work such as learning one class each.

        No item is started twice, so a worker's death raises `InputError`. If `repeatable`, the items of a dead or
        silent worker are given to another.
        """
        if self.coordinator:
            return self.coordinator.gather(_job_of(function, repeatable), list(items))
        return list(map(function, items))

    def run_sweep(
        self,
        finder: FinderLike,
        scenes: Location | Iterable[Any],
        query: Query,
        out: Location | None = None,
        retry_failed: bool = False,
        on_scene: OnScene | None = None,
        progress: bool = True,
    ) -> Summary:
        """What `sweep` returns, for a caller that holds a `Query`."""
        with Sweep(finder, query, scenes, out, retry_failed) as sweep:
            return sweep.run(self.search_each, on_scene, progress)

    def run_search(self, finder: FinderLike, scene: Any, query: Query) -> list[Match]:
        """What `find` returns, for a caller that holds a `Query`."""
        return self._search(finder, query, scene, set())

    def search_each(
        self, finder: FinderLike, query: Query, scenes: Feed, on_scene: OnScene, draw: Draw | None = None
    ) -> None:
        """Searches the scenes, and reports each one's outcome. `Sweep.run` takes it."""
        if self.coordinator and not scenes.has_fewer_than(self.workers):
            search_on_workers(self.coordinator, finder, query, scenes, on_scene, draw)
            return
        for scene in (scene for span in scenes for scene in span):
            on_scene(outcome_of(finder, query, scene, partial(self._search, finder), draw))

    def draw_each(
        self,
        finder: FinderLike,
        scenes: Feed,
        marks_of: Callable[[SceneRef], Sequence[Any]],
        draw: Draw,
        on_overlay: Callable[[SceneRef, bytes | InputError], object],
    ) -> None:
        """Draws scenes that were searched earlier, and reports each one's picture."""
        if self.coordinator:
            draw_on_workers(self.coordinator, finder, scenes, marks_of, draw, on_overlay)
            return
        for scene in (scene for span in scenes for scene in span):
            on_overlay(scene, overlay_of(finder, scene, marks_of(scene), draw))

    def _search(self, finder: FinderLike, query: Query, scene: Any, vector_widths: set[int]) -> list[Match]:
        def unwrap(reply: tuple[int, Any]) -> Any:
            vector_widths.add(reply[0])
            return reply[1]

        query, scene = query_for(scene, query), finder.read(opened(scene))
        problem = finder.problem(scene, query)
        if not self.coordinator:
            return solve_here(problem)
        try:
            return self.coordinator.solve(problem, Job(_cell_runner, finder, (scene, query)), unwrap)
        except NotOnThisDisk:
            return self.coordinator.solve(problem, Job(_cell_runner, finder, (scene.with_content(), query)), unwrap)


def _start(stack: ExitStack, workers: int | None, address: str | None, patience: float) -> "Coordinator":
    from infocons_dist.distributed.runtime.coordinator import Coordinator
    from infocons_dist.distributed.runtime.startup import ray_session

    if not _RAY_IN_USE.acquire(blocking=False):
        raise ClusterError("this process has a Cluster open already; use that one, or close it first")
    stack.callback(_RAY_IN_USE.release)
    stack.enter_context(ray_session(address, workers or thread_count()))
    return stack.enter_context(closing(Coordinator(workers, patience)))


def _job_of(function: Callable[[Any], Any], is_repeatable: bool) -> Job:
    from infocons_dist.distributed.runtime.user_code import job_of  # it imports Ray

    return job_of(function, is_repeatable)


def _cell_runner(finder: FinderLike, scene: Any, query: Query) -> Callable[[Any], tuple[int, Any]]:
    run, width = finder.problem(scene, query).run, finder.vector_width
    return lambda task: (width, run(task))
