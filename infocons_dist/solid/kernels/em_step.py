"""Local maximisation of the model density over the pose (Eq. 7), by EM with one Gauss-Newton step per iteration.

A step has six parameters: a shift of the model's centre and a rotation vector about it, both in the camera's frame.
"""

import math
from typing import NamedTuple

from numba import types

from infocons_dist.arrays import Doubles
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.linalg import solve_definite
from infocons_dist.solid.kernels.associate import (
    CORRESPONDENCES,
    OBSERVED,
    Correspondences,
    Observed,
    associate,
    is_full,
)
from infocons_dist.solid.kernels.project import DEPTH, END, MODEL_FEATURES, ModelFeatures, X, Y

STEP_SCALE = 0.3  # in radii and radians: the standard deviation of the prior that damps a step


class EmOptions(NamedTuple):
    """The number of EM iterations, the blur of the last one, and the allowed distances in radii."""

    passes: int
    last_blur: float  # in pixels
    near: float
    far: float


class EmScratch(NamedTuple):
    totals: Doubles  # for each observed feature; zero between calls
    system: Doubles  # (7, 8): the normal equations, and a last row for one residual's Jacobian


EM_OPTIONS = types.NamedTuple([types.int64, *[types.float64] * 3], EmOptions)
EM_SCRATCH = types.NamedTuple([writes("f8"), writes("f8", 2)], EmScratch)


@kernel_helper
def _jacobian_row(row: Doubles, projected: Doubles, ends: int, pose: Doubles, focal: float, out: Doubles) -> None:
    """Writes to `out` the derivatives of one residual's prediction by the six parameters of a step."""
    for k in range(6):
        out[k] = 0
    for end in range(ends):
        x, y, depth = projected[END * end + X], projected[END * end + Y], projected[END * end + DEPTH]
        by_x, by_y, inverse = row[1 + 2 * end], row[2 + 2 * end], 1 / depth
        gx, gy, gz = by_x * focal * inverse, by_y * focal * inverse, -(by_x * x + by_y * y) * inverse
        rx, ry, rz = x * (depth / focal) - pose[0, 3], y * (depth / focal) - pose[1, 3], depth - pose[2, 3]
        out[0], out[1], out[2] = out[0] + gx, out[1] + gy, out[2] + gz
        out[3], out[4], out[5] = out[3] + ry * gz - rz * gy, out[4] + rz * gx - rx * gz, out[5] + rx * gy - ry * gx


@kernel(CORRESPONDENCES, types.int64, reads("f8", 2), types.float64, writes("f8", 3))
def pose_jacobians(correspondences: Correspondences, points: int, pose: Doubles, focal: float, out: Doubles) -> None:
    """Writes to `out` (n, 4, 6) each correspondence's Jacobian by a step. A point fills only two rows."""
    for k in range(len(out)):
        index = correspondences.pairs[k, 1]
        ends = 1 if index < points else 2
        for row in range(2 * ends):
            _jacobian_row(
                correspondences.rows[k, row], correspondences.projected[index], ends, pose, focal, out[k, row]
            )


@kernel_helper
def _accumulate(
    model: ModelFeatures,
    seen: Observed,
    pose: Doubles,
    correspondences: Correspondences,
    count: int,
    scratch: EmScratch,
) -> float:
    """Returns sum_k log(1 + sum_l ratio_kl), and adds each correspondence to the normal equations.

    Each is weighted by its responsibility: the posterior probability that it is right.
    """
    totals, system, jacobian = scratch.totals, scratch.system, scratch.system[6]
    for k in range(count):
        totals[correspondences.pairs[k, 0]] += correspondences.ratios[k]
    for k in range(count):
        index, responsibility = (
            correspondences.pairs[k, 1],
            correspondences.ratios[k] / (1 + totals[correspondences.pairs[k, 0]]),
        )
        ends = 1 if index < model.points else 2
        for row in range(2 * ends if responsibility > 0.02 else 0):
            _jacobian_row(
                correspondences.rows[k, row], correspondences.projected[index], ends, pose, seen.focal, jacobian
            )
            jacobian[6] = correspondences.rows[k, row, 0]
            terms = (jacobian[0], jacobian[1], jacobian[2], jacobian[3], jacobian[4], jacobian[5], jacobian[6], 0.0)
            for i in range(6):
                for j in range(8):
                    system[i, j] += responsibility * terms[i] * terms[j]
    gain, product = 0.0, 1.0
    for k in range(count):
        product *= 1 + totals[correspondences.pairs[k, 0]]
        totals[correspondences.pairs[k, 0]] = 0
        if product > 1e100:
            gain, product = gain + math.log(product), 1.0
    return gain + math.log(product)


@kernel_helper
def _distance(pose: Doubles) -> float:
    return math.sqrt(pose[0, 3] ** 2 + pose[1, 3] ** 2 + pose[2, 3] ** 2)


@kernel_helper
def _damp(system: Doubles, pose: Doubles, options: EmOptions) -> None:
    """Resets the normal equations to a Gaussian prior on the step, which has its own scale along the viewing ray."""
    distance = _distance(pose)
    in_depth = min(STEP_SCALE * distance / 2, options.far - options.near + 1e-4) ** -2 - STEP_SCALE**-2
    for i in range(6):
        for j in range(8):
            on_ray = pose[i, 3] * pose[j, 3] / distance**2 if max(i, j) < 3 else 0.0
            system[i, j] = (i == j) * STEP_SCALE**-2 + in_depth * on_ray


@kernel_helper
def _apply_step(pose: Doubles, system: Doubles, options: EmOptions) -> None:
    """Moves `pose` by the solution in column 6 of `system`, and clamps its distance to the allowed range."""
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
        pose[k, 3] *= min(max(distance, options.near), options.far) / distance


@kernel(MODEL_FEATURES, OBSERVED, EM_OPTIONS, reads("f8"), writes("f8", 3), writes("f8"), CORRESPONDENCES, EM_SCRATCH)
def refine_poses(
    model: ModelFeatures,
    seen: Observed,
    options: EmOptions,
    first_blurs: Doubles,
    poses: Doubles,
    scores: Doubles,
    correspondences: Correspondences,
    scratch: EmScratch,
) -> bool:
    """Refines each pose in place by EM, while its blur shrinks from `first_blurs` to `options.last_blur`.

    `scores` receives each pose's log likelihood ratio before its last step. It returns False, with the work half done,
    as soon as `correspondences` is full.
    """
    for k in range(len(poses)):
        for done in range(options.passes):
            left = 1 - done / max(options.passes - 1, 1)
            blur = options.last_blur + (first_blurs[k] - options.last_blur) * left * (1 + left) / 2
            count, expected = associate(model, seen, poses[k], blur * blur, correspondences)
            if is_full(correspondences, count):
                return False
            _damp(scratch.system, poses[k], options)
            scores[k] = _accumulate(model, seen, poses[k], correspondences, count, scratch) - expected
            solve_definite(scratch.system, 6)
            _apply_step(poses[k], scratch.system, options)
    return True
