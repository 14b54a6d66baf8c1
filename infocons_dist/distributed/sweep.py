"""Many scenes: which are still to do, how each reaches a worker, and what becomes of it."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from infocons_dist.distributed.progress import showing_progress
from infocons_dist.distributed.runtime.jobs import ClusterError, Crash, FinderLike, Job
from infocons_dist.errors import InputError
from infocons_dist.files.dataset import Outcome, match_columns, rows_of
from infocons_dist.files.locations import Location
from infocons_dist.files.scene_refs import SceneRef, scene_ref
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here

if TYPE_CHECKING:
    from infocons_dist.distributed.runtime.coordinator import Coordinator

OnScene = Callable[[Outcome], object]
# Searches the scenes, and reports each one's outcome.
Search = Callable[[Sequence[SceneRef], OnScene], None]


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


def sweep(
    search: Search,
    finder: FinderLike,
    query: Query,
    scenes: Location | Iterable[Any],
    out: Location | None,
    retry_failed: bool,
    on_scene: OnScene | None,
    progress: bool,
) -> Summary:
    """The counts after searching each scene that the dataset in `out` does not hold yet, and recording it there."""
    to_do = _by_key(finder.scenes_in(scenes) if isinstance(scenes, str | os.PathLike) else scenes)
    summary = Summary()
    with ExitStack() as stack:
        run = None
        if out is not None:
            from infocons_dist.files.run import Run

            settings = finder.description | query.description
            run = stack.enter_context(Run(out, settings, match_columns(finder.pose_fields)))
            for key, status in run.resume(to_do, retry_failed).items():
                del to_do[key]
                summary.skipped += 1
                summary.failed_before += status == "error"
        advance = stack.enter_context(showing_progress(len(to_do))) if progress and to_do else None

        def record(outcome: Outcome) -> None:
            if run:
                run.add(rows_of(outcome, finder.pose_fields))
            summary.count(outcome)
            if on_scene:
                on_scene(outcome)
            if advance:
                advance()

        search(list(to_do.values()), record)
    return summary


def _by_key(scenes: Iterable[Any]) -> dict[str, SceneRef]:
    """A reference to each distinct scene, by its key."""
    distinct: dict[str, SceneRef] = {}
    for scene in map(scene_ref, scenes):
        if distinct.setdefault(scene.key, scene) != scene:
            raise InputError(f"{scene.key}: a scene is known by its first view, and two have this one")
    return distinct


def outcome_of(scene: str, find: Callable[[], Sequence[Match]]) -> Outcome:
    """The matches that `find` returns, or its error as one line, so that a sweep can go on with other scenes."""
    began = time.perf_counter()
    try:
        return Outcome(scene, find(), None, time.perf_counter() - began)
    except ClusterError:
        raise
    except MemoryError:
        return Outcome(scene, (), "there is too little memory to search it", time.perf_counter() - began)
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Outcome(scene, (), " ".join(cause.splitlines()), time.perf_counter() - began)


def scene_by_scene(coordinator: "Coordinator", job: Job, scenes: Sequence[SceneRef], on_scene: OnScene) -> None:
    """Searches each scene on one worker, which reads and decodes it.

    Once a worker lacks a file of the driver's, the driver sends the bytes of every further scene.
    """
    unreadable: list[SceneRef] = []

    def send(some: Sequence[SceneRef], index: int) -> SceneRef:
        return some[index].for_worker(with_content=bool(unreadable))

    def take(some: Sequence[SceneRef], index: int, result: Outcome | Crash | None) -> None:
        if result is None:
            unreadable.append(some[index])
        elif isinstance(result, Crash):
            on_scene(Outcome(some[index].name, error=f"{some[index].name}: it {result.message}"))
        else:
            on_scene(result)

    for some in (scenes, unreadable):
        coordinator.map(job, len(some), partial(send, some), partial(take, some), first_batch=1)


def scene_job(finder: FinderLike, query: Query) -> Job:
    """The job whose items are scenes. A result is an `Outcome`, or None if the worker cannot read that scene."""
    return Job(_scene_searcher, finder, (query,))


def _scene_searcher(finder: FinderLike, query: Query) -> Callable[[SceneRef], Outcome | None]:
    def find(scene: SceneRef) -> list[Match]:
        return solve_here(finder.problem(finder.read(scene.open()), query), threads=1)

    return lambda scene: outcome_of(scene.name, partial(find, scene)) if scene.is_readable_here else None
