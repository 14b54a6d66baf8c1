"""Which match is which labelled object."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from infocons_dist.arrays import box_area, intersection_over_union, shared_area
from infocons_dist.files.dataset import Row
from infocons_dist.files.truth import Labelled
from infocons_dist.search.examples import Box

_IN_CROWD = 0.5  # of a match's box


class Pair(NamedTuple):
    """An object and its match. A missed object has no match, and a false match no object."""

    scene: str
    true: Labelled | None
    match: Row | None

    @property
    def labels(self) -> tuple[str | None, str | None]:
        return self.true.label if self.true else None, self.match["label"] if self.match else None

    @property
    def is_right(self) -> bool:
        return self.labels[0] == self.labels[1]


class Comparison(Protocol):
    def closeness(self, true: Labelled, match: Row) -> float:
        """How well the match lies on the object: more is better, and below 0 it is not on it."""

    def errors(self, true: Labelled, match: Row) -> dict[str, float]:
        """The errors of a match that has the right class, by name."""


class ByBox(NamedTuple):
    overlap: float  # the least intersection over union

    def closeness(self, true: Labelled, match: Row) -> float:
        return intersection_over_union(true.box, box_of(match)) - self.overlap if true.box else -1.0

    def errors(self, true: Labelled, match: Row) -> dict[str, float]:
        """Found minus true, for the box and each pose parameter that the truth gives and the object determines."""
        assert true.box
        found, wanted = _centre_and_size(box_of(match)), _centre_and_size(true.box)
        errors = {name: found[name] - wanted[name] for name in wanted}
        errors |= {
            name: match[name] - value for name, value in true.pose.items() if match.get(f"{name}_sd") is not None
        }
        if "rotation" in errors:
            errors["rotation"] = math.remainder(errors["rotation"], 360 / (match["symmetry_order"] or 1))
        return errors


def pair_up(scene: str, objects: Sequence[Labelled], matches: Sequence[Row], comparison: Comparison) -> list[Pair]:
    """The scene's objects and matches in pairs.

    Best first, each match takes the closest free object of its class. A match that is left is dropped if it lies on
    an ignored object of its class. The rest pairs across classes.
    """
    free = [one for one in objects if one.counts]
    waiting = sorted(matches, key=lambda match: match["rank"])
    pairs = []
    for same_class in (True, False):
        for match in list(waiting):
            allowed = [one for one in free if (one.label == match["label"]) == same_class]
            closeness = [comparison.closeness(one, match) for one in allowed]
            if (best := max(closeness, default=-1.0)) >= 0:
                pairs.append(Pair(scene, taken := allowed[closeness.index(best)], match))
                free.remove(taken)
                waiting.remove(match)
        waiting = [match for match in waiting if not any(_is_on_ignored(match, one, comparison) for one in objects)]
    false = [match for match in waiting if not any(_is_in_crowd(match, one) for one in objects)]
    return pairs + [Pair(scene, one, None) for one in free] + [Pair(scene, None, match) for match in false]


def box_of(match: Row) -> Box:
    return match["left"], match["top"], match["right"], match["bottom"]


def _is_on_ignored(match: Row, one: Labelled, comparison: Comparison) -> bool:
    return one.is_ignored and one.label == match["label"] and comparison.closeness(one, match) >= 0


def _is_in_crowd(match: Row, one: Labelled) -> bool:
    if not (one.box and one.is_crowd and one.label == match["label"]):
        return False
    return shared_area(box_of(match), one.box) >= _IN_CROWD * box_area(box_of(match))


def _centre_and_size(box: Box) -> dict[str, float]:
    left, top, right, bottom = box
    return {
        "box_x": (left + right) / 2,
        "box_y": (top + bottom) / 2,
        "box_width": right - left,
        "box_height": bottom - top,
    }
