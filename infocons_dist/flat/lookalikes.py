"""What a coarse look can take a template for: other classes, and the template itself turned.

The scan names one class and shape at a place. Its lookalikes are tried there too, and the finer rungs tell them apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from infocons_dist.flat.appearance import Appearance
from infocons_dist.flat.geometry import Doubles, affines_of
from infocons_dist.flat.kernels.patch import Floats
from infocons_dist.flat.space import AffineSpace

SIDE, RADIUS = 11, 10  # of the coarse look, in samples
ALIKE = 0.6
ROUND = 0.9  # at a turn this much alike, a climb would not find the way back
MOST_CLASSES = 24
TURNS = 36


@dataclass(frozen=True)
class Lookalikes:
    models: NDArray[np.int64]
    affines: Doubles  # to this model's pixels from each lookalike's
    signs: Doubles


def lookalikes_of(appearances: Sequence[Appearance], space: AffineSpace) -> list[Lookalikes]:
    turns = np.zeros((TURNS, 6))
    turns[:, 2] = (np.arange(TURNS) * 2 / TURNS + 1) % 2 * np.pi - np.pi
    turns = turns[np.abs(turns[:, 2]) <= np.radians(np.ptp(space.rotation) / (1 if np.ptp(space.rotation) > 90 else 3))]
    middles = np.array([_middle(appearance) for appearance in appearances])
    channels = max(appearance.channels for appearance in appearances)
    looks = np.array([_looks(*pair, turns, channels) for pair in zip(appearances, middles, strict=True)])
    sides = np.array([appearance.side for appearance in appearances])
    found = []
    for model, appearance in enumerate(appearances):
        likeness = looks @ looks[model, 0]
        others, turn = _peaks(np.abs(likeness) if appearance.negatives else likeness, model)
        poses = turns[turn]
        poses[:, 3] = np.log(sides[model] / sides[others])
        affines = affines_of(poses)
        affines[..., 2] = middles[model] - np.einsum("nij,nj->ni", affines[..., :2], middles[others])
        found.append(Lookalikes(others, affines, np.sign(likeness[others, turn]).astype(float)))
    return found


def _middle(appearance: Appearance) -> Doubles:
    """The centre of the object's detail, which a symmetry leaves in place."""
    spacing = appearance.side / (3 * SIDE)
    band, weight = appearance.upright(spacing)
    energy = np.square(band).sum(axis=0) * weight + 1e-12
    offsets = np.indices(energy.shape)[::-1] - (np.array(energy.shape[::-1])[:, None, None] - 1) / 2
    return np.asarray(spacing * (offsets * energy).sum(axis=(1, 2)) / energy.sum())


def _looks(appearance: Appearance, middle: Doubles, turns: Doubles, channels: int) -> Floats:
    looks = np.zeros((len(turns), channels, 2 * RADIUS + 1, 2 * RADIUS + 1), np.float32)
    looks[:, : appearance.channels] = appearance.replicas(turns, appearance.side / SIDE, RADIUS, middle)
    flat = looks.reshape(len(turns), -1)
    return np.asarray(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + np.float32(1e-12)))


def _peaks(likeness: Floats, model: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The (class, turn) pairs to try, out of a table with a row a class."""
    highest = (likeness >= np.roll(likeness, 1, axis=1)) & (likeness >= np.roll(likeness, -1, axis=1))
    chosen = (highest & (likeness > ALIKE)) | (likeness > ROUND)
    chosen[np.argsort(-likeness.max(axis=1), kind="stable")[MOST_CLASSES:]] = False
    chosen[model, 0] = False
    others, turns = np.nonzero(chosen)
    return others, turns
