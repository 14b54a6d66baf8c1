"""How much likelier the upright poses are than the rest of the space.

An object is about as likely to lie as its template does, as to lie at any of the other poses together. So an upright
reading wins where another fits hardly better, and a wide space does not make an upright copy less significant.
"""

import math
from collections.abc import Sequence

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.index.upright import Upright
from infocons_dist.flat.model.polar_pose import angle_near
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.sampling.template_sampler import TemplateSampler

SHARES = 1.5, 12  # one over the shares of the false alarms that go to the upright pose, and to each right angle
NEAR = 0.1  # in radians, log scale and stretch


class PosePrior:
    def __init__(self, uprights: Sequence[Upright], samplers: Sequence[TemplateSampler], side: float) -> None:
        """`side` is the number of positions across an object that count as separate trials."""
        self._shapes = np.full((len(samplers), 4), np.inf)
        self._shapes[:, 0], self._trials = 0, 0.0
        for upright in uprights:
            if not upright.is_turned:
                self._shapes[upright.model] = upright.pose[2:]
                self._trials += 2 / (samplers[upright.model].spacing_for(side) * math.exp(upright.pose[3])) ** 2

    def nearness(self, candidates: Candidates) -> tuple[Doubles, Doubles]:
        """From 0 to 1: how near each candidate is to its upright pose, and to that at any right angle."""
        offsets = candidates["pose"][:, 2:] - self._shapes[candidates["model"]]
        angles = np.array([angle_near(offsets[:, 0], 0), angle_near(4 * offsets[:, 0], 0) / 4])
        upright, square = np.exp(-(angles**2 + np.square(offsets[:, 1:]).sum(axis=1)) / NEAR**2)
        return upright, square

    def log_shares(self, candidates: Candidates, area: int, trials: float) -> Doubles:
        """The log of the share of a search's trials that each candidate must answer for."""
        upright, square = self.nearness(candidates)
        own, turned = np.log(np.minimum(np.multiply(SHARES, max(area * self._trials, 1) / trials), 1))
        return np.asarray(upright * own + (square - upright) * turned)
