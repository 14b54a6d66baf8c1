"""The user's function and bounds, checked, and evaluated within an allowance."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError

LogLikelihood = Callable[[Doubles], float]
ParameterBounds = Sequence[tuple[float, float]] | Mapping[str, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Maximum:
    x: Doubles
    log_likelihood: float


class Maxima(list[Maximum]):
    """The maxima, best first, with the evaluations that the search took and whether its best value had settled."""

    def __init__(self, maxima: Iterable[Maximum], evaluations: int, is_settled: bool) -> None:
        super().__init__(maxima)
        self.evaluations, self.is_settled = evaluations, is_settled


class Function:
    def __init__(self, log_likelihood: LogLikelihood, bounds: ParameterBounds) -> None:
        if not callable(log_likelihood):
            raise InputError(f"log_likelihood must be a function, not {type(log_likelihood).__name__}")
        self._log_likelihood = log_likelihood
        self.names, self.low, self.high = _read_bounds(bounds)
        self._span = self.high - self.low
        self.size = int(np.count_nonzero(self._span))
        self._axes = np.maximum(np.cumsum(self._span > 0) - 1, 0)  # any axis serves for a fixed parameter

    def parameters(self, places: Doubles) -> Doubles:
        return np.asarray(np.minimum(self.low + places.take(self._axes, axis=-1) * self._span, self.high))

    def heights(self, places: Doubles) -> Doubles:
        return np.array([self.value(x) for x in self.parameters(places)])

    def value(self, x: Doubles) -> float:
        """The log likelihood; -inf where the function gives NaN."""
        value = self._log_likelihood(x)
        if not isinstance(value, float):
            value = _as_number(value)
        if value == math.inf:
            raise InputError(f"log_likelihood is infinite at {x.tolist()}; narrow the bounds")
        return value if value == value else -math.inf


class Spent(Exception):
    """A task has used all its evaluations."""


class Meter:
    """Evaluates the function for one task, and raises `Spent` in place of the first evaluation too many."""

    def __init__(self, function: Function, allowance: int) -> None:
        self._function, self.left = function, allowance
        self.size = function.size
        self.best_place, self.best_height = np.zeros(self.size), -math.inf

    def heights(self, places: Doubles) -> Doubles:
        allowed = places[: self.left]
        self.left -= len(allowed)
        heights = self._function.heights(allowed)
        if len(allowed) and heights[best := heights.argmax()] > self.best_height:
            self.best_place, self.best_height = allowed[best].copy(), float(heights[best])
        if len(allowed) < len(places):
            raise Spent
        return heights

    def height(self, place: Doubles) -> float:
        if not self.left:
            raise Spent
        self.left -= 1
        height = float(self._function.value(self._function.parameters(place)))
        if height > self.best_height:
            self.best_place, self.best_height = place.copy(), height
        return height


def _as_number(value: Any) -> float:
    number = np.asarray(value)
    if number.size != 1 or number.dtype.kind not in "fiu":
        raise InputError(f"log_likelihood must return one real number, not {' '.join(repr(value).split()):.60}")
    return float(number.item())


def _read_bounds(bounds: ParameterBounds) -> tuple[tuple[str, ...], Doubles, Doubles]:
    try:
        pairs = bounds.values() if isinstance(bounds, Mapping) else bounds
        low, high = np.array([(float(lowest), float(highest)) for lowest, highest in pairs]).T
    except TypeError, ValueError:
        raise InputError("bounds must hold one (low, high) pair for each parameter") from None
    names = tuple(map(str, bounds)) if isinstance(bounds, Mapping) else tuple(f"x{axis}" for axis in range(len(low)))
    for name, lowest, highest in zip(names, low.tolist(), high.tolist(), strict=True):
        if not 0 <= highest - lowest < math.inf:
            raise InputError(f"the bounds of {name} must be finite and in order, not ({lowest:g}, {highest:g})")
    if np.all(low == high):
        raise InputError("the bounds fix every parameter, so there is nothing to search")
    return names, low, high
