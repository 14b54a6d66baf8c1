"""A user's own log likelihood over a box, as a problem in three stages: climb, refine, separate.

All geometry is in the unit cube of the free parameters, so that their units do not matter.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from infocons_dist.errors import InputError
from infocons_dist.search.problem import RunStage

Vector = NDArray[np.float64]
LogLikelihood = Callable[[Vector], float]
ParameterBounds = Sequence[tuple[float, float]] | Mapping[str, tuple[float, float]]

_SAMPLES = 16  # a cell starts from the best of them
_MAX_STEPS = 200
_NEAR = 1e-5
_NEIGHBOURS = 4
_LEVEL = 1e-12  # a relative drop below this is rounding
# Where to look for a valley: densely near the start, since a small hill may stand on a large one's flank.
_WAY = (0.5, 0.25, 0.75, 0.125, 0.375, 0.625, 0.875, *(2.0**-power for power in range(4, 11)))


@dataclass(frozen=True, eq=False)
class Maximum:
    x: Vector
    log_likelihood: float


class _Peak(NamedTuple):
    place: Vector
    height: float


class _Cell(NamedTuple):
    number: int
    low: Vector
    high: Vector


class _Refine(NamedTuple):
    peak: _Peak


class _Separate(NamedTuple):
    peak: _Peak
    higher: list[_Peak]


_Task = _Cell | _Refine | _Separate


class LikelihoodProblem:
    def __init__(self, log_likelihood: LogLikelihood, bounds: ParameterBounds, cells: int) -> None:
        if not callable(log_likelihood):
            raise InputError(f"log_likelihood must be a function, not {type(log_likelihood).__name__}")
        if not (isinstance(cells, int | np.integer) and cells >= 1):
            raise InputError(f"cells must be a whole number of at least 1, not {cells}")
        self.log_likelihood = log_likelihood
        self.cells = int(cells)
        self.names, self.low, self.high = _read_bounds(bounds)
        self._free = np.flatnonzero(self.low < self.high)

    def search(self, run_stage: RunStage) -> list[Maximum]:
        corners = _partition(np.zeros(len(self._free)), np.ones(len(self._free)), self.cells)
        peaks = _distinct(run_stage("climb", [_Cell(number, low, high) for number, (low, high) in enumerate(corners)]))
        if not peaks:
            raise InputError(f"log_likelihood is not finite at any of {self.cells * _SAMPLES} points within the bounds")
        peaks = _distinct(run_stage("refine", [_Refine(peak) for peak in peaks]))
        tests = [_Separate(peak, _nearest(peak, peaks[:rank])) for rank, peak in enumerate(peaks)]
        return [Maximum(self._parameters(peak.place), peak.height) for peak in _distinct(run_stage("separate", tests))]

    def run(self, task: _Task) -> _Peak | None:
        if isinstance(task, _Cell):
            return self._climb(task)
        if isinstance(task, _Refine):
            return self._refine(task.peak)
        return task.peak if all(self._has_valley(task.peak, other) for other in task.higher) else None

    @property
    def description(self) -> dict[str, Any]:
        """The problem as JSON data. A function cannot be hashed, so its values at fixed points identify it."""
        places = np.random.default_rng(0).random((8, len(self._free)))
        values = [f"{self._height(place):.12g}" for place in places]
        bounds = dict(zip(self.names, np.column_stack([self.low, self.high]).tolist(), strict=True))
        return {"kind": "likelihood", "bounds": bounds, "cells": self.cells, "log_likelihood values": values}

    def agrees_with(self, maximum: Maximum) -> bool:
        return math.isclose(self._value(maximum.x.copy()), maximum.log_likelihood, rel_tol=1e-9, abs_tol=1e-9)

    def _parameters(self, place: Vector) -> Vector:
        x = self.low.copy()
        x[self._free] += place * (self.high - self.low)[self._free]
        return np.clip(x, self.low, self.high)

    def _height(self, place: Vector) -> float:
        return self._value(self._parameters(place))

    def _value(self, x: Vector) -> float:
        value = self.log_likelihood(x)
        if np.size(value) != 1 or np.asarray(value).dtype.kind not in "fiu":
            raise InputError(f"log_likelihood must return one real number, not {' '.join(repr(value).split()):.60}")
        if (height := float(np.asarray(value).item())) == math.inf:
            raise InputError(f"log_likelihood is infinite at {x.tolist()}; narrow the bounds")
        return -math.inf if math.isnan(height) else height

    def _climb(self, cell: _Cell) -> _Peak | None:
        """The peak that L-BFGS-B reaches in a cell-sized window, which moves on while the result is on its wall.

        Without the window, the first step is as long as the gradient and often lands on another hill.
        """
        places = np.random.default_rng(cell.number).uniform(cell.low, cell.high, (_SAMPLES, len(cell.low)))
        peak = max((_Peak(place, self._height(place)) for place in places), key=lambda peak: peak.height)
        if peak.height == -math.inf:
            return None
        low, high, reach = cell.low, cell.high, (cell.high - cell.low) / 2
        for _ in range(_MAX_STEPS):
            peak = self._ascend(peak, "L-BFGS-B", Bounds(low, high), {"ftol": 1e-13, "gtol": 0.0})
            if not np.any(((peak.place <= low) & (low > 0)) | ((peak.place >= high) & (high < 1))):
                break
            low, high = np.maximum(peak.place - reach, 0), np.minimum(peak.place + reach, 1)
        return peak

    def _refine(self, peak: _Peak) -> _Peak:
        """The peak refined by Nelder-Mead, which needs no gradient, so works at kinks and at a support's edge."""
        size = len(peak.place)
        for step in (1e-3, 1e-5):  # a simplex can collapse; a fresh one goes on from there
            simplex = np.vstack([peak.place, peak.place + np.diag(np.where(peak.place < 0.5, step, -step))])
            options = {"initial_simplex": simplex, "xatol": 1e-10, "fatol": math.inf, "adaptive": size > 2}
            peak = self._ascend(peak, "Nelder-Mead", Bounds(0, 1), options)
        return peak

    def _ascend(self, start: _Peak, method: str, bounds: Bounds, options: dict[str, Any]) -> _Peak:
        cost = partial(self._cost, impossible=-start.height + abs(start.height) + 1)
        place = minimize(cost, start.place, method=method, bounds=bounds, options=options).x
        end = _Peak(place, self._height(place))
        return end if end.height >= start.height else start

    def _cost(self, place: Vector, impossible: float) -> float:
        """The value to minimise. It is finite everywhere, because line searches and differences fail on infinity."""
        height = self._height(place)
        return impossible if height == -math.inf else -height

    def _has_valley(self, peak: _Peak, higher: _Peak) -> bool:
        """Whether the function dips between the two. If not, `peak` is a stalled search or part of a plateau."""
        floor = peak.height - _LEVEL * (1 + abs(peak.height))
        return any(self._height(peak.place + share * (higher.place - peak.place)) < floor for share in _WAY)


def _read_bounds(bounds: ParameterBounds) -> tuple[tuple[str, ...], Vector, Vector]:
    try:
        pairs = bounds.values() if isinstance(bounds, Mapping) else bounds
        low, high = np.array([(float(lowest), float(highest)) for lowest, highest in pairs]).T
    except (TypeError, ValueError):
        raise InputError("bounds must hold one (low, high) pair for each parameter") from None
    names = tuple(map(str, bounds)) if isinstance(bounds, Mapping) else tuple(f"x{axis}" for axis in range(len(low)))
    for name, lowest, highest in zip(names, low.tolist(), high.tolist(), strict=True):
        if not 0 <= highest - lowest < math.inf:
            raise InputError(f"the bounds of {name} must be finite and in order, not ({lowest:g}, {highest:g})")
    if np.all(low == high):
        raise InputError("the bounds fix every parameter, so there is nothing to search")
    return names, low, high


def _partition(low: Vector, high: Vector, count: int) -> list[tuple[Vector, Vector]]:
    """`count` boxes of equal volume, made by cutting the longest side again and again."""
    if count == 1:
        return [(low, high)]
    half = count // 2
    is_cut = np.arange(len(low)) == np.argmax(high - low)
    cut = low + (high - low) * half / count
    return _partition(low, np.where(is_cut, cut, high), half) + _partition(
        np.where(is_cut, cut, low), high, count - half
    )


def _distinct(results: Sequence[_Peak | None]) -> list[_Peak]:
    """The peaks, highest first, without those that coincide with a higher one."""
    peaks = sorted((peak for peak in results if peak is not None), key=lambda peak: -peak.height)
    places = np.array([peak.place for peak in peaks])
    return [peak for rank, peak in enumerate(peaks) if np.all(np.abs(places[:rank] - peak.place).max(axis=1) > _NEAR)]


def _nearest(peak: _Peak, others: list[_Peak]) -> list[_Peak]:
    distances = np.linalg.norm(
        np.reshape([other.place for other in others], (-1, len(peak.place))) - peak.place, axis=1
    )
    return [others[index] for index in np.argsort(distances, kind="stable")[:_NEIGHBOURS]]
