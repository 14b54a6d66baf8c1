"""Ground truth as Pascal VOC's XML, which labelImg and Roboflow write too, or as CVAT's XML for images."""

import re
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from infocons_dist.errors import InputError, naming
from infocons_dist.files.annotations.labelled import (
    Annotations,
    Labelled,
    box_from_corner,
    is_set,
    sides_after_turn,
    sides_around,
    size_in,
)
from infocons_dist.files.tables import number_in


def parse_xml_truth(text: str, name: str, scene: str) -> Annotations:
    """The annotations in the file `name`. `scene` stands in if a VOC file names no image."""
    try:
        root = ElementTree.fromstring(text.strip())
    except ElementTree.ParseError as error:
        raise InputError(f"{name}: it is not valid XML: {error}") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag == "annotation":
        yield from _voc(root, name, _texts(root).get("filename") or scene)
    elif root.tag == "annotations" and root.find("track") is None:
        yield from (annotation for image in root.findall("image") for annotation in _cvat(image, name))
    else:
        raise InputError(f"{name}: it is neither Pascal VOC nor CVAT for images")


def _voc(root: Element, name: str, scene: str) -> Annotations:
    yield scene, size_in(_texts(root.find("size")))
    for number, element in enumerate(root.findall("object"), 1):
        with naming(f"{name}, object {number}"):
            fields, sides = _texts(element), _texts(element.find("bndbox"))
            if not fields.get("name"):
                raise InputError("it has no name")
            if not sides:
                raise InputError("it has no bndbox; export it as Pascal VOC with upright boxes, or as COCO")
            left, top, right, bottom = (number_in(sides, side) for side in ("xmin", "ymin", "xmax", "ymax"))
            box = box_from_corner(left - 1, top - 1, right, bottom)  # VOC gives the first and last pixels, from 1
            yield scene, Labelled(fields["name"], box, is_ignored=is_set(fields, "difficult"))


def _cvat(image: Element, name: str) -> Annotations:
    yield (scene := image.get("name", "").strip()), size_in(image.attrib)
    for shape in image:
        with naming(f"{name}, image {scene!r}"):
            if shape.tag not in ("box", "polygon", "tag"):
                raise InputError(f"its {shape.tag} is neither a box nor a polygon; export it as COCO")
            if shape.tag != "tag":
                yield scene, Labelled(shape.get("label", "").strip(), box_from_corner(*sides_around(_outline(shape))))


def _outline(shape: Element) -> list[float]:
    """The x and y of points that reach as far as the shape. A box may be rotated about its centre."""
    if shape.tag == "polygon":
        return [number_in({"a point": text}, "a point") for text in re.split("[,;]", shape.get("points", ""))]
    values = {"rotation": "0"} | shape.attrib
    *sides, degrees = (number_in(values, key) for key in ("xtl", "ytl", "xbr", "ybr", "rotation"))
    return list(sides_after_turn(sides, degrees))


def _texts(element: Element | None) -> dict[str, str]:
    return {} if element is None else {child.tag: (child.text or "").strip() for child in element}
