"""`infocons find`: the main job."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from infocons_dist.cli import options
from infocons_dist.report.text import counted
from infocons_dist.stopping import Unfinished

if TYPE_CHECKING:
    from infocons_dist.distributed.cluster import Cluster
    from infocons_dist.distributed.feed import Feed
    from infocons_dist.distributed.sweep import Summary, Sweep
    from infocons_dist.files.scene_refs import SceneRef

log = logging.getLogger(__name__)

SOME_FAILED = 1
MIN_SCENES_FOR_RAY = 100  # below it, threads share the cells of each search


@options.taking_bounds
@options.taking_query
def find(
    bounds: options.Bounds,
    query_fields: dict[str, Any],
    sources: options.Scenes,
    models: Annotated[list[str], options.MODELS],
    workers: options.Workers = None,
    address: options.Address = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Write a Parquet dataset here, or resume it.")] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="On resuming, try failed scenes again.")] = False,
    as_json: options.AsJson = False,
    draw: Annotated[str | None, Option(metavar="DIR", help="Write each scene here with its matches drawn.")] = None,
    bop: Annotated[str | None, Option(metavar="FILE", help="Write solids' poses as a BOP results file.")] = None,
) -> None:
    """Find the models in the scenes."""
    from infocons_dist.cli import loading, near_misses
    from infocons_dist.cli.results import Results
    from infocons_dist.distributed.sweep import Sweep
    from infocons_dist.errors import InputError
    from infocons_dist.files.outputs import make_folder, make_parent
    from infocons_dist.files.scene_refs import distinct
    from infocons_dist.finder import Finder
    from infocons_dist.search.match import Query

    began = time.perf_counter()
    query = Query.of(**query_fields)
    if retry_failed and out is None:
        raise InputError("--retry-failed needs the --out of the run to resume")
    arguments = loading.finder_arguments(models, bounds | _camera_of_split(sources, bounds))
    if bop is not None and not arguments.space.has_rigid_poses:
        raise InputError(f"--bop is for solid models, and these are {arguments.space.kind}")
    scenes = distinct(loading.list_files_for(arguments.space, sources))
    if "camera" not in bounds and arguments.space.has_rigid_poses and arguments.space.view_count == 1:
        scenes = _with_cameras(scenes)
    finder = Finder(*arguments)
    for path, make in ((draw, make_folder), (bop, make_parent)):  # before the dataset is touched
        if path is not None:
            make(path)
    with Sweep(finder, query, scenes, out, retry_failed) as sweep:
        results = Results(finder, sweep.agenda, out, as_json, draw, bop)
        with _cluster_for(workers, address, sweep.to_do) as cluster, _unfinished_on_failure(sweep):
            summary = sweep.run(partial(cluster.search_each, draw=results.draw), results.add, progress=True)
        with _unfinished_on_failure(sweep):
            results.finish(summary.skipped, partial(_cluster_for, workers, address))
    if summary.done + summary.failed + summary.skipped <= near_misses.MAX_SCENES_IN_RUN:
        near_misses.explain(finder, query, results.without_matches())
    log.info("%s", _account(summary, time.perf_counter() - began, out))
    if summary.failed or summary.failed_before:
        raise typer.Exit(SOME_FAILED)


def _with_cameras(scenes: list["SceneRef"]) -> list["SceneRef"]:
    """The images of a BOP split with their cameras, and without the archive that it came in; other scenes as given."""
    from infocons_dist.bop import with_cameras
    from infocons_dist.files.containers.names import is_container

    split = list(with_cameras([scene.name for scene in scenes if not is_container(scene.name)]))
    if split and len(split) < len(scenes):
        log.info("Passed over %s beside the BOP split.", counted(len(scenes) - len(split), "container"))
    return split or scenes


def _camera_of_split(sources: list[str], bounds: options.Bounds) -> options.Bounds:
    """The bound that takes the place of --camera if the scenes are of a BOP split; otherwise none."""
    if "camera" in bounds or "distance" not in bounds:
        return {}
    from infocons_dist.bop import camera_of_split
    from infocons_dist.files.scenes import CONTAINERS, FEATURES, IMAGES, list_scenes

    files = list_scenes(sources[0], (IMAGES, CONTAINERS, FEATURES)).scenes
    camera = camera_of_split(min(files, key=CONTAINERS.has))
    return {"camera": camera} if camera else {}


@contextmanager
def _unfinished_on_failure(sweep: "Sweep") -> Iterator[None]:
    """Turns any error into `Unfinished`. Python would exit with 1, which says that all other scenes are done."""
    from infocons_dist.distributed.sweep import cause_of

    try:
        yield
    except Unfinished:
        raise
    except Exception as error:
        raise sweep.unfinished(cause_of(error)) from error


def _cluster_for(workers: int | None, address: str | None, scenes: "Feed") -> "Cluster":
    from infocons_dist.distributed.cluster import Cluster

    return Cluster(**_placement(workers, address, MIN_SCENES_FOR_RAY if scenes.total is None else scenes.total))


def _placement(workers: int | None, address: str | None, scenes: int) -> dict[str, Any]:
    return options.placement(workers, address, scenes < MIN_SCENES_FOR_RAY) if scenes else {"workers": 0}


def _account(summary: "Summary", seconds: float, out: str | None) -> str:
    parts = [f"{counted(summary.matches, 'match')} in {counted(summary.done, 'scene')}, {seconds:.1f} s."]
    if summary.failed:
        parts.append(f"{counted(summary.failed, 'scene')} failed.")
    if summary.skipped:
        parts.append(f"{counted(summary.skipped, 'scene')} done earlier.")
    if summary.failed_before:
        parts.append(f"Of those, {summary.failed_before:,} failed; --retry-failed tries them again.")
    return " ".join([*parts, f"Dataset: {out}"] if out else parts)
