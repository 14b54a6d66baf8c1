"""What a template can be taken for at low resolution: other classes, and itself turned or slightly displaced.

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

THUMBNAIL_SIDE, THUMBNAIL_RADIUS = 11, 10  # in samples
MIN_PEAK_CORRELATION = 0.45
PLATEAU_CORRELATION = 0.9  # turns that correlate this well are all tried: refinement cannot choose among them
MAX_CLASSES = 24
TURNS = 36
PERTURBATIONS = 32
# In each direction a perturbation loses about this share of the fit, or moves this many samples.
PERTURBATION_LOSS, FARTHEST_PERTURBATION = 0.2, 1.5


@dataclass(frozen=True)
class Confusions:
    models: NDArray[np.int64]
    affines: Doubles  # to this model's pixels from each confusable model's
    signs: Doubles


def confusions_of(
    samplers: Sequence[TemplateSampler], symmetries: Sequence[Symmetry], space: AffineSpace
) -> list[Confusions]:
    turns = np.zeros((TURNS, 6))
    turns[:, 2] = (np.arange(TURNS) * 2 / TURNS + 1) % 2 * np.pi - np.pi
    turns = turns[np.abs(turns[:, 2]) <= np.radians(np.ptp(space.rotation) / (1 if np.ptp(space.rotation) > 90 else 3))]
    centroids = np.array([sampler.centroid for sampler in samplers])
    channels = max(sampler.channels for sampler in samplers)
    thumbnails = np.array([_thumbnails(*pair, turns, channels) for pair in zip(samplers, centroids, strict=True)])
    sides = np.array([sampler.side for sampler in samplers])
    orders = np.array([[symmetry.order or 2 * TURNS] for symmetry in symmetries])
    is_distinct = np.abs(turns[:, 2]) * orders <= np.pi + 1e-9  # the other turns only repeat these
    found = []
    for model, (sampler, correlation) in enumerate(zip(samplers, _correlations(thumbnails), strict=True)):
        others, turn = _peaks((np.abs(correlation) if sampler.negatives else correlation) * is_distinct, model)
        poses = turns[turn]
        poses[:, 3] = np.log(sides[model] / sides[others])
        affines = affines_of(poses)
        affines[..., 2] = centroids[model] - np.einsum("nij,nj->ni", affines[..., :2], centroids[others])
        found.append(Confusions(others, affines, np.sign(correlation[others, turn]).astype(float)))
    return found


def _thumbnails(sampler: TemplateSampler, centroid: Doubles, turns: Doubles, channels: int) -> Floats:
    thumbnails = np.zeros((len(turns), channels, 2 * THUMBNAIL_RADIUS + 1, 2 * THUMBNAIL_RADIUS + 1), np.float32)
    thumbnails[:, : sampler.channels] = sampler.replicas(
        turns, sampler.side / THUMBNAIL_SIDE, THUMBNAIL_RADIUS, centroid
    )
    flat = thumbnails.reshape(len(turns), -1)
    return np.asarray(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + np.float32(1e-12)))


def _correlations(thumbnails: Floats) -> Iterator[Floats]:
    """Each upright class's correlations with every class at every turn; in batches, to stay in the cache."""
    for first in range(0, len(thumbnails), 64):
        products = thumbnails[first : first + 64, 0] @ thumbnails.reshape(-1, thumbnails.shape[2]).T
        yield from products.reshape(-1, *thumbnails.shape[:2])


def _peaks(correlation: Floats, model: int) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The (class, turn) pairs to try, out of a table with a row a class."""
    highest = (correlation >= np.roll(correlation, 1, axis=1)) & (correlation >= np.roll(correlation, -1, axis=1))
    chosen = (highest & (correlation > MIN_PEAK_CORRELATION)) | (correlation > PLATEAU_CORRELATION)
    chosen[np.argsort(-correlation.max(axis=1), kind="stable")[MAX_CLASSES:]] = False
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
