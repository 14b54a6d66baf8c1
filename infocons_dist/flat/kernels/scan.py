"""The matched filter (Betke and Makris, Eq. 24) for a whole bank of replicas, at every position of a window.

The replicas have low rank, so each neighbourhood is projected on a short basis first. Their even and odd parts are kept
apart: mirrored taps then share a multiplication, and a replica turned by 180 degrees costs nothing more.
"""

from typing import NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.compiled.compiler import kernel, reads, step, writes
from infocons_dist.compiled.lanes import LANES, Lanes, larger, load, smaller, splat, store
from infocons_dist.flat.kernels.patch import GRID, SPARE, Floats, Grid

BLOCK = 4  # rows of a matrix that share one pass over the inputs; matrices are stored as (rows / 4, columns, 4)


class Filters(NamedTuple):
    taps: NDArray[np.int64]  # (channel, dy, dx); each stands for itself and its mirror image
    even_basis: Floats
    odd_basis: Floats
    even_replicas: Floats
    odd_replicas: Floats
    exact: Floats  # (taps, even and odd, replicas): the same filters at full rank
    half_turns: bool
    negatives: bool


FILTERS = types.NamedTuple([reads("i8", 2), *[reads("f4", 3)] * 5, types.boolean, types.boolean], Filters)


@step
def _four_rows(block: Floats, inputs: Floats) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    a = b = c = d = splat(0)
    for column in range(len(block)):
        x = load(inputs, column * LANES)
        a, b, c, d = (
            a + x * block[column, 0],
            b + x * block[column, 1],
            c + x * block[column, 2],
            d + x * block[column, 3],
        )
    return a, b, c, d


@step
def _project(basis: Floats, inputs: Floats, out: Floats) -> None:
    for block in range(len(basis)):
        rows = _four_rows(basis[block], inputs)
        for row in range(BLOCK):
            store(out, (block * BLOCK + row) * LANES, rows[row])


@step
def _best_replica(filters: Filters, even: Floats, odd: Floats) -> Lanes:
    high = low = splat(0)
    for block in range(len(filters.even_replicas)):
        evens, odds = _four_rows(filters.even_replicas[block], even), _four_rows(filters.odd_replicas[block], odd)
        for row in range(BLOCK):
            upright = evens[row] + odds[row]
            turned = evens[row] - odds[row] if filters.half_turns else upright
            high, low = larger(high, larger(upright, turned)), smaller(low, smaller(upright, turned))
    return larger(high, 0 - low) if filters.negatives else high


@kernel(FILTERS, GRID, types.int64, writes("f4", 2), writes("f4", 2), writes("i8"))
def scan(filters: Filters, grid: Grid, margin: int, work: Floats, lanes: Floats, peaks: NDArray[np.int64]) -> int:
    """Leave the best response in SPARE, and list its local maxima at least `margin` from the edge. Gives how many."""
    taps, best, width, count = filters.taps, work[SPARE], grid.width, 0
    for row in range(margin - 1, grid.height - margin + 1):
        for column in range(margin - 1, width - margin + 1, LANES):
            at = grid.start + row * width + column
            for tap in range(len(taps)):
                plane, offset = work[taps[tap, 0]], taps[tap, 1] * width + taps[tap, 2]
                ahead, behind = load(plane, at + offset), load(plane, at - offset)
                store(lanes[0], tap * LANES, ahead + behind)
                store(lanes[1], tap * LANES, ahead - behind)
            _project(filters.even_basis, lanes[0], lanes[2])
            _project(filters.odd_basis, lanes[1], lanes[3])
            store(best, at, _best_replica(filters, lanes[2], lanes[3]))
    for row in range(margin, grid.height - margin):
        first = grid.start + row * width + margin
        for at in range(first, first + width - 2 * margin, LANES):
            earlier = larger(larger(load(best, at - width - 1), load(best, at - width)), load(best, at - width + 1))
            later = larger(larger(load(best, at + width - 1), load(best, at + width)), load(best, at + width + 1))
            around = larger(larger(earlier, load(best, at - 1)) + 1e-5, larger(later, load(best, at + 1)))
            store(lanes[0], 0, load(best, at) - around)
            for lane in range(min(LANES, first + width - 2 * margin - at)):
                peaks[count] = at + lane
                count += lanes[0, lane] >= 0
    return count


@kernel(FILTERS, GRID, reads("f4", 2), reads("i8"), writes("f4", 3))
def respond(filters: Filters, grid: Grid, work: Floats, peaks: NDArray[np.int64], out: Floats) -> None:
    """Each replica's exact response at each peak, upright and turned: out is (peaks, 2, replicas)."""
    taps = filters.taps
    for index in range(len(peaks)):
        for first in range(0, out.shape[2], LANES):
            even = odd = splat(0)
            for tap in range(len(taps)):
                plane, offset = work[taps[tap, 0]], taps[tap, 1] * grid.width + taps[tap, 2]
                ahead, behind = plane[np.uint64(peaks[index] + offset)], plane[np.uint64(peaks[index] - offset)]
                even += load(filters.exact[tap, 0], first) * (ahead + behind)
                odd += load(filters.exact[tap, 1], first) * (ahead - behind)
            store(out[index, 0], first, even + odd)
            store(out[index, 1], first, even - odd if filters.half_turns else splat(0))
