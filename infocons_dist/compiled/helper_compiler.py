"""Compiling a function that only kernels call, as far as LLVM's intermediate form and no further.

Numba would optimise each such function and make machine code for it, and do both again inside every caller.
"""

from types import SimpleNamespace
from typing import Any

from numba.core import codegen, compiler


class _Unoptimised(codegen.JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> Any:
        """Numba asks only to store the function's Python environment beside its machine code. It uses neither."""
        return SimpleNamespace(set_env=lambda *_: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class HelperCompiler(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.library = _Unoptimised(self.state.targetctx.codegen(), "helper")
