"""What the parsers of ground truth return."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from infocons_dist.errors import InputError
from infocons_dist.search.examples import Box, checked_box

RIGID_COLUMNS = ("tx", "ty", "tz", "rx", "ry", "rz")
POSE_COLUMNS = ("x", "y", "rotation", "scale_x", "scale_y", "skew", *RIGID_COLUMNS)


@dataclass(frozen=True)
class Labelled:
    label: str
    box: Box | None  # a solid needs none, if it has its pose
    pose: Mapping[str, float] = field(default_factory=dict)  # as much of it as the file gives
    is_crowd: bool = False  # COCO's region of many objects: neither to be found nor wrong to find
    is_ignored: bool = False  # likewise, but one object: BOP's ignore, VOC's difficult

    @property
    def counts(self) -> bool:
        return not (self.is_crowd or self.is_ignored)


class ImageSize(NamedTuple):
    """The size of the image on which the objects were labelled."""

    width: int
    height: int


# A scene's name, with an object in it, with its size, or to say that it exists.
Annotations = Iterable[tuple[str, Labelled | ImageSize | None]]


def size_in(fields: Mapping[str, Any]) -> ImageSize | None:
    """The width and height among `fields`. Tools that do not know them leave them out, or write 0."""
    try:
        size = ImageSize(round(float(fields["width"])), round(float(fields["height"])))
    except KeyError, TypeError, ValueError, OverflowError:
        return None
    return size if min(size) > 1 else None


def sides_after_turn(sides: Sequence[float], degrees: float) -> Box:
    """The bounds of a box that is rotated about its centre."""
    left, top, right, bottom = sides
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    width, height = right - left, bottom - top
    wider, taller = (width * (cos - 1) + height * sin) / 2, (height * (cos - 1) + width * sin) / 2
    return left - wider, top - taller, right + wider, bottom + taller


def box_of_sides(left: float, top: float, right: float, bottom: float) -> Box:
    """The checked box. It may lack width or height, as a stray click leaves it; `read_truth` drops those."""
    return (left, top, right, bottom) if 0 in (right - left, bottom - top) else checked_box((left, top, right, bottom))


def box_from_corner(left: float, top: float, right: float, bottom: float) -> Box:
    """The box of sides that are measured from the image's corner, and not from its first pixel's centre."""
    return box_of_sides(left - 0.5, top - 0.5, right - 0.5, bottom - 0.5)


def sides_around(coordinates: Sequence[float]) -> Box:
    """The bounds of a polygon that is given as x, y, x, y and so on."""
    if not coordinates or len(coordinates) % 2:
        raise InputError("its polygon needs an x and a y for each corner")
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def is_rigid(pose: Mapping[str, object]) -> bool:
    return pose.keys() >= set(RIGID_COLUMNS)


def is_set(fields: Mapping[str, Any], flag: str) -> bool:
    return str(fields.get(flag)).lower() in ("1", "1.0", "1,0", "true", "yes")


@contextmanager
def naming_entry(where: str) -> Iterator[None]:
    """Turns any failure to make sense of an entry of JSON into one line that names it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    except KeyError as error:
        raise InputError(f"{where}: the field or id {error} is missing") from None
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{where}: not in COCO's or BOP's layout ({error})") from None
