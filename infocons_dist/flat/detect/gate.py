"""What a candidate must reach at each step of the search, to be followed further.

Each threshold lies well under what a copy that can still be reported shows at that step. None is a count, so the result
does not depend on what else a window holds.
"""

import math
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Flags
from infocons_dist.flat.index.template_pyramid import TemplatePyramids
from infocons_dist.flat.kernels.records import BANDS
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.scoring.evidence import evidence, resolved
from infocons_dist.flat.scoring.false_alarms import Clutter
from infocons_dist.search.match import Query

RESPONSE_SHARES = (0.45, 0.31)  # of an exact copy's response, in a quick scan and in a fine one
CORRELATION, MAX_CORRELATION = 4.6, 0.62  # on the gradient field: the first over the root of its degrees of freedom
EVIDENCE_SHARE = 0.6  # a better class, a restart or a change of perspective can make up the rest
CLOSE_LLR = 0.45  # a correlation of 0.77 in a band: the pixels may yet show an exact copy, however plain the template
FAINT_LLR = 0.22  # a correlation of 0.6
# An occluder's outline spoils the first band most. So less is asked there, and less again the better the field fits.
FIRST_BAND_LEEWAY, FIELD_POWER = 1.4, 4
UPRIGHT_SCORE, EXACT_SCORE = 0.86, 0.96
STRICTNESSES = (1.0, 0.92, 0.8, 0.62, 0.4)  # the usual one, and the steps by which a lax query goes lower
QUICK = 1.35  # the strictness of a first look for the one best match
LAX_SHARE = 0.48  # of the usual evidence, if matches are wanted however poor they are
MIN_EVIDENCE = 4.0


class Gate(NamedTuple):
    evidence: float  # what a match needs in the end
    strictness: float = 1.0  # scales the thresholds that do not follow from the evidence

    @property
    def is_quick(self) -> bool:
        """Whether it admits only clear copies, which the first scan finds."""
        return self.strictness > 1

    def response_share(self, is_fine: bool) -> float:
        return RESPONSE_SHARES[is_fine] * self.strictness

    def correlations(self, dof: Doubles) -> Doubles:
        """The least correlation with the scene's gradient field, for fields of so many degrees of freedom."""
        return np.asarray(np.minimum(CORRELATION / np.sqrt(dof), MAX_CORRELATION) * self.strictness)

    def correlation(self, is_turned: bool) -> float:
        """The least correlation coefficient of an upright copy. The scan is left to find the poorer of turned ones."""
        return EXACT_SCORE if self.is_quick or is_turned else UPRIGHT_SCORE * self.strictness

    @property
    def close_llr(self) -> float:
        return CLOSE_LLR * self.strictness**2

    def admits(self, pyramids: TemplatePyramids, candidates: Candidates, band: int) -> Flags:
        """Which candidates, scored up to this band, can still reach the evidence or are close whatever that is."""
        shown = resolved(pyramids, candidates) * pyramids.dof[candidates["model"]].sum(axis=2)
        # A finer band has more degrees of freedom, but never fits as well.
        growth = np.sqrt(shown.sum(axis=1) / (shown[:, : band + 1].sum(axis=1) + 1e-30))
        if band == 0:
            growth *= FIRST_BAND_LEEWAY * np.maximum(candidates["field_ratio"], 1) ** FIELD_POWER
        can_reach = evidence(pyramids, candidates) * growth > EVIDENCE_SHARE * self.evidence
        finest = np.count_nonzero(shown[:, 1 : band + 1], axis=1)
        is_close = candidates["unit_llr"][np.arange(len(finest)), finest, 0] > self.close_llr
        return np.asarray(can_reach | is_close | (candidates["stands_in"] > 0))

    def admits_finally(self, pyramids: TemplatePyramids, candidates: Candidates) -> Flags:
        """Which candidates, scored on all bands, the pixels could still make a match."""
        is_close = candidates["unit_llr"][:, :BANDS, 0].max(axis=1, initial=0) > self.close_llr
        return np.asarray(
            (evidence(pyramids, candidates) > EVIDENCE_SHARE * self.evidence) | is_close | (candidates["stands_in"] > 0)
        )


def gates_for(query: Query, clutter: Clutter, trials: float) -> list[Gate]:
    """The gates to search with, one after the other, until there are as many matches as were asked for.

    A low `false_alarms` raises none of them, so that a match's significance rests on the same look-alikes.
    """
    usual = max(clutter.needed_evidence(trials, Query().false_alarms), MIN_EVIDENCE)
    asked = clutter.needed_evidence(trials, min(query.false_alarms, 1e30))
    laxest = STRICTNESSES[-1] if query.false_alarms > 1 else 1.0
    if query.min_score is not None:
        laxest = min(max(laxest, 0.97 * query.min_score / UPRIGHT_SCORE), 1.0)
    strictnesses = [*(each for each in STRICTNESSES if each > laxest + 0.05), laxest]
    if query.min_score is not None and query.max_matches is None:  # all that reach the score are wanted
        strictnesses = [laxest]
    if query.false_alarms == math.inf:  # the best few are wanted, so the evidence falls step by step
        gates = [Gate(max(LAX_SHARE * usual * each**2, MIN_EVIDENCE * each), each) for each in strictnesses]
    else:
        gates = [Gate(max(min(asked, usual), MIN_EVIDENCE * each), each) for each in strictnesses]
    return [Gate(usual * QUICK, QUICK), *gates] if query.max_matches == 1 else gates
