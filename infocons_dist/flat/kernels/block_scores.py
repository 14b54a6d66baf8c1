"""A fit judged part by part, so that an object which is partly hidden or shaded loses only those parts.

Closeness is -log(1 - r^2) / 2 for a correlation r: the log likelihood ratio against clutter for each independent value.
It rises steeply toward r = 1, so three quarters that fit well count for more than a whole that fits fairly.
"""

import math

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import kernel_helper
from infocons_dist.compiled.simd_float import LANES, Lanes, count_from, larger, load, smaller, splat, store, total
from infocons_dist.flat.kernels.photometric_fit import LAPLACIAN, VALUE, layer
from infocons_dist.imaging.kernels.sample import WEIGHT, Grid

ACROSS = 4
BLOCKS = ACROSS * ACROSS
# A table has sums for each part: of luminance, of chroma, and a layer to work in. s is the patch and t the level.
SAMPLES, SS, ST, TT, S, T = range(6)
TABLE = (3, BLOCKS, 6)
BEST_FIT = 0.002  # the least unexplained share that counts, so that an exact copy has finite evidence
BEST_PART = 0.97  # the most of a part that counts as explained, so that no single one decides
ROUNDING = 1e-5  # of a sum of squares; without it, a flat part would correlate by its rounding errors


@kernel_helper
def _edge(length: int, part: int) -> int:
    """Where a part starts. The grid's border belongs to none."""
    return 1 + (part * (length - 2) + ACROSS // 2) // ACROSS


@kernel_helper
def _within(grid: Grid, part: int, column: int) -> Lanes:
    """1 in the lanes from `column` on that belong to a column of parts."""
    columns = count_from(column)
    return larger(smaller(smaller(columns - _edge(grid.width, part) + 1, _edge(grid.width, part + 1) - columns), 1), 0)


@kernel_helper
def _sum_strip(
    level: Floats, channel: int, blur_coefficient: float, strip: int, grid: Grid, work: Floats, out: Doubles
) -> None:
    for column in range(1, grid.width - 1, LANES):
        n = ss = st = tt = s_sum = t_sum = splat(0)
        for row in range(_edge(grid.height, strip), _edge(grid.height, strip + 1)):
            at = grid.start + row * grid.width + column
            # Lanes past the row's end are in no part, but they must hold numbers.
            w, s = load(work[WEIGHT], at), load(work[channel], at)
            t = layer(level, grid, channel, VALUE, at) + layer(level, grid, channel, LAPLACIAN, at) * blur_coefficient
            ws, wt = w * s, w * t
            n, ss, st, tt, s_sum, t_sum = n + w, ss + ws * s, st + ws * t, tt + wt * t, s_sum + ws, t_sum + wt
        for part in range(ACROSS):
            if _edge(grid.width, part) < column + LANES and _edge(grid.width, part + 1) > column:
                inside, sums = _within(grid, part, column), (n, ss, st, tt, s_sum, t_sum)
                for k in range(6):
                    out[strip * ACROSS + part, k] += total(sums[k] * inside)


@kernel_helper
def sum_blocks(level: Floats, channels: int, blur_coefficient: float, grid: Grid, work: Floats, table: Doubles) -> None:
    """Fill in the sums, about each part's own means."""
    store(work[WEIGHT], grid.end, 0)
    table[:2] = 0
    for channel in range(channels):
        store(work[channel], grid.end, 0)
        table[2] = 0
        for strip in range(ACROSS):
            _sum_strip(level, channel, blur_coefficient, strip, grid, work, table[2])
        for part in range(BLOCKS):
            raw, out = table[2, part], table[min(channel, 1), part]
            share = 1 / max(raw[SAMPLES], 1e-6)
            out[SAMPLES] += raw[SAMPLES]
            out[SS] += max(raw[SS] - raw[S] * raw[S] * share, 0) + ROUNDING * raw[SS]
            out[ST] += raw[ST] - raw[S] * raw[T] * share
            out[TT] += max(raw[TT] - raw[T] * raw[T] * share, 0) + ROUNDING * raw[TT]


@kernel_helper
def _explained(ss: float, st: float, tt: float) -> float:
    return min(max(st, 0) ** 2 / (ss * tt + 1e-20), 1.0)


@kernel_helper
def _close(explained: float) -> float:
    return -0.5 * math.log(1 - (1 - BEST_FIT) * explained)


@kernel_helper
def unit_llr(sums: Doubles, cornerness: Doubles, sign: float) -> tuple[float, float]:
    """Of the whole, and the mean of the parts'. A small part's is lessened by what chance would explain."""
    ss = st = tt = by_parts = 0.0
    for index in range(BLOCKS):
        part, weight = sums[index], cornerness[index]
        ss, st, tt = ss + weight * part[SS], st + weight * part[ST], tt + weight * part[TT]
        if part[SAMPLES] > 3:
            chance = 2.5 / part[SAMPLES]
            beyond_chance = max(_explained(part[SS], sign * part[ST], part[TT]) - chance, 0) / (1 - chance)
            by_parts += weight * part[TT] * _close(BEST_PART * beyond_chance)
    return _close(_explained(ss, sign * st, tt)), by_parts / (tt + 1e-20)


@kernel_helper
def _usual_residual(sign: float, table: Doubles) -> float:
    """The median over the template's energy. Each part's residual variance is left in the working layer."""
    rows, energy, median = table[2], 0.0, math.inf
    for part in range(BLOCKS):
        for k in range(4):
            rows[part, k] = table[0, part, k] + table[1, part, k]
        own = rows[part]
        own[SS] *= (1 - (1 - BEST_FIT) * _explained(own[SS], sign * own[ST], own[TT])) / max(own[SAMPLES], 1)
        energy += own[TT]
    for part in range(BLOCKS):
        below = 0.0
        for other in range(BLOCKS):
            below += rows[other, TT] * (rows[other, SS] <= rows[part, SS])
        median = min(median, rows[part, SS]) if 2 * below >= energy else median
    return median


@kernel_helper
def downweight_outliers(sign: float, usual: float, grid: Grid, work: Floats, table: Doubles) -> bool:
    """Lower the weights of the parts that fit far worse than most. Returns whether there are any."""
    limit, any_lowered = usual * _usual_residual(sign, table) + 1e-12, False
    for part in range(BLOCKS):
        if table[2, part, SS] > limit:
            loss, (strip, across), any_lowered = 1 - (limit / table[2, part, SS]) ** 2, divmod(part, ACROSS), True
            for column in range(_edge(grid.width, across), _edge(grid.width, across + 1), LANES):
                trust = 1 - _within(grid, across, column) * loss
                for row in range(_edge(grid.height, strip), _edge(grid.height, strip + 1)):
                    at = grid.start + row * grid.width + column
                    store(work[WEIGHT], at, load(work[WEIGHT], at) * trust)
    return any_lowered
