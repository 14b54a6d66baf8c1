"""The folder of `--draw`. Workers draw its pictures, and the driver writes them: a node may have another disk."""

import hashlib
import posixpath
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from infocons_dist.files.containers.names import file_of
from infocons_dist.files.locations import Location, full_path
from infocons_dist.files.member_refs import Container, Given
from infocons_dist.files.outputs import OVERLAY_MARK, make_folder, write_new
from infocons_dist.report.overlay import draw_matches, encoded

_LONGEST_JPEG_SIDE = 65_500
_LONGEST_MEMBER = 120  # bytes; a file's name may have 255
# Folders and a name that mean the same on any system: none is empty, starts with a dot, or ends with one or a space.
_PLAIN_PART = r'[^./\\:*?"<>|\x00-\x1f][^/\\:*?"<>|\x00-\x1f]*(?<![. ])'
_PLAIN_MEMBER = re.compile(rf"{_PLAIN_PART}(/{_PLAIN_PART})*")


def overlay_file(finder: Any, scene: Any, matches: Iterable[Any], camera: Any) -> bytes:
    """The content of the scene's overlay: JPEG, or PNG if it is too long for that."""
    picture = draw_matches(finder, scene, matches, camera)
    return encoded(picture, "PNG" if max(picture.shape) > _LONGEST_JPEG_SIDE else "JPEG")


class OverlayFolder:
    """One picture a scene. It mirrors the scenes' own folders: day/a.png gives day/a.png.found.jpg."""

    def __init__(self, folder: Location, given: Iterable[Given]) -> None:
        self._folder = make_folder(folder)
        self._shared = posixpath.commonpath([posixpath.dirname(_place_of(one, None)) for one in given] or ["/"])

    def has(self, holder: Given, member: str | None) -> bool:
        return any(self._path(holder, member, suffix).exists() for suffix in (".jpg", ".png"))

    def write(self, holder: Given, member: str | None, content: bytes) -> None:
        write_new(self._path(holder, member, ".png" if content.startswith(b"\x89PNG") else ".jpg"), content)

    def _path(self, holder: Given, member: str | None, suffix: str) -> Path:
        return self._folder / f"{posixpath.relpath(_place_of(holder, member), self._shared)}{OVERLAY_MARK}{suffix}"


def _place_of(holder: Given, member: str | None) -> str:
    """The scene's path from the root or the bucket."""
    if isinstance(holder, Container):
        file = holder.file.name
    else:  # its first view may be in a container
        file = file_of(holder.name)
        member = holder.name[len(file) + 1 :]
    return posixpath.normpath("/" + full_path(file).lstrip("/")) + (f"#{_harmless(member)}" if member else "")


def _harmless(member: str) -> str:
    """The member's name if it is a plain path downwards. Any other becomes a hash and a few of its letters."""
    if _PLAIN_MEMBER.fullmatch(member) and len(member.encode()) <= _LONGEST_MEMBER and OVERLAY_MARK not in member:
        return member
    letters = re.sub(r"[^\w.-]", "_", posixpath.basename(member), flags=re.ASCII)[-40:]
    return f"{hashlib.sha256(member.encode()).hexdigest()[:12]}-{letters}"
