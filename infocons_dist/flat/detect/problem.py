"""The search of one scene for flat objects. Each scan proposes seeds, which are refined and then verified."""

import math
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.files.pixels import has_colour, split_alpha
from infocons_dist.flat.detect.cells import Cell, cells_of
from infocons_dist.flat.detect.coarse_to_fine import are_distinct, search_cell
from infocons_dist.flat.detect.decide import Decision, decide
from infocons_dist.flat.detect.frame import Frame
from infocons_dist.flat.detect.gate import Gate, gates_for
from infocons_dist.flat.detect.matches import matches_of
from infocons_dist.flat.detect.places import Places, places_of, refine_places
from infocons_dist.flat.detect.verify import Verified, verify
from infocons_dist.flat.index.limits import check_scene
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, joined
from infocons_dist.flat.scoring.evidence import evidence
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.imaging.pyramid import octaves_of
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import RunStage

# A match is beyond doubt if it reaches the significance of one of these rows, and leaves no more unexplained.
_SURE_FITS = np.array([(5.0, 0.1), (7.0, 0.4), (8.5, 1.0)])
# What it leaves must not lie in one spot, as with a twin that differs in a digit. A quick look asks for the second.
SCATTERED = 0.035, 0.2
NOISE_MISFIT, EXACT_MISFIT, EXACT = 1.6, 1.3, 0.03  # less is asked of one that leaves little but noise
LEADING_SHARE = 0.5  # of the evidence of the last match that was asked for; a better match has more than that
TASK_SIZE = 16  # candidates to verify


class Scanning(NamedTuple):
    cell: Cell
    gate: Gate


class FlatProblem:
    """One scene's search. It ends early once it has, beyond doubt, as many objects as were asked for."""

    def __init__(self, prepared: PreparedTemplates, scene: NDArray[Any], query: Query) -> None:
        self.prepared, self._query = prepared, query
        height, width = split_alpha(scene)[0].shape[:2]
        check_scene(width, height, prepared.templates, prepared.space)
        self._frame = Frame(width, height, query.region, prepared.reach)
        self._pixels = scene[self._frame.pixels]
        self.trials = prepared.trials_in(self._frame.region_area)
        self._channels = 3 if prepared.are_neutral.any() and has_colour(self._pixels) else prepared.channels
        self._lock = threading.Lock()
        self._octaves: Octaves | None = None

    def search(self, run_stage: RunStage) -> list[Match]:
        return matches_of(self.prepared, self.detect(run_stage), self._frame.origin)

    def detect(self, run_stage: RunStage) -> Decision:
        """The verdicts on all that was verified."""
        old_refined = joined([])
        decision = self._decided(verified := Verified.joined([]))
        for gate in gates_for(self._query, self.prepared.clutter, self.trials) if self._frame.region_area else ():
            old_seeds = joined([])  # what a stricter gate dropped is tried again
            for depth, banks in enumerate(self.prepared.scans[: 1 if gate.is_quick else None]):
                raised = self._raised(gate, decision)
                scanning = [Scanning(cell, raised) for cell in cells_of(banks, depth, self._frame)]
                for seeds in self._leading_first(self._unseen(old_seeds, joined(list(run_stage("scan", scanning))))):
                    refined = self._unseen(old_refined, self._refined(seeds, self._raised(gate, decision), run_stage))
                    old_seeds, old_refined = joined([old_seeds, seeds]), joined([old_refined, refined])
                    if parts := [refined[at : at + TASK_SIZE] for at in range(0, len(refined), TASK_SIZE)]:
                        verified = Verified.joined([verified, *run_stage("verify", parts)])
                        decision = self._decided(verified)
                    if self._is_beyond_doubt(decision, gate):
                        return decision
            if not gate.is_quick and len(decision.verdicts) >= (self._query.max_matches or 1):
                break
        return decision

    def _refined(self, seeds: Candidates, gate: Gate, run_stage: RunStage) -> Candidates:
        seeds = seeds.compress(gate.admits(self.prepared.pyramids, seeds, 1))
        refined = joined(list(run_stage("refine", places_of(self.prepared, seeds, gate))))
        return refined.compress(gate.admits_finally(self.prepared.pyramids, refined))

    def _raised(self, gate: Gate, decision: Decision) -> Gate:
        """Once there are `max_matches`, the gate for what could beat the last of them, up to the default one."""
        if len(decision.verdicts) != self._query.max_matches:
            return gate
        last = max(10 ** -decision.maxima.significance[decision.winners[-1]], Query().false_alarms)
        return gate._replace(evidence=max(gate.evidence, self.prepared.clutter.needed_evidence(self.trials, last)))

    def run(self, task: Scanning | Places | Candidates) -> Candidates | Verified:
        if isinstance(task, Scanning):
            return search_cell(self.prepared, self._scene(), task.cell, task.gate)
        if isinstance(task, Places):
            return refine_places(self.prepared, self._scene(), task)
        return verify(self.prepared, self._scene(), self._channels, task)

    def _unseen(self, seen: Candidates, candidates: Candidates) -> Candidates:
        """The distinct candidates, best first, without those that repeat one seen before and are hardly better."""
        both = joined([seen, candidates])
        strength = evidence(self.prepared.pyramids, both) * np.where(np.arange(len(both)) < len(seen), 1.15, 1)
        order = np.argsort(-strength, kind="stable")
        return both.take(order[are_distinct(self.prepared, both.take(order)) & (order >= len(seen))])

    def _leading_first(self, seeds: Candidates) -> Iterator[Candidates]:
        """The seeds that could be among the `max_matches` best, if that many look sure; then the rest."""
        leading = len(seeds)
        if count := self._query.max_matches:
            places = np.flatnonzero(self.prepared.footprints.suppressors(seeds) == np.arange(len(seeds)))
            if len(places) > count:
                strength = evidence(self.prepared.pyramids, seeds)
                leading = int(np.count_nonzero(strength >= LEADING_SHARE * strength[places[count - 1]]))
        return (portion for portion in (seeds[:leading], seeds[leading:]) if len(portion))

    def _decided(self, verified: Verified) -> Decision:
        return decide(self.prepared, verified, self.trials, self._query, self._frame.origin)

    def _is_beyond_doubt(self, decision: Decision, gate: Gate) -> bool:
        """Whether as many matches as were asked for stand out so far, and fit so well, that none can be better."""
        fits = decision.verified.agreements[decision.winners]
        significance = decision.maxima.significance[decision.winners]
        fits_well = (significance[:, None] > _SURE_FITS[:, 0]) & (fits["unexplained"][:, None] < _SURE_FITS[:, 1])
        are_sure = fits_well.any(axis=1) & (fits["scattered"] > SCATTERED[gate.is_quick])
        are_sure |= (fits["misfit"] < NOISE_MISFIT) & (significance > _SURE_FITS[0, 0])
        are_exact = (fits["unexplained"] < EXACT) & (fits["misfit"] < EXACT_MISFIT)  # all that a plain template can be
        are_sure |= are_exact & (significance > -math.log10(Query().false_alarms))
        return bool(np.count_nonzero(are_sure) == self._query.max_matches)

    def _scene(self) -> Octaves:
        with self._lock:
            if self._octaves is None:
                colour, alpha = split_alpha(self._pixels)
                weights = None if alpha is None or alpha.min() == alpha.max() else alpha / np.float32(alpha.max())
                self._octaves = octaves_of(colour, weights, self._channels)
            return self._octaves
