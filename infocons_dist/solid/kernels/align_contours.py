"""Poses moved so that a mesh's contours fall on a picture's edges.

Each contour point looks along its normal. An offset's likelihood is exp(6.4 e + 3 (p_in - p_out)) under a wide
Gaussian, where e is the edge's strength and p the probability that a colour is the object's. Gauss-Newton then fits
the pose to each line's posterior mean, weighted by its precision.
"""

from numba import types

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import kernel, kernel_helper, writes
from infocons_dist.compiled.linalg import solve_definite
from infocons_dist.compiled.simd_float import LANES, Lanes, floor, load, smaller, splat, store, total
from infocons_dist.solid.kernels.view_points import (
    LEVEL,
    ORIENTATION,
    VIEWS,
    Level,
    Views,
    contour_normals,
    distance_of,
    edge_along,
    in_frame,
    nearest_pixels,
    nearest_view,
    on_plane,
    turned_points,
)

ROWS = 8  # of scratch: six of the Jacobian, the residual and the weight
CLEAR_EDGE = 0.7  # a stronger edge is no likelier to be the contour, or a silhouette would draw the inner edges to it
DAMPING = 0.004
OVERSHOOT = 1.5  # a posterior mean falls short of the edge, so each step goes further
NO_EDGE = 60.0  # the likelihood of a line whose contour is hidden or too faint to see


@kernel_helper
def _exponential(x: Lanes) -> Lanes:
    """About exp(4 x), for x above -4."""
    power = x * 0.25 + 1.0
    for _ in range(4):
        power = power * power
    return power


@kernel_helper
def _search_line(
    level: Level, u: Lanes, v: Lanes, nx: Lanes, ny: Lanes, reach: int, colour: float
) -> tuple[Lanes, Lanes]:
    """The mean offset of the contour along each normal, in pixels, and its weight."""
    mass = first = second = edge = offset = before = here = splat(0.0)
    for step in range(-reach - 1, reach + 2):
        column, row = floor(u + nx * float(step) + 0.5), floor(v + ny * float(step) + 0.5)
        c, s, _, after = nearest_pixels(level, ORIENTATION, column, row)
        if step > -reach:
            likelihood = _exponential(
                smaller(edge, CLEAR_EDGE) * 1.6 - offset * offset * 0.02 + (before - after) * (0.75 * colour)
            )
            mass, first, second = mass + likelihood, first + likelihood * offset, second + likelihood * offset * offset
        edge, offset = edge_along(c, s, nx, ny)[1], (column - u) * nx + (row - v) * ny
        before, here = here, after
    mean = first / mass
    return mean, mass / ((mass + NO_EDGE) * (second / mass - mean * mean + 0.5))


@kernel_helper
def _linearise(views: Views, level: Level, pose: Doubles, reach: int, rows: Floats) -> None:
    """Fills `rows`, for a step of: a shift in x and y, a stretch of the translation, and a turn. Units are radii."""
    view, count = nearest_view(views, pose), rows.shape[1]
    for at in range(0, count, LANES):
        x, y, z = turned_points(views.contours, view, at, pose)
        px, py = on_plane(pose, x, y, z)
        nx, ny, strength = contour_normals(views, view, at, pose)
        u, v, nz = px * level.fx + level.cx, py * level.fy + level.cy, 0.0 - (nx * px + ny * py)
        offset, weight = _search_line(level, u, v, nx, ny, reach, 1.0 if at < views.silhouette else 0.0)
        store(rows, at, nx)
        store(rows, count + at, ny)
        store(rows, 2 * count + at, 0.0 - (nx * x + ny * y + nz * z))
        store(rows, 3 * count + at, y * nz - z * ny)
        store(rows, 4 * count + at, z * nx - x * nz)
        store(rows, 5 * count + at, x * ny - y * nx)
        store(rows, 6 * count + at, offset * (z + pose[2, 3]) * (OVERSHOOT / level.fx))
        store(rows, 7 * count + at, weight * strength * in_frame(level, u, v))


@kernel_helper
def solve_weighted(rows: Floats, size: int, count: int, system: Doubles, ridge: float, first_ridged: int) -> None:
    """Column `size` of `system` becomes the least-squares fit of row `size` by those before it, weighted by the next.

    The ridge is relative to the sum of the weights.
    """
    stride, weights = rows.shape[1], splat(0.0)
    for at in range(0, count, LANES):
        weights = weights + load(rows, (size + 1) * stride + at)
    for i in range(size):
        for j in range(i, size + 1):
            products = splat(0.0)
            for at in range(0, count, LANES):
                weighted = load(rows, (size + 1) * stride + at) * load(rows, i * stride + at)
                products = products + weighted * load(rows, j * stride + at)
            system[i, j] = total(products)
        system[i, i] += 1e-6 + (ridge * total(weights) if i >= first_ridged else 0.0)
    solve_definite(system, size)


@kernel_helper
def _move(pose: Doubles, system: Doubles, near: float, far: float) -> None:
    """Applies the step in the last column of `system`. The turn is Cayley's, which keeps a rotation exact."""
    hx, hy, hz = system[3, 6] / 2, system[4, 6] / 2, system[5, 6] / 2
    factor = 2 / (1 + hx * hx + hy * hy + hz * hz)
    for k in range(3):
        cx, cy = hy * pose[2, k] - hz * pose[1, k], hz * pose[0, k] - hx * pose[2, k]
        cz = hx * pose[1, k] - hy * pose[0, k]
        pose[0, k] += factor * (cx + hy * cz - hz * cy)
        pose[1, k] += factor * (cy + hz * cx - hx * cz)
        pose[2, k] += factor * (cz + hx * cy - hy * cx)
    pose[0, 3] += system[0, 6]
    pose[1, 3] += system[1, 6]
    distance = distance_of(pose)
    stretch = min(max(distance * (1 + min(max(system[2, 6], -0.3), 0.3)), near), far) / distance
    for k in range(3):
        pose[k, 3] *= stretch


@kernel(VIEWS, LEVEL, writes("f8", 3), *[types.int64] * 2, *[types.float64] * 2, writes("f4", 2), writes("f8", 2))
def align_contours(
    views: Views, level: Level, poses: Doubles, passes: int, reach: int, near: float, far: float, rows: Floats,
    system: Doubles,
) -> None:  # fmt: skip
    """Refines each pose in place, looking `reach` pixels either way. Its distance stays from `near` to `far`."""
    for k in range(len(poses)):
        for _ in range(passes):
            _linearise(views, level, poses[k], reach, rows)
            solve_weighted(rows, 6, rows.shape[1], system, DAMPING, 0)
            _move(poses[k], system, near, far)
