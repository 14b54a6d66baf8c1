"""`infocons speedup`: how much faster a job runs on more workers."""

import logging
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from infocons_dist.cli import options
from infocons_dist.cli.terminal import number, print_table
from infocons_dist.errors import InputError

if TYPE_CHECKING:
    from infocons_dist.cli.samples import DrawnInputs
    from infocons_dist.distributed.speedup.measure import Measurement
    from infocons_dist.report.speedup import Spread

log = logging.getLogger(__name__)

MATCHES_DIFFER = 1
_SIZES = {"search": (8, 0.3, 100), "sweep": (64, 2, 1e6), "solid": (4, 1, 100)}  # default, least and most


@options.taking_bounds
def speedup(
    bounds: options.Bounds,
    sources: Annotated[
        list[str] | None,
        Argument(metavar="[SCENE]...", help="One scene is one search; more are a sweep.  [default: a built-in job]"),
    ] = None,
    models: Annotated[list[str] | None, Option("--model", metavar="PATH", help="As in find.")] = None,
    job: Annotated[
        Literal["search", "sweep", "solid"] | None,
        Option(help="The built-in job: signs in one scene or in many, or solids from points.  [default: search]"),
    ] = None,
    size: Annotated[
        float | None, Option(metavar="N", help="Its megapixels, scenes or classes.  [default: 8, 64, 4]")
    ] = None,
    workers: Annotated[
        str | None,
        Option(metavar="N,N,...", help="The counts to try.  [default: 1 to 6, then doubling, up to the cores]"),
    ] = None,
    repeats: Annotated[int, Option(metavar="N", min=1, help="Timings at each count.")] = 3,
    replay: Annotated[
        bool, Option("--replay", help="Time the job once; then actors only wait out those times, so need no cores.")
    ] = False,
    address: options.Address = None,
    out: Annotated[str, Option(metavar="DIR", help="Where speedup.parquet and speedup.png go.")] = ".",
) -> None:
    """Time one search or a sweep on several numbers of workers."""
    from tempfile import TemporaryDirectory

    from infocons_dist.cli import loading
    from infocons_dist.distributed.speedup.measure import measure, measure_replay
    from infocons_dist.distributed.speedup.workload import Workload
    from infocons_dist.files.outputs import make_folder
    from infocons_dist.finder import Finder
    from infocons_dist.search.match import Query

    if bool(sources) != bool(models):
        raise InputError("give both scenes and --model, or neither for a built-in job")
    if sources and (job or size is not None):
        raise InputError("--job and --size describe a built-in job; leave them out with your own scenes")
    counts = _counts(workers, needs_cores=not (replay or address))
    folder = make_folder(out)
    with TemporaryDirectory() as scratch:
        if not (sources and models):
            inputs = _draw_job(Path(scratch), job or "search", size)
            sources, models, bounds = [str(inputs.scenes)], [str(inputs.models)], inputs.bounds | bounds
        arguments = loading.finder_arguments(models, bounds)
        scenes = loading.list_scenes_for(arguments.space, sources)
        workload = Workload(Finder(*arguments), scenes, Query())
        measurement = (measure_replay if replay else measure)(workload, counts, repeats, address)
    _print(measurement)
    _write(measurement, folder)
    if measurement.same_matches is False:
        raise typer.Exit(MATCHES_DIFFER)


def _counts(listed: str | None, needs_cores: bool) -> list[int]:
    from infocons_dist.search.threads import thread_count

    cores = thread_count()
    if listed is None:
        most = cores if needs_cores else 32
        return sorted(
            {count for count in (*range(1, 7), *(2**power for power in range(3, 12))) if count < most} | {most}
        )
    words = listed.replace(",", " ").split()
    if not words or not all(word.isdecimal() and int(word) > 0 for word in words):
        raise InputError(f"--workers takes counts of at least 1, such as 1,2,4; not {listed!r}")
    counts = sorted(set(map(int, words)))
    if needs_cores and counts[-1] > cores:
        log.warning("%d workers will share %d cores; --replay shows what more cores would give", counts[-1], cores)
    return counts


def _draw_job(folder: Path, job: str, size: float | None) -> "DrawnInputs":
    from infocons_dist.cli import samples

    default, low, high = _SIZES[job]
    size = default if size is None else size
    if not low <= size <= high:
        raise InputError(f"--size must be from {low:g} to {high:,.0f} for this job, not {size:g}")
    log.info("Drawing the job.")
    if job == "solid":
        return samples.draw_clouds(folder, int(size))
    if job == "sweep":
        return samples.draw_signs(folder, range(int(size)), suffix=".jpg")
    return samples.draw_signs(folder, [0], round(math.sqrt(size * 1e6 * 3 / 4)), math.ceil(4 * size), ".jpg")


def _print(measurement: "Measurement") -> None:
    from infocons_dist.report.speedup import TABLE_1, Spread, summarize, title_of

    rows = [
        [
            line.workers,
            _spread(line.seconds, ".3f"),
            _spread(line.speedup, ".2f"),
            _spread(line.efficiency, ".0%"),
            number(line.busy, ".0%"),
            number(line.serial_fraction, "z.1%"),
            _spread(line.ceiling, ".2f"),
            _spread(line.share_of_ceiling, ".0%"),
            number(TABLE_1.get(line.workers)),
        ]
        for line in summarize(measurement.trials)
    ]
    print(f"{title_of(measurement)}: median (least-most) of {len(measurement.trials) // len(rows)}\n")
    headings = ["workers", "seconds", "speed-up", "efficiency", "busy", "serial", "ceiling", "of ceiling", "Table 1"]
    print_table(headings, rows, text_columns=0)
    print(f"\nOne process: {_spread(Spread.of(trial.alone for trial in measurement.trials), '.3f')} s.")
    print(f"Not in these times: start-up, {measurement.startup:.1f} s, and a first run, {measurement.first_run:.1f} s.")
    if measurement.same_matches is not None:
        print(f"The matches {'equal' if measurement.same_matches else 'DIFFER from'} those of one process.")


def _spread(spread: "Spread | None", form: str) -> str:
    return "-" if spread is None else f"{spread.median:{form}} ({spread.low:{form}}-{spread.high:{form}})"


def _write(measurement: "Measurement", folder: Path) -> None:
    from infocons_dist.files.outputs import write_new
    from infocons_dist.report.figures import save_figure
    from infocons_dist.report.speedup import as_parquet, plot_speedup

    name = "speedup-replay" if measurement.is_replay else "speedup"
    log.info("Timings: %s", write_new(folder / f"{name}.parquet", as_parquet(measurement)))
    log.info("Plot: %s", save_figure(plot_speedup(measurement), folder / f"{name}.png"))
