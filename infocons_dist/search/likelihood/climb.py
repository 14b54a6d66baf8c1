"""Local searches: SciPy's L-BFGS-B with forward differences, and its Nelder-Mead."""

import math

import numpy as np
from scipy.optimize import Bounds, minimize

from infocons_dist.arrays import Doubles
from infocons_dist.search.likelihood.function import Meter
from infocons_dist.search.likelihood.peaks import Peak, Status

_PATIENT_MOVES = 12  # a climb that needs more may be slowed by its parameters' scales
_UNEVEN = 30  # the ratio of the widths along two axes from which they are worth evening out


def climb(meter: Meter, start: Peak, reach: float, step: float) -> Peak:
    """The peak above `start`. The first move is about `reach` long, so that it does not land on another hill."""
    ascent = _Ascent(meter, start, step)
    units: Doubles | None = np.full(meter.size, max(reach, 100 * step))
    while units is not None:
        units = ascent.run(units)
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


class _Stop(Exception):
    """Ends a run of L-BFGS-B, with better units for another, if any."""

    def __init__(self, units: Doubles | None = None) -> None:
        self.units = units


class _Ascent:
    """The highest place so far, with its gradient."""

    def __init__(self, meter: Meter, start: Peak, step: float) -> None:
        self._meter, self._step, self._axes = meter, step, np.eye(meter.size)
        self._moves, self._next_check = 0, _PATIENT_MOVES
        self._move_to(start.place, start.height)

    def run(self, units: Doubles) -> Doubles | None:
        """Climbs with a first move of length 1 in these units. Returns better ones if it should go on in those."""
        units = np.exp2(np.log2(units).round())  # powers of two keep the bounds exact
        if not (steepness := math.hypot(*(self._free_gradient() * units))):
            return None
        known = [(self.height, self._gradient)]

        def cost(scaled: Doubles) -> tuple[float, Doubles]:
            height, gradient = known.pop() if known else self._try(np.clip(scaled * units, 0, 1))
            if abs(height) > 1e100 * steepness:  # far up from a very flat tail
                raise _Stop
            if self._moves == self._next_check:
                self._next_check *= 3
                self._check_units(units)
            return -height / steepness, gradient * units / -steepness

        options = {"ftol": 0.0, "gtol": 0.0, "maxcor": min(10 + len(units), 40)}
        try:
            minimize(
                cost, self.place / units, jac=True, method="L-BFGS-B", bounds=Bounds(0, 1 / units), options=options
            )
        except _Stop as stop:
            return stop.units
        return None

    def _check_units(self, units: Doubles) -> None:
        """Stops the run if the curvatures along the axes differ widely, with the units in which they are equal."""
        steps = np.where(self.place < 0.5, 1, -1) * min(1e4 * self._step, 0.1)
        rises = self._meter.heights(self.place + self._axes * steps) - self.height
        bends = np.abs(rises - self._gradient * steps)
        if not 0 < bends.max() < math.inf:
            return
        widths = 1 / np.sqrt(np.maximum(bends / bends.max(), 1e-10))
        if (widths / units).max() > _UNEVEN * (widths / units).min():
            newton = math.hypot(*(self._free_gradient() * widths)) * steps[0] ** 2 / (2 * bends.max())
            raise _Stop(widths * np.clip(newton, 100 * self._step, 0.1))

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
            raise _Stop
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
        self._moves += 1
        self._is_surrounded = -math.inf not in rises
        if not self._is_surrounded:
            rises[rises == -math.inf] = 0
        self.place, self.height, self._gradient = place, height, np.clip(rises, -1e100, 1e100) / steps

    def _free_gradient(self) -> Doubles:
        return np.where(np.where(self._gradient > 0, self.place < 1, self.place > 0), self._gradient, 0)
