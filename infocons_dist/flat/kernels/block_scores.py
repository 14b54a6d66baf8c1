"""A fit scored in 4x4 blocks, so that an object which is partly hidden or shaded loses only those blocks.

The unit LLR of a correlation r is -log(1 - r^2) / 2: the log likelihood ratio against clutter per degree of freedom.
It rises steeply toward r = 1, so three quarters that fit well count for more than a whole that fits fairly.
"""

import math

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import kernel_helper
from infocons_dist.compiled.simd_float import LANES, Lanes, count_from, larger, load, smaller, splat, store, total
from infocons_dist.flat.kernels.photometric_fit import LAPLACIAN, VALUE, layer
from infocons_dist.imaging.kernels.sample import WEIGHT, Grid

BLOCKS_ACROSS = 4
BLOCKS = BLOCKS_ACROSS * BLOCKS_ACROSS
# A table has sums for each block: of luminance, of chroma, and a layer to work in. s is the patch and t the level.
SAMPLES, SS, ST, TT, S, T = range(6)
TABLE = (3, BLOCKS, 6)
MIN_UNEXPLAINED = 0.002  # the least unexplained share that counts, so that an exact copy has finite evidence
MAX_EXPLAINED = 0.97  # the most of a block that counts as explained, so that no single one decides
ROUNDING = 1e-5  # of a sum of squares; without it, a flat block would correlate by its rounding errors


@kernel_helper
def _edge(length: int, block: int) -> int:
    """The first row or column of a block. The grid's border belongs to none."""
    return 1 + (block * (length - 2) + BLOCKS_ACROSS // 2) // BLOCKS_ACROSS


@kernel_helper
def _within(grid: Grid, block: int, column: int) -> Lanes:
    """1 in the lanes from `column` on that belong to a column of blocks."""
    columns = count_from(column)
    return larger(
        smaller(smaller(columns - _edge(grid.width, block) + 1, _edge(grid.width, block + 1) - columns), 1), 0
    )


@kernel_helper
def _sum_strip(
    level: Floats, channel: int, blur_coefficient: float, strip: int, grid: Grid, work: Floats, out: Doubles
) -> None:
    """Add one channel's raw sums to `out`, for one row of blocks."""
    for column in range(1, grid.width - 1, LANES):
        n = ss = st = tt = s_sum = t_sum = splat(0)
        for row in range(_edge(grid.height, strip), _edge(grid.height, strip + 1)):
            at = grid.start + row * grid.width + column
            # Lanes past the row's end are in no block, but they must hold numbers.
            w, s = load(work[WEIGHT], at), load(work[channel], at)
            t = layer(level, grid, channel, VALUE, at) + layer(level, grid, channel, LAPLACIAN, at) * blur_coefficient
            ws, wt = w * s, w * t
            n, ss, st, tt, s_sum, t_sum = n + w, ss + ws * s, st + ws * t, tt + wt * t, s_sum + ws, t_sum + wt
        for block in range(BLOCKS_ACROSS):
            if _edge(grid.width, block) < column + LANES and _edge(grid.width, block + 1) > column:
                inside, sums = _within(grid, block, column), (n, ss, st, tt, s_sum, t_sum)
                for k in range(6):
                    out[strip * BLOCKS_ACROSS + block, k] += total(sums[k] * inside)


@kernel_helper
def sum_blocks(level: Floats, channels: int, blur_coefficient: float, grid: Grid, work: Floats, table: Doubles) -> None:
    """Fill `table` with each block's sums of squares and products, about the block's own means."""
    store(work[WEIGHT], grid.end, 0)
    table[:2] = 0
    for channel in range(channels):
        store(work[channel], grid.end, 0)
        table[2] = 0
        for strip in range(BLOCKS_ACROSS):
            _sum_strip(level, channel, blur_coefficient, strip, grid, work, table[2])
        for block in range(BLOCKS):
            raw, out = table[2, block], table[min(channel, 1), block]
            share = 1 / max(raw[SAMPLES], 1e-6)
            out[SAMPLES] += raw[SAMPLES]
            out[SS] += max(raw[SS] - raw[S] * raw[S] * share, 0) + ROUNDING * raw[SS]
            out[ST] += raw[ST] - raw[S] * raw[T] * share
            out[TT] += max(raw[TT] - raw[T] * raw[T] * share, 0) + ROUNDING * raw[TT]


@kernel_helper
def _explained(ss: float, st: float, tt: float) -> float:
    """The squared correlation, or 0 if the correlation is negative."""
    return min(max(st, 0) ** 2 / (ss * tt + 1e-20), 1.0)


@kernel_helper
def _llr_of(explained: float) -> float:
    return -0.5 * math.log(1 - (1 - MIN_UNEXPLAINED) * explained)


@kernel_helper
def unit_llr(sums: Doubles, cornerness: Doubles, sign: float) -> tuple[float, float]:
    """The unit LLR of the whole patch, and the weighted mean of its blocks' own.

    A block's squared correlation is lessened by what chance would explain in so few samples.
    """
    ss = st = tt = by_blocks = 0.0
    for index in range(BLOCKS):
        block, weight = sums[index], cornerness[index]
        ss, st, tt = ss + weight * block[SS], st + weight * block[ST], tt + weight * block[TT]
        if block[SAMPLES] > 3:
            chance = 2.5 / block[SAMPLES]
            beyond_chance = max(_explained(block[SS], sign * block[ST], block[TT]) - chance, 0) / (1 - chance)
            by_blocks += weight * block[TT] * _llr_of(MAX_EXPLAINED * beyond_chance)
    return _llr_of(_explained(ss, sign * st, tt)), by_blocks / (tt + 1e-20)


@kernel_helper
def _median_residual(sign: float, table: Doubles) -> float:
    """The median of the blocks' residual variances, weighted by the template's energy. table[2] keeps each one."""
    rows, energy, median = table[2], 0.0, math.inf
    for block in range(BLOCKS):
        for k in range(4):
            rows[block, k] = table[0, block, k] + table[1, block, k]
        own = rows[block]
        own[SS] *= (1 - (1 - MIN_UNEXPLAINED) * _explained(own[SS], sign * own[ST], own[TT])) / max(own[SAMPLES], 1)
        energy += own[TT]
    for block in range(BLOCKS):
        below = 0.0
        for other in range(BLOCKS):
            below += rows[other, TT] * (rows[other, SS] <= rows[block, SS])
        median = min(median, rows[block, SS]) if 2 * below >= energy else median
    return median


@kernel_helper
def _scale_weight(block: int, factor: float, grid: Grid, work: Floats) -> None:
    strip, across = divmod(block, BLOCKS_ACROSS)
    for column in range(_edge(grid.width, across), _edge(grid.width, across + 1), LANES):
        factors = 1 - _within(grid, across, column) * (1 - factor)
        for row in range(_edge(grid.height, strip), _edge(grid.height, strip + 1)):
            at = grid.start + row * grid.width + column
            store(work[WEIGHT], at, load(work[WEIGHT], at) * factors)


@kernel_helper
def downweight_outliers(sign: float, outlier_ratio: float, grid: Grid, work: Floats, table: Doubles) -> bool:
    """Whether any block's residual exceeds `outlier_ratio` times the median. Such blocks lose weight in `work`."""
    limit, any_lowered = outlier_ratio * _median_residual(sign, table) + 1e-12, False
    for block in range(BLOCKS):
        if table[2, block, SS] > limit:
            _scale_weight(block, (limit / table[2, block, SS]) ** 2, grid, work)
            any_lowered = True
    return any_lowered


@kernel_helper
def ignore_blocks(blocks: int, grid: Grid, work: Floats) -> None:
    """Take all weight from the blocks whose bits are set."""
    for block in range(BLOCKS):
        if blocks >> block & 1:
            _scale_weight(block, 0.0, grid, work)
