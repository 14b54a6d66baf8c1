"""Starting poses: the best-scoring matches between a cell's anchors and a model's bases."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles
from infocons_dist.compiled.jit import frozen
from infocons_dist.solid.geometry.directions import spiral
from infocons_dist.solid.geometry.vectors import lengths_of, norms, unit
from infocons_dist.solid.kernels.add_rows import ANCHORS
from infocons_dist.solid.kernels.project import COLUMNS
from infocons_dist.solid.kernels.score_hypotheses import (
    MAX_SCAN_SAMPLES,
    BestHypotheses,
    Bytes,
    ScanScratch,
    Tolerance,
    Viewpoints,
    fill_gain_table,
    score_hypotheses,
)
from infocons_dist.solid.pose import rotations_facing
from infocons_dist.solid.scene.view import UNBOUNDED_FRAME, View
from infocons_dist.solid.scoring.prepared_model import HypothesisFeatures, PreparedModel

SHELL_WIDTH = 0.14  # the range of 1 / distance, in radii, over which perspective is taken as constant
MAX_SHELLS = 8
DISTANCE_SLACK = 1.12  # the factor by which a hypothesis may lie outside its shell
NO_SCORE = -30_000


class ScanParams(NamedTuple):
    """The settings of the hypothesis scan for one kind of feature."""

    viewpoints: int
    side: int  # of the gain table, in squares
    bins: int  # of orientation
    tolerance: Tolerance
    groups: int  # of bases; each keeps its best for each anchor
    starts: int  # hypotheses that go on to refinement


SCAN_PARAMS = {
    "points": ScanParams(120, 128, 1, Tolerance(0.025, 0.01, 1.0, 1.1), 2, 48),
    "lines": ScanParams(500, 64, 12, Tolerance(0.04, 0.04, 0.15, 1.0), 8, 128),
}


def starting_poses(
    prepared: PreparedModel, kind: str, view: View, anchors: Doubles, viewpoint_factor: float, seed: int
) -> tuple[Doubles, Doubles]:
    """The best hypotheses as poses (k, 3, 4), and the length in pixels of each one's anchor."""
    params, subset, stereographic = (
        SCAN_PARAMS[kind],
        prepared.hypothesis_features[kind],
        view.to_stereographic(anchors),
    )
    lengths = np.zeros(ANCHORS, np.float32)
    lengths[: len(anchors)] = lengths_of(stereographic)
    if kind == "points":  # a small model is cheap to scan, and needs closer viewpoints to stand out from clutter
        viewpoint_factor *= min(max((26 / subset.model.points) ** 2, 1), 6)
    poses, spans = _viewpoint_poses(prepared, round(params.viewpoints * viewpoint_factor), seed)
    viewpoints = Viewpoints(poses, spans, subset.bases, subset.shortest, 0.3 * subset.size, view.focal)
    groups = (params.groups, ANCHORS)
    best = BestHypotheses(np.full(groups, NO_SCORE, np.int16), np.zeros(groups, np.int64), np.zeros((*groups, 2, 3)))
    score_hypotheses(
        frozen(subset.model), frozen(viewpoints), lengths, _table(params, view, stereographic), best, _scratch(subset)
    )
    chosen = np.argsort(-best.scores.ravel(), kind="stable")[: min(params.starts, (best.scores > NO_SCORE).sum())]
    group, anchor = np.divmod(chosen, ANCHORS)
    rays = np.concatenate([anchors[anchor], np.full((len(anchor), 2, 1), view.focal)], axis=2)
    starts = _aligned(poses[best.viewpoints[group, anchor]], best.bases[group, anchor], rays, prepared)
    return starts, lengths_of(anchors)[anchor]


@cache
def _spiral(count: int) -> Doubles:
    """Rotations (count, 3, 3) whose viewing directions cover the sphere evenly, on a Fibonacci spiral."""
    return rotations_facing(spiral(count))


@cache
def _random_rotation(seed: int) -> Doubles:
    return np.asarray(Rotation.random(rng=seed).as_matrix())


def _viewpoint_poses(prepared: PreparedModel, count: int, seed: int) -> tuple[Doubles, Doubles]:
    """The model's pose at each viewpoint, and the least and greatest image scale that the viewpoint covers.

    The distance range is split into shells, and each shell is seen from `count` directions.
    """
    nearest, farthest = 1 / prepared.near, 1 / prepared.far
    bounds = np.linspace(farthest, nearest, min(max(math.ceil((nearest - farthest) / SHELL_WIDTH), 1), MAX_SHELLS) + 1)
    middles = np.sqrt(bounds[1:] * bounds[:-1])
    poses = np.zeros((len(middles), count, 3, 4))
    for shell, middle in enumerate(middles):
        poses[shell, ..., :3], poses[shell, :, 2, 3] = _spiral(count) @ _random_rotation(seed + shell), 1 / middle
    spans = np.column_stack([bounds[:-1] / DISTANCE_SLACK, bounds[1:] * DISTANCE_SLACK]) / middles[:, None]
    return poses.reshape(-1, 3, 4), spans.repeat(count, axis=0)


def _table(params: ScanParams, view: View, stereographic: Doubles) -> Bytes:
    """The gain table of these anchors, aligned to a cache line."""
    size = params.bins * params.side**2 * ANCHORS
    room = np.zeros(size + ANCHORS, np.uint8)
    table = room[-room.ctypes.data % ANCHORS :][:size].reshape(params.bins, params.side, params.side, ANCHORS)
    points, tolerance = len(view.points), params.tolerance._replace(noise=params.tolerance.noise * view.observed.noise)
    if params.bins == 1:
        fill_gain_table(stereographic.reshape(-1, 4), view.stereographic[:points], view.point_clutter, tolerance, table)
    else:
        fill_gain_table(
            stereographic.reshape(-1, 4), view.stereographic[points:], view.segment_clutter, tolerance, table
        )
    return table


def _scratch(subset: HypothesisFeatures) -> ScanScratch:
    count = len(subset.model.ends)
    stereographic, rows = np.zeros((3, MAX_SCAN_SAMPLES), np.float32), np.empty((2, MAX_SCAN_SAMPLES), np.int32)
    sums = np.empty(ANCHORS, np.int16)
    return ScanScratch(np.empty((count, COLUMNS)), np.empty((count, 2, 5)), stereographic, rows, sums, UNBOUNDED_FRAME)


def _aligned(viewpoints: Doubles, bases: Doubles, rays: Doubles, prepared: PreparedModel) -> Doubles:
    """The poses (k, 3, 4) that project each base onto its anchor, whose ends lie along `rays`.

    The camera moves towards the base until that subtends the anchor's angle, then rotates the one onto the other.
    """
    seen, wanted = unit(bases), unit(rays)
    middle = unit(seen.sum(axis=1)) * (2 / (1 / norms(bases)).sum(axis=1))[:, None]
    centres = viewpoints[..., 3] + middle * (lengths_of(seen) / lengths_of(wanted) - 1)[:, None]
    distances = norms(centres)
    along = (np.clip(distances, prepared.near, prepared.far) - distances)[:, None] * unit(middle)
    before, after = (rotations_facing(ends.sum(axis=1), ends[:, 1] - ends[:, 0]) for ends in (seen, wanted))
    return np.asarray(after.mT @ before @ np.dstack([viewpoints[..., :3], centres + along]))
