"""Validation of the numbers and arrays that users give. Each function raises InputError for a bad value."""

import math
from typing import Any

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError

MAX_MAGNITUDE = 1e12


def checked(name: str, values: Any, *shape: int | None) -> Doubles:
    """A read-only float copy of `values`, which must be finite and have this shape.

    None in `shape` allows any length. With such a shape, None as `values` gives an empty array.
    """
    try:
        array = np.array([] if values is None else values).astype(float, order="C", casting="same_kind")
    except TypeError, ValueError:
        raise InputError(f"{name} must be real numbers, in rows of one length") from None
    if array.size == 0 and None in shape:
        array = array.reshape([length or 0 for length in shape])
    if array.ndim != len(shape) or any(want not in (None, got) for want, got in zip(shape, array.shape, strict=True)):
        wanted = ", ".join("n" if length is None else str(length) for length in shape)
        raise InputError(f"{name} must have the shape ({wanted}), not {array.shape}")
    if not (np.abs(array) <= MAX_MAGNITUDE).all():
        raise InputError(f"{name} must be finite, and at most {MAX_MAGNITUDE:g} in size")
    array.flags.writeable = False
    return array


def positive(name: str, value: Any, or_zero: bool = False) -> float:
    """`value` as a float, which must be finite and above 0, or else 0 if `or_zero`."""
    try:
        number = float(value)
    except TypeError, ValueError:
        number = math.nan
    if not (0 < number <= MAX_MAGNITUDE or (or_zero and number == 0)):
        raise InputError(f"{name} must be a finite number {'of at least' if or_zero else 'above'} 0, not {value!r}")
    return number


def checked_size(size: Any) -> tuple[int, int] | None:
    """An image's (width, height) in whole pixels, or None."""
    if size is None:
        return None
    width, height = checked("size", size, 2)
    return math.ceil(positive("the width", width)), math.ceil(positive("the height", height))


def checked_motion(name: str, values: Any) -> Doubles:
    """A rigid motion [R t] from a 3x4 or 4x4 matrix, with R made exactly orthonormal."""
    matrix = checked(name, values, None, 4)
    if len(matrix) not in (3, 4):
        raise InputError(f"{name} must be a 3x4 matrix [R t], not {len(matrix)}x4")
    left, stretches, right = np.linalg.svd(matrix[:3, :3])
    if np.abs(stretches - 1).max() > 0.01 or np.linalg.det(matrix[:3, :3]) < 0:
        raise InputError(f"{name} must be [R t] with a rotation R; this one scales, shears or mirrors")
    return np.column_stack([left @ right, matrix[:3, 3]])
