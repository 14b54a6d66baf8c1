"""Many scenes: which are still to do, how each reaches a worker, and what becomes of it."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from infocons_dist.distributed.progress import showing_progress
from infocons_dist.distributed.runtime.jobs import ClusterError, Crash, FinderLike, Job, own_version
from infocons_dist.errors import InputError
from infocons_dist.files.dataset import Outcome, Row, match_columns, rows_of
from infocons_dist.files.locations import Location
from infocons_dist.files.resuming import plan
from infocons_dist.files.scene_refs import SceneRef, Source, distinct, query_for, stamps_of
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here
from infocons_dist.stopping import Unfinished, check_signals, stopping_on_signals

if TYPE_CHECKING:
    from infocons_dist.distributed.runtime.coordinator import Coordinator
    from infocons_dist.files.run import Run

OnScene = Callable[[Outcome], object]
# Searches the scenes, and reports each one's outcome.
Search = Callable[[FinderLike, Query, Sequence[SceneRef], OnScene], None]
# Searches a scene, and adds to the set the vector width of each other process that took part.
Find = Callable[[SceneRef, set[int]], Sequence[Match]]

WORKER_PATIENCE = 3.0  # the driver waits out a longer outage, so that no worker seems to hang


@dataclass
class Summary:
    done: int = 0  # scenes searched in this call, without those that failed
    skipped: int = 0  # scenes that the dataset held already
    failed: int = 0  # scenes that failed in this call
    matches: int = 0  # found in this call
    failed_before: int = 0  # those of the skipped scenes that have an error row

    def count(self, outcome: Outcome) -> None:
        self.done += outcome.error is None
        self.failed += outcome.error is not None
        self.matches += len(outcome.matches)


class Sweep:
    """A search of each scene that the dataset in `out` does not hold yet. Entering opens the dataset, and plans."""

    def __init__(
        self,
        finder: FinderLike,
        query: Query,
        scenes: Location | Iterable[Any],
        out: Location | None,
        retry_failed: bool,
    ) -> None:
        self._finder, self._query, self._out, self._retry_failed = finder, query, out, retry_failed
        self._given = distinct(finder.scenes_in(scenes) if isinstance(scenes, str | os.PathLike) else scenes)
        self._run: Run | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(stopping_on_signals())
            if self._out is not None:
                from infocons_dist.files.run import Run

                settings = self._finder.description | self._query.description
                self._run = stack.enter_context(Run(self._out, settings, match_columns(self._finder.pose_fields)))
            planned = self._run.resume(self._given, self._retry_failed) if self._run else plan(self._given)
            self.scenes, self.earlier = planned.scenes, planned.done  # both by the names in the dataset
            self.to_do = [scene for name, scene in self.scenes.items() if name not in self.earlier]
            self.summary = Summary(skipped=len(self.earlier), failed_before=[*self.earlier.values()].count("error"))
            self._open = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)

    def run(self, search: Search, on_scene: OnScene | None, progress: bool) -> Summary:
        """The counts after searching the scenes to do. The dataset is closed on the way out, whatever happens."""
        try:
            with self._open as stack:
                advance = stack.enter_context(showing_progress(len(self.to_do))) if progress and self.to_do else None
                search(self._finder, self._query, self.to_do, partial(self._record, on_scene, advance))
        except Unfinished as error:
            raise self.unfinished(str(error)) from None
        return self.summary

    def unfinished(self, cause: str) -> Unfinished:
        advice = "; what was committed is kept, and the same call resumes it" if self._run else ""
        return Unfinished(f"{cause}; the run is unfinished{advice}")

    def _record(self, on_scene: OnScene | None, advance: Callable[[], None] | None, outcome: Outcome) -> None:
        if outcome.error:
            check_signals()  # the signal may be its cause
        if self._run:
            self._run.add(rows_of(outcome, self._finder.pose_fields))
        self.summary.count(outcome)
        if on_scene:
            on_scene(outcome)
        if advance:
            advance()
        check_signals()


def outcome_of(finder: FinderLike, scene: SceneRef, find: Find, patience: float | None = None) -> Outcome:
    """The matches that `find` returns, or its error as one line, so that a sweep can go on with other scenes."""
    began, widths = time.perf_counter(), {finder.vector_width}
    matches: Sequence[Match] = ()
    cause = None
    try:
        scene = scene.loaded(patience)
        matches = find(scene, widths)
    except (ClusterError, Unfinished):
        raise
    except Exception as error:
        cause = cause_of(error)
    return Outcome(scene.name, matches, cause, time.perf_counter() - began, _origin(scene.source, widths))


def cause_of(error: Exception) -> str:
    """The error as one line."""
    if isinstance(error, MemoryError):
        return "there is too little memory to search it"
    return " ".join((str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}").splitlines())


def _origin(source: Source, vector_widths: Iterable[int]) -> Row:
    widths = " ".join(map(str, sorted(vector_widths)))
    return source._asdict() | {"version": own_version(), "vector_width": widths or None}


def scene_by_scene(coordinator: "Coordinator", job: Job, scenes: Sequence[SceneRef], on_scene: OnScene) -> None:
    """Searches each scene on one worker, which reads and decodes it.

    What a worker could not read, the driver sends at the end. Once a worker lacks a local file of the driver's, the
    driver sends the bytes of every further one at once.
    """
    unread: list[SceneRef] = []
    lacks_files = False

    def take(some: Sequence[SceneRef], index: int, result: Outcome | Crash | Unfinished | None) -> None:
        nonlocal lacks_files
        scene = some[index]
        if isinstance(result, Outcome):
            on_scene(result)
        elif isinstance(result, Crash):
            origin = _origin(Source(scene.path, stamps_of([scene])[0], None), ())
            on_scene(Outcome(scene.name, error=f"{scene.name}: it {result.message}", origin=origin))
        else:
            unread.append(scene)
            if result is None:
                lacks_files = True
            else:
                scene.loaded()  # no further scene is handed out until the store is back

    coordinator.map(job, len(scenes), lambda k: scenes[k].for_worker(lacks_files), partial(take, scenes), first_batch=1)
    coordinator.map(job, len(unread), lambda k: unread[k].loaded(), partial(take, unread), first_batch=1)


def scene_job(finder: FinderLike, query: Query) -> Job:
    """The job whose items are scenes.

    A result is an `Outcome`; None if the worker lacks that local file; or `Unfinished` if its store fails.
    """
    return Job(_scene_searcher, finder, (query, WORKER_PATIENCE))


def _scene_searcher(finder: FinderLike, query: Query, patience: float) -> Callable[[SceneRef], Any]:
    def find(scene: SceneRef, _: set[int]) -> list[Match]:
        return solve_here(finder.problem(finder.read(scene.open()), query_for(scene, query)), threads=1)

    def search(scene: SceneRef) -> Outcome | Unfinished | None:
        try:
            return outcome_of(finder, scene, find, patience) if scene.is_readable_here else None
        except Unfinished as error:
            return error

    return search
