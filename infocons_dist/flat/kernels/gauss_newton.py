"""Gauss-Newton refinement of candidates' poses, each against one level of its template's pyramid.

A candidate's pose is (x, y, angle, log scale, a, b). Its linear block is scale * turn(angle) * [[c + a, b], [b, c - a]]
with c = sqrt(1 + a^2 + b^2), so each bound of the space is a bound on one parameter, or on the length of (a, b).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.linalg import solve_definite
from infocons_dist.compiled.simd_float import LANES, load, store
from infocons_dist.flat.kernels.block_scores import BLOCKS, TABLE, downweight_outliers, sum_blocks, unit_llr
from infocons_dist.flat.kernels.photometric_fit import (
    COLUMNS,
    SUMS,
    Fit,
    bandwidth,
    equivalent_noise,
    fisher_information,
    fit,
    forward_gradient,
    pose_gradient,
    subtract,
)
from infocons_dist.imaging.kernels.sample import (
    FILTER_PARAMS,
    OCTAVES,
    WEIGHT,
    FilterParams,
    Grid,
    Octaves,
    band_pass,
    warp_patch,
)

LEVEL = np.dtype(
    [
        ("offset", "i8"),
        ("grid", "i8", 4),
        ("channels", "i8"),
        ("slot", "i8"),  # which band it is, or BANDS if it is unfiltered: compared pixel for pixel
        ("spacing", "f8"),  # template pixels between samples
        ("samples", "f8"),  # the sum of the weights
        ("cornerness", "f8", BLOCKS),  # the weight of each block
        ("curvature", "f8"),  # the Laplacian's energy over the first derivatives'
        ("information", "f8", (6, 6)),
        ("low", "f8", 2),  # bounds of angle and log scale
        ("high", "f8", 2),
        ("stretch", "f8"),  # bound of hypot(a, b)
    ]
)
BANDS = 3  # band-passed levels, at most; they decide whether an object is there, and an unfiltered one where
CANDIDATE = np.dtype(
    [
        ("pose", "f8", 6),
        ("model", "i8"),
        ("sign", "f8"),  # -1 for the template's negative
        ("score", "f8"),  # on the level refined last
        (
            "unit_llr",
            "f4",
            (BANDS + 1, 3),
        ),  # for each slot: of luminance, of its blocks and of chroma (block_scores.py)
        ("bandwidth", "f4", BANDS + 1),  # of the scene's luminance there
    ]
)
MIN_VISIBLE = 0.4
DISCOUNT = 0.6  # clutter is made of contours, so its independent values grow only with this power of the area
CLEAN = 0.95  # with a lower score, the object differs from the template by more than noise
# A block whose residual variance is more than this times the median is down-weighted.
OUTLIER_RATIO_IN_BANDS, OUTLIER_RATIO_IN_PIXELS = 1.3, 2.5


class Scratch(NamedTuple):
    work: Floats
    sums: Floats
    matrices: Doubles
    blocks: Doubles


class SolverOptions(NamedTuple):
    steps: int
    tolerance: float  # a step that moves samples by less than this ends the refinement
    damping: float
    min_llr_per_step: float = 0.0  # so does a unit LLR under this for each step taken
    misfit: float = 0.0  # the tolerance grows by this times 1 - score: a poor fit has no precise pose to find


SCRATCH = types.NamedTuple([writes("f4", 2), writes("f4"), writes("f8", 3), writes("f8", 3)], Scratch)
SOLVER_OPTIONS = types.NamedTuple([types.int64, *[types.float64] * 4], SolverOptions)
_INFORMATION, _JACOBIAN, _NORMAL, _VECTORS = range(4)
_GRADIENT, _CHANGE, _BEST, _PRODUCT = range(4)


def new_scratch(work: Floats) -> Scratch:
    return Scratch(work, np.empty(SUMS, np.float32), np.zeros((4, COLUMNS, COLUMNS)), np.empty(TABLE))


@kernel_helper
def _linear(pose: Doubles) -> tuple[float, float, float, float]:
    """The linear part of the pose, row by row."""
    scale, a, b = math.exp(pose[3]), pose[4], pose[5]
    cos, sin, c = scale * math.cos(pose[2]), scale * math.sin(pose[2]), math.sqrt(1 + a * a + b * b)
    return cos * (c + a) + sin * b, cos * b + sin * (c - a), cos * b - sin * (c + a), cos * (c - a) - sin * b


@kernel_helper
def pose_jacobian(pose: Doubles, linear: Any, spacing: float, out: Doubles) -> None:
    """Write dp / d(pose) to `out`: column k is the samples' displacement p for a unit change of pose[k]."""
    xu, xv, yu, yv = linear
    area, a, b = (xu * yv - xv * yu) * spacing, pose[4], pose[5]
    c = math.sqrt(1 + a * a + b * b)
    out[0, 0], out[0, 1], out[1, 0], out[1, 1] = yv / area, -xv / area, -yu / area, xu / area
    changes = ((b, c - a, -c - a, -b), (c + a, b, b, c - a), (a / c + 1, 0.0, 0.0, a / c - 1), (b / c, 1.0, 1.0, b / c))
    for k in range(4):
        uu, uv, vu, vv = changes[k]
        out[2, 2 + k], out[3, 2 + k] = (c - a) * uu - b * vu, (c - a) * uv - b * vv
        out[4, 2 + k], out[5, 2 + k] = (c + a) * vu - b * uu, (c + a) * vv - b * uv


@kernel_helper
def _normal_equations(matrices: Doubles) -> None:
    """Form the normal equations of the pose from the information and gradient of p. Column 6 is the right side."""
    information, jacobian, normal = matrices[_INFORMATION], matrices[_JACOBIAN], matrices[_NORMAL]
    gradient, product = matrices[_VECTORS, _GRADIENT], matrices[_VECTORS, _PRODUCT]
    for k in range(6):
        first, last = (0, 2) if k < 2 else (2, 6)
        for i in range(6):
            product[i] = 0
            for j in range(first, last):
                product[i] += information[i, j] * jacobian[j, k]
        normal[k, 6] = 0
        for j in range(first, last):
            normal[k, 6] -= gradient[j] * jacobian[j, k]
        for i in range(k + 1):
            value = 0.0
            for j in range(2) if i < 2 else range(2, 6):
                value += jacobian[j, i] * product[j]
            normal[i, k] = value


@kernel_helper
def _hold_at_bounds(pose: Doubles, level: Any, normal: Doubles) -> None:
    """Add a large penalty for each parameter that is fixed, or that sits on a bound and would move outward."""
    stiff = 1e9 * (normal[2, 2] + normal[3, 3])
    for k in range(2, 4):
        outward = pose[k] >= level.high[k - 2] if normal[k, 6] > 0 else pose[k] <= level.low[k - 2]
        normal[k, k] += stiff * outward
    a, b = pose[4], pose[5]
    if level.stretch == 0:
        normal[4, 4] += stiff
        normal[5, 5] += stiff
    elif a * a + b * b >= 0.9999 * level.stretch**2 and a * normal[4, 6] + b * normal[5, 6] > 0:
        normal[4, 4] += stiff * a * a
        normal[4, 5] += stiff * a * b
        normal[5, 5] += stiff * b * b


@kernel_helper
def _clamp(pose: Doubles, level: Any) -> None:
    """Move the pose to within the level's bounds."""
    for k in range(2, 4):
        pose[k] = min(max(pose[k], level.low[k - 2]), level.high[k - 2])
    length = math.sqrt(pose[4] ** 2 + pose[5] ** 2)
    if length > level.stretch:
        pose[4] *= level.stretch / length
        pose[5] *= level.stretch / length


@kernel_helper
def _compare(
    octaves: Octaves, planes: Floats, level: Any, params: FilterParams, pose: Doubles, grid: Grid, work: Floats
) -> Fit:
    """The photometric fit of the level to the scene's patch at this pose, which is left in `work`."""
    (xu, xv, yu, yv), spacing = _linear(pose), level.spacing
    warp_patch(octaves, (xu * spacing, xv * spacing, pose[0], yu * spacing, yv * spacing, pose[1]), params, grid, work)
    for at in range(grid.start, grid.end, LANES):
        store(work[WEIGHT], at, load(work[WEIGHT], at) * load(planes, at - grid.start))
    if level.slot < BANDS:
        band_pass(params, octaves.noise_floor, grid, work)
    return fit(planes, level.channels, grid, work)


@kernel_helper
def _step_scale(found: Fit, level: Any, sign: float) -> float:
    """The ratio of the gradient to information times displacement. It is less for a blurred scene or a poor fit."""
    gain = max(sign * found.gain, 0.3 * found.contrast)
    return float(sign * gain * min(max(1 - found.blur_coefficient * level.curvature, 0.4), 1.3))


@kernel_helper
def _solve_step(pose: Doubles, level: Any, step_scale: float, damping: float, matrices: Doubles) -> float:
    """About how far the damped Gauss-Newton step moves the samples. The step is left in `matrices`."""
    normal, change = matrices[_NORMAL], matrices[_VECTORS, _CHANGE]
    _normal_equations(matrices)
    per_sample = matrices[_JACOBIAN, 0, 0] ** 2 + matrices[_JACOBIAN, 0, 1] ** 2
    radius = (level.grid[0] ** 2 + level.grid[1] ** 2) / 12  # squared, as the other lengths here
    stiffness = damping * (matrices[_INFORMATION, 0, 0] + matrices[_INFORMATION, 1, 1])
    for k in range(6):
        normal[k, k] += stiffness * (per_sample if k < 2 else radius)
        normal[k, 6] /= step_scale
    _hold_at_bounds(pose, level, normal)
    solve_definite(normal, 6)
    moved = 0.0
    for k in range(6):
        change[k] = normal[k, 6]
        moved += change[k] ** 2 * (per_sample if k < 2 else radius)
    return math.sqrt(moved)


@kernel_helper
def _linearise(planes: Floats, level: Any, found: Fit, sign: float, anew: bool, grid: Grid, scratch: Scratch) -> float:
    """The step scale, after filling in the robustly weighted gradient, and if `anew` the information."""
    work, matrices = scratch.work, scratch.matrices
    if downweight_outliers(
        sign, OUTLIER_RATIO_IN_PIXELS if level.slot == BANDS else OUTLIER_RATIO_IN_BANDS, grid, work, scratch.blocks
    ):
        found = fit(planes, level.channels, grid, work)
    forward = level.slot == BANDS and abs(found.score) < CLEAN
    if forward:
        forward_gradient(planes, level.channels, found, grid, work, matrices[_VECTORS, _GRADIENT])
    subtract(planes, level.channels, found, grid, work)
    pose_gradient(planes, level.channels, grid, work, matrices[_VECTORS, _PRODUCT if forward else _GRADIENT])
    share = found.samples / level.samples
    if anew and share < (0.95 if level.slot == BANDS else 0.8):  # a band's steps need not be exact
        fisher_information(planes, level.channels, grid, work, scratch.sums, matrices[_INFORMATION])
    elif anew:
        for i in range(6):
            for j in range(6):
                matrices[_INFORMATION, i, j] = level.information[i, j] * share
    return _step_scale(found, level, sign)


@kernel_helper
def _write_precision(level: Any, step_scale: float, grid: Grid, scratch: Scratch, out: Doubles) -> None:
    """Write the inverse covariance of p to `out`."""
    information = scratch.matrices[_INFORMATION]
    noise = equivalent_noise(level.channels, information[0, 0] + information[1, 1], grid, scratch.work) / step_scale**2
    for i in range(6):
        for j in range(6):
            out[i, j] = information[i, j] / max(noise, 1e-10)


@kernel_helper
def _unit_llrs(
    planes: Floats, level: Any, found: Fit, sign: float, grid: Grid, scratch: Scratch
) -> tuple[float, float, float]:
    """The unit LLRs of the luminance, its blocks and the chroma, discounted for what is out of view."""
    sum_blocks(planes, level.channels, found.blur_coefficient, grid, scratch.work, scratch.blocks)
    visible = found.samples / level.samples
    share = visible**DISCOUNT if visible >= MIN_VISIBLE else 0.0
    whole, blocks = unit_llr(scratch.blocks[0], level.cornerness, sign)
    return share * whole, share * blocks, share * unit_llr(scratch.blocks[1], level.cornerness, sign)[0]


@kernel_helper
def _objective(llrs: Any, params: FilterParams) -> float:
    """The one number that a step should raise."""
    return float((llrs[0] + llrs[1]) / 2 + llrs[2] * params.chroma**2)


@kernel_helper
def _refine_one(
    octaves: Octaves,
    planes: Floats,
    level: Any,
    params: FilterParams,
    options: SolverOptions,
    candidate: Any,
    scratch: Scratch,
    out: Doubles,
) -> bool:
    """Whether the last step had to be taken back, after refining one candidate in place."""
    grid = Grid(level.grid[0], level.grid[1], level.grid[2], level.grid[3])
    pose, matrices, own = candidate.pose, scratch.matrices, candidate.unit_llr[level.slot]
    change, best = matrices[_VECTORS, _CHANGE], matrices[_VECTORS, _BEST]
    # Interpolation makes an unfiltered level's score ripple, but not its gradient, so there the score may drop more.
    slack = 0.002 if level.slot < BANDS else 0.2
    _clamp(pose, level)
    for count in range(options.steps + 1):
        found = _compare(octaves, planes, level, params, pose, grid, scratch.work)
        llrs = _unit_llrs(planes, level, found, candidate.sign, grid, scratch)
        if count and _objective(llrs, params) < _objective(own, params) - slack:
            for k in range(6):
                pose[k] = best[k]
            return True
        candidate.score, own[0], own[1], own[2] = found.score, llrs[0], llrs[1], llrs[2]
        if level.slot < BANDS:
            candidate.bandwidth[level.slot] = bandwidth(scratch.work[0], grid, scratch.work)
        if _objective(llrs, params) <= options.min_llr_per_step * count or (count == options.steps and not out.size):
            break
        step_scale = _linearise(planes, level, found, candidate.sign, count % 3 == 0, grid, scratch)
        pose_jacobian(pose, _linear(pose), level.spacing, matrices[_JACOBIAN])
        moved = _solve_step(pose, level, step_scale, options.damping, matrices)
        for k in range(6):
            best[k] = pose[k]
            pose[k] += change[k] * min(1.0, 1 / max(moved, 1e-30)) * (count < options.steps)
        _clamp(pose, level)
        if moved < options.tolerance + options.misfit * (1 - abs(found.score)) or count == options.steps:
            if out.size:
                _write_precision(level, step_scale, grid, scratch, out)
            break
    return False


@kernel(
    OCTAVES,
    reads("f4"),
    reads(LEVEL),
    FILTER_PARAMS,
    SOLVER_OPTIONS,
    writes(CANDIDATE),
    reads("i8"),
    SCRATCH,
    writes("f8", 3),
)
def refine(
    octaves: Octaves,
    planes: Floats,
    levels: NDArray[Any],
    params: FilterParams,
    options: SolverOptions,
    candidates: NDArray[Any],
    wanted: NDArray[np.int64],
    scratch: Scratch,
    precisions: Doubles,
) -> None:
    """Refine each candidate in place on its `wanted` level, unless that is -1, and fill in its scores.

    `precisions` is (n, 6, 6) for the inverse covariances of p, or (n, 0, 0).
    """
    for index in range(len(candidates)):
        if wanted[index] < 0:
            continue
        level = levels[wanted[index]]
        own = FilterParams(level.channels, params.blur * (level.slot < BANDS), params.chroma, params.flatness)
        candidate, own_planes, out = candidates[index], planes[level.offset :], precisions[index]
        if _refine_one(octaves, own_planes, level, own, options, candidate, scratch, out) and out.size:
            _refine_one(octaves, own_planes, level, own, SolverOptions(0, 0.0, 0.0, 0.0, 0.0), candidate, scratch, out)
