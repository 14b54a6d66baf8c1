"""Pictures and other small results on the local disk. Each appears whole or not at all.

Only `write_whole` takes the place of a file that is there.
"""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from infocons_dist.errors import InputError
from infocons_dist.files.locations import Location, is_remote, named_errors

OVERLAY_MARK = ".found"  # a.png is drawn as a.png.found.jpg
_OVERLAY = re.compile(rf"[^/]\.[^./]+{re.escape(OVERLAY_MARK)}(-\d+)?\.(jpg|png)$")


def is_overlay(file: str) -> bool:
    return OVERLAY_MARK in file and _OVERLAY.search(file) is not None


def make_folder(folder: Location) -> Path:
    if is_remote(folder):
        raise InputError(f"{folder}: this is written to a local folder only")
    with named_errors(folder):
        Path(folder).mkdir(parents=True, exist_ok=True)
    return Path(folder)


def make_parent(path: Location) -> None:
    """Makes the folder for a file at `path`. Call it before long work, so that a bad path is refused early."""
    if Path(path).is_dir():
        raise InputError(f"{path}: it is a folder; name the file to write")
    make_folder(path if is_remote(path) else Path(path).parent)


def write_new(path: Path, content: bytes) -> Path:
    """Writes to `path` or, if that is taken, to name-2, name-3 and so on. Returns the one that it used."""
    make_folder(path.parent)
    with _draft_for(path, content) as draft:
        for free in chain([path], (path.with_stem(f"{path.stem}-{copy}") for copy in count(2))):
            if _give_name(draft, free) or (free.is_file() and free.read_bytes() == content):  # the same command again
                break
    return free


def write_whole(path: Location, content: bytes) -> None:
    """Makes or replaces the file in one step, so that a failure leaves the old one."""
    make_parent(path)
    with _draft_for(path, content) as draft:
        draft.replace(path)


@contextmanager
def _draft_for(path: Location, content: bytes) -> Iterator[Path]:
    """A hidden file beside `path` that holds all the content."""
    draft = Path(path).parent / f".infocons-{uuid.uuid4().hex}.draft"
    with named_errors(path):
        try:
            draft.write_bytes(content)
            yield draft
        finally:
            draft.unlink(missing_ok=True)


def _give_name(draft: Path, path: Path) -> bool:
    """Gives the draft that name, unless it is taken. Returns whether it did."""
    try:
        path.hardlink_to(draft)
    except OSError:  # it is taken, or the file system has no links
        if os.path.lexists(path):
            return False
        draft.rename(path)
    return True
