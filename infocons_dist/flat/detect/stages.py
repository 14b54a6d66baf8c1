"""The order of a flat search's stages, and when it may stop. This runs on the driver."""

import math
from collections.abc import Iterator

import numpy as np

from infocons_dist.arrays import grouped
from infocons_dist.flat.detect.coarse_to_fine import are_distinct
from infocons_dist.flat.detect.decide import Decision, decide
from infocons_dist.flat.detect.gate import Gate, gates_for
from infocons_dist.flat.detect.places import places_of
from infocons_dist.flat.detect.tasks import UPRIGHT, SceneWork, Task
from infocons_dist.flat.detect.uncover import Uncovering, uncoverings_of
from infocons_dist.flat.detect.verify import Verified
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, joined
from infocons_dist.flat.scoring.evidence import evidence
from infocons_dist.flat.scoring.fit_test import MAX_UNEXPLAINED
from infocons_dist.search.match import Query
from infocons_dist.search.problem import RunStage

# A match is beyond doubt if it reaches the significance of one of these rows, and leaves no more unexplained.
_SURE_FITS = np.array([(5.0, 0.1), (7.0, 0.4), (8.5, 1.0)])
# What it leaves must not lie in one spot, as with a twin that differs in a digit. A quick look asks for the second.
SCATTERED = 0.035, 0.2
NOISE_MISFIT, EXACT_MISFIT, EXACT = 1.6, 1.3, 0.03  # less is asked of one that leaves little but noise
LEADING_SHARE = 0.5  # of the evidence of the last match that was asked for; a better match has more than that
RIVAL_SHARE, UNMOVED = 0.8, 4.0  # the same once that match is verified, and the significance that it needs for that
TASK_SAMPLES = 200_000  # that one task verifies
TASK_SIZES = 8, 128  # its fewest and most candidates


class Stages:
    """One search in progress. It ends early once it has, beyond doubt, as many objects as were asked for."""

    def __init__(self, prepared: PreparedTemplates, work: SceneWork, query: Query, run_stage: RunStage) -> None:
        self._prepared, self._work, self._query, self._run_stage = prepared, work, query, run_stage
        self._area = work.sections.region_area
        self._trials = prepared.trials_in(self._area)
        self._followed = self._unverified = self._uncovered = joined([])
        self._verified = Verified.joined([])
        self._decision: Decision | None = None

    def run(self) -> Decision:
        """The verdicts on all that was verified."""
        for gate in gates_for(self._query, self._prepared.clutter, self._trials) if self._area else ():
            for candidates in self._proposed(gate):
                if len(new := self._unseen(self._followed, candidates)):
                    self._followed, self._unverified = joined([self._followed, new]), joined([self._unverified, new])
                    self._decision = None
                if self._query.max_matches and len(self._followed) and self._is_beyond_doubt(gate):
                    return self._decided()
            if not gate.is_quick and len(self._decided().verdicts) >= (self._query.max_matches or 1):
                break
        return self._decided()

    def _proposed(self, gate: Gate) -> Iterator[Candidates]:
        """The candidates that pass a gate, scored on all bands, in batches from the cheapest to find to the dearest."""
        depths = [UPRIGHT, *range(1 if gate.is_quick else len(self._prepared.scans))]
        seen = joined([])  # what a stricter gate dropped is tried again
        # A search that cannot end early needs only one pass over the scene.
        for together in [[depth] for depth in depths] if self._query.max_matches else [depths]:
            tasks = self._work.proposing(together, self._raised(gate))
            found = list(zip((task.work[0] for task in tasks), self._run_stage("scan", tasks), strict=True))
            if UPRIGHT in together:
                yield joined([each for depth, each in found if depth == UPRIGHT])
            scanned = joined([each for depth, each in found if depth != UPRIGHT])
            for seeds in self._leading_first(self._unseen(seen, scanned)) if len(scanned) else ():
                seen = joined([seen, seeds])
                yield self._refined(seeds, self._raised(gate))
        while not gate.is_quick and (uncoverings := self._uncoverings(gate)):
            yield joined(list(self._run_stage("uncover", uncoverings)))

    def _uncoverings(self, gate: Gate) -> list[Uncovering]:
        """The searches under the matches that have had none, unless there are as many matches as were asked for."""
        decision = self._decided()
        winners = decision.winners[decision.maxima.significance[decision.winners] > -math.log10(Query().false_alarms)]
        if not len(winners) or len(winners) == self._query.max_matches:
            return []
        # One that is covered itself has a true pose only once it has been fitted without that part.
        found, fits = decision.verified.candidates.take(winners), decision.verified.agreements["unexplained"][winners]
        matches = found.compress((fits < MAX_UNEXPLAINED) | (found["ignored"] > 0))
        new = self._unseen(self._uncovered, matches)
        self._uncovered = joined([self._uncovered, new])
        return uncoverings_of(self._prepared, new, matches, gate)

    def _refined(self, seeds: Candidates, gate: Gate) -> Candidates:
        seeds = seeds.compress(gate.admits(self._prepared.pyramids, seeds, 1))
        tasks = [Task(*each) for each in places_of(self._prepared, seeds, gate, self._work.sections)]
        refined = joined(list(self._run_stage("refine", tasks)))
        return refined.compress(gate.admits_finally(self._prepared.pyramids, refined))

    def _verify(self, candidates: Candidates) -> None:
        pyramids, homes = self._prepared.pyramids, self._work.sections.numbers_at(candidates["pose"][:, :2])
        samples = pyramids.levels["samples"][pyramids.unfiltered_levels(candidates)].mean()
        size = self._work.sections.task_size(len(candidates), int(np.clip(TASK_SAMPLES / samples, *TASK_SIZES)))
        tasks = [
            Task(home, candidates.take(rows))
            for home, own in grouped(homes, np.arange(len(candidates)))
            for rows in np.array_split(own, math.ceil(len(own) / size))
        ]
        self._verified = Verified.joined([self._verified, *self._run_stage("verify", tasks)])

    def _decided(self) -> Decision:
        """The verdicts on all that has been followed. It is verified only now, so that few stages wait for that."""
        if len(self._unverified):
            self._verify(self._unverified)
            self._unverified = joined([])
        self._decision = self._decision or decide(self._prepared, self._verified, self._query, self._area)
        return self._decision

    def _raised(self, gate: Gate) -> Gate:
        """Once there are `max_matches`, the gate for what could beat the last of them.

        It passes the default gate only if the last is so sure that look-alikes, which go unseen then, cannot matter.
        """
        if not self._query.max_matches or len(self._followed) < self._query.max_matches:
            return gate
        if len((decision := self._decided()).verdicts) < self._query.max_matches:
            return gate
        last = decision.winners[-1]
        significance = decision.maxima.significance[last]
        needed = self._prepared.clutter.needed_evidence(self._trials, max(10**-significance, Query().false_alarms))
        if significance > UNMOVED:
            needed = max(needed, RIVAL_SHARE * decision.verified.terms[last].sum())
        return gate._replace(evidence=max(gate.evidence, needed))

    def _unseen(self, seen: Candidates, candidates: Candidates) -> Candidates:
        """The distinct candidates, best first, without those that repeat one seen before and are hardly better."""
        both = joined([seen, candidates])
        strength = evidence(self._prepared.pyramids, both) * np.where(np.arange(len(both)) < len(seen), 1.15, 1)
        order = np.argsort(-strength, kind="stable")
        return both.take(order[are_distinct(self._prepared, both.take(order)) & (order >= len(seen))])

    def _leading_first(self, seeds: Candidates) -> Iterator[Candidates]:
        """The seeds that could be among the `max_matches` best, if that many look sure; then the rest."""
        leading = len(seeds)
        if count := self._query.max_matches:
            places = np.flatnonzero(self._prepared.footprints.suppressors(seeds) == np.arange(len(seeds)))
            if len(places) > count:
                strength = evidence(self._prepared.pyramids, seeds)
                leading = int(np.count_nonzero(strength >= LEADING_SHARE * strength[places[count - 1]]))
        return (portion for portion in (seeds[:leading], seeds[leading:]) if len(portion))

    def _is_beyond_doubt(self, gate: Gate) -> bool:
        """Whether as many matches as were asked for stand out so far, and fit so well, that none can be better."""
        decision = self._decided()
        fits = decision.verified.agreements[decision.winners]
        significance = decision.maxima.significance[decision.winners]
        fits_well = (significance[:, None] > _SURE_FITS[:, 0]) & (fits["unexplained"][:, None] < _SURE_FITS[:, 1])
        are_sure = fits_well.any(axis=1) & (fits["scattered"] > SCATTERED[gate.is_quick])
        are_sure |= (fits["misfit"] < NOISE_MISFIT) & (significance > _SURE_FITS[0, 0])
        are_exact = (fits["unexplained"] < EXACT) & (fits["misfit"] < EXACT_MISFIT)  # all that a plain template can be
        are_sure |= are_exact & (significance > -math.log10(Query().false_alarms))
        return bool(np.count_nonzero(are_sure) == self._query.max_matches)
