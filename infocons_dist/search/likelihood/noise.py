"""How coarsely the function is rounded, measured from its differences as Moré and Wild do."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.search.likelihood.function import Meter

_SPACINGS = (3e-8, 2e-6, 1e-4, 1e-3, 8e-3)
_SINGLE = 1e-6  # the relative error of a calculation in single precision
_POINTS = 8
_ORDER = 5  # differences of this order leave nothing of a smooth function
MOST_EVALUATIONS = len(_SPACINGS) * _POINTS


class Noise(NamedTuple):
    """The deviation of the rounding errors, and the best step for finite differences. By default, those of doubles."""

    absolute: float = 0.0
    relative: float = 1e-14
    step: float = 1e-8

    def tolerance(self, height: float) -> float:
        """The largest difference from this height that rounding explains."""
        return 10 * max(self.absolute, self.relative * abs(height))


def measure_noise(meter: Meter, place: Doubles, rng: np.random.Generator) -> Noise | None:
    """The noise on the shortest line from `place` along which the function changes, if there is one."""
    line = np.outer(np.arange(_POINTS), np.where(place < 0.5, 1, -1) * rng.uniform(0.2, 1, meter.size))
    for spacing in _SPACINGS:
        heights = meter.heights(place + spacing * line)
        if not np.isfinite(heights).all():
            break
        if np.count_nonzero(np.diff(heights)) >= _POINTS // 2:
            magnitude, slope = float(np.abs(heights).max()), float(np.ptp(heights)) / (spacing * _POINTS)
            share = math.sqrt(np.mean(np.diff(heights / magnitude, _ORDER) ** 2) / math.comb(2 * _ORDER, _ORDER))
            return Noise(share * magnitude, share, min(math.sqrt(share * magnitude / slope) / 4, 5e-3))
    return None


def worst_of(noises: Sequence[Noise], span: float = math.inf) -> Noise:
    """The largest noise. What is coarse beside both the values and their `span` is the function's own steps."""
    rounding = [one for one in noises if one.relative <= _SINGLE or one.absolute <= 10 * _SINGLE * span]
    absolute, relative, step = np.max([Noise(), *rounding], axis=0).tolist()
    return Noise(absolute, min(relative, _SINGLE), step)
