"""Proposals for new model features, in the model's frame."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles
from infocons_dist.solid.geometry.vectors import unit
from infocons_dist.solid.learning.em import TrainingView

VIEW_PAIRS = 60
MAX_RAYS, MAX_TRIANGULATED = 300, 150  # of one view, and of one pair of views
MIN_PARALLAX = 0.1  # radians
MAX_VERTICES = 200


def triangulated_points(examples: Sequence[TrainingView], priority: Doubles, rng: np.random.Generator) -> Doubles:
    """Points (n, 3) at which rays from two views nearly meet. Observed points are drawn by their `priority`."""
    priorities = np.split(priority, np.cumsum([example.seen.points for example in examples])[:-1])
    found = [np.empty((0, 3))]
    for _ in range(VIEW_PAIRS):
        first, second = rng.choice(len(examples), 2, replace=False)
        keys = [rng.exponential(size=len(priorities[view])) / (priorities[view] + 1e-12) for view in (first, second)]
        found.append(_triangulated_pair(examples[first], examples[second], *keys))
    return np.concatenate(found)


def _triangulated_pair(one: TrainingView, other: TrainingView, keys: Doubles, other_keys: Doubles) -> Doubles:
    """The midpoints of rays from two views that pass within the noise. Points with low keys are taken first."""
    chosen, other_chosen = np.argsort(keys)[:MAX_RAYS], np.argsort(other_keys)[:MAX_RAYS]
    (origin, rays), (other_origin, other_rays) = _rays(one), _rays(other)
    rays, other_rays, base = rays[chosen], other_rays[other_chosen], other_origin - origin
    cosines = rays @ other_rays.T
    sines = np.sqrt(np.maximum(1 - cosines**2, 1e-12))
    gaps = np.abs(np.cross(base, rays) @ other_rays.T) / sines
    along, other_along = (rays @ base)[:, None], other_rays @ base
    depths, other_depths = (along - cosines * other_along) / sines**2, (cosines * along - other_along) / sines**2
    pixel = np.minimum(depths, other_depths) / one.seen.focal
    i, j = np.nonzero((sines > MIN_PARALLAX) & (gaps < 3 * one.seen.noise * pixel))
    first = np.argsort(keys[chosen[i]] * other_keys[other_chosen[j]])[:MAX_TRIANGULATED]
    i, j = i[first], j[first]
    here, there = origin + depths[i, j, None] * rays[i], other_origin + other_depths[i, j, None] * other_rays[j]
    return np.asarray((here + there) / 2)


def _rays(example: TrainingView) -> tuple[Doubles, Doubles]:
    """The camera's centre, and the unit rays through the view's points, in the model's frame."""
    seen, rotation = example.seen, example.pose[:, :3]
    directions = unit(np.insert(seen.ends[: seen.points, :2], 2, seen.focal, axis=1))
    return -example.pose[:, 3] @ rotation, directions @ rotation


def candidate_edges(vertices: Doubles) -> Doubles:
    """Every edge (n, 2, 3) between two of the first distinct `vertices`, whose unit is about a pixel."""
    repeats = KDTree(vertices).query_pairs(3, output_type="ndarray").max(axis=1)
    vertices = np.delete(vertices, repeats, axis=0)[:MAX_VERTICES]
    return np.asarray(vertices[np.column_stack(np.triu_indices(len(vertices), 1))])
