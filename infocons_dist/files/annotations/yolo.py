"""YOLO's labels: a text file for each image, with class numbers, and boxes as fractions of the image."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from infocons_dist.errors import InputError, naming
from infocons_dist.files.annotations.labelled import Annotations, Labelled, box_of_sides, sides_around
from infocons_dist.files.tables import number_in, read_text

CLASS_FILES = ("classes.txt", "obj.names", "_darknet.labels", "data.yaml", "dataset.yaml", "data.yml", "labels.txt")
_EXPECTED = "expected YOLO's class number, then the box's centre x and y, width and height, with spaces between"
_FIRST_ROW = re.compile(r"(\s*(#|```).*[\r\n])*\s*\d+(\.0*)?([ \t]+[-+.,\deE]+){4,}[ \t]*([\r\n#]|$)")


class Classes(NamedTuple):
    names: Mapping[int, str]  # without any, a class's number is its label
    has_keypoints: bool | None = None  # then they follow each box, and a long row is no polygon; None if unknown


def is_yolo(text: str) -> bool:
    return _FIRST_ROW.match(text) is not None


def parse_classes(text: str, name: str) -> Classes:
    """The classes in Ultralytics' YAML, or in a list of one name a line."""
    if not name.lower().endswith((".yaml", ".yml")):
        return Classes(dict(enumerate(line.strip() for line in text.splitlines() if line.strip())))
    import yaml

    try:
        content = yaml.load(text, yaml.BaseLoader)  # keeps names such as "no" and "007" as they are
        names = dict(enumerate(content["names"])) if isinstance(content["names"], list) else content["names"]
        return Classes({int(number): label.strip() for number, label in names.items()}, "kpt_shape" in content)
    except yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError:
        raise InputError(f"{name}: it must be valid YAML that lists the classes under names") from None


def parse_yolo(files: Mapping[str, str], classes: Classes) -> Annotations:
    """The objects in each scene's file, with boxes as fractions of the image. A polygon gives its bounds."""
    rows = {scene: dict(_rows(read_text(file), file)) for scene, file in files.items()}
    if not classes.has_keypoints:
        long_rows = {where: row[1:] for some in rows.values() for where, row in some.items() if len(row) > 6}
        classes = classes._replace(has_keypoints=_are_keypoints(long_rows, is_told=classes.has_keypoints is not None))
    for scene, some in rows.items():
        yield scene, None
        for where, row in some.items():
            with naming(where):
                yield scene, _object(row, classes)


def _rows(text: str, name: str) -> Iterator[tuple[str, list[float]]]:
    """Where each row stands, and its numbers."""
    for line, row in enumerate(text.splitlines(), 1):
        if (cells := row.partition("#")[0].split()) and not cells[0].startswith("```"):
            with naming(where := f"{name}, line {line}"):
                if not re.fullmatch(r"\d+([.,]\d*)?(e[-+]?\d+)?", cells[0], re.IGNORECASE):
                    raise InputError(_EXPECTED)
                yield where, [number_in({"a value": cell.replace(",", ".")}, "a value") for cell in cells]


def _are_keypoints(rows: Mapping[str, list[float]], is_told: bool) -> bool:
    """Whether the rows are boxes with keypoints, and not polygons. Raises InputError if they could well be either."""
    if len(lengths := set(map(len, rows.values()))) != 1:
        return False
    flags, (length,) = {flag for row in rows.values() for flag in row[6::3]}, lengths
    has_flags = length % 3 == 1 and flags <= {0, 1, 2}  # each keypoint's visibility
    if has_flags and (2 in flags or length % 2):
        return True
    if not is_told and (has_flags or 2 * sum(map(_is_box_around_points, rows.values())) > len(rows)):
        raise InputError(
            f"{next(iter(rows))}: it could be a polygon, or a box with keypoints; "
            "give as the truth a data.yaml above the labels, with kpt_shape if they are keypoints"
        )
    return False


def _is_box_around_points(row: list[float]) -> bool:
    """Whether the first four values are a box around the rest, and its size would be a stray corner of a polygon."""
    x, y, width, height = row[:4]
    points = zip(row[2::2], row[3::2], strict=False)
    size, *rest = ((abs(u - x) <= width / 2 and abs(v - y) <= height / 2) or u == v == 0 for u, v in points)
    return all(rest) and not size


def _object(row: list[float], classes: Classes) -> Labelled:
    number, *values = row
    if len(values) < 4 or not number.is_integer():
        raise InputError(_EXPECTED)
    if classes.names and number not in classes.names:
        raise InputError(f"class {number:g} is not among the {len(classes.names)} classes that have names")
    if len(values) < 6 or classes.has_keypoints:  # a fifth value is a confidence or a track
        x, y, width, height = values[:4]
        sides = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    else:
        sides = sides_around(values)
    if max(sides) > 2:
        raise InputError("YOLO's boxes are fractions of the image, not pixels")
    return Labelled(classes.names.get(int(number)) or str(int(number)), box_of_sides(*sides))
