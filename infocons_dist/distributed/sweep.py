"""Many scenes: which are still to do, how each reaches a worker, and what becomes of it."""

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from infocons_dist.distributed.jobs import ClusterError, Crash, Finds, Job
from infocons_dist.distributed.progress import showing_progress
from infocons_dist.files.dataset import Outcome, as_text, match_columns, rows_of
from infocons_dist.files.locations import Location, is_remote, parse_uri, read_bytes
from infocons_dist.files.scenes import list_scenes
from infocons_dist.search.errors import InputError
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here

if TYPE_CHECKING:
    from infocons_dist.distributed.coordinator import Coordinator

OnScene = Callable[[Outcome], object]
# Searches the scenes, and reports each one's outcome.
Search = Callable[[Sequence[str], OnScene], None]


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
    scenes: Location | Iterable[Location],
    out: Location | None,
    retry_failed: bool,
    on_scene: OnScene | None,
    progress: bool,
) -> Summary:
    names = {as_text(name): name for name in _names(scenes)}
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


def _names(scenes: Location | Iterable[Location]) -> Iterable[str]:
    for scene in list_scenes(scenes).scenes if isinstance(scenes, str | os.PathLike) else scenes:
        if not isinstance(scene, str | os.PathLike):
            raise InputError(f"a sweep takes paths or URIs, not {type(scene).__name__}; `find` takes an array")
        parse_uri(scene)  # refuses an address with a password before it can reach the dataset
        yield os.fspath(scene)


def outcome_of(scene: str, find: Callable[[], Sequence[Match]]) -> Outcome:
    """Whatever goes wrong with one scene, the others go on."""
    began = time.perf_counter()
    try:
        return Outcome(scene, find(), None, time.perf_counter() - began)
    except ClusterError:
        raise
    except Exception as error:
        cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        return Outcome(scene, (), " ".join(cause.splitlines()), time.perf_counter() - began)


def scene_by_scene(coordinator: "Coordinator", job: Job, scenes: Sequence[str], on_scene: OnScene) -> None:
    """Workers read and decode the scenes. Once one lacks a file of the driver's, the driver sends the files' bytes."""
    unseen: list[str] = []

    def pack(names: Sequence[str], index: int) -> _Parcel:
        return _pack(names[index], with_content=bool(unseen))

    def unpack(names: Sequence[str], index: int, result: Outcome | Crash | None) -> None:
        if result is None:
            unseen.append(names[index])
        elif isinstance(result, Crash):
            on_scene(Outcome(names[index], error=f"{names[index]}: it {result.message}"))
        else:
            on_scene(result)

    for names in (scenes, unseen):
        coordinator.map(job, len(names), partial(pack, names), partial(unpack, names), first_batch=1)


def scene_job(finder: Finds, query: Query) -> Job:
    return Job(_scene_searcher, finder, (query,))


class _Parcel(NamedTuple):
    name: str
    path: str  # a worker has another current directory
    stamp: tuple[int, ...] | None = None  # another node may have another file at that path
    content: bytes | InputError | None = None

    @property
    def nbytes(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else 0


def _pack(name: str, with_content: bool) -> _Parcel:
    if is_remote(name):
        return _Parcel(name, name)
    path = str(Path(name).absolute())
    if not with_content and (stamp := _stamp(path)):
        return _Parcel(name, path, stamp)
    try:
        return _Parcel(name, name, content=read_bytes(name))
    except InputError as error:
        return _Parcel(name, name, content=error)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _scene_searcher(finder: Finds, query: Query) -> Callable[[_Parcel], Outcome | None]:
    def search(parcel: _Parcel) -> Outcome | None:
        """None if the driver's file is not here."""
        if parcel.stamp and parcel.stamp != _stamp(parcel.path):
            return None
        return outcome_of(parcel.name, lambda: solve_here(finder.problem(_read(finder, parcel), query), threads=1))

    return search


def _read(finder: Finds, parcel: _Parcel) -> Any:
    if isinstance(parcel.content, InputError):
        raise parcel.content
    if parcel.content is None:
        return _read_as(finder, parcel.path, parcel.name)
    with tempfile.TemporaryDirectory() as folder:  # only the model family knows what kinds of file it reads
        copy = Path(folder, Path(parcel.name).name)
        copy.write_bytes(parcel.content)
        return _read_as(finder, str(copy), parcel.name)


def _read_as(finder: Finds, path: str, name: str) -> Any:
    try:
        return finder.read(path)
    except InputError as error:
        raise InputError(str(error).replace(path, name)) from None
