"""The syntax of calibration files: JSON, YAML, OpenCV's XML and COLMAP's cameras.txt, to nested entries."""

import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from infocons_dist.errors import InputError

_NOT_A_CAMERA = "it is not a camera file: JSON, YAML, OpenCV's XML or COLMAP's cameras.txt"
_COLMAP_LINE = re.compile(r"(?m)^[ \t]*\d+[ \t]+([A-Z_]+)[ \t]+(\d+)[ \t]+(\d+)[ \t]+(.+)")
_LITERALS = {"": None, "~": None, "null": None, "none": None, "true": True, "false": False, "yes": True, "no": False}


def parse_calibration(text: str) -> dict[str, Any]:
    """The file's entries. Several documents or cameras come as a list under the one key "documents"."""
    text = "\n".join(text.replace("\N{NO-BREAK SPACE}", " ").strip().splitlines())
    if text.startswith("<") or ("!!opencv-matrix" in text and "!!binary" in text):
        documents = [_through_opencv(text)]
    elif text.startswith(("{", "[")):
        documents = [_from_json(text)]
    else:
        lines = _COLMAP_LINE.findall(text)
        documents = [{"camera_model": m, "width": w, "height": h, "params": p.split()} for m, w, h, p in lines]
        documents = documents or _from_yaml(text)
    if not documents or not all(isinstance(document, dict) for document in documents):
        raise InputError(_NOT_A_CAMERA)
    return dict(_typed(documents[0] if len(documents) == 1 else {"documents": documents}))


def mapping_of(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """The entries by key. A key may be repeated only with the same value; parsers would keep the last in silence."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping and _typed(mapping[key]) != _typed(value):
            raise InputError(f"it gives {key} twice, with different values; keep one")
        mapping[key] = value
    return mapping


def _from_json(text: str) -> Any:
    try:
        content = json.loads(text, object_pairs_hook=mapping_of)
    except json.JSONDecodeError as error:
        raise InputError(f"it is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError("it must hold one JSON object, with named entries")
    return content


def _from_yaml(text: str) -> list[Any]:
    """The documents that are not empty. Tags are ignored, so nothing is constructed but text, lists and mappings."""
    import yaml

    class Loader(yaml.BaseLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            super().construct_mapping(node, deep)  # refuses a key that is a list or a mapping
            return mapping_of(self.construct_pairs(node, deep))

    if "python/object" in text:
        raise InputError("it holds pickled Python objects; write plain lists, as an array's tolist() gives them")
    if text.startswith("%YAML:"):  # OpenCV needs no space after a colon
        text = re.sub(r"(?m)^([ \t]*[\w.]+):(?=\S)", r"\1: ", text)
    text = re.sub(r"(?m)^%YAML.*", "", text).expandtabs(4)  # OpenCV's %YAML:1.0 is not valid YAML
    try:
        return [document for document in yaml.load_all(text, Loader) if document]
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"it is not valid YAML: {cause}") from None


def _through_opencv(text: str) -> Any:
    import cv2

    def content(node: Any) -> Any:
        if node.isMap():
            if repeated := [key for key, count in Counter(node.keys()).items() if count > 1]:
                raise InputError(f"it gives {repeated[0]} twice; keep one")  # OpenCV shows only the first value
            return {key: content(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
        if node.isSeq():  # the long ones are the calibration's own image points
            return [content(node.at(k)) for k in range(min(node.size(), 64))]
        return None if node.isNone() else node.string() if node.isString() else node.real()

    try:
        storage = cv2.FileStorage(_canonical(text) + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return content(storage.root())
    except cv2.error, SystemError, SyntaxError:
        raise InputError(_NOT_A_CAMERA) from None


def _canonical(text: str) -> str:
    """XML in the one spelling that OpenCV's parser takes, and other text as it is."""
    from xml.etree.ElementTree import canonicalize

    return '<?xml version="1.0"?>\n' + canonicalize(text) if text.startswith("<") else text


def _typed(value: Any) -> Any:
    """The value, with text that spells a number, a truth value or nothing turned into that."""
    if isinstance(value, dict):
        return {key: _typed(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_typed, value))
    if not isinstance(value, str):
        return value
    try:
        return float(value)
    except ValueError:
        return _LITERALS.get(value.strip().lower(), value)
