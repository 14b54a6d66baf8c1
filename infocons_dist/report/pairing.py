"""Which match is which labelled object."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from infocons_dist.files.dataset import Row
from infocons_dist.files.truth import Labelled
from infocons_dist.search.examples import Box


class Pair(NamedTuple):
    """A missed object has no match, and a false match no object."""

    scene: str
    true: Labelled | None
    match: Row | None

    @property
    def labels(self) -> tuple[str | None, str | None]:
        return self.true.label if self.true else None, self.match["label"] if self.match else None

    @property
    def is_right(self) -> bool:
        return self.labels[0] == self.labels[1]

    @property
    def errors(self) -> dict[str, float]:
        """Found less true: of the box, and of each pose parameter that the truth gives and the object determines."""
        assert self.true and self.match
        found, true = _centre_and_size(box_of(self.match)), _centre_and_size(self.true.box)
        errors = {name: found[name] - true[name] for name in true}
        for name, value in self.true.pose.items():
            if self.match.get(f"{name}_sd") is not None:
                errors[name] = self.match[name] - value
        if "rotation" in errors:
            errors["rotation"] = math.remainder(errors["rotation"], 360 / (self.match["symmetry_order"] or 1))
        return errors


def pair_up(scene: str, objects: Sequence[Labelled], matches: Sequence[Row], overlap: float) -> list[Pair]:
    """Best first, each match takes the free object of its class that it overlaps most. What is left pairs by place."""
    free = [one for one in objects if not one.is_crowd]
    waiting = sorted(matches, key=lambda match: match["rank"])
    pairs = []
    for same_class in (True, False):
        for match in list(waiting):
            allowed = [one for one in free if one.label == match["label"] or not same_class]
            best = max(allowed, key=lambda one: intersection_over_union(one.box, box_of(match)), default=None)
            if best and intersection_over_union(best.box, box_of(match)) >= overlap:
                pairs.append(Pair(scene, best, match))
                free.remove(best)
                waiting.remove(match)
    false = [match for match in waiting if not any(_is_in_crowd(match, one, overlap) for one in objects)]
    return pairs + [Pair(scene, one, None) for one in free] + [Pair(scene, None, match) for match in false]


def box_of(match: Row) -> Box:
    return match["left"], match["top"], match["right"], match["bottom"]


def intersection_over_union(first: Box, second: Box) -> float:
    shared = _shared_area(first, second)
    return shared / (_area(first) + _area(second) - shared)


def _is_in_crowd(match: Row, one: Labelled, overlap: float) -> bool:
    box = box_of(match)
    return one.is_crowd and one.label == match["label"] and _shared_area(box, one.box) >= overlap * _area(box)


def _area(box: Box) -> float:
    return max(0, box[2] - box[0]) * max(0, box[3] - box[1])


def _shared_area(a: Box, b: Box) -> float:
    return _area((max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3])))


def _centre_and_size(box: Box) -> dict[str, float]:
    left, top, right, bottom = box
    return {
        "box_x": (left + right) / 2,
        "box_y": (top + bottom) / 2,
        "box_width": right - left,
        "box_height": bottom - top,
    }
