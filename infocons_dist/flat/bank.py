"""The replicas of several templates, prepared to be scanned together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.compiled.lanes import MOST_LANES
from infocons_dist.flat.appearance import Appearance
from infocons_dist.flat.geometry import Doubles, affines_of
from infocons_dist.flat.kernels.patch import Floats
from infocons_dist.flat.kernels.scan import BLOCK, Filters
from infocons_dist.flat.lattice import Steps, centres, shapes_of
from infocons_dist.flat.space import AffineSpace

KEPT_ENERGY = 0.9
ALIKE = 0.9  # a replica that correlates this well with another is left to it
SAME_PEAK = 0.5


class Member(NamedTuple):
    model: int
    appearance: Appearance
    spacing: float
    steps: Steps


@dataclass(frozen=True)
class Bank:
    filters: Filters
    channels: int
    radius: int  # of the taps
    levels: Doubles  # scene pixels between the samples of each scan
    models: NDArray[np.int64]  # for each response: the replicas upright, then turned
    shapes: Doubles  # their poses at a level of 1
    neighbours: NDArray[np.bool_]  # which responses would climb to the same maximum
    side: float  # of the objects, in samples


def bank_of(members: Sequence[Member], space: AffineSpace) -> Bank:
    """The members' smallest objects must have the same spacing in the scene."""
    shapes = [shapes_of(member.steps, space) for member in members]
    radius = max(_reach(member, own) for member, own in zip(members, shapes, strict=True))
    replicas = np.concatenate(
        [m.appearance.replicas(own, m.spacing, radius) for m, own in zip(members, shapes, strict=True)]
    )
    taps, even, odd = _tapped(replicas)
    models = np.repeat([member.model for member in members], [len(own) for own in shapes])
    for member, own in zip(members, shapes, strict=True):
        own[:, 3] = -math.log(member.spacing)
    kept = _distinct(even, odd, space.turns_fully)
    even, odd, models, upright = even[kept], odd[kept], models[kept], np.concatenate(shapes)[kept]
    count = len(kept) + -len(kept) % MOST_LANES
    even, odd, models, upright = (_lengthened(values, count) for values in (even, odd, models, upright))
    (even_basis, even_replicas), (odd_basis, odd_replicas) = _factored(even[: len(kept)]), _factored(odd[: len(kept)])
    exact = np.ascontiguousarray(np.stack([even.T, odd.T], axis=1))
    filters = Filters(
        taps,
        even_basis,
        odd_basis,
        even_replicas,
        odd_replicas,
        exact,
        space.turns_fully,
        members[0].appearance.negatives,
    )
    first = members[0]
    low, high = np.log(first.appearance.scale)
    levels = np.exp(centres(low, high, min(m.steps.log_scale for m in members))) * first.spacing
    evens, odds = even @ even.T, odd @ odd.T
    same, opposite = evens + odds > SAME_PEAK, evens - odds > SAME_PEAK
    return Bank(
        filters,
        replicas.shape[1],
        int(np.abs(taps[:, 1:]).max()),
        levels,
        np.tile(models, 2),
        np.concatenate([upright, upright + np.array([0, 0, np.pi, 0, 0, 0])]),
        np.block([[same, opposite], [opposite, same]]),
        first.appearance.side / first.spacing,
    )


def _reach(member: Member, shapes: Doubles) -> int:
    return math.ceil(float((np.abs(affines_of(shapes)[..., :2]) @ member.appearance.extent).max()) / 2 / member.spacing)


def _tapped(replicas: Floats) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The taps, and the even and odd parts of each replica on them, with zero mean and unit length together.

    The band is smooth, so the taps are only the black squares of a chessboard.
    """
    radius = replicas.shape[-1] // 2
    channel, dy, dx = (np.indices(replicas.shape[1:]).T - [0, radius, radius]).T
    mirrored = replicas[..., ::-1, ::-1]
    energy = np.square(replicas).mean(axis=0)
    energy = (energy + energy[:, ::-1, ::-1]) * ((dx + dy) % 2 == 1) * ((dy > 0) | ((dy == 0) & (dx > 0)))
    weakest_first = np.sort(energy, axis=None)
    used = energy >= weakest_first[np.searchsorted(weakest_first.cumsum(), 0.02 * energy.sum())]
    even, odd = replicas[:, used] + mirrored[:, used], replicas[:, used] - mirrored[:, used]
    length = np.sqrt(np.square(even).sum(axis=1) + np.square(odd).sum(axis=1))[:, None] + np.float32(1e-12)
    return np.column_stack([channel[used], dy[used], dx[used]]), even / length, odd / length


def _distinct(even: Floats, odd: Floats, half_turns: bool) -> list[int]:
    """Few replicas that stand for all. Symmetry and similar classes then cost nothing; lookalikes.py sorts them out."""
    odds = odd @ odd.T
    alike = even @ even.T + (np.abs(odds) if half_turns else odds) > ALIKE
    kept, open_ = [], np.ones(len(alike), bool)
    for index in np.argsort(-alike.sum(axis=1), kind="stable").tolist():
        if open_[index]:
            kept.append(index)
            open_ &= ~alike[index]
    return sorted(kept)


def _factored(parts: Floats) -> tuple[Floats, Floats]:
    """parts ~ coefficients @ basis, by principal components; both in the kernel's blocks."""
    energies, vectors = np.linalg.eigh((parts.T @ parts).astype(float))
    rank = np.searchsorted(energies[::-1].cumsum(), energies.sum() - (1 - KEPT_ENERGY) / 2 * len(parts)) + 1
    basis = _lengthened(vectors.T[::-1], len(vectors) + BLOCK)[: rank + -rank % BLOCK].astype(np.float32)
    return _blocks(basis), _blocks(parts @ basis.T)


def _blocks(matrix: Floats) -> Floats:
    matrix = _lengthened(matrix, len(matrix) + -len(matrix) % BLOCK)
    return np.ascontiguousarray(matrix.reshape(-1, BLOCK, matrix.shape[1]).transpose(0, 2, 1))


def _lengthened(values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.concatenate([values, np.zeros((count - len(values), *values.shape[1:]), values.dtype)])
