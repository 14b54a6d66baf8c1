"""From likelihood maxima to objects: one class at each place, by Bayes' rule, and only what chance cannot explain."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Indices
from infocons_dist.errors import InputError
from infocons_dist.search.match import Query

# Takes maxima from best to worst. Returns, for each, the position in that order of the one that suppresses it,
# or its own position if none does.
Suppress = Callable[[Indices], Indices]


class Maxima(NamedTuple):
    """Local maxima from all cells, as columns. Classes are numbered in the order of their labels."""

    classes: Indices
    log_odds: NDArray[np.float64]  # log likelihood ratio against clutter, plus log prior
    significance: NDArray[np.float64]
    centres: NDArray[np.float64] | None = None  # (n, 2) in the scene; needed for a query with a region


class Verdict(NamedTuple):
    winner: int  # an index into the maxima
    runner_up: int | None  # the best maximum of another class at the same place


def log_priors(labels: Sequence[str], priors: Mapping[str, float]) -> NDArray[np.float64]:
    """Each class's log probability. A label without a weight has weight 1."""
    for label, weight in priors.items():
        if label not in labels:
            raise InputError(f"priors name {label!r}, which is no model's label")
        if not 0 < weight < math.inf:
            raise InputError(f"the prior of {label!r} must be above 0 and finite, not {weight}")
    weights = np.array([priors.get(label, 1.0) for label in labels], float)
    return np.asarray(np.log(weights / weights.sum()))


def judge(maxima: Maxima, suppress: Suppress, query: Query) -> list[Verdict]:
    """The objects to report, most significant first. Ties break by label, then by the order of the maxima."""
    order = np.lexsort((maxima.classes, -maxima.log_odds))
    suppressed_by = order[suppress(order)]
    winners = order[suppressed_by == order]
    winners = winners[maxima.significance[winners] >= -math.log10(query.false_alarms)]
    if query.region:
        assert maxima.centres is not None
        winners = winners[query.region.contains(maxima.centres[winners])]
    winners = winners[np.argsort(-maxima.significance[winners], kind="stable")][: query.max_matches]
    rivals = maxima.classes[order] != maxima.classes[suppressed_by]
    best_rival = dict(zip(suppressed_by[rivals][::-1].tolist(), order[rivals][::-1].tolist(), strict=True))
    return [Verdict(winner, best_rival.get(winner)) for winner in winners.tolist()]
