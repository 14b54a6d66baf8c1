"""One class, prepared for a search. Lengths are in the model's radii, and its centre is the origin."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.geometry.camera import Orthographic
from infocons_dist.solid.geometry.vectors import lengths_of, norms
from infocons_dist.solid.kernels.project import Shape
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.space import PosePrior, RigidSpace
from infocons_dist.solid.model.symmetry import TOLERANCE
from infocons_dist.solid.model.transitions import affinities_of, transitions_of
from infocons_dist.solid.model.visibility import shown_table

MAX_SCANNED_POINTS, MAX_SCANNED_EDGES, MAX_EDGE_BASES = 100, 400, 48


class Sketch(NamedTuple):
    """The features of one kind from which hypotheses are made and first scored."""

    shape: Shape
    bases: Indices
    size: float  # the radius that most of them lie within; for short edges, that of a neighbourhood
    shortest: float  # that a base may look


class Target(NamedTuple):
    solid: Solid
    shape: Shape
    affinities: Doubles | None  # if assignments are dependent
    sketches: dict[str, Sketch]  # for "points" and for "lines", if it has any
    near: float
    far: float
    symmetries: Doubles
    prior: PosePrior | None

    def only(self, kind: str) -> "Target":
        """With just the points or the lines."""
        kept = np.flatnonzero((np.arange(len(self.shape.ends)) < self.shape.points) == (kind == "points"))
        return self._replace(
            shape=_part_of(self.shape, kept),
            affinities=None if self.affinities is None else self.affinities[np.ix_(kept, kept)],
            sketches={kind: self.sketches[kind]},
        )


def target_of(solid: Solid, space: RigidSpace, distance: tuple[float, float]) -> Target:
    """`distance` is in model units."""
    shape = shape_of(solid)
    affinities = affinities_of(transitions_of(solid), solid.weights) if space.assignment == "dependent" else None
    sketches = {"points": _point_sketch(shape)} if len(solid.points) >= 3 else {}
    sketches |= {"lines": _edge_sketch(shape, solid.symmetries)} if len(solid.edges) else {}
    near, far = (bound / solid.radius for bound in distance)
    return Target(solid, shape, affinities, sketches, near, far, solid.symmetries, _scaled_prior(space, solid, far))


def shape_of(solid: Solid) -> Shape:
    count = len(solid.points)
    ends = (np.concatenate([np.stack([solid.points] * 2, axis=1), solid.edges]) - solid.centre) / solid.radius
    covariances = np.concatenate([solid.covariances[:count].repeat(2, axis=0), solid.covariances[count:]])
    covariances = covariances.reshape(-1, 2, 3, 3)[: None if covariances.any() else 0] / solid.radius**2
    shown = shown_table(ends, (solid.faces - solid.centre) / solid.radius)
    return Shape(ends, count, solid.weights, covariances, shown)


def centred(matrix: Doubles, solid: Solid) -> Doubles:
    """A pose of the solid as a pose of its shape."""
    return np.column_stack([matrix[:, :3], matrix @ [*solid.centre, 1] / solid.radius])


def uncentred(pose: Doubles, solid: Solid) -> Doubles:
    return np.column_stack([pose[:, :3], pose @ [*-solid.centre, solid.radius]])


def _scaled_prior(space: RigidSpace, solid: Solid, far: float) -> PosePrior | None:
    if not (prior := space.prior):
        return None
    pose = centred(prior.matrix, solid)
    if isinstance(space.camera, Orthographic):
        pose[2, 3] = far
    return PosePrior(pose, prior.angle, prior.position and prior.position / solid.radius)


def _part_of(shape: Shape, kept: Indices) -> Shape:
    covariances = shape.covariances[kept] if len(shape.covariances) else shape.covariances
    shown = np.ascontiguousarray(shape.shown[:, kept])
    return Shape(shape.ends[kept], int((kept < shape.points).sum()), shape.weights[kept], covariances, shown)


def _size(ends: Doubles) -> float:
    spread = math.sqrt(5 / 3 * (norms(ends - ends.mean(axis=(0, 1))) ** 2).mean())  # exact for a ball
    return min(max(spread, 1e-3), 1)


def _point_sketch(shape: Shape) -> Sketch:
    """The surest points, and among equals the outermost."""
    points = shape.ends[: shape.points, 0]
    sketch = _part_of(shape, np.lexsort((-norms(points), -shape.weights[: shape.points]))[:MAX_SCANNED_POINTS])
    size = _size(sketch.ends)
    share = min(0.55 + sketch.points / 200, 0.95)  # long bases fix a pose best, and many points have plenty of them
    return Sketch(sketch, np.column_stack(np.triu_indices(sketch.points, 1)), size, share * size)


def _edge_sketch(shape: Shape, symmetries: Doubles) -> Sketch:
    """The longest edges. Of those that a symmetry exchanges, one is enough as a base."""
    longest = np.argsort(-lengths_of(shape.ends[shape.points :]), kind="stable")
    sketch = _part_of(shape, shape.points + longest[:MAX_SCANNED_EDGES])
    edges = sketch.ends
    tree = KDTree(np.concatenate([edges, edges[:, ::-1]]).reshape(-1, 6))
    misses, images = tree.query((edges @ symmetries[:, None].mT).reshape(len(symmetries), -1, 6))
    lowest = np.where(misses < 2 * TOLERANCE, images % len(edges), len(edges)).min(axis=0)
    bases = np.unique(lowest)[:MAX_EDGE_BASES]
    size = min(_size(edges), 2 * float(np.median(lengths_of(edges[bases]))))
    return Sketch(sketch, np.column_stack([bases, bases]), size, 0.15 * size)
