"""What a template can be taken for at low resolution: other classes, and itself turned or slightly displaced.

The scan names one class and shape at a place. Its confusions are tried there too, and the finer levels tell them apart.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from infocons_dist.arrays import Doubles, Floats, Indices
from infocons_dist.flat.index.pose_grid import shared_spacings
from infocons_dist.flat.model.polar_pose import affines_of, displacements, homogeneous
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.candidates import Candidates, moved, runs_of
from infocons_dist.flat.sampling.template_sampler import TemplateSampler, replica_maps

THUMBNAIL_SIDE, THUMBNAIL_RADIUS = 11, 12  # in samples
MIN_PEAK_CORRELATION = 0.45
PLATEAU_CORRELATION = 0.9  # turns that correlate this well are all tried: refinement cannot choose among them
# Two classes are laid on each other by their boxes, and also by their moments if they then correlate much better.
MOMENTS_GAIN, MIN_MOMENTS_CORRELATION = 0.1, 0.7
TURNS = 36
PERTURBATIONS = 32  # if all six parameters are free
# In each direction a perturbation loses about this share of the fit, or moves this many samples.
PERTURBATION_LOSS, FARTHEST_PERTURBATION = 0.2, 1.5


class Confusions:
    """For each model, the models and turns that it is taken for, with the maps from their pixels to its own."""

    def __init__(self, samplers: Sequence[TemplateSampler], orders: Sequence[int], space: AffineSpace) -> None:
        """`orders` are those of the models' symmetries. Models are compared at the sizes at which they share a scan."""
        shared = {k: spacing for group in shared_spacings(samplers, THUMBNAIL_SIDE) for k, spacing in group.items()}
        turns = _turns(space)
        # Past half a symmetry's angle, the turns only repeat.
        is_distinct = np.abs(turns[:, 2]) * np.array([[order or 2 * TURNS] for order in orders]) <= np.pi + 1e-9
        by_box = np.array([np.eye(2, 3) * shared[model] for model in range(len(samplers))])
        by_centroid = by_box + np.array([np.outer(each.centroid, (0, 0, 1)) for each in samplers])
        by_moments = np.array([_by_moments(*each, space) for each in zip(samplers, by_centroid, strict=True)])
        frames = np.array([by_box, by_moments, by_centroid])
        tables = [_correlations(samplers, each, turns) for each in frames[:2]] if len(samplers) > 1 else []
        found, ends = [], [0]
        for model, sampler in enumerate(samplers):
            own = _thumbnails(sampler, by_centroid[model], turns, sampler.channels)
            correlations = np.zeros((3, len(samplers), len(turns)))
            for k, table in enumerate(tables):
                correlations[k] = next(table)
            correlations[:, model] = np.outer((0, 0, 1), own @ own[0])
            merits = (np.abs(correlations) if sampler.negatives else correlations) * is_distinct
            merits[1] *= merits[1] > np.maximum(merits[0] + MOMENTS_GAIN, MIN_MOMENTS_CORRELATION)
            way, others, turn = _peaks(merits, model)
            turned = homogeneous(affines_of(turns[turn])) @ np.linalg.inv(homogeneous(frames[way, others]))
            found.append((others, frames[way, model] @ turned, np.sign(correlations[way, others, turn])))
            ends.append(ends[-1] + len(others))
        self._models, self._affines, self._signs = map(np.concatenate, zip(*found, strict=True))
        self._ends = np.array(ends)
        self._space = space

    def models_like(self, model: int) -> Indices:
        return np.asarray(self._models[self._ends[model] : self._ends[model + 1]])

    def rivals_of(self, seeds: Candidates) -> tuple[Candidates, Indices]:
        """What else each seed could be, at its place, and for each of those the index of its seed."""
        origins, rows = runs_of(self._ends[seeds["model"]], self._ends[seeds["model"] + 1])
        rivals = moved(seeds.take(origins), self._affines[rows], self._space)
        rivals["model"], rivals["sign"] = self._models[rows], rivals["sign"] * self._signs[rows]
        return rivals, origins


def _turns(space: AffineSpace) -> Doubles:
    """The poses by which two in the space can differ in angle, in order around the circle from 0."""
    turns = np.zeros((TURNS, 6))
    turns[:, 2] = (np.arange(TURNS) * 2 / TURNS + 1) % 2 * np.pi - np.pi
    return np.asarray(turns[np.abs(turns[:, 2]) <= np.radians(np.ptp(space.rotation))])


def _by_moments(sampler: TemplateSampler, by_centroid: Doubles, space: AffineSpace) -> Doubles:
    """The map from a thumbnail in which the object has a standard size and is round, as far as the space allows."""
    variances, axes = np.linalg.eigh(sampler.moments[1])
    size = variances.prod() ** 0.25 / (0.27 * THUMBNAIL_SIDE) if np.ptp(sampler.scale) else by_centroid[0, 0]
    stretch = min((variances[1] / variances[0]) ** 0.5, space.stretch**2, 2) ** np.array([-0.5, 0.5])
    return np.column_stack([size * (axes * stretch) @ axes.T, sampler.centroid])


def _thumbnails(sampler: TemplateSampler, frame: Doubles, turns: Doubles, channels: int) -> Floats:
    """A row of unit length for each turn. `frame` maps the upright thumbnail to the template."""
    thumbnails = np.zeros((len(turns), channels, 2 * THUMBNAIL_RADIUS + 1, 2 * THUMBNAIL_RADIUS + 1), np.float32)
    maps, grid = replica_maps(turns, 1, THUMBNAIL_RADIUS)
    values, weights = sampler.patches(frame @ homogeneous(maps), grid)
    thumbnails[:, : sampler.channels] = (values * weights[:, None])[..., 1:-1, 1:-1]
    flat = thumbnails.reshape(len(turns), -1)
    return np.asarray(flat / (np.linalg.norm(flat, axis=1, keepdims=True) + np.float32(1e-12)))


def _correlations(samplers: Sequence[TemplateSampler], frames: Doubles, turns: Doubles) -> Iterator[Floats]:
    """Each upright class's correlations with every class at every turn; in batches, to stay in the cache."""
    channels = max(sampler.channels for sampler in samplers)
    thumbnails = np.array([_thumbnails(*pair, turns, channels) for pair in zip(samplers, frames, strict=True)])
    for first in range(0, len(thumbnails), 64):
        products = thumbnails[first : first + 64, 0] @ thumbnails.reshape(-1, thumbnails.shape[2]).T
        yield from products.reshape(-1, *thumbnails.shape[:2])


def _peaks(correlations: Doubles, model: int) -> tuple[Indices, ...]:
    """The indices of what to try, in a table of ways to align, classes and turns."""
    highest = correlations >= np.maximum(np.roll(correlations, 1, axis=2), np.roll(correlations, -1, axis=2))
    chosen = (highest & (correlations > MIN_PEAK_CORRELATION)) | (correlations > PLATEAU_CORRELATION)
    chosen[:, model, 0] = False
    return np.nonzero(chosen)


def perturbations_of(level: Any, space: AffineSpace) -> Doubles:
    """Small maps of a template to itself, mostly in the directions where a coarse LEVEL has least information."""
    reach = np.array([1, 1, *np.tile(level["grid"][:2] - 2, 2) / np.sqrt(12)])  # samples moved by a unit of p
    stiffness, directions = np.linalg.eigh(level["information"][:6, :6] / level["samples"] / np.outer(reach, reach))
    spread = 1 / np.sqrt(np.maximum(stiffness, 0) / PERTURBATION_LOSS + 1 / FARTHEST_PERTURBATION**2)
    count = round(PERTURBATIONS * np.mean(space.free) ** 1.5)
    moves = np.random.default_rng(0).standard_normal((count, 6)).clip(-2, 2) @ (directions * spread).T / reach
    moves = np.column_stack([moves[:, :2] * level["spacing"], moves[:, 2:].clip(-0.4, 0.4)])
    return np.eye(2, 3) + displacements(moves)
