"""Starting poses: the best ways to take some anchors for a model's bases."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles
from infocons_dist.compiled.jit import frozen
from infocons_dist.compiled.simd_mask import ANCHORS
from infocons_dist.solid.geometry.vectors import lengths_of, norms, unit
from infocons_dist.solid.kernels.project import COLUMNS
from infocons_dist.solid.kernels.score_hypotheses import MAX_SAMPLES, Best, Blur, Bytes, Samples, Sight, draw, scan
from infocons_dist.solid.pose import facing
from infocons_dist.solid.scene.view import EVERYWHERE, View
from infocons_dist.solid.scoring.prepared_model import Sketch, Target

SHELL = 0.14  # the span of 1 / distance over which perspective is taken to be the same
MAX_SHELLS = 8
SLACK = 1.12  # on the distance of a hypothesis
NO_SCORE = -30_000


class Recipe(NamedTuple):
    """How one kind of feature is scanned."""

    viewpoints: int
    side: int  # of the table
    turns: int
    blur: Blur
    groups: int  # of bases; each keeps its best for each anchor
    starts: int


RECIPES = {
    "points": Recipe(120, 128, 1, Blur(0.025, 0.01, 1.0, 1.1), 2, 48),
    "lines": Recipe(500, 64, 12, Blur(0.04, 0.04, 0.15, 1.0), 8, 128),
}


def starting_poses(
    target: Target, kind: str, view: View, anchors: Doubles, fineness: float, seed: int
) -> tuple[Doubles, Doubles]:
    """Poses (k, 3, 4), and the length of each one's anchor. `fineness` multiplies the viewpoints."""
    recipe, sketch, chart = RECIPES[kind], target.sketches[kind], view.charted(anchors)
    lengths = np.zeros(ANCHORS, np.float32)
    lengths[: len(anchors)] = lengths_of(chart)
    if kind == "points":  # a few points are cheap to scan, and each must land closer to be told from chance
        fineness *= min(max((26 / sketch.shape.points) ** 2, 1), 6)
    poses, spans = _viewpoints(target, round(recipe.viewpoints * fineness), seed)
    sight = Sight(poses, spans, sketch.bases, sketch.shortest, 0.3 * sketch.size, view.focal)
    groups = (recipe.groups, ANCHORS)
    best = Best(np.full(groups, NO_SCORE, np.int16), np.zeros(groups, np.int64), np.zeros((*groups, 2, 3)))
    scan(frozen(sketch.shape), frozen(sight), lengths, _table(recipe, view, chart), best, _samples(sketch))
    chosen = np.argsort(-best.scores.ravel(), kind="stable")[: min(recipe.starts, (best.scores > NO_SCORE).sum())]
    group, anchor = np.divmod(chosen, ANCHORS)
    rays = np.concatenate([anchors[anchor], np.full((len(anchor), 2, 1), view.focal)], axis=2)
    starts = _aligned(poses[best.viewpoints[group, anchor]], best.bases[group, anchor], rays, target)
    return starts, lengths_of(anchors)[anchor]


@cache
def _spiral(count: int) -> Doubles:
    """Rotations whose directions of sight lie evenly on the sphere."""
    steps = np.arange(count) + 0.5
    z, angle = 1 - 2 * steps / count, np.pi * (1 + math.sqrt(5)) * steps
    return facing(np.column_stack([np.sqrt(1 - z * z) * np.cos(angle), np.sqrt(1 - z * z) * np.sin(angle), z]))


@cache
def _turn(seed: int) -> Doubles:
    return np.asarray(Rotation.random(rng=seed).as_matrix())


def _viewpoints(target: Target, count: int, seed: int) -> tuple[Doubles, Doubles]:
    """Shells of distance, each seen from `count` directions; and how much larger than there the object may look."""
    nearest, farthest = 1 / target.near, 1 / target.far
    bounds = np.linspace(farthest, nearest, min(max(math.ceil((nearest - farthest) / SHELL), 1), MAX_SHELLS) + 1)
    middles = np.sqrt(bounds[1:] * bounds[:-1])
    poses = np.zeros((len(middles), count, 3, 4))
    for shell, middle in enumerate(middles):
        poses[shell, ..., :3], poses[shell, :, 2, 3] = _spiral(count) @ _turn(seed + shell), 1 / middle
    spans = np.column_stack([bounds[:-1] / SLACK, bounds[1:] * SLACK]) / middles[:, None]
    return poses.reshape(-1, 3, 4), spans.repeat(count, axis=0)


def _table(recipe: Recipe, view: View, chart: Doubles) -> Bytes:
    size = recipe.turns * recipe.side**2 * ANCHORS
    room = np.zeros(size + ANCHORS, np.uint8)
    table = room[-room.ctypes.data % ANCHORS :][:size].reshape(recipe.turns, recipe.side, recipe.side, ANCHORS)
    points, blur = len(view.points), recipe.blur._replace(noise=recipe.blur.noise * view.observed.noise)
    if recipe.turns == 1:
        draw(chart.reshape(-1, 4), view.chart[:points], view.point_crowding, blur, table)
    else:
        draw(chart.reshape(-1, 4), view.chart[points:], view.segment_crowding, blur, table)
    return table


def _samples(sketch: Sketch) -> Samples:
    count = len(sketch.shape.ends)
    chart, rows = np.zeros((3, MAX_SAMPLES), np.float32), np.empty((2, MAX_SAMPLES), np.int32)
    sums = np.empty(ANCHORS, np.int16)
    return Samples(np.empty((count, COLUMNS)), np.empty((count, 2, 5)), chart, rows, sums, EVERYWHERE)


def _aligned(viewpoints: Doubles, bases: Doubles, rays: Doubles, target: Target) -> Doubles:
    """Moves each camera towards its base until that looks as long as the anchor, then turns the one onto the other."""
    seen, wanted = unit(bases), unit(rays)
    middle = unit(seen.sum(axis=1)) * (2 / (1 / norms(bases)).sum(axis=1))[:, None]
    centres = viewpoints[..., 3] + middle * (lengths_of(seen) / lengths_of(wanted) - 1)[:, None]
    distances = norms(centres)
    along = (np.clip(distances, target.near, target.far) - distances)[:, None] * unit(middle)
    before, after = (facing(ends.sum(axis=1), ends[:, 1] - ends[:, 0]) for ends in (seen, wanted))
    return np.asarray(after.mT @ before @ np.dstack([viewpoints[..., :3], centres + along]))
