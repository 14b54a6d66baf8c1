"""Gauss-Newton steps that carry candidates up to a maximum of their agreement with one rung each.

A candidate's pose is (x, y, angle, log scale, a, b). Its linear part is scale * turn(angle) * [[c + a, b], [b, c - a]]
with c = sqrt(1 + a^2 + b^2), so each bound of the space is a bound on one parameter, or on the length of (a, b).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.compiled.compiler import kernel, reads, step, writes
from infocons_dist.compiled.lanes import LANES, load, store
from infocons_dist.flat.kernels import fit as fitting
from infocons_dist.flat.kernels.fit import Doubles, Fit
from infocons_dist.flat.kernels.parts import PARTS, TABLE, closeness, distrust, tabulate
from infocons_dist.flat.kernels.patch import LOOK, OCTAVES, WEIGHT, Floats, Grid, Look, Octaves, band_pass, look_at

RUNG = np.dtype(
    [
        ("offset", "i8"),
        ("grid", "i8", 4),
        ("channels", "i8"),
        ("slot", "i8"),  # which band it is, or BANDS if it is sharp: compared pixel for pixel
        ("spacing", "f8"),  # template pixels between samples
        ("samples", "f8"),  # the sum of the weights
        ("telling", "f8", PARTS),  # the weight of each part
        ("curvature", "f8"),  # the Laplacian's energy over the slope's
        ("information", "f8", (6, 6)),
        ("low", "f8", 2),  # bounds of angle and log scale
        ("high", "f8", 2),
        ("stretch", "f8"),  # bound of hypot(a, b)
    ]
)
BANDS = 3  # band-passed rungs, at most; they decide whether an object is there, and a sharp one where exactly
CANDIDATE = np.dtype(
    [
        ("pose", "f8", 6),
        ("model", "i8"),
        ("sign", "f8"),  # -1 for the template's negative
        ("score", "f8"),  # on the rung climbed last
        ("closeness", "f4", (BANDS + 1, 3)),  # for each slot: of luminance, of its parts and of chroma (parts.py)
        ("roughness", "f4", BANDS + 1),  # of the scene's luminance there
    ]
)
LEAST_VISIBLE = 0.4
DISCOUNT = 0.6  # clutter is made of contours, so its independent values grow only with this power of the area
CLEAN = 0.95  # with a lower score, the object differs from the template by more than noise
USUAL_IN_BANDS, USUAL_IN_PIXELS = 1.3, 2.5  # a part whose residual is more than this times the median is trusted less


class Scratch(NamedTuple):
    work: Floats
    sums: Floats
    matrices: Doubles
    parts: Doubles


class Effort(NamedTuple):
    steps: int
    tolerance: float  # a step that moves samples by less than this ends the climb
    damping: float
    hopeless: float = 0.0  # so does a closeness under this for each step taken
    misfit: float = 0.0  # the tolerance grows by this times 1 - score: a poor fit has no precise pose to find


SCRATCH = types.NamedTuple([writes("f4", 2), writes("f4"), writes("f8", 3), writes("f8", 3)], Scratch)
EFFORT = types.NamedTuple([types.int64, *[types.float64] * 4], Effort)
_INFORMATION, _MOTION, _NORMAL, _VECTORS = range(4)
_PULL, _CHANGE, _BEST, _PRODUCT = range(4)


def new_scratch(work: Floats) -> Scratch:
    return Scratch(
        work, np.empty(fitting.SUMS, np.float32), np.zeros((4, fitting.COLUMNS, fitting.COLUMNS)), np.empty(TABLE)
    )


@step
def _linear(pose: Doubles) -> tuple[float, float, float, float]:
    scale, a, b = math.exp(pose[3]), pose[4], pose[5]
    cos, sin, c = scale * math.cos(pose[2]), scale * math.sin(pose[2]), math.sqrt(1 + a * a + b * b)
    return cos * (c + a) + sin * b, cos * b + sin * (c - a), cos * b - sin * (c + a), cos * (c - a) - sin * b


@step
def _motion(pose: Doubles, linear: Any, spacing: float, out: Doubles) -> None:
    """Column k is the displacement p of the samples for a unit change of pose[k]: inverse(linear) d(affine)."""
    xu, xv, yu, yv = linear
    area, a, b = (xu * yv - xv * yu) * spacing, pose[4], pose[5]
    c = math.sqrt(1 + a * a + b * b)
    out[0, 0], out[0, 1], out[1, 0], out[1, 1] = yv / area, -xv / area, -yu / area, xu / area
    changes = ((b, c - a, -c - a, -b), (c + a, b, b, c - a), (a / c + 1, 0.0, 0.0, a / c - 1), (b / c, 1.0, 1.0, b / c))
    for k in range(4):
        uu, uv, vu, vv = changes[k]
        out[2, 2 + k], out[3, 2 + k] = (c - a) * uu - b * vu, (c - a) * uv - b * vv
        out[4, 2 + k], out[5, 2 + k] = (c + a) * vu - b * uu, (c + a) * vv - b * uv


@step
def _normal_equations(matrices: Doubles) -> None:
    """Carry information and pull from p to the pose. The right-hand side is the seventh column."""
    information, motion, normal = matrices[_INFORMATION], matrices[_MOTION], matrices[_NORMAL]
    pull, product = matrices[_VECTORS, _PULL], matrices[_VECTORS, _PRODUCT]
    for k in range(6):
        first, last = (0, 2) if k < 2 else (2, 6)
        for i in range(6):
            product[i] = 0
            for j in range(first, last):
                product[i] += information[i, j] * motion[j, k]
        normal[k, 6] = 0
        for j in range(first, last):
            normal[k, 6] -= pull[j] * motion[j, k]
        for i in range(k + 1):
            value = 0.0
            for j in range(2) if i < 2 else range(2, 6):
                value += motion[j, i] * product[j]
            normal[i, k] = value


@step
def _hold_at_bounds(pose: Doubles, rung: Any, normal: Doubles) -> None:
    """Stiffen each parameter that is fixed, or that sits on a bound and is pulled outward."""
    stiff = 1e9 * (normal[2, 2] + normal[3, 3])
    for k in range(2, 4):
        outward = pose[k] >= rung.high[k - 2] if normal[k, 6] > 0 else pose[k] <= rung.low[k - 2]
        normal[k, k] += stiff * outward
    a, b = pose[4], pose[5]
    if rung.stretch == 0:
        normal[4, 4] += stiff
        normal[5, 5] += stiff
    elif a * a + b * b >= 0.9999 * rung.stretch**2 and a * normal[4, 6] + b * normal[5, 6] > 0:
        normal[4, 4] += stiff * a * a
        normal[4, 5] += stiff * a * b
        normal[5, 5] += stiff * b * b


@step
def _solve(normal: Doubles, out: Doubles) -> None:
    """Gaussian elimination on the upper triangle of a positive definite system."""
    for k in range(6):
        out[k] = 1 / max(normal[k, k], 1e-30)
        for i in range(k + 1, 6):
            factor = normal[k, i] * out[k]
            for j in range(i, 7):
                normal[i, j] -= factor * normal[k, j]
    for k in range(5, -1, -1):
        value = normal[k, 6]
        for j in range(k + 1, 6):
            value -= normal[k, j] * out[j]
        out[k] *= value


@step
def _confine(pose: Doubles, rung: Any) -> None:
    for k in range(2, 4):
        pose[k] = min(max(pose[k], rung.low[k - 2]), rung.high[k - 2])
    length = math.sqrt(pose[4] ** 2 + pose[5] ** 2)
    if length > rung.stretch:
        pose[4] *= rung.stretch / length
        pose[5] *= rung.stretch / length


@step
def _compare(octaves: Octaves, planes: Floats, rung: Any, look: Look, pose: Doubles, grid: Grid, work: Floats) -> Fit:
    (xu, xv, yu, yv), spacing = _linear(pose), rung.spacing
    look_at(octaves, (xu * spacing, xv * spacing, pose[0], yu * spacing, yv * spacing, pose[1]), look, grid, work)
    for at in range(grid.start, grid.end, LANES):
        store(work[WEIGHT], at, load(work[WEIGHT], at) * load(planes, at - grid.start))
    if rung.slot < BANDS:
        band_pass(look, octaves.faintest, grid, work)
    return fitting.fit(planes, rung.channels, grid, work)


@step
def _response(found: Fit, rung: Any, sign: float) -> float:
    """The pull of a unit displacement, over the information. A softer scene pulls less; a poor fit is not trusted."""
    gain = max(sign * found.gain, 0.3 * found.contrast)
    return float(sign * gain * min(max(1 - found.softness * rung.curvature, 0.4), 1.3))


@step
def _find_change(pose: Doubles, rung: Any, response: float, damping: float, matrices: Doubles) -> float:
    """The next step, and about how far it moves the samples."""
    normal, change = matrices[_NORMAL], matrices[_VECTORS, _CHANGE]
    _normal_equations(matrices)
    per_sample = matrices[_MOTION, 0, 0] ** 2 + matrices[_MOTION, 0, 1] ** 2
    radius = (rung.grid[0] ** 2 + rung.grid[1] ** 2) / 12  # squared, as the other lengths here
    stiffness = damping * (matrices[_INFORMATION, 0, 0] + matrices[_INFORMATION, 1, 1])
    for k in range(6):
        normal[k, k] += stiffness * (per_sample if k < 2 else radius)
        normal[k, 6] /= response
    _hold_at_bounds(pose, rung, normal)
    _solve(normal, change)
    moved = 0.0
    for k in range(6):
        moved += change[k] ** 2 * (per_sample if k < 2 else radius)
    return math.sqrt(moved)


@step
def _linearise(planes: Floats, rung: Any, found: Fit, sign: float, anew: bool, grid: Grid, scratch: Scratch) -> float:
    """Fill in the pull of the parts that can be trusted, and if `anew` their information. Returns the response."""
    work, matrices = scratch.work, scratch.matrices
    if distrust(sign, USUAL_IN_PIXELS if rung.slot == BANDS else USUAL_IN_BANDS, grid, work, scratch.parts):
        found = fitting.fit(planes, rung.channels, grid, work)
    forward = rung.slot == BANDS and abs(found.score) < CLEAN
    if forward:
        fitting.ascent(planes, rung.channels, found, grid, work, matrices[_VECTORS, _PULL])
    fitting.subtract(planes, rung.channels, found, grid, work)
    fitting.pull(planes, rung.channels, grid, work, matrices[_VECTORS, _PRODUCT if forward else _PULL])
    share = found.samples / rung.samples
    if anew and share < (0.95 if rung.slot == BANDS else 0.8):  # a band only has to find the way
        fitting.information(planes, rung.channels, grid, work, scratch.sums, matrices[_INFORMATION])
    elif anew:
        for i in range(6):
            for j in range(6):
                matrices[_INFORMATION, i, j] = rung.information[i, j] * share
    return _response(found, rung, sign)


@step
def _measure(rung: Any, response: float, grid: Grid, scratch: Scratch, out: Doubles) -> None:
    information = scratch.matrices[_INFORMATION]
    noise = fitting.noise(rung.channels, information[0, 0] + information[1, 1], grid, scratch.work) / response**2
    for i in range(6):
        for j in range(6):
            out[i, j] = information[i, j] / max(noise, 1e-10)


@step
def _judge(
    planes: Floats, rung: Any, found: Fit, sign: float, grid: Grid, scratch: Scratch
) -> tuple[float, float, float]:
    tabulate(planes, rung.channels, found.softness, grid, scratch.work, scratch.parts)
    visible = found.samples / rung.samples
    share = visible**DISCOUNT if visible >= LEAST_VISIBLE else 0.0
    whole, parts = closeness(scratch.parts[0], rung.telling, sign)
    return share * whole, share * parts, share * closeness(scratch.parts[1], rung.telling, sign)[0]


@step
def _height(close: Any, look: Look) -> float:
    return float((close[0] + close[1]) / 2 + close[2] * look.chroma**2)


@step
def _climb_one(
    octaves: Octaves,
    planes: Floats,
    rung: Any,
    look: Look,
    effort: Effort,
    candidate: Any,
    scratch: Scratch,
    out: Doubles,
) -> bool:
    """Returns whether the last step had to be taken back."""
    grid = Grid(rung.grid[0], rung.grid[1], rung.grid[2], rung.grid[3])
    pose, matrices, own = candidate.pose, scratch.matrices, candidate.closeness[rung.slot]
    change, best = matrices[_VECTORS, _CHANGE], matrices[_VECTORS, _BEST]
    # Interpolation ripples a sharp rung's fit, but not its pull, which therefore has the last word.
    slack = 0.002 if rung.slot < BANDS else 0.2
    _confine(pose, rung)
    for count in range(effort.steps + 1):
        found = _compare(octaves, planes, rung, look, pose, grid, scratch.work)
        close = _judge(planes, rung, found, candidate.sign, grid, scratch)
        if count and _height(close, look) < _height(own, look) - slack:
            for k in range(6):
                pose[k] = best[k]
            return True
        candidate.score, own[0], own[1], own[2] = found.score, close[0], close[1], close[2]
        if rung.slot < BANDS:
            candidate.roughness[rung.slot] = fitting.roughness(scratch.work[0], grid, scratch.work)
        if _height(close, look) <= effort.hopeless * count or (count == effort.steps and not out.size):
            break
        response = _linearise(planes, rung, found, candidate.sign, count % 3 == 0, grid, scratch)
        _motion(pose, _linear(pose), rung.spacing, matrices[_MOTION])
        moved = _find_change(pose, rung, response, effort.damping, matrices)
        for k in range(6):
            best[k] = pose[k]
            pose[k] += change[k] * min(1.0, 1 / max(moved, 1e-30)) * (count < effort.steps)
        _confine(pose, rung)
        if moved < effort.tolerance + effort.misfit * (1 - abs(found.score)) or count == effort.steps:
            if out.size:
                _measure(rung, response, grid, scratch, out)
            break
    return False


@kernel(OCTAVES, reads("f4"), reads(RUNG), LOOK, EFFORT, writes(CANDIDATE), reads("i8"), SCRATCH, writes("f8", 3))
def climb(
    octaves: Octaves,
    planes: Floats,
    rungs: NDArray[Any],
    look: Look,
    effort: Effort,
    candidates: NDArray[Any],
    wanted: NDArray[np.int64],
    scratch: Scratch,
    precisions: Doubles,
) -> None:
    """Move each candidate on its wanted rung, if not -1, and fill in its fit.

    `precisions` is (n, 6, 6) for the inverse covariances of p, or (n, 0, 0).
    """
    for index in range(len(candidates)):
        if wanted[index] < 0:
            continue
        rung = rungs[wanted[index]]
        own = Look(rung.channels, look.blur * (rung.slot < BANDS), look.chroma, look.flatness)
        candidate, own_planes, out = candidates[index], planes[rung.offset :], precisions[index]
        if _climb_one(octaves, own_planes, rung, own, effort, candidate, scratch, out) and out.size:
            _climb_one(octaves, own_planes, rung, own, Effort(0, 0.0, 0.0, 0.0, 0.0), candidate, scratch, out)
