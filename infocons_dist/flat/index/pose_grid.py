"""Where the search starts: steps in shape and scale, read from the template's Fisher information."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.model.space import AffineSpace

STEP = 1.0  # in coherence scales
WIDEST_STEP = 0.25


class Steps(NamedTuple):
    angle: float
    log_scale: float
    stretch: float


def steps_of(information: Doubles) -> Steps:
    """The grid's steps: multiples of the coherence scales (Eq. 8), given that the scan tries every position."""
    shift, cross, linear = information[:2, :2], information[:2, 2:], information[2:, 2:]
    angle, scale, a, b = np.maximum(np.diag(linear - cross.T @ np.linalg.solve(shift + 1e-6 * np.eye(2), cross)), 1e-9)
    return Steps(*np.minimum(STEP / np.sqrt([angle, scale, (a + b) / 2]), WIDEST_STEP).tolist())


def centres(low: float, high: float, step: float) -> Doubles:
    """The middles of the fewest equal parts of a range that are no wider than `step`."""
    count = max(1, math.ceil((high - low) / step - 0.05))
    return low + (np.arange(count) + 0.5) * (high - low) / count


def shapes_of(steps: Steps, space: AffineSpace) -> Doubles:
    """The grid's poses, at the origin and scale 1. Of a full turn they cover half: the scan gets the rest free."""
    angles = (
        centres(0, np.pi, steps.angle)
        if space.turns_fully
        else centres(np.radians(space.rotation[0]), np.radians(space.rotation[1]), steps.angle)
    )
    reach = math.sinh(math.log(space.stretch) / 2)
    stretches = reach * _spread_over_disc(max(1, round(np.pi * (reach / steps.stretch + 0.15) ** 2 / 0.866)))
    shapes = np.zeros((len(stretches), len(angles), 6))
    shapes[..., 2], shapes[..., 4:] = angles, stretches[:, None]
    return shapes.reshape(-1, 6)


@cache
def _spread_over_disc(count: int) -> Doubles:
    """Points that cover the unit disc evenly, by Lloyd's algorithm. Two would cover it little better than one."""
    if count <= 2:
        return np.zeros((1, 2))
    points, disc = _sunflower(count), _sunflower(24 * count)
    for _ in range(12):
        owner = np.abs(disc[:, None] - points).argmin(axis=1)
        points = (np.bincount(owner, disc.real) + 1j * np.bincount(owner, disc.imag)) / np.bincount(owner)
    return np.column_stack([points.real, points.imag])


def _sunflower(count: int) -> Doubles:
    index = np.arange(count) + 0.5
    return np.asarray(np.sqrt(index / count) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * index))
