"""`infocons find`: the main job."""

import logging
import time
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from infocons_dist.cli import options
from infocons_dist.report.text import counted

if TYPE_CHECKING:
    from infocons_dist.distributed.sweep import Summary

log = logging.getLogger(__name__)

SOME_FAILED = 1
FEWEST_SCENES_FOR_RAY = 100  # starting it takes seconds, and threads share the cells of each search meanwhile


def find(
    sources: options.Scenes,
    models: options.Models,
    rotation: options.Rotation = None,
    scale: options.Scale = None,
    width: options.Width = None,
    stretch: options.Stretch = None,
    polarity: options.Polarity = None,
    max_matches: Annotated[int | None, Option(metavar="N", help="Report at most this many a scene.")] = None,
    false_alarms: Annotated[
        float, Option(metavar="F", help="False matches to expect in a scene; 'inf' reports the best whatever they are.")
    ] = 0.01,
    workers: Annotated[
        int | None,
        Option(
            metavar="N", min=0, help="Ray actors; 0 is this process.  [default: 0 for a small job, else one a core]"
        ),
    ] = None,
    address: Annotated[
        str | None, Option(metavar="A", help="A running Ray cluster: auto, HOST:PORT or ray://...")
    ] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Write a Parquet dataset here, or resume it.")] = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="On resuming, try failed scenes again.")] = False,
    as_json: options.AsJson = False,
    draw: Annotated[str | None, Option(metavar="DIR", help="Write each scene here with its matches drawn.")] = None,
) -> None:
    """Find the models in the scenes."""
    from infocons_dist.cli.results import Results
    from infocons_dist.distributed.cluster import Cluster
    from infocons_dist.search.errors import InputError
    from infocons_dist.search.match import Query

    began = time.perf_counter()
    Query(max_matches, false_alarms)  # refuses bad values before any work
    if retry_failed and out is None:
        raise InputError("--retry-failed needs the --out of the run to resume")
    scenes = _without_overlays(options.list_images(sources, "scenes"), draw)
    finder = options.load_finder(
        models, rotation=rotation, scale=scale, width=width, stretch=stretch, polarity=polarity
    )
    results = Results(finder, scenes, out, as_json, draw)
    earlier = results.done_earlier(retry_failed)
    with Cluster(**_placement(workers, address, len(scenes) - len(earlier))) as cluster:
        summary = cluster.sweep(finder, scenes, out, max_matches, false_alarms, retry_failed, results.add)
    results.finish(earlier)
    log.info("%s", _account(summary, time.perf_counter() - began, out))
    if summary.failed or summary.failed_before:
        raise typer.Exit(SOME_FAILED)


def _without_overlays(scenes: list[str], draw: str | None) -> list[str]:
    """The pictures of an earlier run may lie among the scenes."""
    if draw is None:
        return scenes
    from infocons_dist.report.overlay import is_overlay

    return [scene for scene in scenes if not is_overlay(scene, draw)] or scenes


def _placement(workers: int | None, address: str | None, scenes: int) -> dict[str, Any]:
    from infocons_dist.search.threads import thread_count

    is_small = scenes < FEWEST_SCENES_FOR_RAY or thread_count() == 1
    if not scenes or (workers is None and address is None and is_small):
        return {"workers": 0}
    return {"workers": workers, "address": address}


def _account(summary: "Summary", seconds: float, out: str | None) -> str:
    parts = [f"{counted(summary.matches, 'match')} in {counted(summary.done, 'scene')}, {seconds:.1f} s."]
    if summary.failed:
        parts.append(f"{counted(summary.failed, 'scene')} failed.")
    if summary.skipped:
        parts.append(f"{counted(summary.skipped, 'scene')} done earlier.")
    if summary.failed_before:
        parts.append(f"Of those, {summary.failed_before:,} failed; --retry-failed tries them again.")
    return " ".join([*parts, f"Dataset: {out}"] if out else parts)
