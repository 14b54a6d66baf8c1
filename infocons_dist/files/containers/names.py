"""Which files are containers, and how their members are named: `clip.mp4#12`, `shard.tar#day/0.png`."""

import os
import re
from typing import NamedTuple

from infocons_dist.files.locations import Location, is_remote, kind_of, name_of

SUFFIXES_OF = {
    "video": (
        *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".ogv", ".mpg", ".mpeg"),
        *(".mts", ".m2ts", ".ts", ".h264", ".h265", ".hevc", ".y4m"),
    ),
    "zip": (".zip",),
    "tar": (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"),
    "parquet": (".parquet",),
    "tiff": (".tif", ".tiff"),  # only its content says whether it is a stack
}
CONTAINER_SUFFIXES = tuple(suffix for kind, some in SUFFIXES_OF.items() if kind != "tiff" for suffix in some)
_ANY_SUFFIX = "|".join(re.escape(suffix) for suffixes in SUFFIXES_OF.values() for suffix in suffixes)
_END_OF_CONTAINER = re.compile(rf"(?i)({_ANY_SUFFIX})(\?\w+=[^#]*)?#(?=.)")
_HERE = re.compile(r"^(\./+)+")

_found_on_stores: set[str] = set()


class MemberName(NamedTuple):
    container: str
    member: str

    def __str__(self) -> str:
        return f"{self.container}#{self.member}" if self.member else self.container


def kind_by_suffix(file: str) -> str | None:
    """The key of `SUFFIXES_OF` that the name has."""
    name = (name_of(file) if "?" in file else file).lower()
    return next((kind for kind, suffixes in SUFFIXES_OF.items() if name.endswith(suffixes)), None)


def is_container(file: str) -> bool:
    """Whether the name alone shows that it is a container. A TIFF's does not."""
    return kind_by_suffix(file) not in (None, "tiff")


def split_name(scene: Location) -> MemberName | None:
    """The container and member that `scene` names; None if it names no member of an existing file.

    On a disk, a file that has the whole name is meant first.
    """
    name = os.fspath(scene)
    if "#" not in name or (not is_remote(name) and os.path.lexists(name)):
        return None
    return next((parts for parts in readings_of(name) if _is_file(parts.container)), None)


def readings_of(name: str) -> list[MemberName]:
    """Each container and member that the name could stand for, by its spelling alone."""
    ends = (found.end() for found in _END_OF_CONTAINER.finditer(name))
    return [MemberName(name[: end - 1], plain_member(name[end:])) for end in ends]


def plain_member(member: str) -> str:
    """The member's name without the ./ that `tar -C folder .` puts before it."""
    return _HERE.sub("", member) if member.startswith(".") else member


def file_of(scene: str) -> str:
    """The file that holds the scene: its container, or the scene itself."""
    return parts.container if (parts := split_name(scene)) else scene


def _is_file(container: str) -> bool:
    if not is_remote(container):
        return os.path.isfile(container)  # noqa: PTH113 (it raises nothing)
    if container not in _found_on_stores and kind_of(container) == "File":  # a list may name each of its members
        _found_on_stores.add(container)
    return container in _found_on_stores
