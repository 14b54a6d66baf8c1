"""The search of one scene for solids (Eq. 7) and the decision between them (Eq. 6).

Rounds draw further cells until enough objects are certain or the plan is used up. A last round then lets every class
start from the features of each object found.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from infocons_dist.search.decision import Maxima, Verdict, judge
from infocons_dist.search.match import Match, Query
from infocons_dist.solid.arrays import Doubles, Indices
from infocons_dist.solid.camera import Rig
from infocons_dist.solid.cells import Cell, search_cell
from infocons_dist.solid.matches import match_of
from infocons_dist.solid.plan import Plan
from infocons_dist.solid.posterior import Maximum, Posterior
from infocons_dist.solid.space import RigidSpace
from infocons_dist.solid.target import Target
from infocons_dist.solid.view import View

CERTAIN = 0.3  # false alarms
CERTAIN_WITH_LINES = 1e-10  # a pose that puts only some edges right is significant too
WORTH_A_LOOK = 1000.0
MOST_LOOKS = 64
SHARED = 0.3  # of a maximum's gain; if better ones explain more of it, it is not another object


class Task(NamedTuple):
    cell: Cell
    is_last: bool


class Found(NamedTuple):
    model: int
    maxima: list[Maximum]
    is_last: bool


class SolidProblem:
    def __init__(
        self,
        targets: Sequence[Target],
        space: RigidSpace,
        log_priors: Doubles,
        views: Callable[[], list[View]],
        query: Query,
    ) -> None:
        self._targets, self._space, self._log_priors, self._query = targets, space, log_priors, query
        self._make_views, self._lock = views, threading.Lock()
        self._views: list[View] | None = None
        self._plan: Plan | None = None

    def next_round(self, done: Sequence[Sequence[Found]]) -> list[Task]:
        if done and done[-1][0].is_last:
            return []
        self._plan = plan = self._plan or Plan(self._targets, self._scene(), self._space.effort)
        most = self._query.max_matches
        cells = plan.round(len(done)) if most else [] if done else plan.whole()
        if cells and not (done and self._has_enough(done, plan)):
            return [Task(cell, False) for cell in cells]
        wide = Query(min(most + 1, MOST_LOOKS) if most else MOST_LOOKS, math.inf)
        judged = self._judged(done, wide)
        winners = [verdict.winner for verdict in judged.verdicts]
        leaders = winners[:1] + [k for k in winners[1:] if judged.significance[k] > -math.log10(WORTH_A_LOOK)]
        return [Task(cell, True) for k in leaders for cell in plan.around(judged.maxima[k].features)]

    def run(self, task: Task) -> Found:
        target, views, camera = self._targets[task.cell.model], self._scene(), self._space.camera
        posterior = Posterior(target, views, camera if isinstance(camera, Rig) else None)
        maxima = search_cell(task.cell, target, views, posterior)
        return Found(task.cell.model, [maximum for maximum in maxima if len(maximum.features) >= 2], task.is_last)

    def decide(self, done: Sequence[Sequence[Found]]) -> list[Match]:
        judged = self._judged(done, self._query)
        return [self._match(judged, verdict) for verdict in judged.verdicts]

    def _has_enough(self, done: Sequence[Sequence[Found]], plan: Plan) -> bool:
        false_alarms = min(self._query.false_alarms, CERTAIN_WITH_LINES if plan.has_lines else CERTAIN)
        return (
            len(self._judged(done, replace(self._query, false_alarms=false_alarms)).verdicts) == self._query.max_matches
        )

    def _scene(self) -> list[View]:
        with self._lock:
            self._views = self._views or self._make_views()
            return self._views

    def _judged(self, done: Sequence[Sequence[Found]], query: Query) -> "_Judged":
        found = [one for results in done for one in results]
        return _Judged(
            [m for one in found for m in one.maxima],
            [one.model for one in found for _ in one.maxima],
            self._log_priors,
            query,
        )

    def _match(self, judged: "_Judged", verdict: Verdict) -> Match:
        winner, rival = verdict
        model = judged.models[winner]
        same = np.flatnonzero((judged.holders == winner) & (judged.models == model))
        rivals, significance = [judged.maxima[k] for k in same], float(judged.significance[winner])
        match = match_of(self._targets[model], self._space.cameras[0], judged.maxima[winner], rivals, significance)
        if rival is None:
            return match
        margin = float(judged.log_odds[winner] - judged.log_odds[rival])
        return replace(match, runner_up=self._targets[judged.models[rival]].solid.label, margin=margin)


class _Judged:
    """The maxima so far. One holds another's place if it explains the same features better."""

    def __init__(self, maxima: list[Maximum], models: list[int], log_priors: Doubles, query: Query) -> None:
        self.maxima, self.models = maxima, np.array(models, np.int64)
        self.log_odds = np.array([maximum.log_posterior for maximum in maxima]) + log_priors[self.models]
        # Chance has a try with every class, whatever the priors say.
        self.significance = (np.array([m.log_factor for m in maxima]) - math.log(len(log_priors))) / math.log(10)
        self.holders = np.arange(len(maxima))
        self.verdicts = judge(Maxima(self.models, self.log_odds, self.significance), self._claims, query)

    def _claims(self, order: Indices) -> Indices:
        owners = np.full(max((maximum.features[-1] + 1 for maximum in self.maxima), default=0), -1)
        holders = np.arange(len(order))
        for place, k in enumerate(order.tolist()):
            features, gains = self.maxima[k].features, self.maxima[k].gains
            taken = owners[features] >= 0
            if gains @ taken > SHARED * gains.sum():
                holders[place] = np.bincount(owners[features[taken]], gains[taken]).argmax()
            else:
                owners[features[~taken]] = place
        self.holders[order] = order[holders]
        return holders
