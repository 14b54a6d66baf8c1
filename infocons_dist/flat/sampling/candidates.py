"""Candidate poses and their scores, as an array of the kernels' CANDIDATE records."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Indices, composed
from infocons_dist.flat.kernels.records import CANDIDATE
from infocons_dist.flat.model.polar_pose import (
    affines_of,
    angle_near,
    homogeneous,
    homographies_of,
    poses_of,
    projective_poses_of,
)
from infocons_dist.flat.model.space import AffineSpace

Candidates = NDArray[Any]


def candidates_of(poses: Doubles, models: NDArray[np.int64] | int, signs: Doubles | float = 1) -> Candidates:
    candidates = np.zeros(len(poses), CANDIDATE)
    candidates["pose"], candidates["model"], candidates["sign"] = poses, models, signs
    return candidates


def joined(arrays: list[Candidates]) -> Candidates:
    # As raw bytes: NumPy would copy field by field.
    return np.concatenate([array.view(np.uint8) for array in arrays] or [np.empty(0, np.uint8)]).view(CANDIDATE)


def shifted(candidates: Candidates, offset: NDArray[Any]) -> Candidates:
    """The candidates, displaced in the scene. They are copied unless the offset is 0."""
    if offset.any():
        candidates = candidates.copy()
        candidates["pose"][:, :2] += offset
    return candidates


def moved(candidates: Candidates, own_from_new: Doubles, space: AffineSpace) -> Candidates:
    """New candidates whose maps are these candidates' after the affine maps `own_from_new`. They have no scores."""
    new = candidates_of(poses_of(composed(affines_of(candidates["pose"]), own_from_new)), candidates["model"])
    if candidates["perspective"].any():
        own = homographies_of(candidates["pose"], candidates["perspective"])
        new["pose"], new["perspective"] = projective_poses_of(own @ homogeneous(own_from_new))
    new["pose"][:, 2] = angle_near(new["pose"][:, 2], math.radians(sum(space.rotation) / 2))
    for name in ("sign", "freedom", "stands_in"):
        new[name] = candidates[name]
    return new


def runs_of(firsts: Indices, ends: Indices) -> tuple[Indices, Indices]:
    """For all ranges from a first to before its end: the number of the range, and the values in it."""
    counts = ends - firsts
    origins = np.repeat(np.arange(len(counts)), counts)
    return origins, np.arange(len(origins)) + (ends - counts.cumsum())[origins]
