"""The verifier's weights, and how often clutter reaches a score. tests/benchmarks/solid_fit.py fits both."""

import json
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.solid.kernels.verify import TERMS

KINDS = ("colour", "unpainted", "grey")  # both have colours; only the picture has; the picture has none
PATH = Path(__file__).with_name("weights.json")


class Fitted(NamedTuple):
    """What is fitted for one kind of comparison."""

    stored: Doubles  # (2, terms), for a small and a large object in a stored view
    exact: Doubles  # the same, in a view drawn for its pose
    chance: float = -10.0  # the score that usual clutter reaches once in a place
    decade: float = 2.3  # the rise in score that makes it ten times rarer
    usual_level: float = 0.0  # the clutter level of most scenes, for one place
    max_excess: float = 0.0  # the most by which clutter's level is higher; beyond that, the places hold objects
    slope: float = 0.0  # the rise in `chance` with that excess

    def in_clutter(self, level: float, places: float) -> Fitted:
        """These constants for a search of so many places that has this clutter level.

        A level under the usual one changes nothing, since a plain scene may still hold one look-alike.
        """
        excess = min(max(level - self.decade * math.log10(places) - self.usual_level, 0), self.max_excess)
        return self._replace(chance=self.chance + self.slope * excess)

    def significance(self, score: float, places: float) -> float:
        """-log10 of the number of maxima with this score that clutter has in so many places."""
        return (score - self.chance) / self.decade - math.log10(places)

    def score_for(self, false_alarms: float, places: float) -> float:
        """The score that clutter reaches so often in so many places."""
        return self.chance + self.decade * math.log10(places / false_alarms)


Weights = Mapping[str, Fitted]


def kind_of(mesh_has_colour: bool, picture_has_colour: bool) -> str:
    return KINDS[2 if not picture_has_colour else 0 if mesh_has_colour else 1]


@cache
def fitted_weights() -> Weights:
    return {kind: _fitted(entry) for kind, entry in json.loads(PATH.read_text()).items()}


def _fitted(entry: Mapping[str, Any]) -> Fitted:
    table = np.array([entry["weights"][term] for term in TERMS], float).T
    return Fitted(table[:2].copy(), table[2:].copy(), **entry["calibration"])
