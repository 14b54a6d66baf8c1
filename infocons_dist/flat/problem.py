"""The search of one scene for flat objects: cells and polish for each scan, then the final poses."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.flat.candidates import Candidates, joined
from infocons_dist.flat.catalogue import Catalogue
from infocons_dist.flat.cells import Cell, cells_of
from infocons_dist.flat.estimate import Estimates, estimate
from infocons_dist.flat.evidence import evidence, log_ratio, terms
from infocons_dist.flat.halving import best_of, polish, search_cell
from infocons_dist.flat.kernels.patch import Octaves
from infocons_dist.flat.limits import check_scene
from infocons_dist.flat.matches import matches_of
from infocons_dist.flat.pixels import split_alpha
from infocons_dist.flat.pyramid import octaves_of
from infocons_dist.search.decision import Maxima, Verdict, judge
from infocons_dist.search.match import Match, Query

POLISHED = (8, 30)  # candidates of each scan, beside those asked for and the promising
BEYOND_DOUBT = 14.0  # evidence that a partial or displaced fit does not reach
RESTARTS = 6  # of the second scan's best
TASK_SIZE = 16

Done = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Polish:
    seeds: Candidates
    leads: NDArray[np.bool_]
    restarts: int


@dataclass(frozen=True)
class Estimate:
    candidates: Candidates


class Judgement(NamedTuple):
    maxima: Maxima
    verdicts: list[Verdict]
    winners: Candidates


class FlatProblem:
    """The close scan is left out when the quick one has found, beyond doubt, as many objects as were asked for."""

    def __init__(self, catalogue: Catalogue, scene: NDArray[Any], query: Query) -> None:
        self.catalogue, self._query = catalogue, query
        self._colour, alpha = split_alpha(scene)
        height, width = self._colour.shape[:2]
        check_scene(width, height, catalogue.templates, catalogue.space)
        self.trials = height * width * sum(bank.trials for bank in catalogue.scans[0])
        self._weights = None if alpha is None or alpha.min() == alpha.max() else alpha / np.float32(alpha.max())
        self._lock = threading.Lock()
        self._octaves: Octaves | None = None

    def next_round(self, done: Done) -> Sequence[Cell | Polish | Estimate]:
        if not done:
            return self._cells(0)
        if isinstance(done[-1][0], Estimates):
            return []
        if len(done) % 2:
            return self._polishing(done)
        winners = self.judged(done).winners
        sure = np.count_nonzero(evidence(self.catalogue.ladders, winners) >= BEYOND_DOUBT)
        cells = [] if sure == self._query.max_matches else self._cells(len(done) // 2)
        return cells or [Estimate(winners[at : at + TASK_SIZE]) for at in range(0, len(winners), TASK_SIZE)]

    def run(self, task: Cell | Polish | Estimate) -> Candidates | Estimates:
        if isinstance(task, Polish):
            return polish(self.catalogue, self._scene(), task.seeds, task.leads, task.restarts)
        if isinstance(task, Estimate):
            return estimate(self.catalogue, self._scene(), task.candidates)
        return search_cell(self.catalogue, self._scene(), task)

    def decide(self, done: Done) -> list[Match]:
        if not (done and isinstance(done[-1][0], Estimates)):
            return []
        maxima, verdicts, _ = self.judged(done)
        return matches_of(
            self.catalogue, maxima, verdicts, Estimates(*map(np.concatenate, zip(*done[-1], strict=True)))
        )

    def _cells(self, depth: int) -> list[Cell]:
        scans = self.catalogue.scans
        return cells_of(scans[depth], depth, *self._colour.shape[:2]) if depth < len(scans) else []

    def _polishing(self, done: Done) -> list[Polish]:
        """At least one task, so that the rounds keep their order."""
        quota = POLISHED[len(done) // 2] + min(self._query.max_matches or 4, 100)
        seeds = best_of(self.catalogue, joined(list(done[-1])), quota)
        leads = self.catalogue.footprints.claims(seeds) == np.arange(len(seeds))
        return [
            Polish(seeds[at : at + TASK_SIZE], leads[at : at + TASK_SIZE], RESTARTS if at == 0 and len(done) > 2 else 0)
            for at in range(0, len(seeds) or 1, TASK_SIZE)
        ]

    def judged(self, done: Done) -> Judgement:
        catalogue, candidates = self.catalogue, joined([part for polished in done[1::2] for part in polished])
        log_odds = log_ratio(catalogue.ladders, candidates) + catalogue.log_priors[candidates["model"]]
        significance = catalogue.clutter.significance(
            terms(catalogue.ladders, candidates), candidates["model"], self.trials
        )
        maxima = Maxima(candidates["model"], log_odds, significance)
        verdicts = judge(
            maxima, lambda order: catalogue.footprints.claims(candidates.take(order), significance[order]), self._query
        )
        return Judgement(maxima, verdicts, candidates.take([verdict.winner for verdict in verdicts]))

    def _scene(self) -> Octaves:
        with self._lock:
            if self._octaves is None:
                self._octaves = octaves_of(self._colour, self._weights, self.catalogue.channels)
            return self._octaves
