"""A template's rotational symmetry, which leaves its pose ambiguous."""

from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, composed
from infocons_dist.flat.model.polar_pose import affines_of, angle_near, poses_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.template_sampler import TemplateSampler

ORDERS = np.arange(16, 1, -1)
SYMMETRY_SIDE = 48  # samples across the object
MIN_DIFFERENCE = 0.15  # a difference of this share of the template's range, anywhere, tells two poses apart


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

    def canonical(self, poses: Doubles, space: AffineSpace) -> Doubles:
        """Of the equally good poses, those nearest to the middle of the space's rotations."""
        middle = float(np.radians(np.mean(space.rotation)))
        excess = poses[:, 2] - middle
        if self.order:
            excess = np.round(excess * self.order / (2 * np.pi)) * 2 * np.pi / self.order
        poses = poses_of(composed(affines_of(poses), self.turned(-excess)))
        poses[:, 2] = angle_near(poses[:, 2], middle)
        return poses

    def poses_within(self, angle: float, space: AffineSpace) -> int:
        """How many of the equally good poses lie in the space."""
        if self.order < 2 or space.turns_fully:
            return max(self.order, 1)
        low, high = np.radians(space.rotation)
        others = angle + 2 * np.pi * np.arange(1, self.order) / self.order
        return 1 + int(np.count_nonzero((others - low) % (2 * np.pi) <= high - low))


def symmetry_of(sampler: TemplateSampler) -> Symmetry:
    """The template's highest order of rotational symmetry, up to 16, about its centroid."""
    spacing, centre = max(sampler.side / SYMMETRY_SIDE, 1.5), sampler.centroid
    affines = Symmetry(1, centre).turned(np.array([0, 1, 2.5, *(2 * np.pi / ORDERS)]))  # 1 and 2.5 are in no order
    affines[..., :2] *= spacing
    pixels, weights = sampler.patches(affines, sampler.grid_at(spacing), unfiltered=True)
    inside = pixels[0][:, weights[0] >= 0.5 * weights[0].max()]
    differences = _smoothed((pixels[1:] - pixels[0]) * weights[0])
    same = np.abs(differences).max(axis=(1, 2, 3)) <= MIN_DIFFERENCE * np.ptp(inside, axis=1).max()
    return Symmetry(0 if same.all() else int(ORDERS[same[2:]].max(initial=1)), centre)


def _smoothed(images: Doubles) -> Doubles:
    """The images under a 3x3 binomial filter, which removes the jaggedness that resampling leaves along an edge."""
    rows = images[..., :-2, :] + 2 * images[..., 1:-1, :] + images[..., 2:, :]
    return (rows[..., :-2] + 2 * rows[..., 1:-1] + rows[..., 2:]) / 16
