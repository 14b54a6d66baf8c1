"""A speed-up measurement as figures, Parquet and a plot."""

from collections.abc import Iterable, Sequence
from statistics import median
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from infocons_dist.distributed.speedup.measure import Measurement, Trial
from infocons_dist.report.figures import new_figure

FORMAT_VERSION = 1
# Hornegger, Paulus and Niemann, Table 1: pose estimation on 2 to 6 processors.
TABLE_1 = {2: 1.7, 3: 2.8, 4: 3.5, 5: 3.9, 6: 4.2}


class Spread(NamedTuple):
    median: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Iterable[float]) -> "Spread":
        ordered = sorted(values)
        return cls(median(ordered), ordered[0], ordered[-1])


class Line(NamedTuple):
    """The repeats at one count. Each ratio is formed within a repeat."""

    workers: int
    seconds: Spread
    speedup: Spread
    efficiency: Spread
    busy: float
    serial_fraction: float | None
    ceiling: Spread | None
    share_of_ceiling: Spread | None


def summarize(trials: Sequence[Trial]) -> list[Line]:
    counts = sorted({trial.workers for trial in trials})
    return [_line(count, [trial for trial in trials if trial.workers == count]) for count in counts]


def _line(workers: int, trials: Sequence[Trial]) -> Line:
    speedup = Spread.of(trial.alone / trial.seconds for trial in trials)
    beside = [(trial, trial.together / workers) for trial in trials if trial.together is not None]
    return Line(
        workers,
        Spread.of(trial.seconds for trial in trials),
        speedup,
        Spread.of(value / workers for value in speedup),
        median(trial.busy for trial in trials),
        serial_fraction(speedup.median, workers),
        Spread.of(trial.alone / best for trial, best in beside) if beside else None,
        Spread.of(best / trial.seconds for trial, best in beside) if beside else None,
    )


def serial_fraction(speedup: float, workers: int) -> float | None:
    """Karp and Flatt's f, for which Amdahl's law, 1 / (f + (1 - f) / workers), gives this speed-up."""
    return (1 / speedup - 1 / workers) / (1 - 1 / workers) if workers > 1 else None


def title_of(measurement: Measurement) -> str:
    job = "one search" if measurement.scenes == 1 else f"a sweep of {measurement.scenes:,} scenes"
    return f"REPLAY of {job}, on actors that only wait" if measurement.is_replay else f"Speed-up of {job}"


def as_parquet(measurement: Measurement) -> bytes:
    """The content of a Parquet file with one row for each trial."""
    rows = []
    for trial in measurement.trials:
        figures = _line(trial.workers, [trial])._asdict()
        row = {name: value.median if isinstance(value, Spread) else value for name, value in figures.items()}
        row |= {"one_process_seconds": trial.alone, "table_1": TABLE_1.get(trial.workers)}
        row |= {"startup_seconds": measurement.startup, "first_run_seconds": measurement.first_run}
        row |= {"scenes": measurement.scenes, "replay": measurement.is_replay, "same_matches": measurement.same_matches}
        rows.append(row)
    kinds = dict.fromkeys(rows[0], "double") | {"workers": "int32", "scenes": "int64"}
    schema = pa.schema(kinds | {"replay": "bool", "same_matches": "bool"}, {"format_version": str(FORMAT_VERSION)})
    buffer = pa.BufferOutputStream()
    pq.write_table(pa.Table.from_pylist(rows, schema), buffer)
    return bytes(buffer.getvalue())


def plot_speedup(measurement: Measurement) -> Figure:
    lines = summarize(measurement.trials)
    figure = new_figure(7, 5)
    axes = figure.subplots()
    most = max(lines[-1].workers, *TABLE_1)
    axes.plot([1, most], [1, most], color="grey", linestyle=":", label="ideal")
    axes.plot(list(TABLE_1), list(TABLE_1.values()), "s--", color="black", label="Hornegger et al., Table 1")
    curves = {
        "independent processes": [(line.workers, line.ceiling) for line in lines if line.ceiling],
        "replay" if measurement.is_replay else "Ray actors": [(line.workers, line.speedup) for line in lines],
    }
    for label, points in curves.items():
        if points:
            middle, low, high = zip(*(spread for _, spread in points), strict=True)
            counts = [count for count, _ in points]
            (curve,) = axes.plot(counts, middle, "o-", label=label)
            axes.vlines(counts, low, high, color=curve.get_color())
    axes.set(title=title_of(measurement), xlabel="workers", ylabel="speed-up over one process", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left")
    return figure
