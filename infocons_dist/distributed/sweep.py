"""Many scenes: which are still to do, how each reaches a worker, and what becomes of it."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from infocons_dist.distributed.progress import showing_progress
from infocons_dist.distributed.runtime.file_transfer import Parcel, pack
from infocons_dist.distributed.runtime.jobs import ClusterError, Crash, Finds, Job
from infocons_dist.errors import InputError
from infocons_dist.files.dataset import Outcome, as_text, match_columns, rows_of
from infocons_dist.files.locations import Location, parse_uri
from infocons_dist.files.scenes import Source, files_of
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here

if TYPE_CHECKING:
    from infocons_dist.distributed.runtime.coordinator import Coordinator

OnScene = Callable[[Outcome], object]
# Searches the scenes, and reports each one's outcome.
Search = Callable[[Sequence[Source], OnScene], None]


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
    finder: Finds,
    query: Query,
    scenes: Location | Iterable[Any],
    out: Location | None,
    retry_failed: bool,
    on_scene: OnScene | None,
    progress: bool,
) -> Summary:
    names = _by_name(finder.scenes_in(scenes) if isinstance(scenes, str | os.PathLike) else scenes)
    summary = Summary()
    with ExitStack() as stack:
        run = None
        if out is not None:
            from infocons_dist.files.run import Run

            settings = finder.description | {"max_matches": query.max_matches, "false_alarms": query.false_alarms}
            run = stack.enter_context(Run(out, settings, match_columns(finder.pose_fields)))
            for name, status in run.resume(names, retry_failed).items():
                del names[name]
                summary.skipped += 1
                summary.failed_before += status == "error"
        advance = stack.enter_context(showing_progress(len(names))) if progress and names else None

        def record(outcome: Outcome) -> None:
            if run:
                run.add(rows_of(outcome, finder.pose_fields))
            summary.count(outcome)
            if on_scene:
                on_scene(outcome)
            if advance:
                advance()

        search(list(names.values()), record)
    return summary


def _by_name(scenes: Iterable[Any]) -> dict[str, Source]:
    """Under their names in the dataset."""
    sources: dict[str, Source] = {}
    for scene in scenes:
        source = tuple(map(_checked, scene)) if isinstance(scene, tuple | list) and scene else _checked(scene)
        if sources.setdefault(name := as_text(files_of(source)[0]), source) != source:
            raise InputError(f"{name}: a scene is known by its first view, and two have this one")
    return sources


def _checked(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a sweep takes paths or URIs, not {type(path).__name__}; `find` takes an array")
    parse_uri(path)  # refuses an address with a password before it can reach the dataset
    return os.fspath(path)


def outcome_of(scene: str, find: Callable[[], Sequence[Match]]) -> Outcome:
    """Whatever goes wrong with one scene, the others go on."""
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


def scene_by_scene(coordinator: "Coordinator", job: Job, scenes: Sequence[Source], on_scene: OnScene) -> None:
    """Workers read and decode the scenes. Once one lacks a file of the driver's, the driver sends the files' bytes."""
    unseen: list[Source] = []

    def parcel_of(sources: Sequence[Source], index: int) -> Parcel:
        return pack(files_of(sources[index]), with_content=bool(unseen))

    def take(sources: Sequence[Source], index: int, result: Outcome | Crash | None) -> None:
        if result is None:
            unseen.append(sources[index])
        elif isinstance(result, Crash):
            name = files_of(sources[index])[0]
            on_scene(Outcome(name, error=f"{name}: it {result.message}"))
        else:
            on_scene(result)

    for sources in (scenes, unseen):
        coordinator.map(job, len(sources), partial(parcel_of, sources), partial(take, sources), first_batch=1)


def scene_job(finder: Finds, query: Query) -> Job:
    return Job(_scene_searcher, finder, (query,))


def _scene_searcher(finder: Finds, query: Query) -> Callable[[Parcel], Outcome | None]:
    def find(paths: Sequence[str]) -> list[Match]:
        return solve_here(finder.problem(finder.read(paths if len(paths) > 1 else paths[0]), query), threads=1)

    def search(parcel: Parcel) -> Outcome | None:
        return outcome_of(parcel.files[0].name, partial(parcel.open, find)) if parcel.is_complete_here else None

    return search
