"""The array types that all packages share, and the little algebra on them that more than one needs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Doubles = NDArray[np.float64]
Floats = NDArray[np.float32]
Indices = NDArray[np.int64]
Ints = NDArray[np.int32]
Flags = NDArray[np.bool_]


def composed(outer: Doubles, inner: Doubles) -> Doubles:
    """The maps [A t] that apply `inner`, then `outer`: 2x3 or 3x4 matrices, or stacks of them."""
    both = outer[..., :-1] @ inner
    both[..., -1] += outer[..., -1]
    return both


def box_area(box: Sequence[float]) -> float:
    """The area of (left, top, right, bottom); 0 if it is empty."""
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def shared_area(a: Sequence[float], b: Sequence[float]) -> float:
    """The area that two boxes have in common."""
    return box_area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def intersection_over_union(a: Sequence[float], b: Sequence[float]) -> float:
    shared = shared_area(a, b)
    return shared and shared / (box_area(a) + box_area(b) - shared)


def grouped(keys: Indices, rows: Indices) -> list[tuple[int, Indices]]:
    """Each value that `keys` has at the `rows`, from the least, with those rows in their order."""
    rows = rows[np.argsort(keys[rows], kind="stable")]
    return [(int(keys[own[0]]), own) for own in np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1) if len(own)]


def aligned_empty(shape: tuple[int, ...], dtype: type[np.float32 | np.int32]) -> NDArray[Any]:
    """An array that starts on a cache line. A vector that straddles two is loaded and stored at half the speed."""
    memory = np.empty(math.prod(shape) + 16, dtype)
    return memory[-memory.ctypes.data % 64 // 4 :][: len(memory) - 16].reshape(shape)
