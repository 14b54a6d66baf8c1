"""Candidate poses of one mesh in one picture, and the local searches that improve them by the stored views."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.appearance.prepared import VIEW_SCALE
from infocons_dist.solid.geometry.vectors import norms, unit
from infocons_dist.solid.locate.matcher import Matcher

COARSE_SCALE, MIDDLE_SCALE = 19.0, 26.0  # pixels to a radius, at which the refiner starts and goes on
FINISHED_SHARE = 0.2  # of the poses after the first passes
RESTART_ANGLE = np.radians(18)
AXIS_STEPS = 12
CLIMB_TRIALS, CLIMB_TEMPERATURE = 12, 0.4
SAME_PLACE = 0.7  # radii


class Candidates(NamedTuple):
    poses: Doubles
    scores: Doubles

    def at(self, chosen: Any) -> "Candidates":
        return Candidates(self.poses[chosen], self.scores[chosen])

    def best(self, count: int) -> "Candidates":
        return self.at(np.argsort(-self.scores, kind="stable")[:count])


def joined(groups: Iterable[Candidates]) -> Candidates:
    return Candidates(*map(np.concatenate, zip(Candidates(np.empty((0, 3, 4)), np.empty(0)), *groups, strict=True)))


def refined(matcher: Matcher, poses: Doubles) -> Candidates:
    """The best of the local maxima that the contour refiner reaches from rough poses."""
    sparse = matcher.appearance.sparse_views
    poses = matcher.aligned(poses, COARSE_SCALE, 3, views=sparse)
    rough = Candidates(poses, matcher.scores(poses, sparse)).best(round(FINISHED_SHARE * len(poses)) + 1)
    poses = matcher.aligned(matcher.aligned(rough.poses, MIDDLE_SCALE, 2), VIEW_SCALE, 2, 2)
    scores = matcher.scores(poses)
    worse = np.flatnonzero(scores < rough.scores)  # the refiner follows only edges, and may lead away
    before = matcher.scores(rough.poses[worse])
    poses[worse[before > scores[worse]]] = rough.poses[worse[before > scores[worse]]]
    scores[worse] = np.maximum(scores[worse], before)
    return Candidates(poses, scores)


def restarted(matcher: Matcher, poses: Doubles, restarts: int, turned: int, seed: int) -> Candidates:
    """The maxima reached from starts around each pose. The first `turned` are also turned about the mesh's axes."""
    rng, angles = np.random.default_rng(seed), 2 * np.pi * np.arange(1, AXIS_STEPS) / AXIS_STEPS
    turns = Rotation.from_rotvec((angles[:, None, None] * matcher.appearance.axes).reshape(-1, 3)).as_matrix()
    offset = (matcher.appearance.solid.centre - matcher.appearance.surface.centre) / matcher.appearance.surface.radius
    about_axes = poses[:turned, None] @ np.dstack([np.pad(turns, [(0, 0), (0, 1), (0, 0)]), _shifts(turns, offset)])
    nudged = jittered(poses.repeat(restarts, axis=0), RESTART_ANGLE, rng)
    return refined(matcher, np.concatenate([nudged, about_axes.reshape(-1, 3, 4)]))


def _shifts(turns: Doubles, pivot: Doubles) -> Doubles:
    """The last columns (n, 4) of the 4x4 matrices that turn about `pivot`."""
    return np.insert(pivot - turns @ pivot, 3, 1, axis=1)


def climbed(matcher: Matcher, poses: Doubles, angles: Sequence[float], seed: int) -> Candidates:
    """The best poses that an evolution strategy finds on the score itself, which also follows shading and colour.

    Each of `angles`, in degrees, is the spread of one generation.
    """
    rng, each = np.random.default_rng(seed), np.arange(len(poses))
    best = Candidates(poses.copy(), matcher.scores(poses))
    for angle in np.radians(angles):
        trials = jittered(poses.repeat(CLIMB_TRIALS, axis=0), angle, rng)
        trials[1::2] = matcher.aligned(trials[1::2], VIEW_SCALE, 1, 2)
        trials[::CLIMB_TRIALS], distances = poses, norms(trials[..., 3])
        trials[..., 3] *= (distances.clip(*matcher.bounds) / distances)[:, None]
        scores, trials = matcher.scores(trials).reshape(len(poses), -1), trials.reshape(len(poses), -1, 3, 4)
        better, chosen = scores.max(axis=1) > best.scores, scores.argmax(axis=1)
        best.poses[better], best.scores[better] = trials[each, chosen][better], scores[each, chosen][better]
        poses = _mean(trials, softmax(scores / CLIMB_TEMPERATURE, axis=1))
    return best


def _mean(poses: Doubles, weights: Doubles) -> Doubles:
    """The weighted mean of each row of nearby poses."""
    sums = np.einsum("nk,nkij->nij", weights, poses)
    left, _, right = np.linalg.svd(sums[..., :3])
    return np.dstack([left @ right, sums[..., 3]])


def jittered(poses: Doubles, angle: float, rng: np.random.Generator) -> Doubles:
    """The poses turned at random by about `angle`, and shifted and scaled in proportion."""
    steps = rng.normal(0, angle / np.sqrt(3), (len(poses), 6))
    centres = (poses[..., 3] + 0.35 * steps[:, 3:] * [1, 1, 0]) * np.exp(0.4 * steps[:, 5:])
    return np.dstack([Rotation.from_rotvec(steps[:, :3]).as_matrix() @ poses[..., :3], centres])


def leaders(candidates: Candidates, symmetries: Doubles, count: int, at_a_place: int, apart: float) -> Indices:
    """The indices of the best `count` poses that differ by over `apart` radians, with at most `at_a_place` together."""
    order = np.argsort(-candidates.scores, kind="stable")[: 100 * count]
    rotations, centres = candidates.poses[order, :, :3].reshape(-1, 9), candidates.poses[order, :, 3]
    rays, distances, symmetries = unit(centres), norms(centres), symmetries[:: 1 + len(symmetries) // 100]
    free, crowd, chosen = np.ones(len(order), bool), np.zeros(len(order), int), list[int]()
    while len(chosen) < count and free.any():
        chosen.append(k := int(free.argmax()))
        shifts = norms(rays - rays[k]) * distances[k]
        traces = ((rotations[k].reshape(3, 3) @ symmetries).reshape(-1, 9) @ rotations.T).max(axis=0)
        crowd += shifts < SAME_PLACE
        free &= (3 - traces + shifts**2 + np.log(distances / distances[k]) ** 2 > apart**2) & (crowd < at_a_place)
    return np.asarray(order[chosen])
