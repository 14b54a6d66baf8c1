"""Slow and obvious twins of the kernels, and what the tests of solids share."""

import itertools

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.stats import multivariate_normal, norm

from infocons_dist.solid.kernels import associate


def slopes(function, size, step=1e-6):
    """Central differences at zero; the parameters are the last axis."""
    return np.stack([(function(step * unit) - function(-step * unit)) / (2 * step) for unit in np.eye(size)], axis=-1)


def nudged(pose, step):
    return np.column_stack([Rotation.from_rotvec(step[3:]).as_matrix() @ pose[:, :3], pose[:, 3] + step[:3]])


def errors(found, truth, centre):
    """The angle between two poses, and how far apart they put `centre`, over its distance."""
    at = [*centre, 1]
    turn = Rotation.from_matrix(truth[:, :3].T @ found[:, :3]).magnitude()
    return turn, np.linalg.norm((found - truth) @ at) / np.linalg.norm(truth @ at)


def is_at(match, solid, truth, within=0.05):
    poses = solid.equivalent_poses(match.matrix)
    return match.label == solid.label and any(max(errors(pose, truth, solid.centre)) < within for pose in poses)


def hidden(point, direction, triangles):
    """Whether a triangle lies on the ray from `point` along `direction`."""
    for a, b, c in triangles:
        if abs(np.linalg.det(basis := np.column_stack([b - a, c - a, -direction]))) > 1e-12:
            u, v, reach = np.linalg.solve(basis, point - a)
            if min(u, v, 1 - u - v, reach) > 0:
                return True
    return False


def _gaussian(mean, covariance, pose, focal):
    def pixel(offset):
        x, y, z = pose @ [*(mean + offset), 1]
        return focal * np.array([x, y]) / z

    slope = slopes(pixel, 3)
    return pixel(np.zeros(3)), slope @ covariance @ slope.T


def _segment_density(segment, first, second, seen):
    (start, start_spread), (end, end_spread) = first, second
    length = np.linalg.norm(end - start)
    along = (end - start) / length
    across = np.array([-along[1], along[0]])
    offsets = np.array(sorted(segment - start, key=lambda offset: offset @ along))
    mix = np.column_stack([1 - offsets @ along / length, offsets @ along / length])
    spread = mix @ np.diag([across @ start_spread @ across, across @ end_spread @ across]) @ mix.T
    density = multivariate_normal.pdf(offsets @ across, cov=spread + seen.noise**2 * np.eye(2))
    for gap, own in ((offsets[0] @ along, start_spread), (length - offsets[1] @ along, end_spread)):
        deviation = np.sqrt(seen.end_noise**2 + along @ own @ along)
        overhang = 1 + (min(gap, 0) / (deviation + associate.OVERHANG * length)) ** 2
        broken = np.sqrt(2) / (length + 4 * deviation) / overhang**2
        density *= associate.AT_END * norm.pdf(gap, scale=deviation) + (1 - associate.AT_END) * broken
    return density


def ratios(model, seen, pose):
    """(observed, model) for a model that is wholly in sight, and whose edges look long."""
    table = np.zeros((len(seen.ends), len(model.ends)))
    covariances = model.covariances if len(model.covariances) else np.zeros((len(model.ends), 2, 3, 3))
    for k, index in np.ndindex(table.shape):
        first, second = (_gaussian(model.ends[index, e], covariances[index, e], pose, seen.focal) for e in (0, 1))
        if k < seen.points and index < model.points:
            table[k, index] = multivariate_normal.pdf(seen.ends[k, :2], first[0], first[1] + seen.noise**2 * np.eye(2))
        elif k >= seen.points and index >= model.points:
            table[k, index] = _segment_density(seen.ends[k].reshape(2, 2), first, second, seen)
    return table * model.weights * seen.inverse_clutter[:, None]


def assignments(table, affinities):
    """Every assignment vector with its term of Eq. 3, over that of clutter alone. None stands for clutter."""
    for vector in itertools.product([None, *range(table.shape[1])], repeat=len(table)):
        factors = [table[k, index] for k, index in enumerate(vector) if index is not None]
        factors += [affinities[pair] for pair in itertools.pairwise(vector) if None not in pair]
        yield vector, np.prod(factors)
