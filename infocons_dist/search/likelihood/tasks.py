"""What one worker does at a time. Each task has its own seed and its own allowance of evaluations."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from infocons_dist.arrays import Doubles
from infocons_dist.search.likelihood import evolution, jumps
from infocons_dist.search.likelihood.climb import climb, climb_by_simplex
from infocons_dist.search.likelihood.function import Function, Meter, Spent
from infocons_dist.search.likelihood.noise import MOST_EVALUATIONS, Noise, measure_noise
from infocons_dist.search.likelihood.peaks import WAY, Peak, Status, distinct, has_valley

CLIMB_STEPS = 120


class Work(Protocol):
    def wanted(self, size: int) -> int:
        """The most evaluations that it should get, for so many parameters."""

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Any]:
        """Its findings, one by one, so that they are kept when the evaluations run out."""


class Task(NamedTuple):
    work: Work
    allowance: int
    noise: Noise
    seed: tuple[int, ...]


class Result(NamedTuple):
    findings: list[Any]
    evaluations: int
    unfinished: Peak | None  # the best place, if the evaluations ran out and some place was possible


def run_task(function: Function, task: Task) -> Result:
    meter, findings, unfinished = Meter(function, task.allowance), list[Any](), None
    try:
        for finding in task.work.run(meter, task.noise, np.random.default_rng(task.seed)):
            findings.append(finding)
    except Spent:
        unfinished = Peak(meter.best_place, meter.best_height) if meter.best_height > -math.inf else None
    return Result(findings, task.allowance - meter.left, unfinished)


class Climb(NamedTuple):
    """Finds the peak above a start."""

    start: Peak
    reach: float

    def wanted(self, size: int) -> int:
        return CLIMB_STEPS * (size + 1)

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Peak]:
        try:
            peak = climb(meter, self.start, self.reach, noise.step)
        except Spent:
            peak = max(self.start, Peak(meter.best_place, meter.best_height), key=lambda peak: peak.height)
        has_arrived = peak.status or peak.height > self.start.height  # a start on a plateau shows nothing
        yield replace(peak, arrivals=self.start.arrivals if has_arrived else 0)


class Cell(NamedTuple):
    """Finds the `Climb` from the best of some points in a box, if any is possible."""

    low: Doubles
    high: Doubles
    samples: int
    is_blind: bool  # it was not placed by the known peaks

    def wanted(self, size: int) -> int:
        return self.samples

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Climb]:
        start = jumps.best_of(meter, rng.uniform(self.low, self.high, (self.samples, meter.size)))
        if start.height > -math.inf:
            yield Climb(replace(start, arrivals=int(self.is_blind)), float(np.mean(self.high - self.low)) / 16)


class MeasureNoise(NamedTuple):
    place: Doubles

    def wanted(self, size: int) -> int:
        return MOST_EVALUATIONS

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Noise]:
        if measured := measure_noise(meter, self.place, rng):
            yield measured


class Evolve(NamedTuple):
    """Finds a peak by one run of CMA-ES."""

    start: Doubles
    spread: float
    population: int
    record: float
    is_blind: bool

    def wanted(self, size: int) -> int:
        return self.population * (100 + 10 * size) + 600 * size

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Peak]:
        end = evolution.evolve(meter, self.start, self.spread, self.population, self.record, rng)
        if meter.best_height > end.height + noise.tolerance(meter.best_height):
            end = Peak(meter.best_place, meter.best_height)
        yield from _climbed(meter, end, noise, self.is_blind)


class Anneal(NamedTuple):
    start: Peak
    evaluations: int
    is_blind: bool

    def wanted(self, size: int) -> int:
        return self.evaluations + CLIMB_STEPS * (size + 1)

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Peak]:
        yield from _climbed(meter, jumps.anneal(meter, self.start, self.evaluations, rng), noise, self.is_blind)


class Scan(NamedTuple):
    """Finds ever higher peaks by scans along the axes."""

    start: Peak
    points: int
    is_blind: bool

    def wanted(self, size: int) -> int:
        return 2 * size * (self.points + jumps.SCAN_EXTRA) + CLIMB_STEPS * (size + 1)

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Peak]:
        peak = self.start
        while (other := jumps.scan_axes(meter, peak, self.points, rng)).height > peak.height + noise.tolerance(
            peak.height
        ):
            (peak,) = _climbed(meter, other, noise, self.is_blind)
            yield peak


class Resolve(NamedTuple):
    """Finds peaks on hills that are too narrow for a `Scan`."""

    start: Peak
    points: int

    def wanted(self, size: int) -> int:
        return self.points + size * (200 + CLIMB_STEPS * (size + 1))

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Peak]:
        for best in jumps.resolve_axes(meter, self.start, self.points, rng):
            if best.height > -math.inf:
                yield replace(climb(meter, best, 1e-5, noise.step), arrivals=0)


class Recombine(NamedTuple):
    """Finds peaks from the offspring of known ones, which they join."""

    ranked: list[Peak]
    floor: float  # of the peaks that tie for the best
    evaluations: int

    def wanted(self, size: int) -> int:
        return self.evaluations

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Peak]:
        ranked = self.ranked
        while True:
            start, distance = jumps.recombine(meter, ranked, self.floor, rng)
            if start.height > -math.inf:
                yield (peak := climb(meter, start, distance / 16, noise.step))
                ranked = distinct([*ranked, peak])
                if len(ranked) < 2:
                    return


class Refine(NamedTuple):
    peak: Peak
    goal: Status

    def wanted(self, size: int) -> int:
        return size * (1000 + 60 * size)

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[Peak]:
        if self.goal == Status.CONVERGED and meter.size <= 3:  # where a simplex takes a third of the evaluations
            yield climb_by_simplex(meter, self.peak, noise.step)
        else:
            yield evolution.refine(meter, self.peak, self.goal, noise, rng)


class Separate(NamedTuple):
    """Finds the first of the higher places from which no valley separates the peak, or None."""

    peak: Peak
    higher: dict[int, Doubles]  # by rank

    def wanted(self, size: int) -> int:
        return len(WAY) * len(self.higher)

    def run(self, meter: Meter, noise: Noise, rng: Generator) -> Iterator[int | None]:
        place, floor = self.peak.place, self.peak.height - noise.tolerance(self.peak.height)
        yield next((rank for rank, other in self.higher.items() if not has_valley(meter, place, other, floor)), None)


def _climbed(meter: Meter, start: Peak, noise: Noise, is_blind: bool) -> Iterator[Peak]:
    if start.height > -math.inf:
        yield replace(climb(meter, start, 1e-3, noise.step), arrivals=int(is_blind))
