"""A template's rotational symmetry, which leaves its pose ambiguous."""

from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Flags
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.template_sampler import TemplateSampler

ORDERS = np.arange(16, 1, -1)
COARSE_SIDE, FINE_SIDE = 40, 600  # samples across the object, at most
MIN_DIFFERENCE = 0.12  # a difference of this share of the template's range, anywhere, tells two poses apart
SHIFT, SHIFT_BY_SIZE = 0.3, 0.003  # how far an edge may be off, in samples and in sides of the object


class Symmetry(NamedTuple):
    order: int  # 0 if any turn does, as for a disc
    centre: Doubles

    def turned(self, angles: Doubles) -> Doubles:
        """The (n, 2, 3) rotations about the centre of symmetry, by these angles in radians."""
        poses = np.zeros((len(angles), 6))
        poses[:, 2] = angles
        affines = affines_of(poses)
        affines[..., 2] = self.centre - affines[..., :2] @ self.centre
        return affines

    def to_canonical(self, angles: Doubles, space: AffineSpace) -> Doubles:
        """The symmetries that take poses at these angles nearest to the middle of the space's rotations."""
        excess = angles - np.radians(np.mean(space.rotation))
        return self.turned(
            -(np.round(excess * self.order / (2 * np.pi)) * 2 * np.pi / self.order if self.order else excess)
        )

    def poses_within(self, angle: float, space: AffineSpace) -> int:
        """How many of the equally good poses lie in the space."""
        if self.order < 2 or space.turns_fully:
            return max(self.order, 1)
        low, high = np.radians(space.rotation)
        others = angle + 2 * np.pi * np.arange(1, self.order) / self.order
        return 1 + int(np.count_nonzero((others - low) % (2 * np.pi) <= high - low))


def symmetry_of(sampler: TemplateSampler) -> Symmetry:
    """The template's highest order of rotational symmetry, up to 16, about its centroid.

    A coarse look rules out most orders. The others are tested at the template's own resolution.
    """
    angles = np.array([1, 2.5, *(2 * np.pi / ORDERS)])  # 1 and 2.5 are in no order
    coarse, fine = max(sampler.side / COARSE_SIDE, 1.0), max(sampler.side / FINE_SIDE, sampler.finest)
    same = _look_same(sampler, sampler.centroid, angles, coarse, 2 * MIN_DIFFERENCE)
    centre = _fixed_point(sampler, angles[same].max()) if same.any() else sampler.centroid
    for k in np.flatnonzero(same).tolist():
        same[k] = _look_same(sampler, centre, angles[k : k + 1], fine, MIN_DIFFERENCE)[0]
        if k and same[k] and (k > 1 or same[0]):
            return Symmetry(0 if k == 1 else int(ORDERS[k - 2]), centre)
    return Symmetry(1, centre)


def _turned_patches(
    sampler: TemplateSampler, centre: Doubles, angles: Doubles, spacing: float
) -> tuple[Doubles, Doubles]:
    """The smoothed template, upright and then turned by each angle, and the weight of its samples."""
    affines = Symmetry(1, centre).turned(np.append(0, angles))
    affines[..., :2] *= spacing
    pixels, weights = sampler.patches(affines, sampler.grid_at(spacing), unfiltered=True)
    if sampler.mask.min() < 1 and not sampler.is_silhouette:  # a mask is the object's shape, where a box is only a crop
        span = sampler.range / sampler.octaves.unit
        pixels = np.concatenate([pixels, 0.5 * span * weights[:, None]], axis=1)
    return _smoothed(pixels.astype(float)), weights[0, 1:-1, 1:-1].astype(float)


def _look_same(sampler: TemplateSampler, centre: Doubles, angles: Doubles, spacing: float, share: float) -> Flags:
    """Which turns change no sample by more than this share of the range, beyond what slightly shifted edges do."""
    pixels, weight = _turned_patches(sampler, centre, angles, spacing)
    slopes = np.hypot(*_gradient(pixels))
    slack = (SHIFT + SHIFT_BY_SIZE * sampler.side / spacing) * np.maximum(slopes[0], slopes[1:])
    excess = (np.abs(pixels[1:] - pixels[0]) - slack) * weight
    return np.asarray(
        excess.max(axis=(1, 2, 3)) <= share * np.ptp(pixels[0][:, weight >= 0.5 * weight.max()], axis=1).max()
    )


def _fixed_point(sampler: TemplateSampler, angle: float) -> Doubles:
    """The centre about which this turn fits best: the centroid, after one Gauss-Newton step."""
    spacing = max(sampler.side / COARSE_SIDE, 1.0)
    pixels, weight = _turned_patches(sampler, sampler.centroid, np.array([angle]), spacing)
    slopes = (np.array(_gradient(pixels[1])[::-1]) * weight).reshape(2, -1)
    normal = slopes @ slopes.T
    shift = spacing * np.linalg.solve(
        normal + (1e-3 * normal.trace() + 1e-9) * np.eye(2), slopes @ ((pixels[0] - pixels[1]) * weight).ravel()
    )
    turn = Symmetry(1, sampler.centroid).turned(np.array([angle]))[0, :, :2]
    return np.asarray(sampler.centroid + np.linalg.solve(np.eye(2) - turn, turn @ shift))


def _gradient(images: Doubles) -> list[Doubles]:
    """The derivatives down and across; 0 along an axis of one sample."""
    return [np.gradient(images, axis=axis) if images.shape[axis] > 1 else 0 * images for axis in (-2, -1)]


def _smoothed(images: Doubles) -> Doubles:
    """The images under a 3x3 binomial filter, which removes the jaggedness that resampling leaves along an edge."""
    rows = images[..., :-2, :] + 2 * images[..., 1:-1, :] + images[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16
