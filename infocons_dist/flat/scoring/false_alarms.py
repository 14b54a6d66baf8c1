"""How often clutter reaches a given evidence: from the statistics of natural images, or learned from the user's."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.flat.kernels.records import BANDS
from infocons_dist.flat.model.template import Template

# tests/benchmarks/flat_fit_constants.py fits these to the maxima of absent templates.
BAND_WEIGHT, PIXEL_WEIGHT = 1.25, 0.83
PICTURE_OFFSET, SILHOUETTE_OFFSET = -9.2, -6.7  # clutter is made of outlines, so it has more that are like any one
NATURAL_WEIGHTS = (*[BAND_WEIGHT] * 3 * BANDS, PIXEL_WEIGHT)


class Clutter(NamedTuple):
    """The log of the false alarms to expect is  log(trials) + offsets[model] - sum(weights * terms of evidence)."""

    weights: Doubles  # of each band's three terms, then of the pixels' term
    offsets: Doubles

    @property
    def is_learned(self) -> bool:
        return tuple(self.weights) != NATURAL_WEIGHTS

    @classmethod
    def natural(cls, templates: Sequence[Template]) -> Self:
        offsets = [SILHOUETTE_OFFSET if template.is_silhouette else PICTURE_OFFSET for template in templates]
        return cls(np.array(NATURAL_WEIGHTS), np.array(offsets))

    @classmethod
    def from_data(cls, data: Mapping[str, NDArray[Any]], models: int) -> Self:
        weights, offsets = (np.asarray(data.get(f"clutter_{name}", np.nan), float) for name in cls._fields)
        if weights.shape == (BANDS, 3):  # a finder of format 1 has no weight for the pixels
            weights = np.append(weights, 0)
        if (weights.shape, offsets.shape) != ((len(NATURAL_WEIGHTS),), (models,)) or not np.isfinite(
            [*weights, *offsets]
        ).all():
            raise InputError("the learned clutter does not belong to these templates")
        return cls(weights, offsets)

    @property
    def data(self) -> dict[str, NDArray[Any]]:
        return {f"clutter_{name}": array for name, array in self._asdict().items()}

    def log_expected(self, terms: Doubles, models: NDArray[np.int64], trials: float) -> Doubles:
        return np.asarray(math.log(trials) + self.offsets[models] - terms @ self.weights)

    def needed_evidence(self, trials: float, false_alarms: float) -> float:
        """About the evidence in the bands that clutter reaches so many times, for the class that it resembles least."""
        weight = self.weights[:-1].reshape(BANDS, 3)[:, :2].mean()
        return float((math.log(trials / false_alarms) + min(self.offsets.min(), PICTURE_OFFSET)) / weight)
