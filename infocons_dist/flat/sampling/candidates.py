"""Candidate poses and their scores, as an array of the kernels' CANDIDATE records."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.flat.kernels.gauss_newton import CANDIDATE

Candidates = NDArray[Any]


def candidates_of(poses: Doubles, models: NDArray[np.int64] | int, signs: Doubles | float = 1) -> Candidates:
    candidates = np.zeros(len(poses), CANDIDATE)
    candidates["pose"], candidates["model"], candidates["sign"] = poses, models, signs
    return candidates


def joined(arrays: list[Candidates]) -> Candidates:
    # As raw bytes: NumPy would copy field by field.
    return np.concatenate([array.view(np.uint8) for array in arrays] or [np.empty(0, np.uint8)]).view(CANDIDATE)
