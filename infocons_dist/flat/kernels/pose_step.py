"""One damped Gauss-Newton step of a pose, within the bounds of the space.

A pose is (x, y, angle, log scale, a, b, g, h). It takes a template's pixel (u, v) to (u, v) / (1 + g u + h v), then by
scale * turn(angle) * [[c + a, b], [b, c - a]] with c = sqrt(1 + a^2 + b^2), then by the shift. So each bound of the
space is a bound on one parameter, or on the length of (a, b).
"""

import math
from typing import Any

from infocons_dist.arrays import Doubles
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.linalg import solve_definite
from infocons_dist.flat.kernels.photometric_fit import PARAMETERS
from infocons_dist.flat.kernels.records import IN_RANGES, PROJECTIVE, SHIFTS

LEEWAY = 0.3  # how far a pose may go past a range: in radians, in log scale, or in the length of (a, b)
MAX_FORESHORTENING = 0.45  # of g u + h v, at a corner
INFORMATION, JACOBIAN, NORMAL, VECTORS = range(4)  # the layers of `matrices`
GRADIENT, CHANGE, POSE, BEST, PRODUCT = range(5)  # the rows of its VECTORS


@kernel_helper
def warp_of(pose: Doubles, spacing: float) -> Any:
    """The warp from samples that lie `spacing` template pixels apart to the scene."""
    scale, a, b = spacing * math.exp(pose[3]), pose[4], pose[5]
    cos, sin, c = scale * math.cos(pose[2]), scale * math.sin(pose[2]), math.sqrt(1 + a * a + b * b)
    xu, xv, yu, yv = cos * (c + a) + sin * b, cos * b + sin * (c - a), cos * b - sin * (c + a), cos * (c - a) - sin * b
    return xu, xv, pose[0], yu, yv, pose[1], spacing * pose[6], spacing * pose[7]


@kernel_helper
def _write_column(change: Any, g: float, h: float, k: int, out: Doubles) -> None:
    """Write column k: the displacement p for a change of the affine part, given as inverse(A) dA, row by row."""
    uu, uv, u, vu, vv, v = change
    uu, uv, vu, vv, deeper = uu + u * g, uv + u * h, vu + v * g, vv + v * h, g * u + h * v
    out[0, k], out[1, k], out[2, k], out[3, k], out[4, k], out[5, k] = u, v, uu + deeper, uv, vu, vv + deeper
    out[6, k], out[7, k] = g * uu + h * vu, g * uv + h * vv


@kernel_helper
def displacement_jacobian(pose: Doubles, spacing: float, out: Doubles) -> None:
    """Write dp / d(pose) to `out`: column k is the samples' displacement p for a unit change of pose[k]."""
    xu, xv, _, yu, yv, _, g, h = warp_of(pose, spacing)
    area, a, b = xu * yv - xv * yu, pose[4], pose[5]
    c = math.sqrt(1 + a * a + b * b)
    _write_column((0.0, 0.0, yv / area, 0.0, 0.0, -yu / area), g, h, 0, out)
    _write_column((0.0, 0.0, -xv / area, 0.0, 0.0, xu / area), g, h, 1, out)
    changes = ((b, c - a, -c - a, -b), (c + a, b, b, c - a), (a / c + 1, 0.0, 0.0, a / c - 1), (b / c, 1.0, 1.0, b / c))
    for k in range(4):
        uu, uv, vu, vv = changes[k]
        change = ((c - a) * uu - b * vu, (c - a) * uv - b * vv, 0.0, (c + a) * vu - b * uu, (c + a) * vv - b * uv, 0.0)
        _write_column(change, g, h, 2 + k, out)
    out[6, 6] = out[7, 7] = -spacing


@kernel(reads("f8", 2), writes("f8", 3))
def displacement_jacobians(poses: Doubles, out: Doubles) -> None:
    """Write each pose's Jacobian to `out`, which must hold zeros, with p in template pixels."""
    for k in range(len(poses)):
        displacement_jacobian(poses[k], 1.0, out[k])


@kernel_helper
def _normal_equations(size: int, matrices: Doubles) -> None:
    """Form the equations of the first `size` parameters from the information and gradient of p."""
    information, jacobian, normal = matrices[INFORMATION], matrices[JACOBIAN], matrices[NORMAL]
    gradient, product = matrices[VECTORS, GRADIENT], matrices[VECTORS, PRODUCT]
    for k in range(size):
        normal[k, size] = 0
        for i in range(size):
            value = 0.0
            for j in range(size):
                value += information[i, j] * jacobian[j, k]
            product[i] = value
            normal[k, size] -= gradient[i] * jacobian[i, k]
        for i in range(k + 1):
            value = 0.0
            for j in range(size):
                value += jacobian[j, i] * product[j]
            normal[i, k] = value


@kernel_helper
def _range(level: Any, k: int, freedom: int) -> tuple[float, float]:
    """The bounds of the angle (k = 2) or the log scale (k = 3). One that is fixed stays fixed."""
    low, high = level.low[k - 2], level.high[k - 2]
    leeway = LEEWAY * (freedom > IN_RANGES and low < high)
    return low - leeway, high + leeway


@kernel_helper
def _max_stretch(level: Any, freedom: int) -> float:
    return float(level.stretch * (freedom >= IN_RANGES) + LEEWAY * (freedom > IN_RANGES and level.stretch > 0))


@kernel_helper
def _hold_at_bounds(pose: Doubles, level: Any, freedom: int, size: int, normal: Doubles) -> None:
    """Add a large penalty for each parameter that is fixed, or that sits on a bound and would move outward."""
    stiff = 1e9 * (normal[2, 2] + normal[3, 3])
    for k in range(2, 4):
        low, high = _range(level, k, freedom)
        normal[k, k] += stiff * (freedom == SHIFTS or (pose[k] >= high if normal[k, size] > 0 else pose[k] <= low))
    a, b, stretch = pose[4], pose[5], _max_stretch(level, freedom)
    if stretch == 0:
        normal[4, 4] += stiff
        normal[5, 5] += stiff
    elif a * a + b * b >= 0.9999 * stretch**2 and a * normal[4, size] + b * normal[5, size] > 0:
        normal[4, 4] += stiff * a * a
        normal[4, 5] += stiff * a * b
        normal[5, 5] += stiff * b * b


@kernel_helper
def clamp(pose: Doubles, level: Any, freedom: int) -> None:
    """Move the pose to within the level's bounds."""
    for k in range(2, 4):
        low, high = _range(level, k, freedom)
        pose[k] = min(max(pose[k], low), high)
    foreshortening = (abs(pose[6]) * level.grid[0] + abs(pose[7]) * level.grid[1]) * level.spacing / 2
    for k, length, most in (
        (4, math.hypot(pose[4], pose[5]), _max_stretch(level, freedom)),
        (6, foreshortening, MAX_FORESHORTENING),
    ):
        if length > most:
            pose[k] *= most / length
            pose[k + 1] *= most / length


@kernel_helper
def solve_step(level: Any, freedom: int, step_scale: float, damping: float, matrices: Doubles) -> float:
    """About how far the step moves the samples. It is left in the row CHANGE."""
    normal, pose, change = matrices[NORMAL], matrices[VECTORS, POSE], matrices[VECTORS, CHANGE]
    size = PARAMETERS if freedom == PROJECTIVE else 6
    displacement_jacobian(pose, level.spacing, matrices[JACOBIAN])
    _normal_equations(size, matrices)
    shift = matrices[JACOBIAN, 0, 0] ** 2 + matrices[JACOBIAN, 0, 1] ** 2
    radius = (level.grid[0] ** 2 + level.grid[1] ** 2) / 12
    tilt = (radius * level.spacing) ** 2
    squared_motions = (shift, shift, radius, radius, radius, radius, tilt, tilt)  # for a unit of each parameter
    stiffness = damping * (matrices[INFORMATION, 0, 0] + matrices[INFORMATION, 1, 1])
    for k in range(size):
        normal[k, k] += stiffness * squared_motions[k]
        normal[k, size] /= step_scale
    _hold_at_bounds(pose, level, freedom, size, normal)
    solve_definite(normal, size)
    moved = 0.0
    for k in range(PARAMETERS):
        change[k] = normal[k, size] if k < size else 0.0
        moved += change[k] ** 2 * squared_motions[k]
    return math.sqrt(moved)
