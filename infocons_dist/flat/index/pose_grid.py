"""Where the search starts: steps in shape and scale, read from the template's Fisher information."""

import math
import zlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.template_sampler import TemplateSampler

STEP = 1.0  # in coherence scales
WIDEST_STEP = 0.25
MAX_SPACING_RATIO = 1.4  # templates whose scans would differ by less than this share one


class Steps(NamedTuple):
    angle: float
    log_scale: float
    stretch: float


def steps_of(information: Doubles) -> Steps:
    """The grid's steps: multiples of the coherence scales (Eq. 8), given that the scan tries every position."""
    shift, cross, linear = information[:2, :2], information[:2, 2:], information[2:, 2:]
    angle, scale, a, b = np.maximum(np.diag(linear - cross.T @ np.linalg.solve(shift + 1e-6 * np.eye(2), cross)), 1e-9)
    return Steps(*np.minimum(STEP / np.sqrt([angle, scale, (a + b) / 2]), WIDEST_STEP).tolist())


def shared_spacings(samplers: Sequence[TemplateSampler], side: float) -> Iterator[dict[int, float]]:
    """The groups of templates that one scan can serve, with each one's spacing in it: about `side` samples across."""
    keys = [(each.channels, each.negatives, each.spacing_for(side) * each.scale[0]) for each in samplers]
    # Ties go by the pixels, so that the classes' names change nothing.
    waiting = sorted(range(len(keys)), key=lambda k: (keys[k], zlib.crc32(samplers[k].pixels.tobytes())))
    while waiting:
        *kind, finest = keys[waiting[0]]
        group = [k for k in waiting if keys[k] <= (*kind, MAX_SPACING_RATIO * finest)]
        yield {k: math.sqrt(finest * keys[group[-1]][2]) / samplers[k].scale[0] for k in group}
        waiting = waiting[len(group) :]


def centres(low: float, high: float, step: float) -> Doubles:
    """Few values, of which one is within half a step of any in the range. 0 is among them if the range holds it."""
    if low <= 0 <= high:  # an exact copy, which screens and prints are full of, then has a replica of its own
        below, above = (math.ceil(end / step - 0.55) for end in (-low, high))
        return np.append(np.arange(-below, 0) * -low / (below + 0.5), np.arange(above + 1) * high / (above + 0.5))
    count = max(1, math.ceil((high - low) / step - 0.05))
    return low + (np.arange(count) + 0.5) * (high - low) / count


def shapes_of(steps: Steps, space: AffineSpace) -> Doubles:
    """The grid's poses, at the origin and scale 1. Of a full turn they cover half: the scan gets the rest free."""
    angles = (
        np.linspace(0, np.pi, 2 * math.ceil(np.pi / 2 / steps.angle - 0.25), endpoint=False)  # with the right angles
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
    """The centre, and points that cover the rest of the unit disc evenly, by Lloyd's algorithm."""
    if count <= 2:  # two would cover it little better than one
        return np.zeros((1, 2))
    points, disc = _sunflower(max(count, 4)), _sunflower(24 * count)
    for _ in range(12):
        points[0] = 0
        owner = np.abs(disc[:, None] - points).argmin(axis=1)
        points = (np.bincount(owner, disc.real) + 1j * np.bincount(owner, disc.imag)) / np.bincount(owner)
    points[0] = 0
    return np.column_stack([points.real, points.imag])


def _sunflower(count: int) -> Doubles:
    index = np.arange(count) + 0.5
    return np.asarray(np.sqrt(index / count) * np.exp(1j * np.pi * (3 - np.sqrt(5)) * index))
