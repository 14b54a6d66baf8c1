"""Stored pictures to arrays: those of image files, and those inside containers."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.files.containers.names import is_container, split_name
from infocons_dist.files.containers.reading import content_of, contents_of
from infocons_dist.files.decoding import LARGEST_IMAGE as LARGEST_IMAGE
from infocons_dist.files.decoding import decode_image, decode_size
from infocons_dist.files.locations import Location, SentFile, read_bytes


def read_image(path: Location) -> NDArray[Any]:
    """The picture as (h, w) grey or (h, w, c) with c = 2 (grey, alpha), 3 (RGB) or 4 (RGBA)."""
    return decode_image(_content(path), str(path))


def read_size(path: Location) -> tuple[int, int]:
    """The upright picture's width and height. A JPEG or PNG is not decoded."""
    return decode_size(_content(path), str(path))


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
                sizes[wanted[member]] = decode_size(content, member)
    return sizes


def _content(path: Location) -> bytes | NDArray[Any]:
    if is_container(str(path)):
        raise InputError(f"{path}: it holds many scenes; sweep it, or name one of them after a #")
    content = path.content if isinstance(path, SentFile) else None
    if isinstance(content, InputError):
        raise content
    if content is not None:
        return content  # type: ignore[no-any-return]
    return content_of(parts) if (parts := split_name(path)) else read_bytes(path)
