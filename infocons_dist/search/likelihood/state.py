"""All that a search knows between two stages, and whether its best value has settled."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from infocons_dist.search.likelihood.noise import Noise
from infocons_dist.search.likelihood.peaks import Peak
from infocons_dist.search.likelihood.tasks import Climb

_NEGLIGIBLE = 1e-6  # as a difference of log likelihoods
_UNEXPLORED = 1e-3
_MANY_ARRIVALS = 8


class Round(NamedTuple):
    """How things stood at the end of a round."""

    evaluations: int
    best: float
    ties: int  # the peaks that are as high as the best


@dataclass
class State:
    evaluations: int = 0
    stage: int = 0  # the next one of the present round
    rounds: list[Round] = field(default_factory=list)
    noise: Noise = field(default_factory=Noise)
    typical: float = 0.0  # the median height of the first starts
    climbs: list[Climb] = field(default_factory=list)  # sampled, and not yet made
    peaks: list[Peak] = field(default_factory=list)  # highest first

    @property
    def best(self) -> float:
        return self.peaks[0].height if self.peaks else -math.inf

    @property
    def floor(self) -> float:
        """The least height that counts as equal to the best."""
        negligible = _NEGLIGIBLE * min(1.0, abs(self.best - self.typical))
        return self.best - max(negligible, self.noise.tolerance(self.best))

    @property
    def ties(self) -> list[Peak]:
        floor = self.floor
        return [peak for peak in self.peaks if peak.height >= floor]

    @property
    def is_gaining_ties(self) -> bool:
        """Whether the last round added to several peaks at the best value, and did not raise it."""
        before = self.rounds[-2:][0]
        return len(self.rounds) > 1 and before.best >= self.floor and len(self.ties) > max(1.05 * before.ties, 3)

    @property
    def arrivals(self) -> int:
        return sum(peak.arrivals for peak in self.peaks)

    @property
    def has_few_maxima(self) -> bool:
        """Whether the searches keep arriving at the same maxima: none was reached only once."""
        return self.arrivals >= _MANY_ARRIVALS and all(peak.status and peak.arrivals > 1 for peak in self.peaks)

    @property
    def is_explored(self) -> bool:
        """Whether unseen maxima are expected to attract next to none of the box, by Boender and Rinnooy Kan's rule."""
        maxima, arrivals = len(self.peaks), self.arrivals
        return self.has_few_maxima and maxima * (maxima + 1) < _UNEXPLORED * arrivals * (arrivals - 1)

    def quiet_for(self, ties: int = 0) -> int:
        """The evaluations since the round that first had the best value, with at least so many peaks at it."""
        floor = self.floor
        ends = (one.evaluations for one in self.rounds if one.best >= floor and one.ties >= ties)
        return self.evaluations - next(ends, self.evaluations)

    def has_just_been_quiet_for(self, evaluations: int) -> bool:
        """Whether the last round took the time without a gain past so many evaluations."""
        floor = self.floor
        ends = [one.evaluations for one in self.rounds if one.best >= floor]
        return len(ends) > 1 and ends[-2] - ends[0] < evaluations <= ends[-1] - ends[0]

    def is_settled(self, patience: int) -> bool:
        """Whether the best value is unlikely to rise: the more searches reached it, the sooner that holds."""
        is_plateau = self.best == self.typical  # to arrive on which shows nothing
        arrivals = 0 if is_plateau else sum(peak.arrivals for peak in self.ties)
        is_usual = self.has_few_maxima and arrivals >= _MANY_ARRIVALS
        needed = min(patience, self.evaluations / min(arrivals, 3)) if arrivals > 1 else 1.5 * patience
        return self.is_explored or is_usual or self.quiet_for() >= needed
