"""The maxima found so far, and which of them are objects (Eq. 6)."""

import math
from collections.abc import Sequence

import numpy as np

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.search.decision import Maxima, Verdict, judge
from infocons_dist.search.match import Query
from infocons_dist.solid.scoring.posterior import LocalMaximum

MAX_SHARED_GAIN = 0.3  # a maximum is suppressed if better ones explain more than this fraction of its gain


class RankedMaxima:
    """Maxima of all classes, with their log odds and significance.

    Of two maxima that explain the same observed features, the better one suppresses the other.
    """

    def __init__(self, found: Sequence[tuple[int, LocalMaximum]], log_priors: Doubles) -> None:
        self.classes = np.array([class_index for class_index, _ in found], np.int64)
        self.maxima = [maximum for _, maximum in found]
        self.log_odds = np.array([maximum.log_posterior for maximum in self.maxima]) + log_priors[self.classes]
        # Clutter can match any class, whatever the priors, so the Bayes factor is divided by the number of classes.
        log_factors = np.array([maximum.log_factor for maximum in self.maxima]) - math.log(len(log_priors))
        self.significance = log_factors / math.log(10)
        self._suppressed_by = np.arange(len(found))

    def verdicts(self, query: Query) -> list[Verdict]:
        """The maxima to report for `query`, each with its best rival of another class."""
        return judge(Maxima(self.classes, self.log_odds, self.significance), self._suppress, query)

    def alternatives_to(self, winner: int) -> list[LocalMaximum]:
        """The maxima of its own class that `winner` suppressed in the last call of `verdicts`, itself included."""
        same = (self._suppressed_by == winner) & (self.classes == self.classes[winner])
        return [self.maxima[k] for k in np.flatnonzero(same)]

    def _suppress(self, order: Indices) -> Indices:
        """For each maximum in `order`, the rank of the one that suppresses it, or its own rank if none does."""
        owners = np.full(max((maximum.features[-1] + 1 for maximum in self.maxima), default=0), -1)
        suppressed_by = np.arange(len(order))
        for rank, k in enumerate(order.tolist()):
            features, gains = self.maxima[k].features, self.maxima[k].gains
            taken = owners[features] >= 0
            if gains @ taken > MAX_SHARED_GAIN * gains.sum():
                suppressed_by[rank] = np.bincount(owners[features[taken]], gains[taken]).argmax()
            else:
                owners[features[~taken]] = rank
        self._suppressed_by[order] = order[suppressed_by]
        return suppressed_by
