"""Local maximisation of the model density over the pose (Eq. 7), by EM with one Gauss-Newton step each time.

A step is a shift of the model's centre and a turn about it, both in the camera's frame.
"""

import math
from typing import NamedTuple

from numba import types

from infocons_dist.arrays import Doubles
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.linalg import solve_definite
from infocons_dist.solid.kernels.associate import LINKS, OBSERVED, Links, Observed, link
from infocons_dist.solid.kernels.project import DEPTH, END, SHAPE, Shape, X, Y

STRIDE = 0.3  # in radii and radians: what a step may be without evidence against it


class Schedule(NamedTuple):
    passes: int
    last_blur: float  # in pixels
    near: float
    far: float


class Scratch(NamedTuple):
    totals: Doubles  # for each observed feature; zero between calls
    system: Doubles  # (7, 8): the normal equations, and a last row for one residual's slopes


SCHEDULE = types.NamedTuple([types.int64, *[types.float64] * 3], Schedule)
SCRATCH = types.NamedTuple([writes("f8"), writes("f8", 2)], Scratch)


@kernel_helper
def _slopes(row: Doubles, placed: Doubles, ends: int, pose: Doubles, focal: float, out: Doubles) -> None:
    """Of one residual's prediction, by the six parameters of a step."""
    for k in range(6):
        out[k] = 0
    for end in range(ends):
        x, y, depth = placed[END * end + X], placed[END * end + Y], placed[END * end + DEPTH]
        by_x, by_y, inverse = row[1 + 2 * end], row[2 + 2 * end], 1 / depth
        gx, gy, gz = by_x * focal * inverse, by_y * focal * inverse, -(by_x * x + by_y * y) * inverse
        rx, ry, rz = x * (depth / focal) - pose[0, 3], y * (depth / focal) - pose[1, 3], depth - pose[2, 3]
        out[0], out[1], out[2] = out[0] + gx, out[1] + gy, out[2] + gz
        out[3], out[4], out[5] = out[3] + ry * gz - rz * gy, out[4] + rz * gx - rx * gz, out[5] + rx * gy - ry * gx


@kernel(LINKS, types.int64, reads("f8", 2), types.float64, writes("f8", 3))
def slopes_of(links: Links, points: int, pose: Doubles, focal: float, out: Doubles) -> None:
    for k in range(len(out)):
        model = links.pairs[k, 1]
        ends = 1 if model < points else 2
        for row in range(2 * ends):
            _slopes(links.rows[k, row], links.placed[model], ends, pose, focal, out[k, row])


@kernel_helper
def _gather(shape: Shape, seen: Observed, pose: Doubles, links: Links, count: int, scratch: Scratch) -> float:
    """Adds the links to the normal equations, each by its responsibility. Returns sum_k log(1 + sum_l ratio_kl)."""
    totals, system, slopes = scratch.totals, scratch.system, scratch.system[6]
    for k in range(count):
        totals[links.pairs[k, 0]] += links.ratios[k]
    for k in range(count):
        model, share = links.pairs[k, 1], links.ratios[k] / (1 + totals[links.pairs[k, 0]])
        ends = 1 if model < shape.points else 2
        for row in range(2 * ends if share > 0.02 else 0):
            _slopes(links.rows[k, row], links.placed[model], ends, pose, seen.focal, slopes)
            slopes[6] = links.rows[k, row, 0]
            terms = (slopes[0], slopes[1], slopes[2], slopes[3], slopes[4], slopes[5], slopes[6], 0.0)
            for i in range(6):
                for j in range(8):
                    system[i, j] += share * terms[i] * terms[j]
    gain, product = 0.0, 1.0
    for k in range(count):
        product *= 1 + totals[links.pairs[k, 0]]
        totals[links.pairs[k, 0]] = 0
        if product > 1e100:
            gain, product = gain + math.log(product), 1.0
    return gain + math.log(product)


@kernel_helper
def _distance(pose: Doubles) -> float:
    return math.sqrt(pose[0, 3] ** 2 + pose[1, 3] ** 2 + pose[2, 3] ** 2)


@kernel_helper
def _damp(system: Doubles, pose: Doubles, schedule: Schedule) -> None:
    distance = _distance(pose)
    in_depth = min(STRIDE * distance / 2, schedule.far - schedule.near + 1e-4) ** -2 - STRIDE**-2
    for i in range(6):
        for j in range(8):
            on_ray = pose[i, 3] * pose[j, 3] / distance**2 if max(i, j) < 3 else 0.0
            system[i, j] = (i == j) * STRIDE**-2 + in_depth * on_ray


@kernel_helper
def _move(pose: Doubles, system: Doubles, schedule: Schedule) -> None:
    x, y, z = system[3, 6] / 2, system[4, 6] / 2, system[5, 6] / 2
    scale = 2 / (1 + x * x + y * y + z * z)  # Cayley's rotation, which is exact without a sine
    for k in range(3):
        a, b, c = y * pose[2, k] - z * pose[1, k], z * pose[0, k] - x * pose[2, k], x * pose[1, k] - y * pose[0, k]
        pose[0, k] += scale * (a + y * c - z * b)
        pose[1, k] += scale * (b + z * a - x * c)
        pose[2, k] += scale * (c + x * b - y * a)
        pose[k, 3] += system[k, 6]
    distance = _distance(pose)
    for k in range(3):
        pose[k, 3] *= min(max(distance, schedule.near), schedule.far) / distance


@kernel(SHAPE, OBSERVED, SCHEDULE, reads("f8"), writes("f8", 3), writes("f8"), LINKS, SCRATCH)
def climb(
    shape: Shape,
    seen: Observed,
    schedule: Schedule,
    first_blurs: Doubles,
    poses: Doubles,
    scores: Doubles,
    links: Links,
    scratch: Scratch,
) -> None:
    """Improves each pose while its blur shrinks. A score is the log likelihood ratio before the last step."""
    for k in range(len(poses)):
        for done in range(schedule.passes):
            left = 1 - done / max(schedule.passes - 1, 1)
            blur = schedule.last_blur + (first_blurs[k] - schedule.last_blur) * left * (1 + left) / 2
            count, expected = link(shape, seen, poses[k], blur * blur, links)
            _damp(scratch.system, poses[k], schedule)
            scores[k] = _gather(shape, seen, poses[k], links, count, scratch) - expected
            solve_definite(scratch.system, 6)
            _move(poses[k], scratch.system, schedule)
