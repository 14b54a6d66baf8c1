"""Which cells a scene gets: a list for each class, of which the rounds take ever longer stretches."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.simd_mask import ANCHORS
from infocons_dist.solid.detect.anchors import anchors_at, line_anchors, point_anchors
from infocons_dist.solid.detect.cells import Cell
from infocons_dist.solid.detect.hypotheses import MAX_SHELLS, SLACK
from infocons_dist.solid.geometry.vectors import lengths_of
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.prepared_model import Target

PAIRS_FOR_A_POINT = 32
MIN_PAIRS, MAX_PAIRS = 16 * ANCHORS, 512 * ANCHORS
MIN_LINES, MAX_LINES = 8 * ANCHORS, 32 * ANCHORS
SHORTEST_ANCHOR = 20.0  # pixels; a shorter segment fixes a pose too loosely, unless the object may be that small
FEW_EDGES = 64  # more say enough from fewer viewpoints
FINER, LOOK_SEED = 2.0, 1000  # for the viewpoints of a closer look


class Plan:
    def __init__(self, targets: Sequence[Target], views: Sequence[View], effort: float) -> None:
        self._targets, self._views, self._effort = targets, views, effort
        wanted = any("lines" in target.sketches for target in targets)
        self._lines = [line_anchors(view) for view in views if wanted]
        self._cells = [self._cells_of(model) for model in range(len(targets))]

    def portions(self) -> Iterator[list[Cell]]:
        """The cells in portions, each half as long again as the one before: a search that stops early wastes little."""
        return itertools.takewhile(bool, map(self._portion, itertools.count()))

    def _portion(self, number: int) -> list[Cell]:
        return [
            cell for lines, points in self._cells for cell in _stretch(lines, number, 2) + _stretch(points, number, 1)
        ]

    def whole(self) -> list[Cell]:
        return [cell for lines, points in self._cells for cell in lines + points]

    @property
    def has_lines(self) -> bool:
        return any(lines for lines, _ in self._cells)

    def around(self, features: Indices) -> list[Cell]:
        """A closer look, by every class, at the features that a maximum explains."""
        firsts = np.cumsum([0, *(len(view.chart) for view in self._views)])
        index = int(np.histogram(features, firsts - 0.5)[0].argmax())
        view, own = self._views[index], features[features < firsts[index + 1]] - firsts[index]
        own = own[own >= 0]
        points, segments = own[own < len(view.points)], view.segments[own[own >= len(view.points)] - len(view.points)]
        cells = []
        for model, target in enumerate(self._targets):
            if len(segments) and "lines" in target.sketches:
                anchors = anchors_at(self._lines[index], segments)[:ANCHORS]
                fineness = FINER if len(target.sketches["lines"].shape.ends) <= FEW_EDGES else 1.0
                cells += [Cell(model, "lines", index, anchors, fineness, LOOK_SEED)]
            elif "points" in target.sketches and (len(self._targets) > 1 or _has_lookalikes(target)):
                anchors = point_anchors(view, points, *_pair_lengths(target, view), ANCHORS // 2)
                cells += [Cell(model, "points", index, anchors, 1.0, LOOK_SEED)]
        return [cell for cell in cells if len(cell.anchors)]

    def _cells_of(self, model: int) -> tuple[list[Cell], list[Cell]]:
        """Those of lines and those of points. The views take turns, and share the effort."""
        kinds = []
        for kind in ("lines", "points"):
            cells = [self._batches(model, kind, index) for index in range(len(self._views))]
            kinds.append([cell for turn in itertools.zip_longest(*cells) for cell in turn if cell])
        return kinds[0], kinds[1]

    def _batches(self, model: int, kind: str, index: int) -> list[Cell]:
        target, view = self._targets[model], self._views[index]
        if kind not in target.sketches:
            return []
        count = max(round(self._effort / math.sqrt(len(self._views)) * _wanted(kind, view) / ANCHORS), 1)
        if kind == "points":
            anchors = point_anchors(view, np.arange(len(view.points)), *_pair_lengths(target, view), count * ANCHORS)
        else:
            anchors = _fitting(self._lines[index], target, view)[: count * ANCHORS]
        batches = [anchors[at : at + ANCHORS] for at in range(0, len(anchors), ANCHORS)]
        if kind == "points" and batches:  # a small scene has few pairs, so each is tried again from other viewpoints
            batches *= min(count // len(batches), 8)
        return [Cell(model, kind, index, batch, 1.0, MAX_SHELLS * k) for k, batch in enumerate(batches)]


def _has_lookalikes(target: Target) -> bool:
    """Whether another pose may explain the same points: unlikely for many points that fill a volume."""
    shape = target.sketches["points"].shape
    extents = np.linalg.svd(shape.ends[:, 0] - shape.ends[:, 0].mean(axis=0), compute_uv=False)
    return bool(shape.points < 16 or len(shape.shown) or extents[2] < 0.4 * extents[0])


def _stretch(cells: list[Cell], number: int, first: int) -> list[Cell]:
    unit = first + len(cells) // 80  # a long search starts wide enough to occupy several workers
    start, stop = (math.ceil(2 * unit * (1.5**at - 1)) for at in (number, number + 1))
    return cells[start:stop]


def _wanted(kind: str, view: View) -> float:
    """How many anchors a view deserves. Points of so little salience that they are hardly drawn do not count."""
    if kind == "lines":
        return min(max(len(view.segments) / 4, MIN_LINES), MAX_LINES)
    points = float(np.sqrt(view.saliences).sum() ** 2 / max(view.saliences.sum(), 1e-300))
    return min(max(PAIRS_FOR_A_POINT * points, MIN_PAIRS), MAX_PAIRS)


def _pair_lengths(target: Target, view: View) -> tuple[float, float]:
    sketch = target.sketches["points"]
    return 1.1 * sketch.shortest * view.focal / target.far, 1.4 * sketch.size * view.focal / target.near


def _fitting(anchors: Doubles, target: Target, view: View) -> Doubles:
    """Those that one of the target's edges can look as long as."""
    sketch, lengths = target.sketches["lines"], lengths_of(view.charted(anchors))
    longest = lengths_of(sketch.shape.ends).max() * view.focal
    least = max(sketch.shortest * view.focal / target.far, min(SHORTEST_ANCHOR, longest / target.far / 2))
    most = SLACK * longest / max(target.near - 1, 1e-3)
    return np.asarray(anchors[(lengths >= least) & (lengths <= most)])
