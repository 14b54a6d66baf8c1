"""The sums from which a fit is judged region by region: those of 8x8 blocks of an unfiltered level and of the scene."""

from typing import Any

from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats, Indices
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import (
    LANES,
    Lanes,
    count_from,
    larger,
    load,
    smaller,
    splat,
    store,
    total,
    where_above,
)
from infocons_dist.flat.kernels.gauss_newton import SCRATCH, Scratch, compare, read_pose
from infocons_dist.flat.kernels.photometric_fit import blurred
from infocons_dist.flat.kernels.pose_step import POSE, VECTORS, warp_of
from infocons_dist.flat.kernels.records import CANDIDATE, LEVEL
from infocons_dist.imaging.kernels.sample import (
    FILTER_PARAMS,
    OCTAVES,
    SPARE,
    WEIGHT,
    FilterParams,
    Grid,
    Octaves,
    clear_guards,
    warp_patch,
)

ACROSS = 8
# s is the scene and t the level, blurred to fit. AREA is the level's own weight, and N as much of it as is in view.
# NOISE sums half the squared differences of the residual over two samples, which resampling leaves independent.
# ABOVE and BELOW are the weights of the samples at which s is more than a tolerance off gain * t + offset.
AREA, N, S, T, SS, ST, TT, NOISE, NOISE_N, ABOVE, BELOW = range(11)
MOMENTS = 11


@kernel_helper
def _edge(length: int, block: int) -> int:
    """The first row or column of a block. The grid's border belongs to none."""
    return 1 + (block * (length - 2) + ACROSS // 2) // ACROSS


@kernel_helper
def _column_sums(level: Floats, scene: Floats, gain: float, line: Doubles, run: Any, grid: Grid, work: Floats) -> Any:
    """The moments of a vector of columns, over `run`: a range of indices, one in each row."""
    model, weight = work[SPARE], work[WEIGHT]
    area = n = s = t = ss = st = tt = noise = noise_n = above = below = splat(0)
    for at in run:
        w, x, y = load(weight, at), load(scene, at), load(model, at)
        area, n, s, t = area + load(level, at - grid.start), n + w, s + w * x, t + w * y
        ss, st, tt = ss + w * x * x, st + w * x * y, tt + w * y * y
        off = x - y * line[0] - line[1]
        above, below = above + where_above(off, line[2], w, 0), below + where_above(-line[2], off, w, 0)
        for other in (at - 2, at - 2 * grid.width):
            both, step = w * load(weight, other), x - load(scene, other) - (y - load(model, other)) * gain
            noise, noise_n = noise + both * step * step * 0.5, noise_n + both
    return area, n, s, t, ss, st, tt, noise, noise_n, above, below


@kernel_helper
def _between(first: int, end: int, column: int) -> Lanes:
    """1 in the lanes from `column` on that lie from `first` to before `end`."""
    return larger(smaller(smaller(count_from(column) - first + 1, end - count_from(column)), 1), 0)


@kernel_helper
def _add_channel(
    level: Floats, scene: Floats, gain: float, line: Doubles, grid: Grid, work: Floats, out: Doubles
) -> None:
    for plane in (scene, work[SPARE], work[WEIGHT]):
        clear_guards(plane, grid)
    for strip in range(ACROSS):
        top, bottom = (
            grid.start + _edge(grid.height, strip) * grid.width,
            grid.start + _edge(grid.height, strip + 1) * grid.width,
        )
        for column in range(1, grid.width - 1, LANES):
            sums = _column_sums(level, scene, gain, line, range(top + column, bottom + column, grid.width), grid, work)
            for block in range(ACROSS):
                first, end = _edge(grid.width, block), _edge(grid.width, block + 1)
                for k in range(MOMENTS if first < column + LANES and end > column else 0):
                    out[strip, block, k] += total(sums[k] * _between(first, end, column))


@kernel(
    OCTAVES,
    reads("f4"),
    reads(LEVEL),
    FILTER_PARAMS,
    reads(CANDIDATE),
    reads("i8"),
    reads("f8", 2),
    SCRATCH,
    writes("f8", 5),
)
def block_moments(
    octaves: Octaves,
    planes: Floats,
    levels: NDArray[Any],
    params: FilterParams,
    candidates: NDArray[Any],
    wanted: Indices,
    lines: Doubles,
    scratch: Scratch,
    out: Doubles,
) -> None:
    """Add each candidate's sums on its `wanted` level to `out`: (candidates, channels, ACROSS, ACROSS, MOMENTS).

    `lines` are each one's gain, offset and tolerance for ABOVE and BELOW. In channels that a level lacks, t is 0.
    """
    pose, work = scratch.matrices[VECTORS, POSE], scratch.work
    for index in range(len(candidates)):
        level = levels[wanted[index]]
        grid, own = Grid(level.grid[0], level.grid[1], level.grid[2], level.grid[3]), planes[level.offset :]
        read_pose(candidates[index], pose)
        if level.channels < out.shape[1]:
            warp_patch(octaves, warp_of(pose, level.spacing), FilterParams(out.shape[1], 0.0, 0.0, 0.0), grid, work)
        found = compare(octaves, own, level, params, pose, 0, grid, work)
        for channel in range(out.shape[1]):
            for at in range(grid.start, grid.end, LANES):
                store(work[SPARE], at, blurred(own, grid, channel, found, at) if channel < level.channels else splat(0))
            _add_channel(own, work[channel], found.gain, lines[index], grid, work, out[index, channel])
