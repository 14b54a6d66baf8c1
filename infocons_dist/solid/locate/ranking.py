"""Which finalists are objects, how significant each is, and its Match."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.search.decision import Maxima, Verdict, judge
from infocons_dist.search.match import Match, Query
from infocons_dist.solid.appearance.prepared import Appearance
from infocons_dist.solid.detect.matches import match_at
from infocons_dist.solid.locate.competition import Finalist, compete
from infocons_dist.solid.locate.fusion import fused, of_solid, offset_of, prior_penalties
from infocons_dist.solid.locate.polish import Estimate
from infocons_dist.solid.locate.scene_search import SceneSearch, Target
from infocons_dist.solid.model.space import VIEWPOINT_SLACK, RigidSpace
from infocons_dist.solid.model.surface_symmetry import STEPS
from infocons_dist.solid.pose import skew_matrix
from infocons_dist.solid.scoring.prepared_model import centred

OBJECT_FALSE_ALARMS = 0.1  # a finalist so significant owns its pixels, whatever the query


class Ranking:
    """`levels` has the clutter level of each target that was scanned."""

    def __init__(
        self, finalists: Sequence[Finalist], search: SceneSearch, log_priors: Doubles, levels: Mapping[Target, float]
    ) -> None:
        self._finalists, self._search = finalists, search
        models = np.array([finalist.model for finalist in finalists], np.int64)
        targets = [Target(one.model, one.sightings[0].frame) for one in finalists]
        by_target = {
            one: search.fitted(one).in_clutter(levels.get(one, -math.inf), search.places_in_view(one.model))
            for one in set(targets)
        }
        fits = [by_target[one] for one in targets]
        places = {model: search.places_for(model) for model in set(models.tolist())}
        penalties = [prior_penalties(one.pose[None], search.meshes[one.model], search.space)[0] for one in finalists]
        odds = np.array([one.score for one in finalists]) - penalties + log_priors[models]
        floors = [fit.score_for(OBJECT_FALSE_ALARMS, places[k]) for fit, k in zip(fits, models.tolist(), strict=True)]
        suppressed_by, self._scores = compete(finalists, np.lexsort((models, -odds)), np.array(floors))
        rows = zip(fits, self._scores - penalties, models.tolist(), strict=True)
        significance = np.array([fit.significance(score, places[k]) for fit, score, k in rows])
        self._maxima = Maxima(models, odds, significance)
        verdicts = judge(self._maxima, lambda _: suppressed_by, Query(false_alarms=math.inf))
        self._verdicts = [verdict for verdict in verdicts if np.isfinite(significance[verdict.winner])]

    def objects(self, false_alarms: float, min_score: float | None = None) -> list[int]:
        """The finalists that no other suppresses, and that pass these thresholds."""
        return [verdict.winner for verdict in self._passing(Query(None, false_alarms, min_score))]

    def count_wanted(self, query: Query, false_alarms: float) -> int:
        """How many finalists pass the query, and also this rate of false alarms."""
        passing = self._passing(replace(query, false_alarms=min(query.false_alarms, false_alarms)))
        finalists = (self._finalists[verdict.winner] for verdict in passing)
        meshes = self._search.meshes
        return sum(self._holds(meshes[one.model], of_solid(one.pose, meshes[one.model])) for one in finalists)

    def candidates_for(self, query: Query) -> list[Verdict]:
        """The finalists to polish. Only then is it certain which lie in a region."""
        return self._passing(query)[: None if query.region else query.max_matches]

    def is_in_region(self, match: Match) -> bool:
        return self._holds(next(one for one in self._search.meshes if one.solid.label == match.label), match.matrix)

    def match(self, verdict: Verdict, estimates: Sequence[Estimate]) -> Match:
        """The Match for a verdict, from the polished pose of each of the winner's sightings."""
        (winner, rival), search = verdict, self._search
        finalist = self._finalists[winner]
        mesh, sightings = search.meshes[finalist.model], finalist.sightings
        motions = [(one.camera, search.from_first(Target(finalist.model, one.frame))) for one in sightings]
        pose, covariance = fused(estimates, motions, mesh, search.space)
        about_centre = np.eye(6)
        about_centre[:3, 3:] = -skew_matrix(pose[:, :3] @ offset_of(mesh))
        about_centre[:3] *= mesh.surface.radius / mesh.solid.radius
        pose = centred(_representative(of_solid(pose, mesh), mesh, search.space), mesh.solid)
        match = match_at(mesh.solid, search.space.cameras[0], pose, about_centre @ covariance @ about_centre.T)
        return replace(
            match,
            score=float(self._scores[winner]),
            significance=float(self._maxima.significance[winner]),
            runner_up=None if rival is None else search.meshes[self._finalists[rival].model].solid.label,
            margin=None if rival is None else float(self._maxima.log_odds[winner] - self._maxima.log_odds[rival]),
            symmetry_order={0: len(mesh.symmetries), 1: len(mesh.symmetries) // STEPS}.get(len(mesh.free_axes), 1),
            visible=next((float(one.shown.mean()) for one in sightings if one.camera == 0), 0.0),
        )

    def _passing(self, query: Query) -> list[Verdict]:
        least, floor = -math.log10(query.false_alarms), -math.inf if query.min_score is None else query.min_score
        significance = self._maxima.significance
        return [
            one for one in self._verdicts if significance[one.winner] >= least and self._scores[one.winner] >= floor
        ]

    def _holds(self, mesh: Appearance, matrix: Doubles) -> bool:
        centre = (matrix @ [*mesh.solid.centre, 1])[None]
        region = self._search.region
        return not region or bool(region.contains(self._search.space.cameras[0].project(centre))[0])


def _representative(matrix: Doubles, mesh: Appearance, space: RigidSpace) -> Doubles:
    """Of the equivalent poses within bounds, the one nearest the prior; without a prior, the one turned least.

    Where symmetry holds only within a tolerance, the image has chosen, and only a prior overrules it.
    """
    prior = space.prior if space.prior and space.prior.angle else None
    if not prior and not (mesh.solid.is_polyhedron and mesh.histogram is None):
        return matrix
    poses = mesh.solid.equivalent_poses(matrix)
    traces = np.tensordot(poses[..., :3], prior.matrix[:, :3] if prior else np.eye(3))
    allowed = space.allows((matrix @ [*mesh.solid.centre, 1]) @ poses[..., :3], VIEWPOINT_SLACK)
    return np.asarray(poses[(traces + 10 * allowed).argmax()])
