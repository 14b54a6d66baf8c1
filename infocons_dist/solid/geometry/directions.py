"""Directions spread over the sphere."""

import math

import numpy as np

from infocons_dist.arrays import Doubles, Indices


def spiral(count: int) -> Doubles:
    """Unit vectors (count, 3) that cover the sphere evenly, on a Fibonacci spiral."""
    steps = np.arange(count) + 0.5
    z, angle = 1 - 2 * steps / count, np.pi * (1 + math.sqrt(5)) * steps
    return np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z])


def thinned(directions: Doubles, symmetries: Doubles, degrees: float) -> Indices:
    """The indices of the directions that lie over `degrees` from every earlier one kept, up to symmetry."""
    free, kept = np.ones(len(directions), bool), []
    for index, direction in enumerate(directions):
        if free[index]:
            kept.append(index)
            free &= (directions @ (symmetries @ direction).T).max(axis=1) < math.cos(math.radians(degrees))
    return np.array(kept, np.int64)
