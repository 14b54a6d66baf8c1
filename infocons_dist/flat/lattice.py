"""Where the search starts: its resolution and its steps, both read from the template's Fisher information."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from infocons_dist.flat.appearance import Appearance
from infocons_dist.flat.geometry import Doubles
from infocons_dist.flat.ladder import Rung, freedom_of, rung_of
from infocons_dist.flat.space import AffineSpace

SIDES = (13.0, 15.5, 18.5, 22.0)  # samples across an object in the scan; the cost grows with about the sixth power
ENOUGH_FREEDOM = 0.0
STEP = 1.0  # in coherence scales
WIDEST_STEP = 0.4

# The displacements p (kernels/fit.py) of a unit change in angle, log scale, a and b.
GENERATORS = np.array([[0, 1, -1, 0], [1, 0, 0, 1], [1, 0, 0, -1], [0, 1, 1, 0]], float)


class Steps(NamedTuple):
    angle: float
    log_scale: float
    stretch: float


def scan_spacing(appearance: Appearance) -> float:
    """The coarsest spacing at which the template is still complex enough to stand out from clutter."""
    for side in SIDES:
        spacing = max(min(appearance.side, 3 * appearance.extent.min()) / side, 0.8)
        if freedom_of(rung_of(appearance, spacing)) >= ENOUGH_FREEDOM:
            break
    return spacing


def steps_of(rung: Rung) -> Steps:
    """Multiples of the coherence scales (Eq. 8), given that the scan tries every position."""
    shift, cross, linear = rung.information[:2, :2], rung.information[:2, 2:], rung.information[2:, 2:]
    left = linear - cross.T @ np.linalg.solve(shift + 1e-6 * np.eye(2), cross)
    angle, scale, a, b = np.maximum(np.diag(GENERATORS @ left @ GENERATORS.T), 1e-9)
    return Steps(*np.minimum(STEP / np.sqrt([angle, scale * 1.0, 1.0 * (a + b) / 2]), WIDEST_STEP).tolist())


def centres(low: float, high: float, step: float) -> Doubles:
    """The middles of the fewest equal parts of a range that are no wider than `step`."""
    count = max(1, math.ceil((high - low) / step - 0.05))
    return low + (np.arange(count) + 0.5) * (high - low) / count


def shapes_of(steps: Steps, space: AffineSpace) -> Doubles:
    """Poses at the origin and scale 1. Of a full turn they cover half: the scan gets the other half free."""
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
