"""Gauss-Newton refinement of candidates' poses, each against one level of its template's pyramid."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, load, store
from infocons_dist.flat.kernels.block_scores import TABLE, downweight_outliers, ignore_blocks, sum_blocks, unit_llr
from infocons_dist.flat.kernels.photometric_fit import (
    COLUMNS,
    PARAMETERS,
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
from infocons_dist.flat.kernels.pose_step import (
    BEST,
    CHANGE,
    GRADIENT,
    INFORMATION,
    POSE,
    PRODUCT,
    VECTORS,
    clamp,
    solve_step,
    warp_of,
)
from infocons_dist.flat.kernels.records import BANDS, CANDIDATE, LEVEL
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

MIN_VISIBLE = 0.2  # of a level's samples, for it to be scored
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
    leniency: float = 0.0  # the tolerance grows by this times 1 - score: a poor fit has no precise pose to find


SCRATCH = types.NamedTuple([writes("f4", 2), writes("f4"), writes("f8", 3), writes("f8", 3)], Scratch)
SOLVER_OPTIONS = types.NamedTuple([types.int64, *[types.float64] * 4], SolverOptions)


def new_scratch(work: Floats) -> Scratch:
    return Scratch(work, np.empty(SUMS, np.float32), np.zeros((4, COLUMNS, COLUMNS)), np.empty(TABLE))


@kernel_helper
def read_pose(candidate: Any, out: Doubles) -> None:
    for k in range(6):
        out[k] = candidate.pose[k]
    out[6], out[7] = candidate.perspective[0], candidate.perspective[1]


@kernel_helper
def compare(
    octaves: Octaves,
    planes: Floats,
    level: Any,
    params: FilterParams,
    pose: Doubles,
    ignored: int,
    grid: Grid,
    work: Floats,
) -> Fit:
    """The photometric fit of the level to the scene's patch at this pose, which is left in `work`."""
    params = FilterParams(level.channels, params.blur * (level.slot < BANDS), params.chroma, params.flatness)
    warp_patch(octaves, warp_of(pose, level.spacing), params, grid, work)
    for at in range(grid.start, grid.end, LANES):
        store(work[WEIGHT], at, load(work[WEIGHT], at) * load(planes, at - grid.start))
    ignore_blocks(ignored, grid, work)
    if level.slot < BANDS:
        band_pass(params, grid, work)
    return fit(planes, level.channels, grid, work)


@kernel_helper
def _step_scale(found: Fit, level: Any, sign: float) -> float:
    """The ratio of the gradient to information times displacement. It is less for a blurred scene or a poor fit."""
    gain = max(sign * found.gain, 0.3 * found.contrast)
    return float(sign * gain * min(max(1 - found.blur_coefficient * level.curvature, 0.4), 1.3))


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
        forward_gradient(planes, level.channels, found, grid, work, matrices[VECTORS, GRADIENT])
    subtract(planes, level.channels, found, grid, work)
    pose_gradient(planes, level.channels, grid, work, matrices[VECTORS, PRODUCT if forward else GRADIENT])
    share = found.samples / level.samples
    if anew and share < (0.95 if level.slot == BANDS else 0.8):  # a band's steps need not be exact
        fisher_information(planes, level.channels, grid, work, scratch.sums, matrices[INFORMATION])
    elif anew:
        for i in range(PARAMETERS):
            for j in range(PARAMETERS):
                matrices[INFORMATION, i, j] = level.information[i, j] * share
    return _step_scale(found, level, sign)


@kernel_helper
def _write_measures(level: Any, step_scale: float, grid: Grid, scratch: Scratch, out: Doubles) -> None:
    """Write the inverse covariance of p to `out`, and below it the gradient of the log likelihood."""
    information, gradient = scratch.matrices[INFORMATION], scratch.matrices[VECTORS, GRADIENT]
    noise = equivalent_noise(level.channels, information[0, 0] + information[1, 1], grid, scratch.work) / step_scale**2
    for i in range(PARAMETERS):
        out[PARAMETERS, i] = -gradient[i] / step_scale / max(noise, 1e-10)
        for j in range(PARAMETERS):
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
    """Whether the last step had to be taken back, after refining the row POSE and scoring the candidate."""
    grid = Grid(level.grid[0], level.grid[1], level.grid[2], level.grid[3])
    matrices, own = scratch.matrices, candidate.unit_llr[level.slot]
    pose, change, best = matrices[VECTORS, POSE], matrices[VECTORS, CHANGE], matrices[VECTORS, BEST]
    # Interpolation makes an unfiltered level's score ripple, but not its gradient, so there the score may drop more.
    slack = 0.002 if level.slot < BANDS else 0.2
    clamp(pose, level, candidate.freedom)
    for count in range(options.steps + 1):
        found = compare(octaves, planes, level, params, pose, candidate.ignored, grid, scratch.work)
        llrs = _unit_llrs(planes, level, found, candidate.sign, grid, scratch)
        if count and _objective(llrs, params) < _objective(own, params) - slack:
            for k in range(PARAMETERS):
                pose[k] = best[k]
            return True
        candidate.score, own[0], own[1], own[2] = found.score, llrs[0], llrs[1], llrs[2]
        if level.slot < BANDS:
            candidate.bandwidth[level.slot] = bandwidth(scratch.work[0], grid, scratch.work)
        if _objective(llrs, params) <= options.min_llr_per_step * count or (count == options.steps and not out.size):
            break
        step_scale = _linearise(planes, level, found, candidate.sign, count % 3 == 0, grid, scratch)
        moved = solve_step(level, candidate.freedom, step_scale, options.damping, matrices)
        if not math.isfinite(moved):  # nothing in view varies
            break
        for k in range(PARAMETERS):
            best[k] = pose[k]
            pose[k] += change[k] * min(1.0, 1 / max(moved, 1e-30)) * (count < options.steps)
        clamp(pose, level, candidate.freedom)
        if moved < options.tolerance + options.leniency * (1 - abs(found.score)) or count == options.steps:
            if out.size:
                _write_measures(level, step_scale, grid, scratch, out)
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
    measures: Doubles,
) -> None:
    """Refine each candidate in place on its `wanted` level, unless that is -1, and fill in its scores.

    `measures` is (n, 9, 8) for each one's inverse covariance of p and its gradient, or (n, 0, 0).
    """
    pose = scratch.matrices[VECTORS, POSE]
    for index in range(len(candidates)):
        if wanted[index] < 0:
            continue
        level, candidate, out = levels[wanted[index]], candidates[index], measures[index]
        read_pose(candidate, pose)
        if _refine_one(octaves, planes[level.offset :], level, params, options, candidate, scratch, out) and out.size:
            score_only = SolverOptions(0, 0.0, 0.0, 0.0, 0.0)
            _refine_one(octaves, planes[level.offset :], level, params, score_only, candidate, scratch, out)
        for k in range(6):
            candidate.pose[k] = pose[k]
        candidate.perspective[0], candidate.perspective[1] = pose[6], pose[7]
