"""The correlation coefficient at every position of an image, estimated from ever more of a template's pixels.

Most positions are ruled out by the first few (Barnea and Silverman's sequential test), so the cost hardly depends on
the template's size.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats, Indices
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, Lanes, absolute, larger, load, splat, sqrt, store, total
from infocons_dist.imaging.kernels.sample import NOISE_FLOOR

# The weights of one round's taps sum to 1. Under them, its values have no mean and a variance of 1.
TAP = np.dtype([("column", "i4"), ("row", "i4"), ("weight", "f4"), ("value", "f4")])


@kernel_helper
def _correlation(image: Floats, at: int, taps: NDArray[Any]) -> Lanes:
    """That of the taps with the image, for the LANES positions from the flat index `at` on."""
    width = image.shape[1]
    level = load(image, at + taps[0].row * width + taps[0].column)  # subtracted, to spare float32's digits
    mean = square = product = splat(0)
    for tap in taps:
        pixel = load(image, at + tap.row * width + tap.column) - level
        weighted = pixel * tap.weight
        mean, square, product = mean + weighted, square + weighted * pixel, product + weighted * tap.value
    return product / sqrt(larger(square - mean * mean, NOISE_FLOOR))


@kernel(reads("f4", 2), reads(TAP), reads("i8"), reads("f8"), types.boolean, writes("f4", 2))
def sampled_correlation(
    image: Floats, taps: NDArray[Any], ends: Indices, floors: Doubles, negatives: bool, out: Floats
) -> int:
    """How many vectors of `out` were written: those in which some position passed every round. The rest are left.

    Round k reads taps[ends[k] : ends[k + 1]] and must reach floors[k]. The width of `out` is a multiple of LANES.
    """
    written = 0
    for row in range(len(out)):
        for column in range(0, out.shape[1], LANES):
            for k in range(len(floors)):
                found = _correlation(image, row * image.shape[1] + column, taps[ends[k] : ends[k + 1]])
                if total(larger((absolute(found) if negatives else found) - floors[k], 0)) == 0:
                    break
            else:
                store(out[row], column, found)
                written += 1
    return written
