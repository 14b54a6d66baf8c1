"""Poses that need no scan: those that straight segments propose for polyhedra, and the prior's.

A mesh does not say what is printed on its object, and the verifier counts print against a pose. So the segments' own
significance may raise a pose's, by a bounded amount. A scene full of print has many such poses, which cancel that.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, composed
from infocons_dist.search.problem import RunStage
from infocons_dist.solid.appearance.render import MIN_DISTANCE
from infocons_dist.solid.detect.problem import Proposal, SolidProblem
from infocons_dist.solid.locate.competition import Finalist
from infocons_dist.solid.locate.fusion import of_surface
from infocons_dist.solid.locate.scene_search import SceneSearch, Target

MAX_CREDIT = 3.0  # by which segments may raise a significance
CONFIRMED = 2.0  # the significance at which the verifier needs no help
MAX_PRINTED = 3  # objects; more poses that only segments support are taken for the scene's print


class Proposals(NamedTuple):
    problem: SolidProblem
    models: Sequence[int]  # the mesh that each of its classes is
    cover_all: bool  # whether those are all the meshes


class Start(NamedTuple):
    target: Target
    pose: Doubles
    proposal: Proposal


def starts_for(search: SceneSearch, proposals: Proposals | None, run_stage: RunStage) -> list[Start]:
    """Each proposed pose, in the frame of each camera that faces it."""
    found = []
    if proposals:
        found += [(proposals.models[one.class_index], one) for one in proposals.problem.proposals(run_stage)]
    if (prior := search.space.prior) and prior.angle and prior.position and search.space.distance:
        found += [(model, Proposal(model, prior.matrix, -math.inf, -1)) for model in range(len(search.meshes))]
    starts = []
    for model, proposal in found:
        for target in (Target(model, frame) for frame in range(len(search.frames))):
            pose = composed(search.from_first(target), of_surface(proposal.matrix, search.meshes[model]))
            if pose[2, 3] > MIN_DISTANCE and search.may_hold(target, pose[:, 3]):
                starts.append(Start(target, pose, proposal))
    return starts


def credited(search: SceneSearch, starts: Sequence[Start], finalists: Sequence[Finalist]) -> list[Finalist]:
    """The verified starts, with the scores that the segments' support raises them to."""
    fits = [search.fitted(start.target) for start in starts]
    own = [fit.significance(one.score, search.places_for(one.model)) for fit, one in zip(fits, finalists, strict=True)]
    confirmed = {start.proposal.place for start, value in zip(starts, own, strict=True) if value >= CONFIRMED}
    others = {start.proposal.place: start.proposal.significance for start in starts[::-1]}
    levels = sorted((value for place, value in others.items() if place not in confirmed), reverse=True)
    clutter = max([0.0, *levels[MAX_PRINTED:]])
    credits = np.clip([start.proposal.significance - clutter for start in starts] - np.array(own), 0, MAX_CREDIT)
    rows = zip(finalists, fits, credits.tolist(), strict=True)
    return [one._replace(score=one.score + fit.decade * credit) for one, fit, credit in rows]
