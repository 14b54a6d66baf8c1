"""YOLO's labels: a text file for each image, with class numbers, and boxes as fractions of the image."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from infocons_dist.errors import InputError, naming
from infocons_dist.files.annotations.labelled import Labelled, box_of_sides, sides_around
from infocons_dist.files.tables import number_in

CLASS_FILES = ("classes.txt", "obj.names", "_darknet.labels", "data.yaml", "dataset.yaml", "data.yml", "labels.txt")
_FIRST_ROW = re.compile(r"(\s*(#|```).*[\r\n])*\s*\d+(\.0*)?([ \t]+[-+.,\deE]+){4,}[ \t]*([\r\n#]|$)")


class Classes(NamedTuple):
    names: Mapping[int, str]  # without any, a class's number is its label
    has_keypoints: bool = False  # then they follow each box, and a long row is no polygon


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
    except (yaml.YAMLError, KeyError, TypeError, ValueError, AttributeError):
        raise InputError(f"{name}: it must be valid YAML that lists the classes under names") from None


def parse_yolo(text: str, name: str, classes: Classes) -> Iterator[Labelled]:
    """The objects in one image, with boxes as fractions of its size. A polygon or rotated box gives its bounds."""
    for line, row in enumerate(text.splitlines(), 1):
        if (cells := row.partition("#")[0].split()) and not cells[0].startswith("```"):
            with naming(f"{name}, line {line}"):
                yield _object([number_in({"a value": cell.replace(",", ".")}, "a value") for cell in cells], classes)


def _object(row: list[float], classes: Classes) -> Labelled:
    number, *values = row
    if len(values) < 4 or not number.is_integer():
        raise InputError("expected YOLO's class number, then the box's centre x and y, width and height")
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
