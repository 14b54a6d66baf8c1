"""What a coarse look can take a template for: other classes, and the template itself turned or slipped.

The scan names one class and shape at a place. Its lookalikes are tried there too, and the finer rungs tell them apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.flat.appearance import Appearance
from infocons_dist.flat.geometry import Doubles, affines_of, displacements
from infocons_dist.flat.kernels.patch import Floats
from infocons_dist.flat.space import AffineSpace
from infocons_dist.flat.symmetry import Symmetry

SIDE, RADIUS = 11, 10  # of the coarse look, in samples
ALIKE = 0.45
ROUND = 0.9  # at a turn this much alike, a climb would not find the way back
MOST_CLASSES = 24
TURNS = 36
SLIPS = 32
SLIP_LOSS, FARTHEST_SLIP = 0.2, 1.5  # in each direction a slip loses about this share of the fit, or moves this far


@dataclass(frozen=True)
class Lookalikes:
    models: NDArray[np.int64]
    affines: Doubles  # to this model's pixels from each lookalike's
    signs: Doubles


def lookalikes_of(
    appearances: Sequence[Appearance], symmetries: Sequence[Symmetry], space: AffineSpace
) -> list[Lookalikes]:
    turns = np.zeros((TURNS, 6))
    turns[:, 2] = (np.arange(TURNS) * 2 / TURNS + 1) % 2 * np.pi - np.pi
    turns = turns[np.abs(turns[:, 2]) <= np.radians(np.ptp(space.rotation) / (1 if np.ptp(space.rotation) > 90 else 3))]
    middles = np.array([appearance.middle for appearance in appearances])
    channels = max(appearance.channels for appearance in appearances)
    looks = np.array([_looks(*pair, turns, channels) for pair in zip(appearances, middles, strict=True)])
    sides = np.array([appearance.side for appearance in appearances])
    orders = np.array([[symmetry.order or 2 * TURNS] for symmetry in symmetries])
    is_distinct = np.abs(turns[:, 2]) * orders <= np.pi + 1e-9  # the other turns only repeat these
    found = []
    for model, (appearance, likeness) in enumerate(zip(appearances, _likenesses(looks), strict=True)):
        others, turn = _peaks((np.abs(likeness) if appearance.negatives else likeness) * is_distinct, model)
        poses = turns[turn]
        poses[:, 3] = np.log(sides[model] / sides[others])
        affines = affines_of(poses)
        affines[..., 2] = middles[model] - np.einsum("nij,nj->ni", affines[..., :2], middles[others])
        found.append(Lookalikes(others, affines, np.sign(likeness[others, turn]).astype(float)))
    return found


def _looks(appearance: Appearance, middle: Doubles, turns: Doubles, channels: int) -> Floats:
    looks = np.zeros((len(turns), channels, 2 * RADIUS + 1, 2 * RADIUS + 1), np.float32)
    looks[:, : appearance.channels] = appearance.replicas(turns, appearance.side / SIDE, RADIUS, middle)
    flat = looks.reshape(len(turns), -1)
    return np.asarray(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + np.float32(1e-12)))


def _likenesses(looks: Floats) -> Iterator[Floats]:
    """Of each class, upright, to every class at every turn. Many at a time, as the looks can outgrow the cache."""
    for first in range(0, len(looks), 64):
        products = looks[first : first + 64, 0] @ looks.reshape(-1, looks.shape[2]).T
        yield from products.reshape(-1, *looks.shape[:2])


def _peaks(likeness: Floats, model: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The (class, turn) pairs to try, out of a table with a row a class."""
    highest = (likeness >= np.roll(likeness, 1, axis=1)) & (likeness >= np.roll(likeness, -1, axis=1))
    chosen = (highest & (likeness > ALIKE)) | (likeness > ROUND)
    chosen[np.argsort(-likeness.max(axis=1), kind="stable")[MOST_CLASSES:]] = False
    chosen[model, 0] = False
    others, turns = np.nonzero(chosen)
    return others, turns


def slips_of(rung: Any) -> Doubles:
    """Small maps of a template to itself, mostly in the directions where a coarse RUNG has least information."""
    reach = np.array([1, 1, *np.tile(rung["grid"][:2] - 2, 2) / np.sqrt(12)])  # samples moved by a unit of p
    stiffness, directions = np.linalg.eigh(rung["information"] / rung["samples"] / np.outer(reach, reach))
    spread = 1 / np.sqrt(np.maximum(stiffness, 0) / SLIP_LOSS + 1 / FARTHEST_SLIP**2)
    moves = np.random.default_rng(0).standard_normal((SLIPS, 6)).clip(-2, 2) @ (directions * spread).T / reach
    moves = np.column_stack([moves[:, :2] * rung["spacing"], moves[:, 2:].clip(-0.4, 0.4)])
    return np.eye(2, 3) + displacements(moves)
