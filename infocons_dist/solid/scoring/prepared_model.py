"""One class, prepared for a search. Lengths are in the model's radii, and its centre is the origin."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.geometry.camera import Orthographic
from infocons_dist.solid.geometry.vectors import lengths_of, norms
from infocons_dist.solid.kernels.project import ModelFeatures
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.space import PosePrior, RigidSpace
from infocons_dist.solid.model.symmetry import SYMMETRY_TOLERANCE
from infocons_dist.solid.model.transitions import affinities_of, transitions_of
from infocons_dist.solid.model.visibility import visibility_table

MAX_SCANNED_POINTS, MAX_SCANNED_EDGES, MAX_EDGE_BASES = 100, 400, 48


class HypothesisFeatures(NamedTuple):
    """The subset of a model's points, or of its edges, that the hypothesis scan uses."""

    model: ModelFeatures
    bases: Indices
    size: float  # the radius that most of them lie within; for short edges, that of a neighbourhood
    shortest: float  # the least apparent length of a base


class PreparedModel(NamedTuple):
    """A solid with all that a search needs of it. `near` and `far` bound its distance."""

    solid: Solid
    model: ModelFeatures
    affinities: Doubles | None  # if assignments are dependent
    hypothesis_features: dict[str, HypothesisFeatures]  # for "points" and for "lines", if it has any
    near: float
    far: float
    symmetries: Doubles
    prior: PosePrior | None

    def only(self, kind: str) -> "PreparedModel":
        """A copy with only one kind of feature: "points" or "lines"."""
        kept = np.flatnonzero((np.arange(len(self.model.ends)) < self.model.points) == (kind == "points"))
        return self._replace(
            model=_part_of(self.model, kept),
            affinities=None if self.affinities is None else self.affinities[np.ix_(kept, kept)],
            hypothesis_features={kind: self.hypothesis_features[kind]},
        )


def prepare_model(solid: Solid, space: RigidSpace, distance: tuple[float, float]) -> PreparedModel:
    """The solid prepared for a search in `space`, between the bounds `distance` in model units."""
    model = model_features_of(solid)
    affinities = affinities_of(transitions_of(solid), solid.weights) if space.assignment == "dependent" else None
    hypothesis_features = {"points": _point_subset(model)} if len(solid.points) >= 3 else {}
    hypothesis_features |= {"lines": _edge_subset(model, solid.feature_symmetries)} if len(solid.edges) else {}
    near, far = (bound / solid.radius for bound in distance)
    return PreparedModel(
        solid,
        model,
        affinities,
        hypothesis_features,
        near,
        far,
        solid.feature_symmetries,
        _scaled_prior(space, solid, far),
    )


def model_features_of(solid: Solid) -> ModelFeatures:
    """The solid's features, centred and scaled to radius 1, with their visibility table."""
    count = len(solid.points)
    ends = (np.concatenate([np.stack([solid.points] * 2, axis=1), solid.edges]) - solid.centre) / solid.radius
    covariances = np.concatenate([solid.covariances[:count].repeat(2, axis=0), solid.covariances[count:]])
    covariances = covariances.reshape(-1, 2, 3, 3)[: None if covariances.any() else 0] / solid.radius**2
    visibility = visibility_table(ends, (solid.faces - solid.centre) / solid.radius)
    return ModelFeatures(ends, count, solid.weights, covariances, visibility)


def centred(matrix: Doubles, solid: Solid) -> Doubles:
    """A pose of the solid, converted to a pose of its centred and scaled ModelFeatures."""
    return np.column_stack([matrix[:, :3], matrix @ [*solid.centre, 1] / solid.radius])


def uncentred(pose: Doubles, solid: Solid) -> Doubles:
    """A pose of the ModelFeatures, converted back to the solid's own frame and units."""
    return np.column_stack([pose[:, :3], pose @ [*-solid.centre, solid.radius]])


def _scaled_prior(space: RigidSpace, solid: Solid, far: float) -> PosePrior | None:
    """The space's prior for the centred and scaled model, or None."""
    if not (prior := space.prior):
        return None
    pose = centred(prior.matrix, solid)
    if isinstance(space.camera, Orthographic):
        pose[2, 3] = far
    return PosePrior(pose, prior.angle, prior.position and prior.position / solid.radius)


def _part_of(model: ModelFeatures, kept: Indices) -> ModelFeatures:
    """The model with only the features at the indices `kept`."""
    covariances = model.covariances[kept] if len(model.covariances) else model.covariances
    visibility = np.ascontiguousarray(model.visibility[:, kept])
    return ModelFeatures(
        model.ends[kept], int((kept < model.points).sum()), model.weights[kept], covariances, visibility
    )


def _size(ends: Doubles) -> float:
    """The radius of a uniform ball with the same spread as these features, at most 1."""
    spread = math.sqrt(5 / 3 * (norms(ends - ends.mean(axis=(0, 1))) ** 2).mean())  # exact for a ball
    return min(max(spread, 1e-3), 1)


def _point_subset(model: ModelFeatures) -> HypothesisFeatures:
    """The points for the scan: those of highest weight, and among equals the outermost. All pairs are bases."""
    points = model.ends[: model.points, 0]
    subset = _part_of(model, np.lexsort((-norms(points), -model.weights[: model.points]))[:MAX_SCANNED_POINTS])
    size = _size(subset.ends)
    share = min(0.55 + subset.points / 200, 0.95)  # long bases fix a pose best, and many points have plenty of them
    return HypothesisFeatures(subset, np.column_stack(np.triu_indices(subset.points, 1)), size, share * size)


def _edge_subset(model: ModelFeatures, symmetries: Doubles) -> HypothesisFeatures:
    """The edges for the scan: the longest. Of edges that a symmetry exchanges, only one is a base."""
    longest = np.argsort(-lengths_of(model.ends[model.points :]), kind="stable")
    subset = _part_of(model, model.points + longest[:MAX_SCANNED_EDGES])
    edges = subset.ends
    tree = KDTree(np.concatenate([edges, edges[:, ::-1]]).reshape(-1, 6))
    misses, images = tree.query((edges @ symmetries[:, None].mT).reshape(len(symmetries), -1, 6))
    lowest = np.where(misses < 2 * SYMMETRY_TOLERANCE, images % len(edges), len(edges)).min(axis=0)
    bases = np.unique(lowest)[:MAX_EDGE_BASES]
    size = min(_size(edges), 2 * float(np.median(lengths_of(edges[bases]))))
    return HypothesisFeatures(subset, np.column_stack([bases, bases]), size, 0.15 * size)
