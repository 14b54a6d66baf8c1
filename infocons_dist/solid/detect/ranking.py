"""The maxima found so far, and which of them are objects (Eq. 6)."""

import math
from collections.abc import Sequence

import numpy as np

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.search.decision import Maxima, Verdict, judge
from infocons_dist.search.match import Query
from infocons_dist.solid.scoring.posterior import LocalMaximum

MAX_SHARED_GAIN = 0.3  # of a maximum's gain; if better ones explain more of it, it is not another object


class RankedMaxima:
    """Of (class, maximum) pairs. One maximum holds another's place if it explains the same features better."""

    def __init__(self, found: Sequence[tuple[int, LocalMaximum]], log_priors: Doubles) -> None:
        self.classes = np.array([class_index for class_index, _ in found], np.int64)
        self.maxima = [maximum for _, maximum in found]
        self.log_odds = np.array([maximum.log_posterior for maximum in self.maxima]) + log_priors[self.classes]
        # Chance has a try with every class, whatever the priors say.
        log_factors = np.array([maximum.log_factor for maximum in self.maxima]) - math.log(len(log_priors))
        self.significance = log_factors / math.log(10)
        self._suppressed_by = np.arange(len(found))

    def verdicts(self, query: Query) -> list[Verdict]:
        return judge(Maxima(self.classes, self.log_odds, self.significance), self._suppress, query)

    def alternatives_to(self, winner: int) -> list[LocalMaximum]:
        """The maxima of its own class at the place of a verdict's winner."""
        same = (self._suppressed_by == winner) & (self.classes == self.classes[winner])
        return [self.maxima[k] for k in np.flatnonzero(same)]

    def _suppress(self, order: Indices) -> Indices:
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
