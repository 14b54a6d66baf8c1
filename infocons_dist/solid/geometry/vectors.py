"""Lengths and directions of vectors, which lie along the last axis."""

import numpy as np

from infocons_dist.arrays import Doubles


def norms(vectors: Doubles) -> Doubles:
    return np.asarray(np.sqrt(np.einsum("...i,...i", vectors, vectors)))


def unit(vectors: Doubles) -> Doubles:
    return vectors / np.maximum(norms(vectors), 1e-300)[..., None]


def lengths_of(segments: Doubles) -> Doubles:
    return norms(segments[:, 1] - segments[:, 0])
