"""The search of one scene for flat objects: each scan and its refinement, then the final poses."""

import threading
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.files.pixels import split_alpha
from infocons_dist.flat.detect.cells import Cell, cells_of
from infocons_dist.flat.detect.coarse_to_fine import best_of, refine_seeds, search_cell
from infocons_dist.flat.detect.final_pose import Estimates, estimate
from infocons_dist.flat.detect.matches import matches_of
from infocons_dist.flat.index.limits import check_scene
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, joined
from infocons_dist.flat.scoring.evidence import evidence, log_ratio, terms
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.imaging.pyramid import octaves_of
from infocons_dist.search.decision import Maxima, Verdict, judge
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import RunStage

REFINED = (8, 30)  # candidates of each scan, beside those asked for and the promising
BEYOND_DOUBT = 14.0  # evidence that a partial or displaced fit does not reach
RESTARTS = 6  # of the second scan's best
TASK_SIZE = 16


@dataclass(frozen=True)
class Refinement:
    seeds: Candidates
    is_best: NDArray[np.bool_]
    restarts: int


@dataclass(frozen=True)
class Estimate:
    candidates: Candidates


class Judgement(NamedTuple):
    maxima: Maxima
    verdicts: list[Verdict]
    winners: Candidates


class FlatProblem:
    """One scene's search. The fine scan is skipped if the quick one finds, beyond doubt, all that was asked for."""

    def __init__(self, prepared: PreparedTemplates, scene: NDArray[Any], query: Query) -> None:
        self.prepared, self._query = prepared, query
        self._colour, alpha = split_alpha(scene)
        height, width = self._colour.shape[:2]
        check_scene(width, height, prepared.templates, prepared.space)
        self.trials = height * width * sum(bank.trials for bank in prepared.scans[0])
        self._weights = None if alpha is None or alpha.min() == alpha.max() else alpha / np.float32(alpha.max())
        self._lock = threading.Lock()
        self._octaves: Octaves | None = None

    def search(self, run_stage: RunStage) -> list[Match]:
        maxima, verdicts, winners = self.detect(run_stage)
        tasks = [Estimate(winners[at : at + TASK_SIZE]) for at in range(0, len(winners), TASK_SIZE)]
        if not tasks:
            return []
        estimates = Estimates(*map(np.concatenate, zip(*run_stage("final poses", tasks), strict=True)))
        return matches_of(self.prepared, maxima, verdicts, estimates)

    def detect(self, run_stage: RunStage) -> Judgement:
        """The objects to report, before their final poses."""
        refined = joined([])
        for depth, banks in enumerate(self.prepared.scans):
            if cells := cells_of(banks, depth, *self._colour.shape[:2]):
                proposed = joined(list(run_stage("scan", cells)))
                refined = joined([refined, *run_stage("refine", self._refinements(proposed, depth))])
            judgement = self._judged(refined)
            sure = np.count_nonzero(evidence(self.prepared.pyramids, judgement.winners) >= BEYOND_DOUBT)
            if sure == self._query.max_matches:
                break
        return judgement

    def run(self, task: Cell | Refinement | Estimate) -> Candidates | Estimates:
        if isinstance(task, Refinement):
            return refine_seeds(self.prepared, self._scene(), task.seeds, task.is_best, task.restarts)
        if isinstance(task, Estimate):
            return estimate(self.prepared, self._scene(), task.candidates)
        return search_cell(self.prepared, self._scene(), task)

    def _refinements(self, proposed: Candidates, depth: int) -> list[Refinement]:
        seeds = best_of(self.prepared, proposed, REFINED[depth] + min(self._query.max_matches or 4, 100))
        is_best = self.prepared.footprints.suppressors(seeds) == np.arange(len(seeds))
        return [
            Refinement(seeds[at : at + TASK_SIZE], is_best[at : at + TASK_SIZE], RESTARTS if at == 0 and depth else 0)
            for at in range(0, len(seeds), TASK_SIZE)
        ]

    def _judged(self, candidates: Candidates) -> Judgement:
        prepared = self.prepared
        log_odds = log_ratio(prepared.pyramids, candidates) + prepared.log_priors[candidates["model"]]
        significance = prepared.clutter.significance(
            terms(prepared.pyramids, candidates), candidates["model"], self.trials
        )
        maxima = Maxima(candidates["model"], log_odds, significance)
        verdicts = judge(
            maxima,
            lambda order: prepared.footprints.suppressors(candidates.take(order), significance[order]),
            self._query,
        )
        return Judgement(maxima, verdicts, candidates.take([verdict.winner for verdict in verdicts]))

    def _scene(self) -> Octaves:
        with self._lock:
            if self._octaves is None:
                self._octaves = octaves_of(self._colour, self._weights, self.prepared.channels)
            return self._octaves
