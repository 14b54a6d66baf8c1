"""Labelled boxes to learn from."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from os import PathLike
from typing import Any

from infocons_dist.errors import InputError

Box = tuple[float, float, float, float]  # left, top, right, bottom: outer edges, with pixel centres at whole numbers
BoxExample = tuple[Any, list[tuple[str, Box]]]  # a scene or its path, and every object in it

_FORM = "an example is (scene, [(label, (left, top, right, bottom)), ...])"


def checked_box(box: Iterable[float]) -> Box:
    left, top, right, bottom = map(float, box)
    if not math.isfinite(right + bottom - left - top):
        raise InputError("its box is not four finite numbers")
    if right <= left or bottom <= top:
        raise InputError("its box is empty: right and bottom must lie beyond left and top")
    return left, top, right, bottom


def checked_examples(examples: Iterable[Any], labels: Collection[str]) -> list[BoxExample]:
    """The examples as lists, with their labels and boxes checked. No scene is read."""
    checked = [_checked(example, number, labels) for number, example in enumerate(examples, 1)]
    if not any(objects for _, objects in checked):
        raise InputError("there is no labelled box to learn from")
    return checked


def priors_from(examples: Iterable[tuple[Any, Iterable[tuple[str, Any]]]], labels: Iterable[str]) -> dict[str, float]:
    """Each class's count plus one (Laplace's rule), so that a class with no example can still be found."""
    counts = Counter(label for _, objects in examples for label, _ in objects)
    return {label: counts[label] + 1.0 for label in labels}


def _checked(example: Any, number: int, labels: Collection[str]) -> BoxExample:
    name = f"example {number}"
    try:
        scene, objects = example
        name = str(scene) if isinstance(scene, str | PathLike) else name
        return scene, [(_checked_label(str(label), labels), checked_box(box)) for label, box in objects]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except TypeError, ValueError:
        raise InputError(f"{name}: {_FORM}") from None


def _checked_label(label: str, labels: Collection[str]) -> str:
    if label not in labels:
        raise InputError(f"no model has the label {label!r}; add a model, or leave its boxes out")
    return label
