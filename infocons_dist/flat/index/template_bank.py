"""The replicas (warped copies) of several templates, prepared to be scanned together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.flat.index.pose_grid import centres, shapes_of, steps_of
from infocons_dist.flat.index.steepest_descent import SteepestDescent, descent_of
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.sampling.template_sampler import TemplateSampler, replica_maps
from infocons_dist.imaging.filter_bank import filters_of
from infocons_dist.imaging.kernels.correlate import Filters

# A replica that correlates better than this with one in the bank is left out. In a large bank of several classes, one
# replica must stand for more, and the rivals that are tried at each place bring the others back.
MAX_CORRELATION, MAX_CORRELATION_AMONG_CLASSES = 0.95, 0.8
LARGE_BANK = 1500  # replicas


class BankEntry(NamedTuple):
    """One anchor's share of a bank."""

    anchor: int
    sampler: TemplateSampler
    spacing: float  # template pixels between the scan's samples
    descent: SteepestDescent
    shapes: Doubles
    scale_step: float


def entry_of(anchor: int, sampler: TemplateSampler, spacing: float, space: AffineSpace) -> BankEntry:
    descent = descent_of(sampler, spacing, space)
    steps = steps_of(descent.information)
    return BankEntry(anchor, sampler, spacing, descent, shapes_of(steps, space), steps.log_scale)


@dataclass(frozen=True)
class FilterBank:
    filters: Filters
    ideal: Doubles  # each filter's response to an exact copy at its own pose
    is_fine: bool
    channels: int
    side: float  # of the objects, in samples
    reach: float  # the most samples from an anchor to the centre of its template
    strides: Doubles  # scene pixels between the samples of each scan
    entry_of: NDArray[np.int64]  # for each response (a replica upright, then turned): its entry
    affines: Floats  # and a column with its map to the scan's samples
    anchors: NDArray[np.int64]  # for each entry
    spacings: Doubles
    dof: Doubles  # of each entry's field
    descent: NDArray[Any]
    descent_ends: NDArray[np.int64]

    @property
    def trials(self) -> float:
        """Hypotheses for each pixel of a scene."""
        return float(len(self.entry_of) * (1 + self.filters.negatives) * (1 / self.strides**2).sum())

    @cached_property
    def cost(self) -> float:
        """The multiplications at one position. Chroma also slows all that follows the scan."""
        return float(2 * self.channels**1.3 * sum(matrix.size for matrix in self.filters[1:5]))


def bank_of(entries: Sequence[BankEntry], space: AffineSpace, is_fine: bool) -> FilterBank:
    """The filter bank of these entries, whose smallest objects must have the same spacing in the scene."""
    first, radius = entries[0], max(map(_reach, entries))
    drawn = [entry.sampler.fields(*replica_maps(entry.shapes, entry.spacing, radius)) for entry in entries]
    fields, weights = map(np.concatenate, zip(*drawn, strict=True))
    max_correlation = (
        MAX_CORRELATION_AMONG_CLASSES if len(entries) > 1 and len(fields) > LARGE_BANK else MAX_CORRELATION
    )
    filters, kept, ideal = filters_of(fields, weights, max_correlation, space.turns_fully, first.sampler.negatives)
    entry_of = np.repeat(np.arange(len(entries)), [len(entry.shapes) for entry in entries])
    affines = affines_of(np.concatenate([entry.shapes for entry in entries])[kept]).reshape(-1, 1, 6)
    return FilterBank(
        filters,
        ideal,
        is_fine,
        first.sampler.channels,
        first.sampler.side / first.spacing,
        max(entry.sampler.off_centre / entry.spacing for entry in entries) * space.stretch,
        _strides(entries),
        np.repeat(entry_of[kept], 2),
        np.ascontiguousarray((affines * [[1], [-1]]).reshape(-1, 6).T, np.float32),
        np.array([entry.anchor for entry in entries]),
        np.array([entry.spacing for entry in entries]),
        np.array([entry.descent.dof for entry in entries]),
        np.concatenate([entry.descent.records for entry in entries]),
        np.cumsum([0, *(len(entry.descent.records) for entry in entries)]),
    )


def _strides(entries: Sequence[BankEntry]) -> Doubles:
    low, high = np.log([np.multiply(entry.sampler.scale, entry.spacing) for entry in entries]).max(axis=0)
    unscaled, step = np.median([(math.log(entry.spacing), entry.scale_step) for entry in entries], axis=0)
    return np.asarray(np.exp(unscaled + centres(low - unscaled, high - unscaled, step)))


def _reach(entry: BankEntry) -> int:
    sides = np.abs(affines_of(entry.shapes)[..., :2]) @ entry.sampler.extent
    return math.ceil(float(sides.max()) / 2 / entry.spacing)
