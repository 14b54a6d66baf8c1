"""Many scenes: which are still to do, how each reaches a worker, and what becomes of it."""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from infocons_dist.distributed.feed import Feed
from infocons_dist.distributed.progress import showing_progress
from infocons_dist.distributed.runtime.jobs import ClusterError, Crash, FinderLike, Job, own_version
from infocons_dist.errors import InputError
from infocons_dist.files.containers.reading import close_containers
from infocons_dist.files.dataset import Outcome, Row, match_columns, rows_of
from infocons_dist.files.locations import Location
from infocons_dist.files.planning import planned
from infocons_dist.files.scene_refs import SceneRef, Source, distinct, query_for
from infocons_dist.search.match import Match, Query
from infocons_dist.search.threads import solve_here
from infocons_dist.stopping import Unfinished, check_signals, stopping_on_signals

if TYPE_CHECKING:
    from infocons_dist.distributed.runtime.coordinator import Coordinator
    from infocons_dist.files.run import Run

OnScene = Callable[[Outcome], object]
# Searches the scenes, and reports each one's outcome.
Search = Callable[[FinderLike, Query, Feed, OnScene], None]
# Searches a scene, opened, for a query. It adds to the set the vector width of each other process that took part.
Find = Callable[[Query, Any, set[int]], Sequence[Match]]
# The file of a picture: from the finder, the opened scene, its matches and its camera.
Draw = Callable[[Any, Any, Sequence[Any], Any], bytes]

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
        self._given = distinct(finder.files_in(scenes) if isinstance(scenes, str | os.PathLike) else scenes)
        self._run: Run | None = None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(stopping_on_signals())
            if self._out is not None:
                from infocons_dist.files.run import Run

                settings = self._finder.description | self._query.description
                self._run = stack.enter_context(Run(self._out, settings, match_columns(self._finder.pose_fields)))
            stack.callback(close_containers)
            self.agenda = self._run.resume(self._given, self._retry_failed) if self._run else planned(self._given)[0]
            self.to_do = Feed(stack.enter_context(closing(self.agenda.spans())), self.agenda.count_to_do())
            skipped, failed = self.agenda.counts_done()
            self.summary = Summary(skipped=skipped, failed_before=failed)
            self._open = stack.pop_all()
        return self

    def __exit__(self, *failure: Any) -> None:
        self._open.__exit__(*failure)

    def run(self, search: Search, on_scene: OnScene | None, progress: bool) -> Summary:
        """The counts after searching the scenes to do. The dataset is closed on the way out, whatever happens."""
        try:
            with self._open as stack:
                is_shown = progress and not self.to_do.has_fewer_than(1)
                advance = stack.enter_context(showing_progress(lambda: self.to_do.total)) if is_shown else None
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


def outcome_of(
    finder: FinderLike, query: Query, scene: SceneRef, find: Find, draw: Draw | None, patience: float | None = None
) -> Outcome:
    """The matches that `find` returns, or its error as one line, so that a sweep can go on with other scenes."""
    began, widths = time.perf_counter(), {finder.vector_width}
    matches: Sequence[Match] = ()
    cause = None
    try:
        scene = scene.loaded(patience)
        matches = find(query_for(scene, query), content := scene.open(), widths)
    except ClusterError, Unfinished:
        raise
    except Exception as error:
        cause = cause_of(error)
    outcome = Outcome(scene.name, matches, cause, time.perf_counter() - began, _origin(scene.source, widths))
    if draw is None or cause is not None:
        return outcome
    return replace(outcome, overlay=overlay_of(finder, scene, matches, draw, content))


def overlay_of(
    finder: FinderLike, scene: SceneRef, marks: Sequence[Any], draw: Draw, content: Any = None
) -> bytes | InputError:
    """The scene's picture, or why there is none. That must not cost the scene its results."""
    try:
        return draw(finder, scene.open() if content is None else content, marks, scene.camera)
    except Unfinished:
        raise
    except Exception as error:
        return InputError(f"the overlay of {scene.name} cannot be drawn: {cause_of(error)}")


def cause_of(error: Exception) -> str:
    """The error as one line."""
    if isinstance(error, MemoryError):
        return "there is too little memory to search it"
    return " ".join((str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}").splitlines())


def _origin(source: Source, vector_widths: Iterable[int]) -> Row:
    widths = " ".join(map(str, sorted(vector_widths)))
    return source._asdict() | {"version": own_version(), "vector_width": widths or None}


def search_on_workers(
    coordinator: "Coordinator", finder: FinderLike, query: Query, scenes: Feed, on_scene: OnScene, draw: Draw | None
) -> None:
    """Searches each scene on one worker, which reads and decodes it."""

    def take(scene: SceneRef, result: Outcome | Crash) -> None:
        if isinstance(result, Crash):
            result = Outcome(
                scene.name, error=f"{scene.name}: it {result.message}", origin=_origin(scene.listed_source, ())
            )
        on_scene(result)

    _scene_by_scene(coordinator, Job(_searcher, finder, (query, draw)), scenes, take)


def draw_on_workers(
    coordinator: "Coordinator",
    finder: FinderLike,
    scenes: Feed,
    marks_of: Callable[[SceneRef], Sequence[Any]],
    draw: Draw,
    on_overlay: Callable[[SceneRef, bytes | InputError], object],
) -> None:
    """Draws each scene on one worker, with marks that are known already."""

    def take(scene: SceneRef, result: bytes | InputError | Crash) -> None:
        on_overlay(scene, InputError(f"drawing {scene.name} {result.message}") if isinstance(result, Crash) else result)

    _scene_by_scene(coordinator, Job(_drawer, finder, (draw,)), scenes, take, marks_of)


class _Item(NamedTuple):
    scene: SceneRef
    marks: Sequence[Any]

    @property
    def nbytes(self) -> int:
        return self.scene.nbytes

    @property
    def may_seek(self) -> bool:
        return self.scene.skip_seconds > 0


def _scene_by_scene(
    coordinator: "Coordinator",
    job: Job,
    spans: Iterable[Sequence[SceneRef]],
    on_result: Callable[[SceneRef, Any], None],
    marks_of: Callable[[SceneRef], Sequence[Any]] = lambda _: (),
) -> None:
    """Has a worker do each scene. Only those that are queued or in flight are kept.

    What a worker could not read, the driver sends at the end. Once a worker lacks a local file of the driver's, the
    driver sends the bytes of every further one at once.
    """
    queued: dict[int, SceneRef] = {}
    unread: dict[int, SceneRef] = {}
    indices, lacks_files = count(), False

    def more() -> Iterator[tuple[int, bool, float]]:
        for span in spans:
            queued.update((next(indices), scene) for scene in span)
            yield len(span), span[0].is_read_in_order and not lacks_files, span[0].skip_seconds

    def item_at(index: int) -> _Item:
        return _Item(queued[index].for_worker(lacks_files), marks_of(queued[index]))

    def take(index: int, result: Any) -> None:
        nonlocal lacks_files
        scene = queued.pop(index)
        if not (result is None or isinstance(result, Unfinished)):
            on_result(scene, result)
            return
        unread[index] = scene
        if result is None:
            lacks_files = True
        else:
            scene.loaded()  # no further scene is handed out until the store is back

    coordinator.map(job, 0, item_at, take, first_batch=1, more=more())
    rest = [unread[index] for index in sorted(unread)]

    def sent_at(index: int) -> _Item:
        return _Item(rest[index].with_content(), marks_of(rest[index]))

    coordinator.map(job, len(rest), sent_at, lambda index, result: on_result(rest[index], result), 1)


def _searcher(finder: FinderLike, query: Query, draw: Draw | None) -> Callable[[_Item], Any]:
    def find(query: Query, scene: Any, _: set[int]) -> list[Match]:
        return solve_here(finder.problem(finder.read(scene), query), threads=1)

    return _if_readable(lambda item: outcome_of(finder, query, item.scene, find, draw, WORKER_PATIENCE))


def _drawer(finder: FinderLike, draw: Draw) -> Callable[[_Item], Any]:
    return _if_readable(lambda item: overlay_of(finder, item.scene.loaded(WORKER_PATIENCE), item.marks, draw))


def _if_readable(work: Callable[[_Item], Any]) -> Callable[[_Item], Any]:
    """The same work, which returns None if this worker lacks the local file, and `Unfinished` if its store fails."""

    def run(item: _Item) -> Any:
        try:
            return work(item) if item.scene.is_readable_here else None
        except Unfinished as error:
            return error

    return run
