"""Labelled boxes to learn from."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from os import PathLike
from typing import Any

from infocons_dist.errors import InputError

Box = tuple[float, float, float, float]  # left, top, right, bottom: outer edges, with pixel centres at whole numbers
Example = tuple[Any, list[tuple[str, Box]]]  # a scene or its path, and every object in it

_FORM = "an example is (scene, [(label, (left, top, right, bottom)), ...])"


def checked_box(box: Iterable[float]) -> Box:
    left, top, right, bottom = map(float, box)
    if not math.isfinite(right + bottom - left - top):
        raise InputError("its box is not four finite numbers")
    if right <= left or bottom <= top:
        raise InputError("its box is empty: right and bottom must lie beyond left and top")
    return left, top, right, bottom


def checked_examples(examples: Iterable[Any], labels: Collection[str]) -> list[Example]:
    """No scene is read."""
    checked = [_checked(example, number, labels) for number, example in enumerate(examples, 1)]
    if not any(objects for _, objects in checked):
        raise InputError("there is no labelled box to learn from")
    return checked


def priors_from(examples: Sequence[Example], labels: Iterable[str]) -> dict[str, float]:
    """Laplace's rule: each class's count plus one, so that a class with no example can still be found."""
    counts = Counter(label for _, objects in examples for label, _ in objects)
    return {label: counts[label] + 1.0 for label in labels}


def _checked(example: Any, number: int, labels: Collection[str]) -> Example:
    name = f"example {number}"
    try:
        scene, objects = example
        name = str(scene) if isinstance(scene, str | PathLike) else name
        return scene, [(_checked_label(str(label), labels), checked_box(box)) for label, box in objects]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (TypeError, ValueError):
        raise InputError(f"{name}: {_FORM}") from None


def _checked_label(label: str, labels: Collection[str]) -> str:
    if label not in labels:
        raise InputError(f"no model has the label {label!r}; add a model, or leave its boxes out")
    return label
