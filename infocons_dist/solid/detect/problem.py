"""The search of one scene for solids (Eq. 7) and the decision between them (Eq. 6).

Cells are searched until enough objects are certain or no cell is left. In a second look, every class is then tried on
the features of each object found.
"""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.search.decision import Verdict
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import RunStage
from infocons_dist.solid.detect.cells import Cell, search_cell
from infocons_dist.solid.detect.matches import match_of
from infocons_dist.solid.detect.ranking import RankedMaxima
from infocons_dist.solid.detect.schedule import CellSchedule
from infocons_dist.solid.geometry.camera import Rig
from infocons_dist.solid.model.space import VIEWPOINT_SLACK, RigidSpace
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.posterior import LocalMaximum, Posterior
from infocons_dist.solid.scoring.prepared_model import PreparedModel, uncentred

# Thresholds in expected false alarms, as in a Query. A search stops early only for matches that pass the STOP ones.
STOP_FALSE_ALARMS = 0.3
STOP_FALSE_ALARMS_LINES = 1e-10  # a pose that puts only some edges right is significant too
SECOND_LOOK_FALSE_ALARMS = 1000.0
PROPOSAL_FALSE_ALARMS = 1.0
CERTAIN_FALSE_ALARMS = 1e-8  # such an object's points start no further hypotheses
MAX_SECOND_LOOKS = 64
EAGER_GROWTH, GROWTH, AT_ONCE = 1.5, 4.0, 10_000  # of the batches: with max_matches, without, and for lines alone


class CellResult(NamedTuple):
    """The local maxima that one cell found, and their class."""

    class_index: int
    maxima: list[LocalMaximum]


class Proposal(NamedTuple):
    class_index: int
    matrix: Doubles
    significance: float
    place: int  # the same for rivals


class SolidProblem:
    """The search of one scene. `search` directs it, and `run` does one cell, on any worker."""

    def __init__(
        self,
        prepared_models: Sequence[PreparedModel],
        space: RigidSpace,
        log_priors: Doubles,
        views: Callable[[], list[View]],
        query: Query,
    ) -> None:
        self._prepared_models, self._space, self._log_priors, self._query = prepared_models, space, log_priors, query
        self._make_views, self._lock = views, threading.Lock()
        self._views: list[View] | None = None

    def search(self, run_stage: RunStage) -> list[Match]:
        """The scene's matches, the most significant first."""
        ranked = self._searched(run_stage)
        return [self._match(ranked, verdict) for verdict in self._verdicts(ranked, self._query)]

    def proposals(self, run_stage: RunStage) -> list[Proposal]:
        """Each likely object and then its best rival, for another test to decide between them and clutter."""
        ranked = self._searched(run_stage)
        verdicts = self._verdicts(ranked, Query(MAX_SECOND_LOOKS, PROPOSAL_FALSE_ALARMS, region=self._query.region))
        proposals = []
        for place, k in ((verdict.winner, k) for verdict in verdicts for k in verdict if k is not None):
            matrix = uncentred(ranked.maxima[k].pose, self._prepared_models[ranked.classes[k]].solid)
            proposals.append(Proposal(int(ranked.classes[k]), matrix, float(ranked.significance[k]), place))
        return proposals

    def _searched(self, run_stage: RunStage) -> RankedMaxima:
        schedule, found = CellSchedule(self._prepared_models, self._scene(), self._space.effort), list[CellResult]()
        growth = EAGER_GROWTH if self._query.max_matches else GROWTH if schedule.has_points else AT_ONCE
        explained: set[int] = set()
        for cells in schedule.batches(growth):
            found += run_stage("cells", cells)
            if self._has_enough(ranked := self._ranked(found), schedule):
                break
            certain = ranked.verdicts(Query(false_alarms=CERTAIN_FALSE_ALARMS)) if schedule.has_points else []
            if new := {int(k) for one in certain for k in ranked.maxima[one.winner].features} - explained:
                schedule.leave_out(np.array(list(new)))
                explained |= new
        maxima = self._second_look_maxima(self._ranked(found))
        found += run_stage(
            "second look", [cell for maximum in maxima for cell in schedule.second_look(maximum.features)]
        )
        return self._ranked(found)

    def run(self, cell: Cell) -> CellResult:
        """The maxima of one cell that explain at least two features."""
        prepared, views, camera = self._prepared_models[cell.class_index], self._scene(), self._space.camera
        posterior = Posterior(prepared, views, camera if isinstance(camera, Rig) else None)
        maxima = search_cell(cell, prepared, views, posterior)
        bounded = (self._within_bounds(maximum, prepared) for maximum in maxima if len(maximum.features) >= 2)
        return CellResult(cell.class_index, [maximum for maximum in bounded if maximum])

    def _within_bounds(self, maximum: LocalMaximum, prepared: PreparedModel) -> LocalMaximum | None:
        """The maximum, or an equivalent one, seen from a viewpoint that the space allows; None if there is none."""
        rotations, centre = maximum.pose[:, :3] @ prepared.symmetries, maximum.pose[:, 3]
        allowed = self._space.allows(centre @ rotations, VIEWPOINT_SLACK)
        if allowed[0] or not allowed.any():
            return maximum if allowed[0] else None
        return maximum._replace(pose=np.column_stack([rotations[allowed.argmax()], centre]))

    def _scene(self) -> list[View]:
        """The scene's views, which are prepared on first use."""
        with self._lock:
            self._views = self._views or self._make_views()
            return self._views

    def _ranked(self, found: Sequence[CellResult]) -> RankedMaxima:
        return RankedMaxima([(one.class_index, maximum) for one in found for maximum in one.maxima], self._log_priors)

    def _has_enough(self, ranked: RankedMaxima, schedule: CellSchedule) -> bool:
        """Whether `max_matches` objects are so significant that the search can stop."""
        most = self._query.max_matches
        false_alarms = min(
            self._query.false_alarms, STOP_FALSE_ALARMS_LINES if schedule.has_lines else STOP_FALSE_ALARMS
        )
        return len(self._verdicts(ranked, replace(self._query, false_alarms=false_alarms))) == most

    def _second_look_maxima(self, ranked: RankedMaxima) -> list[LocalMaximum]:
        """The maxima that get a second look: those that might become significant, or else the best one."""
        most = min((self._query.max_matches or MAX_SECOND_LOOKS) + 1, MAX_SECOND_LOOKS)
        query = replace(self._query, max_matches=most, false_alarms=SECOND_LOOK_FALSE_ALARMS)
        any_score = replace(query, min_score=None)  # a second look can raise a score
        verdicts = list(dict.fromkeys(self._verdicts(ranked, query) + self._verdicts(ranked, any_score)))[:most]
        verdicts = verdicts or self._verdicts(ranked, replace(any_score, max_matches=1, false_alarms=math.inf))
        return [ranked.maxima[verdict.winner] for verdict in verdicts]

    def _verdicts(self, ranked: RankedMaxima, query: Query) -> list[Verdict]:
        """The maxima to report. Only those with the query's score, and in its region, count towards `max_matches`."""
        significant = ranked.verdicts(Query(false_alarms=query.false_alarms))
        wanted = (verdict for verdict in significant if self._is_wanted(ranked, verdict.winner, query))
        return list(islice(wanted, query.max_matches))

    def _is_wanted(self, ranked: RankedMaxima, index: int, query: Query) -> bool:
        maximum, solid = ranked.maxima[index], self._prepared_models[ranked.classes[index]].solid
        if query.min_score is not None and maximum.score < query.min_score:
            return False
        centre = solid.radius * maximum.pose[None, :, 3]
        return not query.region or bool(query.region.contains(self._space.cameras[0].project(centre))[0])

    def _match(self, ranked: RankedMaxima, verdict: Verdict) -> Match:
        winner, rival = verdict
        prepared, significance = self._prepared_models[ranked.classes[winner]], float(ranked.significance[winner])
        best, alternatives = ranked.maxima[winner], ranked.alternatives_to(winner)
        match = match_of(prepared, self._space.cameras[0], best, alternatives, significance)
        if rival is None:
            return match
        margin = float(ranked.log_odds[winner] - ranked.log_odds[rival])
        return replace(match, runner_up=self._prepared_models[ranked.classes[rival]].solid.label, margin=margin)
