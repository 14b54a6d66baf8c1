"""Inverse-compositional alignment of thousands of candidates, LANES at a time, on the scan's gradient field.

A template is a list of steepest-descent samples. Each holds a position, and the coefficients with which the scene's
field there enters the Gauss-Newton step, worked out beforehand.
"""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Floats, Ints
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import (
    LANES,
    Lanes,
    absolute,
    floor,
    gather_pairs,
    larger,
    load,
    smaller,
    splat,
    sqrt,
    store,
    where_above,
)
from infocons_dist.compiled.simd_int import halves
from infocons_dist.imaging.kernels.sample import GRID, Grid

DESCENT_SAMPLE = np.dtype(
    [
        ("channel", "i4"),
        ("u", "f4"),
        ("v", "f4"),
        ("weight", "f4"),
        ("x", "f4", 8),  # what the field's x adds to the displacement p, then to the gain and to the response
        ("y", "f4", 8),
    ]
)
RESPONSE = 6  # a state is the six numbers of an affine map to the field's samples, then this


@kernel_helper
def _blend(left: Lanes, right: Lanes, share: Lanes) -> tuple[Lanes, Lanes]:
    (x, y), (next_x, next_y) = halves(left), halves(right)
    return x + (next_x - x) * share, y + (next_y - y) * share


@kernel_helper
def _bilinear(plane: Ints, grid: Grid, across: Lanes, down: Lanes) -> tuple[Lanes, Lanes]:
    column, row = floor(across), floor(down)
    left, right = gather_pairs(plane, grid.start, grid.width, row, column)
    x, y = _blend(left, right, across - column)
    left, right = gather_pairs(plane, grid.start + grid.width, grid.width, row, column)
    next_x, next_y = _blend(left, right, across - column)
    return x + (next_x - x) * (down - row), y + (next_y - y) * (down - row)


@kernel_helper
def _step(field: Ints, grid: Grid, samples: NDArray[Any], affine: Any) -> tuple[Any, Lanes]:
    """The improved map, and the correlation before the step."""
    xu, xv, x, yu, yv, y = affine
    p0 = p1 = p2 = p3 = p4 = p5 = gain = response = splat(0)
    energy = splat(1)
    for sample in samples:
        across = smaller(larger(xu * sample.u + xv * sample.v + x, 0), grid.width - 2)
        down = smaller(larger(yu * sample.u + yv * sample.v + y, 0), grid.height - 2)
        right, below = _bilinear(field[sample.channel], grid, across, down)
        a, b, f, g = right * xu + below * yu, right * xv + below * yv, sample.x, sample.y
        p0, p1, p2 = p0 + a * f[0] + b * g[0], p1 + a * f[1] + b * g[1], p2 + a * f[2] + b * g[2]
        p3, p4, p5 = p3 + a * f[3] + b * g[3], p4 + a * f[4] + b * g[4], p5 + a * f[5] + b * g[5]
        gain, response = gain + a * f[6] + b * g[6], response + a * f[7] + b * g[7]
        energy += (a * a + b * b) * sample.weight
    size = sqrt(energy)
    rate = where_above(gain, 0, 1, -1) / larger(absolute(gain), size * 0.5)
    uu, uv, vu, vv, u, v = 1 - p2 * rate, 0 - p3 * rate, 0 - p4 * rate, 1 - p5 * rate, p0 * rate, p1 * rate
    moved = (
        xu * uu + xv * vu,
        xu * uv + xv * vv,
        x - xu * u - xv * v,
        yu * uu + yv * vu,
        yu * uv + yv * vv,
        y - yu * u - yv * v,
    )
    return moved, response / size


@kernel_helper
def _where_above(value: Lanes, limit: Lanes, a: Any, b: Any) -> Any:
    return (
        where_above(value, limit, a[0], b[0]),
        where_above(value, limit, a[1], b[1]),
        where_above(value, limit, a[2], b[2]),
        where_above(value, limit, a[3], b[3]),
        where_above(value, limit, a[4], b[4]),
        where_above(value, limit, a[5], b[5]),
    )


@kernel(
    reads("i4", 2), GRID, reads(DESCENT_SAMPLE), reads("i8"), reads("i8"), types.int64, reads("f4", 2), writes("f4", 2)
)
def coarse_align(
    field: Ints,
    grid: Grid,
    samples: NDArray[Any],
    ends: NDArray[np.int64],
    entries: NDArray[np.int64],
    steps: int,
    states: Floats,
    out: Floats,
) -> None:
    """Write each column of `states` to `out`, after `steps` steps. A step that lowers the correlation is taken back.

    The columns come sorted by bank entry, and entry m has samples[ends[m] : ends[m + 1]].
    """
    at = 0
    while at < len(entries):
        entry, best = entries[at], splat(0)
        affine = (
            load(states[0], at),
            load(states[1], at),
            load(states[2], at),
            load(states[3], at),
            load(states[4], at),
            load(states[5], at),
        )
        before = affine
        for _ in range(steps):
            moved, response = _step(field, grid, samples[ends[entry] : ends[entry + 1]], affine)
            now, so_far = absolute(response), absolute(best)
            affine, before = _where_above(now, so_far, moved, before), _where_above(now, so_far, affine, before)
            best = where_above(now, so_far, response, best)
        for row in range(6):
            store(out[row], at, affine[row])
        store(out[RESPONSE], at, best)
        last = min(at + LANES, len(entries))
        while at < last and entries[at] == entry:
            at += 1
