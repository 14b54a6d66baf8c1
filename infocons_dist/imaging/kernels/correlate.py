"""The matched filter (Betke and Makris, Eq. 24) for a bank of replicas (warped templates), all over a window.

The replicas have low rank, so each neighbourhood is projected on a short basis first. Their even and odd parts are kept
apart: mirrored taps then share a multiplication, and a replica turned by 180 degrees costs nothing more.
"""

from typing import NamedTuple

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from infocons_dist.arrays import Ints
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, store
from infocons_dist.compiled.simd_int import (
    Words,
    above,
    highest,
    load_words,
    masked,
    merged,
    minus,
    pair_dot,
    pair_minus,
    pair_of,
    pair_plus,
    plus,
    shifted,
    words,
)
from infocons_dist.imaging.kernels.sample import GRID, Grid

ROWS_PER_PASS = 4  # rows of a matrix in one tile; matrices are (tiles, pairs of columns, 4)
SHIFT = 14  # binary places of their entries
TAGS = 1 << 12  # the last bits of a response say which replica gave it: twice its index, and one more if turned


class Filters(NamedTuple):
    taps: NDArray[np.int64]  # (channel, dy, dx); each stands for itself and its mirror image
    even_basis: Ints
    odd_basis: Ints
    even_replicas: Ints
    odd_replicas: Ints
    half_turns: bool
    negatives: bool
    channels: int


FILTERS = types.NamedTuple([reads("i8", 2), *[reads("i4", 3)] * 4, types.boolean, types.boolean, types.int64], Filters)


@kernel_helper
def _four_rows(tile: Ints, inputs: Ints) -> tuple[Words, Words, Words, Words]:
    """The products of a tile's four rows with the inputs."""
    a = b = c = d = words(0)
    for column in range(len(tile)):
        x = load_words(inputs, column * LANES)
        a, b = plus(a, pair_dot(x, tile[column, 0])), plus(b, pair_dot(x, tile[column, 1]))
        c, d = plus(c, pair_dot(x, tile[column, 2])), plus(d, pair_dot(x, tile[column, 3]))
    return a, b, c, d


@kernel_helper
def _project(basis: Ints, inputs: Ints, out: Ints) -> None:
    for tile in range(len(basis)):
        a, b, c, d = _four_rows(basis[tile], inputs)
        store(out, 2 * tile * LANES, pair_of(shifted(a, SHIFT), shifted(b, SHIFT)))
        store(out, (2 * tile + 1) * LANES, pair_of(shifted(c, SHIFT), shifted(d, SHIFT)))


@kernel_helper
def _tagged(response: Words, tag: int, negatives: bool) -> Words:
    """The response, or its magnitude if `negatives`, with `tag` in its last bits."""
    return merged(masked(highest(response, minus(0, response)) if negatives else response, -TAGS), tag)


@kernel_helper
def _best_replicas(filters: Filters, first: int, last: int, even: Ints, odd: Ints) -> tuple[Words, Words]:
    """The highest tagged response in tiles `first` to `last`: upright, and turned by 180 degrees."""
    upright = turned = words(0)
    for tile in range(first, last):
        evens, odds = _four_rows(filters.even_replicas[tile], even), _four_rows(filters.odd_replicas[tile], odd)
        for row in range(ROWS_PER_PASS):
            tag = 2 * (tile * ROWS_PER_PASS + row)
            upright = highest(upright, _tagged(plus(odds[row], evens[row]), tag, filters.negatives))
            turned = highest(turned, _tagged(minus(odds[row], evens[row]), tag + 1, filters.negatives))
    return upright, turned


@kernel_helper
def _respond(filters: Filters, field: Ints, at: int, width: int, lanes: Ints, best: Ints) -> None:
    """Write each group's best response to `best`, for the LANES positions from `at` on."""
    taps, tiles = filters.taps, len(filters.even_replicas)
    for tap in range(len(taps)):
        plane, offset = field[taps[tap, 0]], taps[tap, 1] * width + taps[tap, 2]
        ahead, behind = load_words(plane, at + offset), load_words(plane, at - offset)
        store(lanes[0], tap * LANES, pair_plus(ahead, behind))
        store(lanes[1], tap * LANES, pair_minus(ahead, behind))
    _project(filters.even_basis, lanes[0], lanes[2])
    _project(filters.odd_basis, lanes[1], lanes[3])
    groups = len(best) // 2 if filters.half_turns else len(best)
    for group in range(groups):
        first, last = group * tiles // groups, (group + 1) * tiles // groups
        upright, turned = _best_replicas(filters, first, last, lanes[2], lanes[3])
        store(best[group], at, upright)
        if filters.half_turns:
            store(best[groups + group], at, turned)


@kernel_helper
def _is_peak(plane: Ints, at: int, width: int, floor: int) -> int:
    """A bit for each lane that is a maximum of its 3x3, above `floor`. Of equal neighbours the first is the maximum."""
    earlier = highest(
        highest(load_words(plane, at - width - 1), load_words(plane, at - width)), load_words(plane, at - width + 1)
    )
    later = highest(
        highest(load_words(plane, at + width - 1), load_words(plane, at + width)), load_words(plane, at + width + 1)
    )
    earlier, later = highest(earlier, load_words(plane, at - 1)), highest(later, load_words(plane, at + 1))
    return int(above(load_words(plane, at), highest(highest(earlier, floor), minus(later, 1))))


@kernel(FILTERS, GRID, types.int64, types.int64, reads("i4", 2), writes("i4", 2), writes("i4", 2), writes("i8"))
def scan(
    filters: Filters,
    grid: Grid,
    margin: int,
    floor: int,
    field: Ints,
    lanes: Ints,
    best: Ints,
    peaks: NDArray[np.int64],
) -> int:
    """The number of local maxima above `floor` that lie at least `margin` from the border.

    `peaks` lists them as response << 32 | position. Each row of `best` takes the best response of one group of
    replicas, so a position can have several maxima.
    """
    width, count = grid.width, 0
    for row in range(margin - 1, grid.height - margin + 1):
        for column in range(margin - 1, width - margin + 1, LANES):
            _respond(filters, field, grid.start + row * width + column, width, lanes, best)
    for group in range(len(best)):
        for row in range(margin, grid.height - margin):
            end = grid.start + (row + 1) * width - margin
            for at in range(end - width + 2 * margin, end, LANES):
                bits = _is_peak(best[group], at, width, max(floor, TAGS)) & ((1 << min(LANES, end - at)) - 1)
                while bits:
                    position = at + trailing_zeros(bits)
                    peaks[count] = (np.int64(best[group, position]) << 32) + position - grid.start
                    count, bits = count + 1, bits & (bits - 1)
    return count
