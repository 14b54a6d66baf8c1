"""Where compiled kernels are kept when Numba can write neither beside the sources nor in the user's cache folder."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, config


def can_cache(function: Callable[..., Any]) -> bool:
    """Whether Numba has a folder for the function's machine code. If it has none, it is given a temporary one."""
    if not _has_folder(function) and (folder := _own_temporary_folder()):
        config.CACHE_DIR = str(folder)
    return _has_folder(function)


def _has_folder(function: Callable[..., Any]) -> bool:
    try:
        caching.FunctionCache(function)
    except RuntimeError:
        return False
    return True


def _own_temporary_folder() -> Path | None:
    """A folder that later runs find again. Numba runs what is in it, so nobody else may be able to write there."""
    with suppress(OSError, AttributeError):  # Windows has no user ids
        folder = Path(tempfile.gettempdir(), f"infocons-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return folder
    return None
