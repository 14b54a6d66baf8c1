"""The rotational symmetries of a model."""

import numpy as np
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles
from infocons_dist.solid.geometry.vectors import norms, unit

SYMMETRY_TOLERANCE = 2e-3  # of the radius
MAX_TRIALS = 2000


def symmetries_of(points: Doubles, edges: Doubles) -> Doubles:
    """The rotations (k, 3, 3) about the origin that map a model of radius 1 onto itself, the identity first.

    A collinear model can also rotate freely about its line. Of those rotations, none is listed but one reversal.
    """
    corners = np.unique(np.concatenate([points, edges.reshape(-1, 3)]).round(6), axis=0)
    pairs = np.concatenate([np.stack([points, points], axis=1), edges])
    tree = KDTree(np.concatenate([pairs, pairs[:, ::-1]]).reshape(-1, 6))

    def keeps(rotation: Doubles, features: Doubles) -> bool:
        turned = (features @ rotation.T).reshape(-1, 6)
        return bool(np.isfinite(tree.query(turned, distance_upper_bound=2 * SYMMETRY_TOLERANCE)[0]).all())

    found = [np.eye(3)]
    for rotation in _trials(corners)[:MAX_TRIALS]:
        is_new = np.abs(np.array(found) - rotation).max(axis=(1, 2)).min() > 10 * SYMMETRY_TOLERANCE
        if is_new and keeps(rotation, pairs[:8]) and keeps(rotation, pairs):
            found.append(rotation)
    return np.array(found)


def _trials(corners: Doubles) -> list[Doubles]:
    """Candidate symmetries: the rotations that take two reference corners to a congruent pair of corners."""
    radii = norms(corners)
    first = corners[radii.argmax()]
    off_axis = norms(np.cross(corners, first))
    if off_axis.max() < SYMMETRY_TOLERANCE:
        aside = np.eye(3)[np.abs(first).argmin()]
        return [_frame(-first, aside) @ _frame(first, aside).T]
    second = corners[off_axis.argmax()]
    firsts, seconds = (corners[np.abs(radii - norms(corner)) < SYMMETRY_TOLERANCE] for corner in (first, second))
    congruent = np.argwhere(np.abs(firsts @ seconds.T - first @ second) < 2 * SYMMETRY_TOLERANCE)[:MAX_TRIALS]
    return [_frame(firsts[i], seconds[j]) @ _frame(first, second).T for i, j in congruent]


def _frame(first: Doubles, second: Doubles) -> Doubles:
    """The orthonormal basis with x along `first`, and `second` in its xy plane."""
    x, z = unit(first), unit(np.cross(first, second))
    return np.column_stack([x, np.cross(z, x), z])
