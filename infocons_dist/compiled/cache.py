"""Where compiled kernels are kept, and how they are loaded."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba.core import caching, config


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """The cached kernel, or None. Numba would first import all that compiling needs, which takes half a second."""
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


def cache_for(function: Callable[..., Any]) -> KernelCache | None:
    """The function's cache: beside its source, in the user's cache folder, or else in a temporary folder."""
    with suppress(RuntimeError):
        return KernelCache(function)
    if folder := _own_temporary_folder():
        config.CACHE_DIR = str(folder)
        with suppress(RuntimeError):
            return KernelCache(function)
    return None


def _own_temporary_folder() -> Path | None:
    """A folder that later runs find again. Numba runs what is in it, so nobody else may be able to write there."""
    with suppress(OSError, AttributeError):  # Windows has no user ids
        folder = Path(tempfile.gettempdir(), f"infocons-kernels-{os.getuid()}")
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if stat.S_ISDIR(status.st_mode) and status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return folder
    return None
