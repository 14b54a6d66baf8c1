"""Stored pictures to arrays: those of image files, and those inside containers."""

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.files.containers.names import is_container, split_name
from infocons_dist.files.containers.reader import Content
from infocons_dist.files.containers.reading import content_of, contents_of
from infocons_dist.files.decoding import LARGEST_IMAGE as LARGEST_IMAGE
from infocons_dist.files.decoding import declared_size
from infocons_dist.files.locations import Location, SentFile, is_remote, read_bytes
from infocons_dist.files.tiled import TiledImage, picture_in, tiled_file


def read_image(path: Location) -> NDArray[Any]:
    """The picture as (h, w) grey or (h, w, c) with c = 2 (grey, alpha), 3 (RGB) or 4 (RGBA)."""
    return np.asarray(open_image(path))


def open_image(path: Location) -> NDArray[Any] | TiledImage:
    """The picture as `read_image` gives it, unless it is a large tiled TIFF. That is read as far as it is needed."""
    return picture_in(_content(path), str(path))


def read_size(path: Location) -> tuple[int, int]:
    """The upright picture's width and height. A JPEG or PNG is not decoded."""
    return _size_of(_content(path), str(path))


def read_sizes(paths: Iterable[str]) -> dict[str, tuple[int, int]]:
    """The size of each picture that can be read. A container is read once, in its own order."""
    sizes, inside = {}, defaultdict[str, dict[str, str]](dict)
    for path in paths:
        with suppress(InputError):
            if parts := split_name(path):
                inside[parts.container][parts.member] = path
            else:
                sizes[path] = read_size(path)
    for container, wanted in inside.items():
        for member, content in contents_of(container, wanted.keys()):
            with suppress(InputError):
                sizes[wanted[member]] = _size_of(content, member)
    return sizes


def _size_of(content: Content, name: str) -> tuple[int, int]:
    if isinstance(content, bytes) and (size := declared_size(content)):
        return size
    height, width = picture_in(content, name).shape[:2]
    return width, height


def _content(path: Location) -> Content:
    if is_container(str(path)):
        raise InputError(f"{path}: it holds many scenes; sweep it, or name one of them after a #")
    content = path.content if isinstance(path, SentFile) else None
    if isinstance(content, InputError):
        raise content
    if content is not None:
        return content  # type: ignore[no-any-return]
    if parts := split_name(path):
        return content_of(parts)
    full = os.fspath(path) if is_remote(path) else str(Path(path).absolute())
    return tiled_file(str(path), full) or read_bytes(path)
