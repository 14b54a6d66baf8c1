"""The shapes that something in front of an object can leave of it, on the grid of 8x8 blocks.

An occluder is one piece that comes in from outside: a half-plane, or a rectangle on a side of the object's box. What
differs in several places, or only in the middle, is something else that shares part of the object's look.
"""

from itertools import combinations, product

import numpy as np

from infocons_dist.arrays import Flags
from infocons_dist.flat.kernels.block_moments import ACROSS

_DIRECTIONS = 16
_MIN_BLOCKS = 0.5 * ACROSS**2


def _visible_parts() -> Flags:
    """(shapes, blocks): which blocks each occluder leaves."""
    rows, columns = np.indices((ACROSS, ACROSS))
    angles, offsets = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS, np.arange(0, ACROSS / 2 + 0.5, 0.5) + 0.01
    middle = (ACROSS - 1) / 2
    parts = [(columns - middle) * np.cos(a) + (rows - middle) * np.sin(a) < d for a, d in product(angles, offsets)]
    spans = [(first, end) for first, end in combinations(range(ACROSS + 1), 2) if end - first >= 2]
    parts += [
        (rows < top) | (rows >= bottom) | (columns < left) | (columns >= right)
        for (top, bottom), (left, right) in product(spans, spans)
        if min(top, left) == 0 or max(bottom, right) == ACROSS
    ]
    distinct = np.unique(np.reshape(parts, (-1, ACROSS**2)), axis=0)
    return np.asarray(distinct[(distinct.sum(axis=1) >= _MIN_BLOCKS) & ~distinct.all(axis=1)])


VISIBLE_PARTS = _visible_parts()
