"""How kernels are compiled: once, for one signature, cached on disk and free of the GIL."""

import hashlib
import logging
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
import numpy as np
from numba import types
from numba.core import event

from infocons_dist.compiled.cache import cache_for
from infocons_dist.compiled.helper_compiler import HelperCompiler
from infocons_dist.compiled.simd_float import LANES

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(r"^from infocons_dist\.([\w.]+) import", re.MULTILINE)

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
def _sources(module: Path) -> frozenset[Path]:
    """This file and those of the package that it imports, directly or not."""
    names = _IMPORT.findall(module.read_text(encoding="utf-8"))
    return frozenset({module}).union(*(_sources(_PACKAGE / f"{name.replace('.', '/')}.py") for name in names))


@cache
def _fingerprint(module: Path) -> str:
    """A hash of a module's sources and the vector width, for the cached names of its kernels.

    Numba alone would miss a change of width, or to a helper in another file.
    """
    sources = b"".join(path.read_bytes() for path in sorted(_sources(module)))
    return hashlib.sha256(sources + bytes([LANES])).hexdigest()[:12]


def kernel[Function: Callable[..., Any]](*arguments: Any) -> Callable[[Function], Function]:
    """A decorator that compiles a function for Python to call, with these argument types."""

    def compile_now(function: Function) -> Function:
        function.__qualname__ += f"_{_fingerprint(Path(function.__code__.co_filename))}"
        dispatcher = numba.njit(**_OPTIONS)(function)
        if kept := cache_for(function):
            dispatcher._cache = kept
        with event.install_listener("numba:compile", _Announcer()):
            dispatcher.compile(arguments)
        dispatcher.disable_compile()
        return cast(Function, dispatcher)

    return compile_now


def kernel_helper[Function: Callable[..., Any]](function: Function) -> Function:
    """The function, compiled for kernels alone to call. Python cannot call it, so a test wraps it in a kernel."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, pipeline_class=HelperCompiler, **_OPTIONS)(function))


def reads(dtype: Any, dimensions: int = 1) -> Any:
    """The type of an array argument that may be read-only, as everything from Ray's object store is."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C", readonly=True)


def writes(dtype: Any, dimensions: int = 1) -> Any:
    """The type of an array argument that the kernel writes to."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), dimensions, "C")


def frozen[Arguments: tuple[Any, ...]](arguments: Arguments) -> Arguments:
    """The same tuple, with its arrays made read-only: kernels are compiled for those, and unpickling undoes it."""
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            argument.flags.writeable = False
    return arguments
