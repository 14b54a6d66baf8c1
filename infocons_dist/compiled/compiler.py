"""How kernels are compiled: once, for one signature, cached on disk and free of the GIL."""

import hashlib
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they do without reference counts, which would cost as much as a small patch's arithmetic.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        _announce()

    def on_end(self, _: object) -> None:
        pass


@cache
def _announce() -> None:
    logging.getLogger("infocons_dist").info("Compiling the search for this processor; later runs skip this.")


@cache
def _edition(folder: Path) -> str:
    """Numba notices a change only in a kernel's own file. With this in its name, a change to its steps counts too."""
    sources = sorted({*folder.glob("*.py"), *Path(__file__).parent.glob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def kernel(*arguments: Any) -> Callable[[Function], Function]:
    """A function that Python calls, with these argument types."""

    def compile_now(function: Function) -> Function:
        function.__qualname__ += f"_{_edition(Path(function.__code__.co_filename).parent)}"
        with event.install_listener("numba:compile", _Announcer()):
            return cast(Function, numba.njit(arguments, cache=True, **_OPTIONS)(function))

    return compile_now


def step(function: Function) -> Function:
    """A function that only kernels call."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """An array argument that may be read-only, as everything from Ray's object store is."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")
