"""The search of one scene for solids (Eq. 7) and the decision between them (Eq. 6).

Rounds draw further cells until enough objects are certain or the plan is used up. A last round then lets every class
start from the features of each object found.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from infocons_dist.search.decision import Verdict
from infocons_dist.search.match import Match, Query
from infocons_dist.solid.arrays import Doubles
from infocons_dist.solid.camera import Rig
from infocons_dist.solid.cells import Cell, search_cell
from infocons_dist.solid.matches import match_of
from infocons_dist.solid.plan import Plan
from infocons_dist.solid.posterior import Maximum, Posterior
from infocons_dist.solid.space import RigidSpace
from infocons_dist.solid.standings import Standings
from infocons_dist.solid.target import Target
from infocons_dist.solid.view import View

# In false alarms, as a query's threshold is.
CERTAIN = 0.3
CERTAIN_WITH_LINES = 1e-10  # a pose that puts only some edges right is significant too
WORTH_A_LOOK = 1000.0
MOST_LOOKS = 64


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
        standings = self._standings(done)
        cells = plan.round(len(done)) if self._query.max_matches else [] if done else plan.whole()
        if cells and not self._has_enough(standings, plan):
            return [Task(cell, False) for cell in cells]
        return [Task(cell, True) for leader in self._leaders(standings) for cell in plan.around(leader.features)]

    def run(self, task: Task) -> Found:
        target, views, camera = self._targets[task.cell.model], self._scene(), self._space.camera
        posterior = Posterior(target, views, camera if isinstance(camera, Rig) else None)
        maxima = search_cell(task.cell, target, views, posterior)
        return Found(task.cell.model, [maximum for maximum in maxima if len(maximum.features) >= 2], task.is_last)

    def decide(self, done: Sequence[Sequence[Found]]) -> list[Match]:
        standings = self._standings(done)
        return [self._match(standings, verdict) for verdict in standings.verdicts(self._query)]

    def _scene(self) -> list[View]:
        with self._lock:
            self._views = self._views or self._make_views()
            return self._views

    def _standings(self, done: Sequence[Sequence[Found]]) -> Standings:
        found = [(one.model, maximum) for results in done for one in results for maximum in one.maxima]
        return Standings(found, self._log_priors)

    def _has_enough(self, standings: Standings, plan: Plan) -> bool:
        most = self._query.max_matches
        false_alarms = min(self._query.false_alarms, CERTAIN_WITH_LINES if plan.has_lines else CERTAIN)
        return len(standings.verdicts(Query(most, false_alarms))) == most

    def _leaders(self, standings: Standings) -> list[Maximum]:
        """The best, and those that a closer look might raise into the answer."""
        most = min((self._query.max_matches or MOST_LOOKS) + 1, MOST_LOOKS)
        verdicts = standings.verdicts(Query(most, WORTH_A_LOOK)) or standings.verdicts(Query(1, math.inf))
        return [standings.maxima[verdict.winner] for verdict in verdicts]

    def _match(self, standings: Standings, verdict: Verdict) -> Match:
        winner, rival = verdict
        target, significance = self._targets[standings.models[winner]], float(standings.significance[winner])
        best, rivals = standings.maxima[winner], standings.rivals_of(winner)
        match = match_of(target, self._space.cameras[0], best, rivals, significance)
        if rival is None:
            return match
        margin = float(standings.log_odds[winner] - standings.log_odds[rival])
        return replace(match, runner_up=self._targets[standings.models[rival]].solid.label, margin=margin)
