"""The division of a scene's search into cells, and the order in which they run."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.detect.anchors import anchors_at, line_anchors, point_anchors
from infocons_dist.solid.detect.cells import Cell
from infocons_dist.solid.detect.hypotheses import DISTANCE_SLACK, MAX_SHELLS
from infocons_dist.solid.detect.vanishing import rotations_for
from infocons_dist.solid.geometry.vectors import lengths_of
from infocons_dist.solid.kernels.add_rows import ANCHORS
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.prepared_model import PreparedModel

ANCHORS_PER_POINT = 32
MIN_POINT_ANCHORS, MAX_POINT_ANCHORS = 16 * ANCHORS, 512 * ANCHORS
MIN_LINE_ANCHORS, MAX_LINE_ANCHORS = 8 * ANCHORS, 32 * ANCHORS
MIN_ANCHOR_LENGTH = 20.0  # pixels; a shorter segment fixes a pose too loosely, unless the object may be that small
FEW_EDGES = 64  # a model with more edges needs no extra viewpoints in the second look
MANY_EDGES = 40
ROTATIONS, CELL_ROTATIONS = 36, 12  # a box can lie along three vanishing directions in 24 ways
SECOND_LOOK_FACTOR, SECOND_LOOK_SEED = 2.0, 1000  # the second look uses more viewpoints, and new ones


class CellSchedule:
    """The cells of one scene, for all classes, with the most promising anchors first."""

    def __init__(self, prepared_models: Sequence[PreparedModel], views: Sequence[View], effort: float) -> None:
        self._prepared_models, self._views, self._effort = prepared_models, views, effort
        wanted = any("lines" in prepared.hypothesis_features for prepared in prepared_models)
        self._lines = [line_anchors(view) for view in views if wanted]
        self._cells = [self._cells_of(class_index) for class_index in range(len(prepared_models))]
        self.has_lines = any(map(len, self._lines))
        self.has_points = any(points for _, points in self._cells)

    def batches(self, growth: float) -> Iterator[list[Cell]]:
        """The cells in batches that grow by this factor, so that a search which stops early wastes little.

        The first has the cells of directions for large models: a building matched one window off would else end the
        search. Small ones get theirs in the second, unless they have faces, by which an image shows them better.
        """
        # A long search starts wide enough to occupy several workers.
        units = [(2 + len(lines) // 80, 1 + len(points) // 80) for lines, points in self._cells]
        turns = [
            0 if len(one.solid.edges) >= MANY_EDGES else -1 if len(one.solid.faces) else 1
            for one in self._prepared_models
        ]
        for number in itertools.count():
            batch = [cell for k, turn in enumerate(turns) if turn == number for cell in self._direction_cells(k)]
            for cells, unit in zip(itertools.chain(*self._cells), itertools.chain(*units), strict=True):
                start, stop = (math.ceil(unit * (growth**at - 1) / (growth - 1)) for at in (number, number + 1))
                batch += cells[: stop - start]
                del cells[: stop - start]
            if not batch and number:
                return
            yield batch

    def leave_out(self, features: Indices) -> None:
        """Drops from the cells to come each pair of points that has one of these observed features."""
        firsts = np.cumsum([0, *(len(view.stereographic) for view in self._views)])
        taken = [
            view.points[np.isin(first + np.arange(len(view.points)), features)] @ [1, 1j]
            for first, view in zip(firsts, self._views, strict=False)
        ]
        for _, cells in self._cells if any(map(len, taken)) else ():
            free = (~np.isin(cell.anchors @ [1, 1j], taken[cell.view]).any(axis=1) for cell in cells)
            cells[:] = _packed(cell._replace(anchors=cell.anchors[own]) for cell, own in zip(cells, free, strict=True))

    def second_look(self, features: Indices) -> list[Cell]:
        """Cells that try every class on these observed features, in the view that has most of them."""
        firsts = np.cumsum([0, *(len(view.stereographic) for view in self._views)])
        index = int(np.histogram(features, firsts - 0.5)[0].argmax())
        view, own = self._views[index], features[features < firsts[index + 1]] - firsts[index]
        own = own[own >= 0]
        points, segments = own[own < len(view.points)], view.segments[own[own >= len(view.points)] - len(view.points)]
        cells = []
        for class_index, prepared in enumerate(self._prepared_models):
            if len(segments) and "lines" in prepared.hypothesis_features:
                anchors = anchors_at(self._lines[index], segments)[:ANCHORS]
                viewpoint_factor = (
                    SECOND_LOOK_FACTOR if len(prepared.hypothesis_features["lines"].model.ends) <= FEW_EDGES else 1.0
                )
                cells += [Cell(class_index, "lines", index, anchors, viewpoint_factor, SECOND_LOOK_SEED)]
            elif "points" in prepared.hypothesis_features and (
                len(self._prepared_models) > 1 or _may_be_ambiguous(prepared)
            ):
                anchors = point_anchors(view, points, *_pair_lengths(prepared, view), ANCHORS // 2)
                cells += [Cell(class_index, "points", index, anchors, 1.0, SECOND_LOOK_SEED)]
        return [cell for cell in cells if len(cell.anchors)]

    def _cells_of(self, class_index: int) -> tuple[list[Cell], list[Cell]]:
        """One class's cells for lines, and its cells for points. The views alternate, and share the effort."""
        kinds = []
        for kind in ("lines", "points"):
            cells = [self._view_cells(class_index, kind, index) for index in range(len(self._views))]
            kinds.append([cell for turn in itertools.zip_longest(*cells) for cell in turn if cell])
        return kinds[0], kinds[1]

    def _direction_cells(self, class_index: int) -> list[Cell]:
        prepared, cells = self._prepared_models[class_index], []
        for index, view in enumerate(self._views if "lines" in prepared.hypothesis_features else ()):
            rotations = rotations_for(prepared, view, math.ceil(ROTATIONS * self._effort))
            batches = (rotations[at : at + CELL_ROTATIONS] for at in range(0, len(rotations), CELL_ROTATIONS))
            cells += [Cell(class_index, "directions", index, batch, 1.0, 0) for batch in batches]
        return cells

    def _view_cells(self, class_index: int, kind: str, index: int) -> list[Cell]:
        """The cells of one class and one kind of feature, in the view `index`."""
        prepared, view = self._prepared_models[class_index], self._views[index]
        if kind not in prepared.hypothesis_features:
            return []
        count = max(round(self._effort / math.sqrt(len(self._views)) * _anchor_budget(kind, view) / ANCHORS), 1)
        if kind == "points":
            anchors = point_anchors(view, np.arange(len(view.points)), *_pair_lengths(prepared, view), count * ANCHORS)
        else:
            anchors = _of_plausible_length(self._lines[index], prepared, view)[: count * ANCHORS]
        batches = [anchors[at : at + ANCHORS] for at in range(0, len(anchors), ANCHORS)]
        if kind == "points" and batches:  # a small scene has few pairs, so each is tried again from other viewpoints
            batches *= min(count // len(batches), 8)
        return [Cell(class_index, kind, index, batch, 1.0, MAX_SHELLS * k) for k, batch in enumerate(batches)]


def _may_be_ambiguous(prepared: PreparedModel) -> bool:
    """Whether another pose may explain the same points, which is unlikely if many points fill a volume."""
    model = prepared.hypothesis_features["points"].model
    extents = np.linalg.svd(model.ends[:, 0] - model.ends[:, 0].mean(axis=0), compute_uv=False)
    return bool(model.points < 16 or len(model.visibility) or extents[2] < 0.4 * extents[0])


def _packed(cells: Iterable[Cell]) -> list[Cell]:
    """The cells' anchors in fewer cells. An anchor that is tried twice, from other viewpoints, stays in two."""
    packed: list[Cell] = []
    latest: dict[int, int] = {}  # by view
    for cell in (cell for cell in cells if len(cell.anchors)):
        if (at := latest.get(cell.view)) is not None:
            both = np.concatenate([packed[at].anchors, cell.anchors])
            if len(both) <= ANCHORS and len({anchor.tobytes() for anchor in both}) == len(both):
                packed[at] = packed[at]._replace(anchors=both)
                continue
        latest[cell.view] = len(packed)
        packed.append(cell)
    return packed


def _anchor_budget(kind: str, view: View) -> float:
    """The number of anchors to try in a view. Points count by their salience, as weak ones are rarely drawn."""
    if kind == "lines":
        return min(max(len(view.segments) / 4, MIN_LINE_ANCHORS), MAX_LINE_ANCHORS)
    points = float(np.sqrt(view.saliences).sum() ** 2 / max(view.saliences.sum(), 1e-300))
    return min(max(ANCHORS_PER_POINT * points, MIN_POINT_ANCHORS), MAX_POINT_ANCHORS)


def _pair_lengths(prepared: PreparedModel, view: View) -> tuple[float, float]:
    """The least and greatest distance, in pixels, between the two points of an anchor for this model."""
    subset = prepared.hypothesis_features["points"]
    return 1.1 * subset.shortest * view.focal / prepared.far, 1.4 * subset.size * view.focal / prepared.near


def _of_plausible_length(anchors: Doubles, prepared: PreparedModel, view: View) -> Doubles:
    """The anchors whose length one of the model's edges can have in the image, within the distance range."""
    subset, lengths = prepared.hypothesis_features["lines"], lengths_of(view.to_stereographic(anchors))
    longest = lengths_of(subset.model.ends).max() * view.focal
    least = max(subset.shortest * view.focal / prepared.far, min(MIN_ANCHOR_LENGTH, longest / prepared.far / 2))
    most = DISTANCE_SLACK * longest / max(prepared.near - 1, 1e-3)
    return np.asarray(anchors[(lengths >= least) & (lengths <= most)])
