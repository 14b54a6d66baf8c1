"""Ground truth as a table with a header, or as GTSDB's text."""

import math
from collections.abc import Iterable, Mapping
from itertools import dropwhile

from infocons_dist.errors import InputError, naming
from infocons_dist.files.annotations.labelled import (
    POSE_COLUMNS,
    RIGID_COLUMNS,
    Annotations,
    Labelled,
    box_from_corner,
    box_of_sides,
    is_rigid,
    is_set,
)
from infocons_dist.files.decoding import has_image_suffix
from infocons_dist.files.tables import (
    SCENE_HEADINGS,
    SEPARATORS,
    TextRow,
    number_in,
    rows_under_header,
    split_rows,
    with_decimal_points,
)
from infocons_dist.search.examples import Box

_SIDES = ("left", "top", "right", "bottom")
_HEADINGS = {
    "scene": (*SCENE_HEADINGS, "imageid"),
    "label": ("label", "class", "classname", "category", "classid", "labelname", "categoryname", "categoryid"),
    "left": ("left", "xmin", "x1", "xtl", "roix1"),
    "top": ("top", "ymin", "y1", "ytl", "roiy1"),
    "right": ("right", "xmax", "x2", "xbr", "roix2"),
    "bottom": ("bottom", "ymax", "y2", "ybr", "roiy2"),
    "width": ("bboxwidth", "bboxw", "boxwidth", "width", "w"),
    "height": ("bboxheight", "bboxh", "boxheight", "height", "h"),
    "w": ("w",),
    "h": ("h",),
    "corner x": ("bboxx",),
    "corner y": ("bboxy",),
    "centre x": ("xcenter", "centerx", "xcentre", "centrex", "cx", "xc"),
    "centre y": ("ycenter", "centery", "ycentre", "centrey", "cy", "yc"),
    "crowd": ("iscrowd", "isgroupof"),
    "ignore": ("ignore", "difficult"),
    "rw": ("rw",),
} | {column: (column.replace("_", ""),) for column in POSE_COLUMNS}
_NUMBERS = _HEADINGS.keys() - {"scene", "label", "crowd", "ignore"}
_PLACES = (("left", "top"), ("corner x", "corner y"), ("centre x", "centre y"), ("x", "y"))  # of a box, best first
_COLUMNS_NEEDED = "a header with scene, label, and left, top, right, bottom, or x, y, width, height, or tx to rz"


def parse_table_truth(text: str, name: str) -> Annotations:
    rows = rows_under_header(text, _HEADINGS, name, at_least=3)
    for line, cells in with_decimal_points(list(_gtsdb_rows(text, name)) if rows is None else rows, _NUMBERS, name):
        if not ({"scene", "label"} <= cells.keys() and (_place(cells) or is_rigid(cells))):
            raise InputError(f"{name}: it needs {_COLUMNS_NEEDED}; it has {', '.join(cells)}")
        with naming(f"{name}, line {line}"):
            if not cells["scene"]:
                raise InputError("it names no scene")
            is_empty = not any(map(cells.get, ("label", "tx", *_place(cells))))
            yield cells["scene"], None if is_empty else _table_object(cells, margin=0.5 if rows is None else 0)


def _place(cells: Mapping[str, str]) -> tuple[str, ...]:
    """The two columns that say where the box is; none if the table has no boxes."""
    if cells.keys() >= set(_SIDES):
        return _PLACES[0]
    return next((place for place in _PLACES if cells.keys() >= {*place, "width", "height"}), ())


def _gtsdb_rows(text: str, name: str) -> Iterable[TextRow]:
    """The rows of scene;left;top;right;bottom;class, where the sides are the object's first and last pixels."""
    rows = split_rows(text, max(SEPARATORS, key=text.count), name)
    for line, cells in dropwhile(lambda row: not any(row[1][1:]) and not has_image_suffix(row[1][0]), rows):  # a title
        if len(cells) < 6 or any(cells[6:]) or not any(map(str.isdigit, "".join(cells[1:3]))):
            raise InputError(f"{name}, line {line}: expected scene;left;top;right;bottom;class, or {_COLUMNS_NEEDED}")
        yield TextRow(line, dict(zip(("scene", *_SIDES, "label"), cells, strict=False)))


def _table_object(cells: Mapping[str, str], margin: float) -> Labelled:
    if not cells["label"]:
        raise InputError("it has no label")
    place = _place(cells)
    is_solid = is_rigid(cells) and (any(map(cells.get, RIGID_COLUMNS)) or not place)
    given = RIGID_COLUMNS if is_solid else filter(cells.get, POSE_COLUMNS)
    pose = {column: number_in(cells, column) for column in given if column not in place}
    has_box = place and (cells[place[0]] or not is_solid)
    if is_solid and (cells.get("rw") or math.hypot(pose["rx"], pose["ry"], pose["rz"]) > 2 * math.pi):
        raise InputError("rx, ry and rz must be a rotation vector in radians, not degrees or part of a quaternion")
    box = _table_box(cells, place, margin) if has_box else None
    return Labelled(cells["label"], box, pose, is_set(cells, "crowd"), is_set(cells, "ignore"))


def _table_box(cells: Mapping[str, str], place: tuple[str, ...], margin: float) -> Box:
    left, top = (number_in(cells, column) for column in place)
    if cells.keys() >= set(_SIDES):  # then width and height are the image's
        right, bottom = number_in(cells, "right"), number_in(cells, "bottom")
    else:
        pairs = [("width", "height"), *[("w", "h")] * bool(cells.get("w") and cells.get("h"))]
        width, height = min((number_in(cells, x), number_in(cells, y)) for x, y in pairs)  # the larger is the image's
        left, top = (left - width / 2, top - height / 2) if place[0] == "centre x" else (left, top)
        right, bottom = left + width, top + height
    if 0 < right - left < 1 or 0 < bottom - top < 1:
        raise InputError("its box is under a pixel wide or high; give pixels, not fractions, and no thousands marks")
    box = box_of_sides if place[0] == "left" else box_from_corner
    return box(left - margin, top - margin, right + margin, bottom + margin)
