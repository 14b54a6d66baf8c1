"""Anchors: the observed segments and pairs of points from which pose hypotheses start, the most promising first."""

import numpy as np
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.geometry.vectors import lengths_of, norms
from infocons_dist.solid.scene.extract import corners_of, merged_collinear
from infocons_dist.solid.scene.view import View

MAX_CANDIDATE_PAIRS = 500_000
MERGED_FACTOR = 0.55  # multiplies the priority of a segment that was merged from fragments
CORNER_FACTOR = 1.6  # multiplies a segment's priority for each end at a corner


def point_anchors(view: View, among: Indices, least: float, most: float, count: int) -> Doubles:
    """Up to `count` random pairs (n, 2, 2) of the points `among`, each `least` to `most` pixels long.

    All bands of length are equally likely. Salient points are preferred, and so are those in dense regions, since an
    object adds its own points to the clutter around it.
    """
    rng = np.random.default_rng(0)
    if len(among) ** 2 <= 2 * MAX_CANDIDATE_PAIRS:
        pairs = among[np.argwhere(among[:, None] < among)]
    else:
        pairs = np.unique(np.sort(rng.choice(among, (MAX_CANDIDATE_PAIRS, 2))), axis=0)
    lengths = lengths_of(view.stereographic[pairs, :2])
    fitting = (lengths >= least) & (lengths <= most)
    pairs, lengths = pairs[fitting], lengths[fitting]
    bands = (8 * np.log(lengths / least) / np.log(most / least)).astype(int)
    priority = np.sqrt(view.point_clutter * view.saliences) * view.saliences
    keys = rng.exponential(size=len(pairs)) * np.bincount(bands)[bands] / priority[pairs].prod(axis=1)
    return np.asarray(view.points[pairs[np.argsort(keys)[:count]]])


def line_anchors(view: View) -> Doubles:
    """The view's segments and their collinear merges, (n, 2, 2). Long ones that end at corners come first."""
    anchors = np.concatenate([view.segments, merged_collinear(view.segments)])
    is_merged = np.arange(len(anchors)) >= len(view.segments)
    at_corners = np.isfinite(
        KDTree(corners_of(view.segments, reach=0).points).query(anchors, distance_upper_bound=5)[0]
    ).sum(axis=1)
    priority = lengths_of(anchors) * np.where(is_merged, MERGED_FACTOR, 1) * CORNER_FACTOR**at_corners
    anchors = anchors[np.argsort(-priority, kind="stable")]
    twins = KDTree(np.concatenate([anchors, anchors[:, ::-1]]).reshape(-1, 4)).query_pairs(3, output_type="ndarray")
    return np.asarray(np.delete(anchors, (twins % max(len(anchors), 1)).max(axis=1), axis=0))


def anchors_at(anchors: Doubles, segments: Doubles) -> Doubles:
    """The anchors in the bounding box of `segments`. Long ones that share end points with `segments` come first."""
    tips = segments.reshape(-1, 2)
    low, high = tips.min(axis=0), tips.max(axis=0)
    margin = 0.15 * (high - low).max()
    anchors = anchors[((anchors > low - margin) & (anchors < high + margin)).all(axis=(1, 2))][:1024]
    shared = (norms(anchors[:, :, None] - tips).min(axis=2) < 3).sum(axis=1)
    return np.asarray(anchors[np.argsort(-lengths_of(anchors) * (1 + shared), kind="stable")])
