"""What a coarse look can take a template for: other classes, and the template itself turned or slipped.

The scan names one class and shape at a place. Its confusions are tried there too, and the finer levels tell them apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.flat.index.symmetry import Symmetry
from infocons_dist.flat.model.polar_pose import affines_of, displacements
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.template_sampler import TemplateSampler

SIDE, RADIUS = 11, 10  # of the coarse look, in samples
ALIKE = 0.45
ROUND = 0.9  # at a turn this much alike, a refine would not find the way back
MAX_CLASSES = 24
TURNS = 36
PERTURBATIONS = 32
PERTURBATION_LOSS, FARTHEST_PERTURBATION = (
    0.2,
    1.5,
)  # in each direction a slip loses about this share of the fit, or moves this far


@dataclass(frozen=True)
class Confusions:
    models: NDArray[np.int64]
    affines: Doubles  # to this model's pixels from each lookalike's
    signs: Doubles


def confusions_of(
    samplers: Sequence[TemplateSampler], symmetries: Sequence[Symmetry], space: AffineSpace
) -> list[Confusions]:
    turns = np.zeros((TURNS, 6))
    turns[:, 2] = (np.arange(TURNS) * 2 / TURNS + 1) % 2 * np.pi - np.pi
    turns = turns[np.abs(turns[:, 2]) <= np.radians(np.ptp(space.rotation) / (1 if np.ptp(space.rotation) > 90 else 3))]
    middles = np.array([sampler.middle for sampler in samplers])
    channels = max(sampler.channels for sampler in samplers)
    looks = np.array([_looks(*pair, turns, channels) for pair in zip(samplers, middles, strict=True)])
    sides = np.array([sampler.side for sampler in samplers])
    orders = np.array([[symmetry.order or 2 * TURNS] for symmetry in symmetries])
    is_distinct = np.abs(turns[:, 2]) * orders <= np.pi + 1e-9  # the other turns only repeat these
    found = []
    for model, (sampler, likeness) in enumerate(zip(samplers, _likenesses(looks), strict=True)):
        others, turn = _peaks((np.abs(likeness) if sampler.negatives else likeness) * is_distinct, model)
        poses = turns[turn]
        poses[:, 3] = np.log(sides[model] / sides[others])
        affines = affines_of(poses)
        affines[..., 2] = middles[model] - np.einsum("nij,nj->ni", affines[..., :2], middles[others])
        found.append(Confusions(others, affines, np.sign(likeness[others, turn]).astype(float)))
    return found


def _looks(sampler: TemplateSampler, middle: Doubles, turns: Doubles, channels: int) -> Floats:
    looks = np.zeros((len(turns), channels, 2 * RADIUS + 1, 2 * RADIUS + 1), np.float32)
    looks[:, : sampler.channels] = sampler.replicas(turns, sampler.side / SIDE, RADIUS, middle)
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
    chosen[np.argsort(-likeness.max(axis=1), kind="stable")[MAX_CLASSES:]] = False
    chosen[model, 0] = False
    others, turns = np.nonzero(chosen)
    return others, turns


def perturbations_of(level: Any) -> Doubles:
    """Small maps of a template to itself, mostly in the directions where a coarse LEVEL has least information."""
    reach = np.array([1, 1, *np.tile(level["grid"][:2] - 2, 2) / np.sqrt(12)])  # samples moved by a unit of p
    stiffness, directions = np.linalg.eigh(level["information"] / level["samples"] / np.outer(reach, reach))
    spread = 1 / np.sqrt(np.maximum(stiffness, 0) / PERTURBATION_LOSS + 1 / FARTHEST_PERTURBATION**2)
    moves = np.random.default_rng(0).standard_normal((PERTURBATIONS, 6)).clip(-2, 2) @ (directions * spread).T / reach
    moves = np.column_stack([moves[:, :2] * level["spacing"], moves[:, 2:].clip(-0.4, 0.4)])
    return np.eye(2, 3) + displacements(moves)
