"""How often clutter reaches a given evidence: from the statistics of natural images, or learned from the user's."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.flat.kernels.gauss_newton import BANDS

# Fitted to the highest maxima of absent templates in photographs, over spaces from shifts to all affine maps.
NATURAL_WEIGHT, NATURAL_OFFSET = 1.45, -9.2


class Clutter(NamedTuple):
    """The log of the false alarms to expect is  log(trials) + offsets[model] - sum(weights * terms of evidence)."""

    weights: Doubles
    offsets: Doubles

    @classmethod
    def natural(cls, models: int) -> Self:
        return cls(np.full((BANDS, 3), NATURAL_WEIGHT), np.full(models, NATURAL_OFFSET))

    @classmethod
    def from_data(cls, data: Mapping[str, NDArray[Any]], models: int) -> Self:
        arrays = [np.asarray(data.get(f"clutter_{name}", np.nan), float) for name in cls._fields]
        if any(
            own.shape != like.shape or not np.isfinite(own).all()
            for own, like in zip(arrays, cls.natural(models), strict=True)
        ):
            raise InputError("the learned clutter does not belong to these templates")
        return cls(*arrays)

    @property
    def data(self) -> dict[str, NDArray[Any]]:
        return {f"clutter_{name}": array for name, array in self._asdict().items()}

    def significance(self, terms: Doubles, models: NDArray[np.int64], trials: float) -> Doubles:
        return np.asarray(
            ((terms * self.weights).sum(axis=(1, 2)) - self.offsets[models] - math.log(trials)) / math.log(10)
        )
