"""The entries of a calibration file, looked up by name at any depth."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from infocons_dist.errors import InputError
from infocons_dist.files.tables import plain_name

_NOT_INTRINSIC = re.compile("extrins|pose|rotation|transform|rectif|homogr")  # a matrix in these is no camera matrix


class Entry(NamedTuple):
    folder: tuple[str, ...]  # the keys that lead to it
    key: str  # as the file spells it
    name: str  # without case and punctuation
    value: Any


class Entries:
    """All entries that are not mappings. It remembers which names were read."""

    def __init__(self, content: dict[str, Any]) -> None:
        self.all = list(_flattened(content, ()))
        self._read: set[str] = set()

    def first(self, names: Iterable[str]) -> Entry | None:
        """The outermost entry with the first of `names` that occurs. All entries of that name must agree."""
        for name in names:
            if found := [entry for entry in self.all if entry.name == name]:
                if any(entry.value != found[0].value for entry in found[1:]):
                    raise InputError(f"it holds several cameras, which differ in {found[0].key}; keep one")
                self._read.add(name)
                return min(found, key=lambda entry: len(entry.folder))
        return None

    def value(self, *names: str, default: Any = None) -> Any:
        entry = self.first(names)
        return entry.value if entry else default

    def around(self, entry: Entry) -> dict[str, Any]:
        """The values beside `entry` and in the mappings that enclose it, by name. The nearest counts."""
        near = (other for other in self.all if other.folder == entry.folder[: len(other.folder)])
        return {other.name: other.value for other in sorted(near, key=lambda other: len(other.folder))}

    @property
    def unread(self) -> list[Entry]:
        return [entry for entry in self.all if entry.name not in self._read]


def _flattened(content: dict[str, Any], folder: tuple[str, ...]) -> Iterator[Entry]:
    for key, value in content.items():
        if isinstance(value, dict) and isinstance(value.get("data"), list):  # a matrix of OpenCV's or ROS's
            value = value["data"]
        if isinstance(value, list) and any(isinstance(part, dict) for part in value):
            value = {str(number): part for number, part in enumerate(value)}
        if isinstance(value, dict):
            yield from _flattened(value, (*folder, key))
        elif value is not None:
            yield Entry(folder, key, _name(folder, key), value)


def _name(folder: tuple[str, ...], key: str) -> str:
    """The name of an entry: ORB-SLAM's Camera.fx is fx, and the type within distortion is distortiontype."""
    name = plain_name(re.sub(r"(?i)^camera\d?\.", "", key))
    parent = plain_name(folder[-1]) if folder else ""
    if parent.startswith("distortion") and not re.fullmatch(r"[kps]\d|tau.", name):
        return "distortion" + name.removeprefix("distortion")
    return parent + name if _NOT_INTRINSIC.search(parent) else name
