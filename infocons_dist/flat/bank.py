"""The replicas of several templates, prepared to be scanned together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.compiled.words import Ints
from infocons_dist.flat.appearance import Appearance, seen_as
from infocons_dist.flat.geometry import Doubles, affines_of
from infocons_dist.flat.kernels.patch import Floats
from infocons_dist.flat.kernels.scan import BLOCK, SHIFT, Filters
from infocons_dist.flat.lattice import centres, shapes_of, steps_of
from infocons_dist.flat.probes import Probes, is_probed, probes_of, whitened
from infocons_dist.flat.space import AffineSpace

KEPT_ENERGY = 0.8
ALIKE, ALIKE_AMONG_CLASSES = 0.95, 0.8  # a replica that correlates this well with another is left to it
LOST_TAPS = 0.08  # the share of the replicas' energy that the weakest taps may take with them


class Member(NamedTuple):
    model: int
    appearance: Appearance
    spacing: float  # template pixels between the scan's samples
    probes: Probes
    shapes: Doubles
    scale_step: float


def member_of(model: int, appearance: Appearance, spacing: float, space: AffineSpace) -> Member:
    probes = probes_of(appearance, spacing, space)
    steps = steps_of(probes.information)
    return Member(model, appearance, spacing, probes, shapes_of(steps, space), steps.log_scale)


@dataclass(frozen=True)
class Bank:
    filters: Filters
    channels: int
    radius: int  # of the taps
    side: float  # of the objects, in samples
    levels: Doubles  # scene pixels between the samples of each scan
    owners: NDArray[np.int64]  # for each response (a replica upright, then turned): its member
    affines: Floats  # and a column with its map to the scan's samples
    models: NDArray[np.int64]  # for each member
    spacings: Doubles
    probes: NDArray[Any]
    probe_ends: NDArray[np.int64]

    @property
    def trials(self) -> float:
        """Hypotheses for each pixel of a scene."""
        return float(len(self.owners) * (1 + self.filters.negatives) * (1 / self.levels**2).sum())

    @property
    def costs(self) -> Doubles:
        """Each level's multiplications for each pixel of a scene. Chroma also slows all that follows the scan."""
        return np.asarray(2 * self.channels**1.3 * sum(matrix.size for matrix in self.filters[1:5]) / self.levels**2)


def bank_of(members: Sequence[Member], space: AffineSpace) -> Bank:
    """The members' smallest objects must have the same spacing in the scene."""
    first, radius = members[0], max(map(_reach, members))
    taps, even, odd = _tapped(np.concatenate([_replicas(member, radius) for member in members]))
    owners = np.repeat(np.arange(len(members)), [len(member.shapes) for member in members])
    kept = _distinct(even, odd, ALIKE if len(members) == 1 else ALIKE_AMONG_CLASSES, space.turns_fully)
    (even_basis, even_replicas), (odd_basis, odd_replicas) = _factored(even[kept]), _factored(odd[kept])
    affines = affines_of(np.concatenate([member.shapes for member in members])[kept]).reshape(-1, 1, 6)
    return Bank(
        Filters(
            taps, even_basis, odd_basis, even_replicas, odd_replicas, space.turns_fully, first.appearance.negatives
        ),
        first.appearance.channels,
        int(np.abs(taps[:, 1:]).max()),
        first.appearance.side / first.spacing,
        _levels(members),
        np.repeat(owners[kept], 2),
        np.ascontiguousarray((affines * [[1], [-1]]).reshape(-1, 6).T, np.float32),
        np.array([member.model for member in members]),
        np.array([member.spacing for member in members]),
        np.concatenate([member.probes.records for member in members]),
        np.cumsum([0, *(len(member.probes.records) for member in members)]),
    )


def _levels(members: Sequence[Member]) -> Doubles:
    low, high = np.log([np.multiply(member.appearance.scale, member.spacing) for member in members]).max(axis=0)
    return np.exp(centres(low, high, float(np.median([member.scale_step for member in members]))))


def _reach(member: Member) -> int:
    sides = np.abs(affines_of(member.shapes)[..., :2]) @ member.appearance.extent
    return math.ceil(float(sides.max()) / 2 / member.spacing)


def _replicas(member: Member, radius: int) -> Floats:
    return whitened(*member.appearance.fields(*seen_as(member.shapes, member.spacing, radius)))[..., 1:-1, 1:-1]


def _tapped(replicas: Floats) -> tuple[NDArray[np.int64], Floats, Floats]:
    """The taps, and the even and odd parts of each replica on them (x, y, x, y, ...), with unit length together."""
    radius = replicas.shape[-1] // 2
    pairs = np.moveaxis(replicas.reshape(len(replicas), -1, 2, *replicas.shape[2:]), 2, -1)
    channel, dy, dx = (np.indices(pairs.shape[1:4]).T - [0, radius, radius]).T
    energy = np.square(pairs).mean(axis=0).sum(axis=-1)
    energy = (energy + energy[:, ::-1, ::-1]) * is_probed(channel, dy, dx) * ((dy > 0) | ((dy == 0) & (dx > 0)))
    weakest_first = np.sort(energy, axis=None)
    used = energy >= weakest_first[np.searchsorted(weakest_first.cumsum(), LOST_TAPS * energy.sum())]
    ahead, behind = (each[:, used].reshape(len(pairs), -1) for each in (pairs, pairs[:, :, ::-1, ::-1]))
    length = np.sqrt(2 * (np.square(ahead) + np.square(behind)).sum(axis=1, keepdims=True)) + np.float32(1e-12)
    return np.column_stack([channel[used], dy[used], dx[used]]), (ahead + behind) / length, (ahead - behind) / length


def _distinct(even: Floats, odd: Floats, likeness: float, half_turns: bool) -> list[int]:
    """Few replicas that stand for all. Symmetry and similar classes then cost nothing; lookalikes.py sorts them out."""
    evens = even @ even.T
    alike = odd @ odd.T + (np.abs(evens) if half_turns else evens) > likeness
    kept, open_ = [], np.ones(len(alike), bool)
    for index in np.argsort(-alike.sum(axis=1), kind="stable").tolist():
        if open_[index]:
            kept.append(index)
            open_ &= ~alike[index]
    return sorted(kept)


def _factored(parts: Floats) -> tuple[Ints, Ints]:
    """parts ~ coefficients @ basis, by principal components; both in the kernel's blocks."""
    energies, vectors = np.linalg.eigh((parts.T @ parts).astype(float))
    rank = np.searchsorted(energies[::-1].cumsum(), energies.sum() - (1 - KEPT_ENERGY) / 2 * len(parts)) + 1
    basis = _lengthened(vectors.T[::-1], len(vectors) + BLOCK)[: rank + -rank % BLOCK].astype(np.float32)
    return _blocks(basis), _blocks(parts @ basis.T)


def _blocks(matrix: Floats) -> Ints:
    pairs = np.ascontiguousarray(np.round(matrix * 2**SHIFT), np.int16).view(np.int32)
    pairs = _lengthened(pairs, len(pairs) + -len(pairs) % BLOCK)
    return np.ascontiguousarray(pairs.reshape(-1, BLOCK, pairs.shape[1]).transpose(0, 2, 1))


def _lengthened(values: NDArray[Any], count: int) -> NDArray[Any]:
    return np.concatenate([values, np.zeros((count - len(values), *values.shape[1:]), values.dtype)])
