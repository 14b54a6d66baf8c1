"""The search of one scene for flat objects, in three rounds: cells, polish, estimate."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.flat.catalogue import Catalogue
from infocons_dist.flat.cells import Cell, cells_of
from infocons_dist.flat.estimate import Estimates, estimate
from infocons_dist.flat.evidence import log_ratio, significance
from infocons_dist.flat.geometry import affines_of, frozen
from infocons_dist.flat.halving import best_of, joined, polish, search_cell, with_lookalikes
from infocons_dist.flat.kernels.patch import Octaves
from infocons_dist.flat.ladder import Candidates
from infocons_dist.flat.pixels import split_alpha
from infocons_dist.flat.pose import centre_of, pose_of, pose_slopes
from infocons_dist.flat.pyramid import octaves_of
from infocons_dist.search.decision import Maxima, judge
from infocons_dist.search.match import Match, Query


@dataclass(frozen=True)
class Polish:
    candidates: Candidates


@dataclass(frozen=True)
class Estimate:
    candidates: Candidates


class FlatProblem:
    def __init__(self, catalogue: Catalogue, scene: NDArray[Any], query: Query) -> None:
        self._catalogue, self._query = catalogue, query
        self._colour, alpha = split_alpha(scene)
        self._weights = None if alpha is None or alpha.min() == alpha.max() else alpha / np.float32(alpha.max())
        self._lock = threading.Lock()
        self._octaves: Octaves | None = None

    def next_round(self, done: Sequence[Sequence[Any]]) -> Sequence[Cell | Polish | Estimate]:
        if not done:
            return cells_of(self._catalogue.banks, *self._colour.shape[:2])
        if len(done) == 1:
            quota = 12 + 2 * (self._query.max_matches or 4)
            best = with_lookalikes(self._catalogue, best_of(self._catalogue, joined(list(done[0])), quota))
            return [Polish(best[at : at + 64]) for at in range(0, len(best), 64)]
        if len(done) == 2:
            candidates, _, verdicts = self._judged(done)
            winners = candidates.take([verdict.winner for verdict in verdicts])
            return [Estimate(winners[at : at + 16]) for at in range(0, len(winners), 16)]
        return []

    def run(self, task: Cell | Polish | Estimate) -> Candidates | Estimates:
        if isinstance(task, Polish):
            return polish(self._catalogue, self._scene(), task.candidates)
        if isinstance(task, Estimate):
            return estimate(self._catalogue, self._scene(), task.candidates)
        return search_cell(self._catalogue, self._scene(), task)

    def decide(self, done: Sequence[Sequence[Any]]) -> list[Match]:
        if len(done) < 3:
            return []
        catalogue = self._catalogue
        candidates, maxima, verdicts = self._judged(done)
        poses, scores, covariances = (np.concatenate(column) for column in zip(*done[2], strict=True))
        affines = affines_of(poses)
        models = candidates["model"][[verdict.winner for verdict in verdicts]].tolist()
        slopes = np.zeros((len(poses), 6, 6))
        linears = affines[..., :2]
        offsets = np.array(
            [centre_of(catalogue.templates[m].mask.shape) - catalogue.appearances[m].centre for m in models]
        )
        slopes[:, :2, :2] = linears
        slopes[:, :2, 2:] = np.einsum("nij,nk->nijk", linears, offsets).reshape(-1, 2, 4)
        slopes[:, 2:, 2:] = pose_slopes(linears) @ np.einsum("nij,kl->nikjl", linears, np.eye(2)).reshape(-1, 4, 4)
        covariances = slopes @ covariances @ slopes.transpose(0, 2, 1)
        matches = []
        for k, (model, (winner, rival)) in enumerate(zip(models, verdicts, strict=True)):
            template, matrix = catalogue.templates[model], affines[k].copy()
            matrix[:, 2] -= matrix[:, :2] @ catalogue.appearances[model].centre
            matches.append(
                Match(
                    template.label,
                    float(np.clip(scores[k], -1, 1)),
                    float(maxima.significance[winner]),
                    matrix,
                    pose_of(matrix, template.mask.shape),
                    covariances[k],
                    catalogue.footprints.box(model, affines[k]),
                    None if rival is None else catalogue.templates[maxima.classes[rival]].label,
                    None if rival is None else float(maxima.log_odds[winner] - maxima.log_odds[rival]),
                )
            )
        return matches

    def _judged(self, done: Sequence[Sequence[Any]]) -> Any:
        catalogue, candidates = self._catalogue, joined(list(done[1]))
        height, width = self._colour.shape[:2]
        trials = sum(len(bank.models) * (height * width / bank.levels**2).sum() for bank in catalogue.banks)
        log_odds = log_ratio(catalogue.ladders, candidates) + catalogue.log_priors[candidates["model"]]
        maxima = Maxima(candidates["model"], log_odds, significance(catalogue.ladders, candidates, trials))
        return (
            candidates,
            maxima,
            judge(maxima, lambda order: catalogue.footprints.claims(candidates.take(order)), self._query),
        )

    def _scene(self) -> Octaves:
        with self._lock:
            if self._octaves is None:
                self._octaves = frozen(octaves_of(self._colour, self._weights, self._catalogue.channels))
            return self._octaves
