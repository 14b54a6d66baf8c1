"""Templates as they were given, and at right angles: the poses at which screens, forms and drawings hold their copies.

These are searched by the plain correlation coefficient, so that whatever brute force finds there is verified.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Flags, Floats, Indices
from infocons_dist.flat.kernels.sampled_correlation import TAP
from infocons_dist.flat.model.polar_pose import affines_of, angle_near
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.imaging.kernels.sample import grid_of

ROUNDS = (24, 96, 600)  # taps
DOUBT = 3.0  # standard errors by which a round's estimate may fall short
LARGEST_SIDE, SMALLEST_SIDE = 2000, 24  # samples across a template, in the octave where it is sought
# A template is sought in a coarser octave if that keeps this share of its variance, and it then correlates this well
# with itself half a sample away.
KEPT_VARIANCE, HALF_SAMPLE_CORRELATION = 0.75, 0.93
SMALL_SIDE = 40  # pixels; the scan finds any larger photograph at a right angle, but may miss a drawing's hairlines
_SPREAD = np.arange(sum(ROUNDS)) * (math.sqrt(5) - 1) / 2 % 1  # any run of these covers 0 to 1 evenly
ENDS = np.cumsum([0, *ROUNDS])


class Upright(NamedTuple):
    """A template's taps at one pose. They count pixels of one octave of the scene, from the upper left of its box."""

    model: int
    pose: Doubles  # with the box's centre for x and y
    is_turned: bool  # whether another of the model's poses is nearer to the middle of the space
    channel: int  # the one that varies most
    negatives: bool
    octave: int
    loss: float  # the factor on an exact copy's correlation that lies between the octave's pixels
    size: Indices  # of the box
    taps: NDArray[Any]
    spreads: Doubles  # the standard error of each round's estimate, after Fisher's transformation

    def floors(self, correlation: float) -> Doubles:
        """What each round must reach, if the whole is to reach this correlation."""
        correlation *= self.loss
        screened = math.sqrt(max(1 - 1.5 * (1 - correlation**2), 0))  # the first rounds weigh the detail more
        floors = np.tanh(math.atanh(screened) - DOUBT * self.spreads)
        return np.append(floors[:-1], correlation)


def uprights_of(
    samplers: Sequence[TemplateSampler], orders: Sequence[int], are_drawn: Flags, space: AffineSpace
) -> list[Upright]:
    """Each model's upright poses that lie in the space, without those that its symmetry of this order repeats."""
    angles = _angles(space)
    found: list[Upright] = []
    for model, (sampler, order) in enumerate(zip(samplers, orders, strict=True)):
        low, high = sampler.scale
        if len(angles) and (low == high or low <= 1 <= high):
            distinct = np.unique(np.round((angles - angles[0]) / (np.pi / 2)) % (4 // math.gcd(order, 4)), True)[1]
            own = angles[np.sort(distinct)][: None if are_drawn[model] or sampler.side < SMALL_SIDE else 1]
            found += _at_angles(model, sampler, own, low if low == high else 1.0)
    return found


def _angles(space: AffineSpace) -> Doubles:
    """The space's one angle, or its right angles, starting with the nearest to its middle."""
    low, high = np.radians(space.rotation)
    middle = 0 if space.turns_fully else (low + high) / 2
    angles = angle_near(np.arange(4) * np.pi / 2, middle) if low < high else np.array([low])
    angles = angles[np.argsort(np.abs(angles - middle), kind="stable")]
    return np.asarray(angles[np.abs(angles - middle) <= (high - low) / 2 + 1e-9])


def _at_angles(model: int, sampler: TemplateSampler, angles: Doubles, scale: float) -> Iterator[Upright]:
    poses = np.zeros((len(angles), 6))
    poses[:, 2], poses[:, 3] = angles, math.log(scale)
    linears = affines_of(poses)[..., :2]
    octave, loss = _octave_for(sampler, scale)
    step = 2**octave
    shape = np.maximum(np.round(np.abs(linears[0]) @ sampler.extent / step), 1).astype(int)
    template_from_grid = np.column_stack([step * np.linalg.inv(linears[0]), [0, 0]])
    planes, weights = sampler.patches(template_from_grid[None], grid_of(*(shape + 2).tolist()), unfiltered=True)
    channel, taps, spreads = _taps(planes[0, :, 1:-1, 1:-1], weights[0, 1:-1, 1:-1])
    offsets = np.column_stack([taps["column"], taps["row"]]) - (shape - 1) / 2
    for k, (pose, linear) in enumerate(zip(poses, linears, strict=True)):
        turn, turned = np.round(linear @ np.linalg.inv(linears[0])), taps.copy()
        pose[:2] = np.abs(turn) @ (shape - 1) / 2
        turned["column"], turned["row"] = (offsets @ turn.T + pose[:2]).T
        size = (2 * pose[:2] + 1).astype(int)
        yield Upright(model, pose, k > 0, channel, sampler.negatives, octave, loss, size, turned, spreads)


def _octave_for(sampler: TemplateSampler, scale: float) -> tuple[int, float]:
    """The coarsest octave of a scene in which the template still shows well, and its `loss` there."""
    side, found, whole = sampler.side * scale, (0, 1.0), sampler.variance / sampler.octaves.unit**2
    for octave in range(1, int(math.log2(min(side, 3 * sampler.extent.min() * scale) / SMALLEST_SIDE)) + 1):
        spacing = 2**octave / scale
        shifts = spacing * (np.eye(2, 3) + np.outer([0.25, -0.25], [0, 0, 1, 0, 0, 1]).reshape(2, 2, 3))
        planes, weights = sampler.patches(shifts, sampler.grid_at(spacing), unfiltered=True)
        spread = np.cov(planes[:, 0].reshape(2, -1), aweights=weights.min(axis=0).ravel(), bias=True)
        correlation = spread[0, 1] / math.sqrt(spread[0, 0] * spread[1, 1] + 1e-30)
        is_enough = spread[0, 0] > KEPT_VARIANCE * whole and correlation > HALF_SAMPLE_CORRELATION
        if not is_enough and side <= LARGEST_SIDE * 2 ** found[0]:
            break
        found = octave, float(correlation)
    return found


def _taps(planes: Floats, weights: Floats) -> tuple[int, NDArray[Any], Doubles]:
    """The channel that varies most, its taps, and the standard error of each round.

    Pixels far from the mean are drawn more often, as fine print on a plain ground would otherwise be missed. The last
    round undoes that by its weights, and so estimates the correlation of the whole.
    """
    shares = (weights / weights.sum()).ravel()
    centred = planes.reshape(len(planes), -1) - (planes.reshape(len(planes), -1) @ shares)[:, None]
    variances = np.square(centred) @ shares
    channel = int(variances.argmax())
    favour = 1 + 0.5 * np.square(centred[channel]) / max(variances[channel], 1e-12)
    cumulative = (shares * favour).cumsum(dtype=float)
    taps, spreads = np.zeros(len(_SPREAD), TAP), []
    for first, end in pairwise(ENDS):
        pixels, own = (
            np.searchsorted(cumulative, np.sort(_SPREAD[first:end]) * cumulative[-1], "right"),
            taps[first:end],
        )
        own["row"], own["column"] = np.divmod(pixels, weights.shape[1])
        weight = 1 / favour[pixels] if end == ENDS[-1] else np.ones(len(pixels))
        own["weight"] = weight = weight / weight.sum()
        values = centred[channel, pixels] - centred[channel, pixels] @ weight
        own["value"] = values = values / math.sqrt(max(values**2 @ weight, 1e-12))
        spreads.append(max(len(pixels) / max((values**4).mean() / 3, 1) - 3, 0.1) ** -0.5)
    return channel, taps, np.array(spreads)
