"""Starting poses that need no edge to be seen whole, for models with families of parallel edges, such as buildings.

Two families and two vanishing directions fix a rotation. Each segment then votes, with every edge that it may be a
part of, for the translations that would put it there.
"""

import math
from collections.abc import Callable
from itertools import combinations, permutations, product

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles, Flags
from infocons_dist.solid.geometry.vectors import lengths_of, unit
from infocons_dist.solid.kernels.vote_shifts import vote_shifts
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.prepared_model import PreparedModel

FARTHEST = 30.0  # radii; from farther, parallel edges hardly converge
FAMILIES, MIN_MEMBERS = 4, 5  # the most families, and the fewest edges or segments in one
PARALLEL, SAME_ROTATION, SAME_ANGLE, LEAST_ANGLE = np.radians([2.5, 4, 14, 25])
EDGES, SEGMENTS, PAIRED = 250, 500, 60  # the longest that vote, and the longest left that propose a family
STEP, SIDE, DEPTH_STEP = 0.025, 256, 0.05  # of the votes: in radii, the most steps across, and in log depth
STARTS = 48


def rotations_for(prepared: PreparedModel, view: View, most: int) -> Doubles:
    """Up to `most` rotations (n, 3, 3) that turn families of edges onto vanishing directions, the likeliest first."""
    edges, rays = _edges(prepared), _rays(view)
    if min(len(edges), len(rays)) < 2 * MIN_MEMBERS or prepared.near > FARTHEST:
        return np.empty((0, 3, 3))
    along, normals = unit(edges[:, 1] - edges[:, 0]), unit(np.cross(rays[:, 0], rays[:, 1]))
    lengths = lengths_of(unit(rays))
    axes, sizes = _families(along, lengths_of(edges), lambda own: abs(own @ along.T) > math.cos(PARALLEL), False)
    vanishing = _families(normals, lengths, lambda towards: _point_to(rays, towards), True)[0]
    rotations = np.reshape(
        [
            _frame(first * seen[0], second * seen[1]) @ _frame(*own).T
            for own, seen in product(combinations(axes, 2), permutations(vanishing, 2))
            for first, second in product((1, -1), repeat=2)
            if abs(own[0] @ own[1]) < math.cos(LEAST_ANGLE)
            and abs(math.acos(own[0] @ own[1]) - math.acos(first * second * seen[0] @ seen[1])) < SAME_ANGLE
        ],
        (-1, 3, 3),
    )
    for tolerance in (1, 0.7, 0.5, 0.5, 0.4, 0.4):
        rotations = _refitted(rotations, axes, rays, tolerance * PARALLEL)
    support = _point_to(rays, (axes @ rotations.mT).reshape(-1, 3)) @ lengths
    rotations = rotations[np.argsort(-np.sqrt(support.reshape(len(rotations), len(axes)) * sizes).sum(axis=1))]
    alike = np.einsum("asij,bij->abs", rotations[:, None] @ prepared.symmetries, rotations) > 3 - SAME_ROTATION**2
    return np.asarray(rotations[~np.tril(alike.any(axis=2), -1).any(axis=1)][:most])


def _refitted(rotations: Doubles, axes: Doubles, rays: Doubles, tolerance: float) -> Doubles:
    """The rotations after a Gauss-Newton step on the segments of all families. One direction alone is poorly fixed."""
    normals, turned = unit(np.cross(rays[:, 0], rays[:, 1])), axes @ rotations.mT
    members = (lengths_of(unit(rays)) / (1 + _squared_misses(rays, turned.reshape(-1, 3)) / tolerance**2)) ** 2
    scatter = (members @ (normals[:, :, None] * normals[:, None]).reshape(-1, 9)).reshape(*turned.shape, 3)
    slopes = np.cross(turned[..., None, :], np.eye(3)).mT  # a turn w changes n . d by (slopes @ n) . w
    normal, gradient = (slopes @ scatter @ slopes.mT).sum(axis=1), (slopes @ scatter @ turned[..., None]).sum(axis=1)
    steps = -np.linalg.solve(normal + 1e-9 * np.eye(3), gradient)[..., 0]
    return np.asarray(Rotation.from_rotvec(steps).as_matrix() @ rotations)


def voted_poses(prepared: PreparedModel, view: View, rotations: Doubles) -> tuple[Doubles, Doubles]:
    """The poses (k, 3, 4) at which the votes stand out most, and how far each may be off, in pixels."""
    edges, rays, found = _edges(prepared), _rays(view), []
    low, high = rays[..., :2].min(axis=(0, 1)), rays[..., :2].max(axis=(0, 1))
    nearest = prepared.near / math.sqrt(1 + (np.maximum(-low, high) ** 2).sum())
    for rotation in rotations:
        pairs = _pairs(edges @ rotation.T, rays)
        for depth in np.exp(np.arange(math.log(nearest), math.log(prepared.far) + DEPTH_STEP / 2, DEPTH_STEP)).tolist():
            corner, size = low * depth - 0.5, (high - low) * depth + 1
            step = max(STEP, size.max() / SIDE)
            votes = np.zeros((size[::-1] / step).astype(int) + 1, np.float32)
            vote_shifts(*pairs, depth, np.append(corner, step), votes)
            usual = cv2.blur(votes, (9, 9))
            _, height, _, peak = cv2.minMaxLoc((cv2.blur(votes, (2, 2)) - usual) / cv2.sqrt(usual + 4))
            found.append((height, np.column_stack([rotation, [*corner + step * np.array(peak), depth]]), step / depth))
    best = sorted(found, key=lambda each: -each[0])[:STARTS]
    return np.array([pose for _, pose, _ in best]), view.focal * np.array([angle for *_, angle in best])


def _edges(prepared: PreparedModel) -> Doubles:
    return np.asarray(prepared.hypothesis_features["lines"].model.ends[:EDGES])


def _rays(view: View) -> Doubles:
    """The ends (n, 2, 3) of the longest segments, on the plane z = 1."""
    longest = np.argsort(-lengths_of(view.segments), kind="stable")[:SEGMENTS]
    return np.insert(view.segments[longest] / view.focal, 2, 1, axis=2)


def _point_to(rays: Doubles, directions: Doubles) -> Flags:
    """For each direction, which segments may be images of lines along it."""
    return np.asarray(_squared_misses(rays, directions) < PARALLEL**2)


def _squared_misses(rays: Doubles, directions: Doubles) -> Doubles:
    """For each direction, the squared sines of the angles by which the segments point past it."""
    off, ahead = directions @ unit(np.cross(rays[:, 0], rays[:, 1])).T, directions @ unit(rays.sum(axis=1)).T
    return np.asarray(off**2 / (1 - ahead**2 + 1e-12))


def _families(
    vectors: Doubles, lengths: Doubles, members_of: Callable[[Doubles], Flags], are_normals: bool
) -> tuple[Doubles, Doubles]:
    """The directions that hold the most length, and those lengths. `vectors` lie along their own, or across it."""
    free, axes, sizes = lengths.copy(), list[Doubles](), []
    while len(axes) < FAMILIES and np.count_nonzero(free) >= MIN_MEMBERS:
        proposed = vectors[free > 0][:PAIRED]
        if are_normals:
            proposed = unit(np.cross(*proposed[np.array(np.triu_indices(len(proposed), 1))]) + 1e-12)
        members = members_of(proposed)
        own = free * members[(members @ free).argmax()]
        if np.count_nonzero(own) < MIN_MEMBERS:
            break
        for _ in range(2):
            direction = np.linalg.svd(vectors * own[:, None], full_matrices=False)[2][-1 if are_normals else 0]
            own = free * members_of(direction[None])[0]
        axes.append(direction)
        sizes.append(own.sum())
        free -= own
    return np.reshape(axes, (-1, 3)), np.array(sizes)


def _frame(first: Doubles, second: Doubles) -> Doubles:
    """Orthonormal columns that depend alike on two directions."""
    between, apart = unit(first + second), unit(first - second)
    return np.column_stack([between, apart, np.cross(between, apart)])


def _pairs(edges: Doubles, rays: Doubles) -> tuple[Doubles, Doubles]:
    """Each turned edge with each segment that points its way, as `vote_shifts` takes them."""
    along = unit(edges[:, 1] - edges[:, 0])
    own, seen = np.nonzero(_point_to(rays, along))
    steps = rays[:, 1] - rays[:, 0]
    forwards = (along @ steps.T - np.outer(along[:, 2], (rays[:, 0] * steps).sum(axis=1)))[own, seen] > 0
    both = np.array([rays[:, ::-1, :2], rays[..., :2]]).reshape(2, -1, 4)
    return edges.reshape(-1, 6)[own], both[forwards.astype(int), seen]
