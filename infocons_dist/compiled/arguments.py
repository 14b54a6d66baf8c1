"""Values as kernels take them."""

from typing import Any, TypeVar

import numpy as np

Parts = TypeVar("Parts", bound=tuple[Any, ...])


def frozen(parts: Parts) -> Parts:
    """The same tuple, with its arrays made read-only: kernels are compiled for those, and unpickling undoes it."""
    for part in parts:
        if isinstance(part, np.ndarray):
            part.flags.writeable = False
    return parts
