"""Local searches: SciPy's L-BFGS-B with forward differences, and its Nelder-Mead."""

import math
from contextlib import suppress

import numpy as np
from scipy.optimize import Bounds, minimize

from infocons_dist.arrays import Doubles
from infocons_dist.search.likelihood.function import Meter
from infocons_dist.search.likelihood.peaks import Peak, Status


def climb(meter: Meter, start: Peak, reach: float, step: float) -> Peak:
    """The peak above `start`. The first move is about `reach` long, so that it does not land on another hill."""
    ascent = _Ascent(meter, start, reach, step)
    if ascent.steepness:
        options = {"ftol": 0.0, "gtol": 0.0, "maxcor": min(10 + meter.size, 40)}
        with suppress(_Arrived):
            bounds = Bounds(0, 1 / ascent.unit)
            minimize(
                ascent.cost, start.place / ascent.unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
    return Peak(ascent.place, ascent.height, Status.CONVERGED if ascent.is_stationary() else Status.STALLED)


def climb_by_simplex(meter: Meter, peak: Peak, step: float) -> Peak:
    """The peak above a stalled one. A simplex can collapse, so a fresh one goes on until it stays where it is."""
    side = max(1e-4, 10 * step)
    while True:
        start = peak.place
        simplex = np.vstack([start, start + np.diag(np.where(start < 0.5, side, -side))])
        options = {"initial_simplex": simplex, "xatol": step, "fatol": math.inf}
        minimize(lambda place: -meter.height(place), start, method="Nelder-Mead", bounds=Bounds(0, 1), options=options)
        peak = Peak(meter.best_place, meter.best_height, Status.CONVERGED)
        if np.abs(peak.place - start).max() < side:
            return peak


class _Arrived(Exception):
    pass


class _Ascent:
    """The highest place so far with its gradient, and the function in units in which the first move has length 1."""

    def __init__(self, meter: Meter, start: Peak, reach: float, step: float) -> None:
        self._meter, self._step, self._axes = meter, step, np.eye(meter.size)
        self.unit = 2.0 ** round(math.log2(max(reach, 100 * step)))  # a power of two keeps the bounds exact
        self._move_to(start.place, start.height)
        self.steepness = math.hypot(*self._free_gradient())
        self._has_begun = False

    def cost(self, scaled: Doubles) -> tuple[float, Doubles]:
        height, gradient = (
            self._try(np.clip(scaled * self.unit, 0, 1)) if self._has_begun else (self.height, self._gradient)
        )
        self._has_begun = True
        if abs(height) > 1e100 * self.steepness:  # far up from a very flat tail
            raise _Arrived
        return -height / self.steepness / self.unit, gradient / -self.steepness

    def is_stationary(self) -> bool:
        """Whether the function falls away as a parabola does, or rises only out of the box. At a kink it is linear."""
        gradient = self._free_gradient()
        if not self._is_surrounded or not gradient.any():
            return self._is_surrounded and bool(self._gradient.all())
        move = np.clip(self.place + 100 * self._step * (gradient / math.hypot(*gradient)), 0, 1)
        return bool(5 * gradient @ (move - self.place) < self.height - self._meter.height(move) < math.inf)

    def _try(self, place: Doubles) -> tuple[float, Doubles]:
        move = place - self.place
        if not np.abs(move).max() > self._step:
            raise _Arrived
        if (height := self._meter.height(place)) > self.height:
            self._move_to(place, height)
            return height, self._gradient
        # The line search will step back, for which a parabola's slope serves and costs nothing. The drop is kept
        # finite, so that an impossible place only shortens the move.
        promised = float(self._gradient @ move)
        drop = min(self.height - height, 10 * abs(promised))
        return self.height - drop, move * ((-2 * drop - promised) / (move @ move))

    def _move_to(self, place: Doubles, height: float) -> None:
        steps = np.where(place + self._step > 1, -self._step, self._step)
        rises = self._meter.heights(place + self._axes * steps) - height
        self._is_surrounded = -math.inf not in rises
        if not self._is_surrounded:
            rises[rises == -math.inf] = 0
        self.place, self.height, self._gradient = place, height, np.clip(rises, -1e100, 1e100) / steps

    def _free_gradient(self) -> Doubles:
        return np.where(np.where(self._gradient > 0, self.place < 1, self.place > 0), self._gradient, 0)
