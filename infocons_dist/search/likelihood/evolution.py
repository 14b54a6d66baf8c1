"""Searches without gradients: the CMA-ES of the `cmaes` package, in the unit cube."""

import math
from collections.abc import Iterator
from statistics import median_low

import numpy as np
from cmaes import CMA

from infocons_dist.arrays import Doubles
from infocons_dist.search.likelihood.function import Meter
from infocons_dist.search.likelihood.noise import Noise
from infocons_dist.search.likelihood.peaks import Peak, Status

_MARGIN = 0.05
_HOPELESS = 30  # a generation's heights span this much less than they lack


def usual_population(size: int) -> int:
    return 4 + int(3 * math.log(max(size, 2)))


def evolve(
    meter: Meter, start: Doubles, spread: float, population: int, record: float, rng: np.random.Generator
) -> Peak:
    """The best of a run's last generation. A run ends early when it contracts far below the height `record`."""
    for places, heights in _generations(meter, start, spread, population, 1e-6, rng):
        best, span = Peak(places[0], float(heights[0])), float(heights[0]) - float(heights[-1])
        if _HOPELESS * span < record - best.height:
            break
    return best


def refine(meter: Meter, peak: Peak, goal: Status, noise: Noise, rng: np.random.Generator) -> Peak:
    """The peak after small runs from it, with the status `goal`. On a plateau they widen until they reach its edge."""
    spread = min(noise.step * (100 if peak.status else 10_000), 1e-3)
    population, precision = usual_population(meter.size), 1e-12 if goal == Status.REFINED else 1e-7
    while True:
        tops = [heights[0] for _, heights in _generations(meter, peak.place, spread, population, precision, rng)]
        if (gain := meter.best_height - peak.height) > 0:
            peak = Peak(meter.best_place, meter.best_height)
        tolerance = noise.tolerance(peak.height)
        if len(tops) == 1 and precision < spread < 0.1:
            spread *= 4
        elif goal == Status.CONVERGED or gain <= tolerance:
            return Peak(peak.place, peak.height, goal)
        elif tops[-1] < peak.height - gain / 100:  # the run crossed a higher hill than it ended on
            spread /= 30


def _generations(
    meter: Meter, start: Doubles, spread: float, population: int, precision: float, rng: np.random.Generator
) -> Iterator[tuple[Doubles, Doubles]]:
    """The places and heights of each generation, highest first, until they are level, coincide or stop rising."""
    strategy = CMA(_unfolded(start), spread, seed=int(rng.integers(2**32)), population_size=population)
    medians = []
    while True:
        points = np.array([strategy.ask() for _ in range(population)])
        places = _folded(points)
        heights = meter.heights(places)
        # Of impossible places, those nearer the start count as better: that leads back into the support.
        order = np.lexsort((np.square(places - start).sum(axis=1), -heights))
        yield places[order], heights[order]
        best, median, low = heights[order[[0, population // 2, population * 3 // 4]]].tolist()
        medians.append(median)
        if best - low <= 1e-14 * abs(best) or _is_stagnant(medians, 20 + 30 * meter.size // population):
            return
        if not precision < np.abs(points - strategy.mean).max() < 1e3:
            return
        try:
            with np.errstate(divide="raise", over="raise", invalid="raise"):
                strategy.tell(list(zip(points[order], range(population), strict=True)))
        except FloatingPointError:  # on a very sharp ridge the covariance becomes singular
            return


def _is_stagnant(medians: list[float], least_span: int) -> bool:
    """Whether the last generations are no higher than those some time before."""
    span = max(least_span, len(medians) // 5)
    return len(medians) >= 4 * span and median_low(medians[-span:]) <= median_low(medians[-3 * span : -2 * span])


def _folded(points: Doubles) -> Doubles:
    """The points mirrored into the cube. The fold is a parabola, so a maximum on a bound is a smooth one."""
    if points.min() > _MARGIN and points.max() < 1 - _MARGIN:
        return points
    width = 1 + 2 * _MARGIN
    inside = width - np.abs((points + _MARGIN) % (2 * width) - width)
    near_low, near_high = inside**2 / (4 * _MARGIN), 1 - (width - inside) ** 2 / (4 * _MARGIN)
    return np.where(inside < 2 * _MARGIN, near_low, np.where(inside > 1, near_high, inside - _MARGIN))


def _unfolded(place: Doubles) -> Doubles:
    near_low, near_high = 2 * np.sqrt(_MARGIN * place) - _MARGIN, 1 + _MARGIN - 2 * np.sqrt(_MARGIN * (1 - place))
    return np.where(place < _MARGIN, near_low, np.where(place > 1 - _MARGIN, near_high, place))
