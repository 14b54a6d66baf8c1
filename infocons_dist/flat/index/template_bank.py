"""The replicas (warped copies) of several templates, prepared to be scanned together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.flat.index.pose_grid import centres, shapes_of, steps_of
from infocons_dist.flat.index.steepest_descent import SteepestDescent, descent_of
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.template_sampler import TemplateSampler, replica_maps
from infocons_dist.imaging.filter_bank import filters_of, whitened
from infocons_dist.imaging.kernels.correlate import Filters

# A replica that correlates better than this with one in the bank is left out.
MAX_CORRELATION, MAX_CORRELATION_AMONG_CLASSES = 0.95, 0.8


class BankEntry(NamedTuple):
    """One template's share of a bank."""

    model: int
    sampler: TemplateSampler
    spacing: float  # template pixels between the scan's samples
    descent: SteepestDescent
    shapes: Doubles
    scale_step: float


def entry_of(model: int, sampler: TemplateSampler, spacing: float, space: AffineSpace) -> BankEntry:
    descent = descent_of(sampler, spacing, space)
    steps = steps_of(descent.information)
    return BankEntry(model, sampler, spacing, descent, shapes_of(steps, space), steps.log_scale)


@dataclass(frozen=True)
class FilterBank:
    filters: Filters
    channels: int
    side: float  # of the objects, in samples
    strides: Doubles  # scene pixels between the samples of each scan
    entry_of: NDArray[np.int64]  # for each response (a replica upright, then turned): its entry
    affines: Floats  # and a column with its map to the scan's samples
    models: NDArray[np.int64]  # for each entry
    spacings: Doubles
    descent: NDArray[Any]
    descent_ends: NDArray[np.int64]

    @property
    def trials(self) -> float:
        """Hypotheses for each pixel of a scene."""
        return float(len(self.entry_of) * (1 + self.filters.negatives) * (1 / self.strides**2).sum())

    @property
    def costs(self) -> Doubles:
        """Each stride's multiplications for each pixel of a scene. Chroma also slows all that follows the scan."""
        return np.asarray(2 * self.channels**1.3 * sum(matrix.size for matrix in self.filters[1:5]) / self.strides**2)


def bank_of(entries: Sequence[BankEntry], space: AffineSpace) -> FilterBank:
    """The filter bank of these entries, whose smallest objects must have the same spacing in the scene."""
    first, radius = entries[0], max(map(_reach, entries))
    replicas = np.concatenate([_replicas(entry, radius) for entry in entries])
    max_correlation = MAX_CORRELATION if len(entries) == 1 else MAX_CORRELATION_AMONG_CLASSES
    filters, kept = filters_of(replicas, max_correlation, space.turns_fully, first.sampler.negatives)
    entry_of = np.repeat(np.arange(len(entries)), [len(entry.shapes) for entry in entries])
    affines = affines_of(np.concatenate([entry.shapes for entry in entries])[kept]).reshape(-1, 1, 6)
    return FilterBank(
        filters,
        first.sampler.channels,
        first.sampler.side / first.spacing,
        _strides(entries),
        np.repeat(entry_of[kept], 2),
        np.ascontiguousarray((affines * [[1], [-1]]).reshape(-1, 6).T, np.float32),
        np.array([entry.model for entry in entries]),
        np.array([entry.spacing for entry in entries]),
        np.concatenate([entry.descent.records for entry in entries]),
        np.cumsum([0, *(len(entry.descent.records) for entry in entries)]),
    )


def _strides(entries: Sequence[BankEntry]) -> Doubles:
    low, high = np.log([np.multiply(entry.sampler.scale, entry.spacing) for entry in entries]).max(axis=0)
    return np.exp(centres(low, high, float(np.median([entry.scale_step for entry in entries]))))


def _reach(entry: BankEntry) -> int:
    sides = np.abs(affines_of(entry.shapes)[..., :2]) @ entry.sampler.extent
    return math.ceil(float(sides.max()) / 2 / entry.spacing)


def _replicas(entry: BankEntry, radius: int) -> Floats:
    return whitened(*entry.sampler.fields(*replica_maps(entry.shapes, entry.spacing, radius)))[..., 1:-1, 1:-1]
