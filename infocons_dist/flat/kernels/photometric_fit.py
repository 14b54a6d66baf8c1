"""How well a level of a template fits a patch, and what that says about the pose.

The patch is modelled as gain * (t + blur_coefficient * laplacian(t)) + an offset for each channel, where t is the
level. A small change of pose displaces the sample at (u, v) by

    (p0 + p2 u + p3 v,  p1 + p4 u + p5 v)  +  (p6 u + p7 v) (u, v)

Gradients and information are with respect to p. Its last two elements are a change of perspective.
"""

import math
from typing import Any, NamedTuple

from numba import types

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, MAX_LANES, Lanes, load, splat, store, total
from infocons_dist.imaging.kernels.sample import ENERGY, GRID, SPARE, WEIGHT, Grid, box_sum, clear_guards, coordinates

# A level is its weight, then these four planes for each channel.
VALUE, LAPLACIAN, DERIVATIVE_U, DERIVATIVE_V, PER_CHANNEL = 1, 2, 3, 4, 4
BLUR_COEFFICIENTS = (-0.12, 0.3)  # half the variance of extra blur, in samples; a scene may also be a little sharper
PARAMETERS = 8
COLUMNS = PARAMETERS + 3  # then gain, blur and offset
SUMS = (COLUMNS * (COLUMNS + 3) // 2) * MAX_LANES


class Fit(NamedTuple):
    score: float  # the correlation coefficient of the patch and the level (Betke and Makris, Eq. 25)
    gain: float
    blur_coefficient: float
    samples: float  # the sum of the weights
    contrast: float  # the gain that the patch would have if the two agreed


@kernel_helper
def layer(level: Floats, grid: Grid, channel: int, kind: int, at: int) -> Lanes:
    """One vector of a level's plane of this channel and kind."""
    return load(level, (channel * PER_CHANNEL + kind) * (grid.end - grid.start) + at - grid.start)


@kernel_helper
def _centre(plane: Floats, weight: Floats, samples: float, grid: Grid) -> None:
    sums = splat(0)
    for at in range(grid.start, grid.end, LANES):
        sums += load(plane, at) * load(weight, at)
    mean = total(sums) / samples
    for at in range(grid.start, grid.end, LANES):
        store(plane, at, load(plane, at) - mean)


@kernel_helper
def fit(level: Floats, channels: int, grid: Grid, work: Floats) -> Fit:
    """The weighted least-squares fit of the level to the patch. The patch's mean is subtracted in place."""
    weight, sums = work[WEIGHT], splat(0)
    for at in range(grid.start, grid.end, LANES):
        sums += load(weight, at)
    samples = max(total(sums), 1e-6)
    ss = st = sl = tt = tl = ll = 0.0
    for channel in range(channels):
        patch = work[channel]
        _centre(patch, weight, samples, grid)
        s_s = s_t = s_l = t_t = t_l = l_l = t_sum = l_sum = splat(0)
        for at in range(grid.start, grid.end, LANES):
            w, s = load(weight, at), load(patch, at)
            t, lap = layer(level, grid, channel, VALUE, at), layer(level, grid, channel, LAPLACIAN, at)
            ws, wt, wl = w * s, w * t, w * lap
            s_s, s_t, s_l, t_t, t_l = s_s + ws * s, s_t + ws * t, s_l + ws * lap, t_t + wt * t, t_l + wt * lap
            l_l, t_sum, l_sum = l_l + wl * lap, t_sum + wt, l_sum + wl
        t_mean, l_mean = total(t_sum) / samples, total(l_sum) / samples
        ss, st, sl = ss + total(s_s), st + total(s_t), sl + total(s_l)
        tt += total(t_t) - samples * t_mean * t_mean
        tl += total(t_l) - samples * t_mean * l_mean
        ll += total(l_l) - samples * l_mean * l_mean
    if ss <= 0 or tt <= 1e-6 * samples:  # a level has about unit variance
        return Fit(0.0, 0.0, 0.0, samples, 0.0)
    blur = min(max((sl * tt - st * tl) / (st * ll - sl * tl + 1e-30), BLUR_COEFFICIENTS[0]), BLUR_COEFFICIENTS[1])
    if (st + blur * sl) ** 2 * tt < st**2 * (tt + 2 * blur * tl + blur**2 * ll):
        blur = 0.0
    shared, energy = st + blur * sl, max(tt + 2 * blur * tl + blur**2 * ll, 1e-6 * tt)
    return Fit(st / math.sqrt(ss * tt), shared / energy, blur, samples, math.sqrt(ss / energy))


@kernel_helper
def bandwidth(plane: Floats, grid: Grid, work: Floats) -> float:
    """The mean-square bandwidth: the energy of the differences between neighbours over that of the samples."""
    weight, differences, energy = work[WEIGHT], splat(0), splat(0)
    clear_guards(plane, grid)
    clear_guards(weight, grid)
    for at in range(grid.start, grid.end, LANES):
        own = load(plane, at)
        for neighbour in (at + 1, at + grid.width):
            w, other = load(weight, at) * load(weight, neighbour), load(plane, neighbour)
            differences, energy = (
                differences + w * (own - other) * (own - other),
                energy + w * (own * own + other * other),
            )
    return float(total(differences) / (total(energy) + 1e-20))


@kernel_helper
def blurred(level: Floats, grid: Grid, channel: int, found: Fit, at: int) -> Lanes:
    """One vector of the level, blurred as much as the patch was found to be."""
    return layer(level, grid, channel, VALUE, at) + layer(level, grid, channel, LAPLACIAN, at) * found.blur_coefficient


@kernel_helper
def subtract(level: Floats, channels: int, found: Fit, grid: Grid, work: Floats) -> None:
    """Turn the patch into the residual of the fit."""
    for channel in range(channels):
        patch = work[channel]
        for at in range(grid.start, grid.end, LANES):
            store(patch, at, load(patch, at) - blurred(level, grid, channel, found, at) * found.gain)
        _centre(patch, work[WEIGHT], found.samples, grid)


@kernel_helper
def _by_parameter(along_u: Lanes, along_v: Lanes, grid: Grid, at: int) -> Any:
    """The derivatives by each element of p, from those by a displacement along u and along v."""
    u, v = coordinates(grid, at)
    outward = along_u * u + along_v * v
    return along_u, along_v, along_u * u, along_u * v, along_v * u, along_v * v, outward * u, outward * v


@kernel_helper
def _plus(a: Any, b: Any) -> Any:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4], a[5] + b[5], a[6] + b[6], a[7] + b[7]


@kernel_helper
def _zeros() -> Any:
    zero = splat(0)
    return zero, zero, zero, zero, zero, zero, zero, zero


@kernel_helper
def pose_gradient(level: Floats, channels: int, grid: Grid, work: Floats, out: Doubles) -> None:
    """Write the gradient J'r to `out`. Each sample's term along u is left in SPARE, and along v in ENERGY."""
    gradient = _zeros()
    for at in range(grid.start, grid.end, LANES):
        along_u = along_v = splat(0)
        for channel in range(channels):
            residual = load(work[channel], at) * load(work[WEIGHT], at)
            along_u += residual * layer(level, grid, channel, DERIVATIVE_U, at)
            along_v += residual * layer(level, grid, channel, DERIVATIVE_V, at)
        store(work[SPARE], at, along_u)
        store(work[ENERGY], at, along_v)
        gradient = _plus(gradient, _by_parameter(along_u, along_v, grid, at))
    for k in range(PARAMETERS):
        out[k] = total(gradient[k])


@kernel_helper
def forward_gradient(level: Floats, channels: int, found: Fit, grid: Grid, work: Floats, out: Doubles) -> None:
    """Write to `out` the gradient with J from the patch's own derivatives: the true gradient of the score.

    Call it before `subtract`. It differs from `pose_gradient` by what enters and leaves at the outline, which matters
    where the object is not quite the template.
    """
    gradient = _zeros()
    share = found.gain / (found.contrast**2 + 1e-30)
    for channel in range(channels):
        patch, sums = work[channel], splat(0)
        clear_guards(patch, grid)
        for at in range(grid.start, grid.end, LANES):
            sums += blurred(level, grid, channel, found, at) * load(work[WEIGHT], at)
        mean = total(sums) / found.samples
        for at in range(grid.start, grid.end, LANES):
            residual = (
                (load(patch, at) * share - blurred(level, grid, channel, found, at) + mean)
                * load(work[WEIGHT], at)
                * 0.5
            )
            along_u = residual * (load(patch, at + 1) - load(patch, at - 1))
            along_v = residual * (load(patch, at + grid.width) - load(patch, at - grid.width))
            gradient = _plus(gradient, _by_parameter(along_u, along_v, grid, at))
    for k in range(PARAMETERS):
        out[k] = total(gradient[k])


@kernel_helper
def equivalent_noise(channels: int, information: float, grid: Grid, work: Floats) -> float:
    """The variance of white noise that would disturb the pose gradient as much as the residual does.

    `information` is the trace of the position's Fisher information. Summing the gradient's terms in overlapping
    windows allows for residuals that are correlated or gather at the edges. The windows are few and the fit has shrunk
    their sums, so the estimate is inflated, and the residual's own variance is a floor.
    """
    gradients = residuals = samples = splat(0)
    for plane in (work[SPARE], work[ENERGY]):
        box_sum(plane, True, grid, work)
        box_sum(plane, True, grid, work)
        for at in range(grid.start, grid.end, LANES):
            gradients += load(plane, at) * load(plane, at)
    for channel in range(channels):
        for at in range(grid.start, grid.end, LANES):
            residuals += load(work[channel], at) * load(work[channel], at) * load(work[WEIGHT], at)
            samples += load(work[WEIGHT], at)
    windowed = total(gradients) / 85**2 / max(information, 1e-30)  # the window is a triangle, 1 to 5 to 1, each way
    return float(
        max(
            windowed * (1.1 + 600 / (total(samples) / channels + 100)),
            total(residuals) / max(total(samples) - COLUMNS, 1),
        )
    )


@kernel_helper
def _eliminate(matrix: Doubles, last: int) -> None:
    """Marginalise out parameter `last` of an information matrix, in place, by the Schur complement."""
    if matrix[last, last] > 1e-9:
        for i in range(last):
            for j in range(last):
                matrix[i, j] -= matrix[i, last] * matrix[last, j] / matrix[last, last]
    for i in range(last + 1):
        matrix[i, last] = matrix[last, i] = 0


@kernel(reads("f4"), types.int64, GRID, writes("f4", 2), writes("f4"), writes("f8", 2))
def fisher_information(level: Floats, channels: int, grid: Grid, work: Floats, sums: Floats, out: Doubles) -> None:
    """out[:8, :8] becomes the Fisher information of p (Eq. 6) in unit noise; gain, blur and offsets are unknown."""
    out[:] = 0
    for channel in range(channels):
        sums[:] = 0
        for at in range(grid.start, grid.end, LANES):
            x, y = layer(level, grid, channel, DERIVATIVE_U, at), layer(level, grid, channel, DERIVATIVE_V, at)
            t, lap = layer(level, grid, channel, VALUE, at), layer(level, grid, channel, LAPLACIAN, at)
            columns, w, slot = (*_by_parameter(x, y, grid, at), t, lap, splat(1)), load(work[WEIGHT], at), 0
            for i in range(COLUMNS):
                for j in range(i + 1):
                    store(sums, slot, load(sums, slot) + columns[i] * w * columns[j])
                    slot += LANES
        slot = 0
        for i in range(COLUMNS):
            for j in range(i + 1):
                out[i, j] = out[j, i] = out[i, j] + total(load(sums, slot))
                slot += LANES
        _eliminate(out, COLUMNS - 1)
    _eliminate(out, PARAMETERS + 1)
    _eliminate(out, PARAMETERS)
