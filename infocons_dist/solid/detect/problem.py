"""The search of one scene for solids (Eq. 7) and the decision between them (Eq. 6).

Cells are searched until enough objects are certain or none is left. A second look then lets every class
start from the features of each object found.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from infocons_dist.arrays import Doubles
from infocons_dist.search.decision import Verdict
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import RunStage
from infocons_dist.solid.detect.cells import Cell, search_cell
from infocons_dist.solid.detect.matches import match_of
from infocons_dist.solid.detect.ranking import Standings
from infocons_dist.solid.detect.schedule import Plan
from infocons_dist.solid.geometry.camera import Rig
from infocons_dist.solid.model.space import RigidSpace
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.posterior import Maximum, Posterior
from infocons_dist.solid.scoring.prepared_model import Target

# In false alarms, as a query's threshold is.
CERTAIN = 0.3
CERTAIN_WITH_LINES = 1e-10  # a pose that puts only some edges right is significant too
WORTH_A_LOOK = 1000.0
MAX_LOOKS = 64


class Found(NamedTuple):
    model: int
    maxima: list[Maximum]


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

    def search(self, run_stage: RunStage) -> list[Match]:
        plan, found = Plan(self._targets, self._scene(), self._space.effort), list[Found]()
        for cells in plan.portions() if self._query.max_matches else [plan.whole()]:
            found += run_stage("cells", cells)
            if self._has_enough(self._standings(found), plan):
                break
        leaders = self._leaders(self._standings(found))
        found += run_stage("second look", [cell for leader in leaders for cell in plan.around(leader.features)])
        standings = self._standings(found)
        return [self._match(standings, verdict) for verdict in standings.verdicts(self._query)]

    def run(self, cell: Cell) -> Found:
        target, views, camera = self._targets[cell.model], self._scene(), self._space.camera
        posterior = Posterior(target, views, camera if isinstance(camera, Rig) else None)
        maxima = search_cell(cell, target, views, posterior)
        return Found(cell.model, [maximum for maximum in maxima if len(maximum.features) >= 2])

    def _scene(self) -> list[View]:
        with self._lock:
            self._views = self._views or self._make_views()
            return self._views

    def _standings(self, found: Sequence[Found]) -> Standings:
        return Standings([(one.model, maximum) for one in found for maximum in one.maxima], self._log_priors)

    def _has_enough(self, standings: Standings, plan: Plan) -> bool:
        most = self._query.max_matches
        false_alarms = min(self._query.false_alarms, CERTAIN_WITH_LINES if plan.has_lines else CERTAIN)
        return len(standings.verdicts(Query(most, false_alarms))) == most

    def _leaders(self, standings: Standings) -> list[Maximum]:
        """The best, and those that a closer look might raise into the answer."""
        most = min((self._query.max_matches or MAX_LOOKS) + 1, MAX_LOOKS)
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
