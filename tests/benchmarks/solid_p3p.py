"""Geometric alignment (Huttenlocher), compiled: three observed points for three of the model's, then count inliers.

It gets what the likelihood search gets: exact perspective, the distance range, self-occlusion and the saliences.
"""

import math

import numba
import numpy as np

from infocons_dist.solid.kernels.project import EDGE_SAMPLES, direction_index

ORIENTATIONS = 16
MISS_COST = 0.4  # what a sample in sight costs that is no inlier; a plain count favours the views that show the most

compiled = numba.njit(fastmath=True, error_model="numpy")


@compiled
def _minus(a, b):
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@compiled
def _dot(a, b):
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def _times(a, factor):
    return a[0] * factor, a[1] * factor, a[2] * factor


@compiled
def _cross(a, b):
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def _frame(a, b, c):
    x = _minus(b, a)
    z = _cross(x, _minus(c, a))
    x, z = _times(x, _dot(x, x) ** -0.5), _times(z, _dot(z, z) ** -0.5)
    return x, _cross(z, x), z


@compiled
def _quartic(a, b, c, d, roots):
    """The real roots of x^4 + a x^3 + b x^2 + c x + d, by Ferrari's method. Returns their number."""
    p, q = b - 3 * a * a / 8, c - a * b / 2 + a**3 / 8
    r = d - a * c / 4 + a * a * b / 16 - 3 * a**4 / 256
    f, g = (-p * p / 12 - r) / 3, (-(p**3) / 108 + p * r / 3 - q * q / 8) / 2
    if g * g + f**3 >= 0:
        w = np.cbrt(-g - math.copysign(math.sqrt(g * g + f**3), g))
        m = w - f / w - p / 3
    else:
        m = 2 * math.sqrt(-f) * math.cos(math.acos(-g / math.sqrt(-(f**3))) / 3) - p / 3
    count, s = 0, math.sqrt(max(2 * m, 1e-30))
    for sign in (-1.0, 1.0):
        rest = -2 * (p + m + sign * q / s)
        if rest >= 0:
            roots[count], roots[count + 1] = (sign * s + math.sqrt(rest)) / 2, (sign * s - math.sqrt(rest)) / 2
            count += 2
    for k in range(count):
        roots[k] -= a / 4
    return count


@compiled
def p3p(rays, points, roots, poses):
    """Grunert's solution, for three unit rays and three points. Returns the number of poses."""
    sides = _minus(points[1], points[2]), _minus(points[0], points[2]), _minus(points[0], points[1])
    b = _dot(sides[1], sides[1])
    a, c = _dot(sides[0], sides[0]) / b, _dot(sides[2], sides[2]) / b
    x, y, z, p, q = _dot(rays[1], rays[2]), _dot(rays[0], rays[2]), _dot(rays[0], rays[1]), a - c, a + c
    lead = (p - 1) ** 2 - 4 * c * x * x
    cubic = 4 * (p * (1 - p) * y - (1 - q) * x * z + 2 * c * x * x * y)
    square = 2 * (p * p - 1 + 2 * p * p * y * y + 2 * (1 - c) * x * x - 4 * q * x * y * z + 2 * (1 - a) * z * z)
    linear = 4 * (-p * (1 + p) * y + 2 * a * z * z * y - (1 - q) * x * z)
    count, before = 0, _frame(points[0], points[1], points[2])
    for k in range(_quartic(cubic / lead, square / lead, linear / lead, ((1 + p) ** 2 - 4 * a * z * z) / lead, roots)):
        v = roots[k]
        u = ((p - 1) * v * v - 2 * p * y * v + 1 + p) / (2 * (z - v * x))
        if u > 0 and v > 0:
            depth = math.sqrt(b / (1 + v * v - 2 * v * y))
            first = _times(rays[0], depth)
            after, pose = _frame(first, _times(rays[1], u * depth), _times(rays[2], v * depth)), poses[count]
            for i in range(3):
                for j in range(3):
                    pose[i, j] = after[0][i] * before[0][j] + after[1][i] * before[1][j] + after[2][i] * before[2][j]
                pose[i, 3] = first[i] - _dot(pose[i], points[0])
            count += 1
    return count


@compiled
def _pixel(pose, point, matrix):
    scale = 1 / (_dot(pose[2], point) + pose[2, 3])
    x, y = (_dot(pose[0], point) + pose[0, 3]) * scale, (_dot(pose[1], point) + pose[1, 3]) * scale
    return matrix[0, 0] * x + matrix[0, 2], matrix[1, 1] * y + matrix[1, 2]


@compiled
def _verify(pose, ends, visibility, samples, matrix, hits, to_beat):
    """Inliers less misses among `samples` points on each feature. `hits` has a bit for each orientation."""
    back, score = (_dot(pose[:, 0], pose[:, 3]), _dot(pose[:, 1], pose[:, 3]), _dot(pose[:, 2], pose[:, 3])), 0.0
    direction = direction_index(back[0], back[1], back[2])
    for k in range(len(ends)):
        if score + samples * (len(ends) - k) <= to_beat or (k > len(ends) // 3 and score < 0):
            return -1.0
        low, high = (
            (visibility[direction, k, 0] / EDGE_SAMPLES, visibility[direction, k, 1] / EDGE_SAMPLES)
            if len(visibility)
            else (0.0, 1.0)
        )
        if high - low < 0.3:
            continue
        x, y = _pixel(pose, ends[k, 0], matrix)
        dx, dy, bit = 0.0, 0.0, 1
        if samples > 1:
            other = _pixel(pose, ends[k, 1], matrix)
            dx, dy = other[0] - x, other[1] - y
            if dx * dx + dy * dy < 100:
                continue
            bit = 1 << int(math.atan2(dy, dx) / math.pi * ORIENTATIONS + 2 * ORIENTATIONS) % ORIENTATIONS
        for sample in range(samples):
            share = low + (high - low) * (sample + 0.5) / samples
            column, row = int(x + share * dx + 0.5), int(y + share * dy + 0.5)
            inside = 0 <= row < hits.shape[0] and 0 <= column < hits.shape[1]
            score += 1.0 if inside and hits[row, column] & bit else -MISS_COST
    return score


@compiled
def _row(table, k):
    return table[k, 0], table[k, 1], table[k, 2]


@compiled
def align(triples, rays, corners, bounds, ends, visibility, samples, matrix, hits, score, best):
    """Tries each row of `triples`: three observed points, then three of the model's. Improves `best` and its score."""
    roots, poses = np.empty(4), np.empty((4, 3, 4))
    for t in triples:
        seen = _row(rays, t[0]), _row(rays, t[1]), _row(rays, t[2])
        for pose in poses[: p3p(seen, (_row(corners, t[3]), _row(corners, t[4]), _row(corners, t[5])), roots, poses)]:
            if bounds[0] ** 2 < _dot(pose[:, 3], pose[:, 3]) < bounds[1] ** 2:
                found = _verify(pose, ends, visibility, samples, matrix, hits, score)
                if found > score:
                    score, best[:] = found, pose
    return score


@compiled
def draw_triples(firsts, partners, corners, repeats, triples):
    """From tables in which each observed point occurs as often as it should be drawn."""
    for k in range(len(triples)):
        t = triples[k]
        while k % repeats == 0:
            t[0] = firsts[np.random.randint(len(firsts))]  # noqa: NPY002
            for side in (1, 2):
                t[side] = partners[t[0], np.random.randint(partners.shape[1])]  # noqa: NPY002
            if t[1] != t[2]:
                break
        if k % repeats:
            t[0], t[1], t[2] = triples[k - 1, 0], triples[k - 1, 1], triples[k - 1, 2]
        order = np.random.randint(len(corners))  # noqa: NPY002
        t[3], t[4], t[5] = corners[order, 0], corners[order, 1], corners[order, 2]
