"""The clutter of the user's own scenes, from the maxima that a search finds in and outside their labelled boxes."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, intersection_over_union
from infocons_dist.errors import InputError
from infocons_dist.files.raster import Raster
from infocons_dist.flat.detect.problem import FlatProblem
from infocons_dist.flat.learning.mean_template import SAME_PLACE, Boxes
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.scoring.false_alarms import Clutter
from infocons_dist.search.match import Query
from infocons_dist.search.problem import RunStage
from infocons_dist.search.threads import solve_here

MAX_SCENES = 60
MIN_EXAMPLES = 20  # scenes with clutter, and objects; with fewer, the natural clutter is the better guess
MAXIMA_PER_SCENE = 20  # taken from a scene


class LabelledMaxima(NamedTuple):
    """Maxima of a search, one in each row, and whether each is an object or clutter."""

    terms: Doubles
    models: NDArray[np.int64]
    log_trials: Doubles
    log_shares: Doubles  # of those, by the prior of its pose
    is_object: NDArray[np.bool_]

    def where(self, kept: NDArray[np.bool_]) -> "LabelledMaxima":
        columns: list[Any] = [column[kept] for column in self]
        return LabelledMaxima(*columns)


class _Survey(FlatProblem):
    """A search that returns its decision in place of matches."""

    def search(self, run_stage: RunStage) -> Any:
        return [self.detect(run_stage)]


def learned_clutter(
    prepared: PreparedTemplates, examples: Iterable[tuple[Raster, Boxes]], frequencies: Doubles
) -> Clutter | None:
    """The clutter model fitted to these scenes, or None if they show too little.

    `frequencies` are each class's examples plus one.
    """
    by_scene = [maxima for example in examples if (maxima := _labelled_maxima(prepared, *example)) is not None]
    scenes = sum(not maxima.is_object.all() for maxima in by_scene)
    if (
        scenes < MIN_EXAMPLES
        or (pooled := LabelledMaxima(*map(np.concatenate, zip(*by_scene, strict=True)))).is_object.sum() < MIN_EXAMPLES
    ):
        return None
    weights = _discriminant(pooled)
    clutter = pooled.where(~pooled.is_object)
    scores = clutter.terms @ weights
    tail = np.argsort(-scores)[: 3 * scenes]
    # Each class's log odds of being an object rather than clutter, by Laplace's rule.
    odds = np.log(frequencies / (np.bincount(clutter.models[tail], minlength=len(frequencies)) + 1))
    unit = _decay(scores[tail])
    # The least of these is reached once a scene.
    top = np.sort(scores / unit + odds[clutter.models] - clutter.log_shares)[-scenes:]
    return Clutter(weights / unit / _decay(top), (top[0] - odds) / _decay(top) - clutter.log_trials.mean())


def _decay(tail: Doubles) -> float:
    """The scale of an exponential tail."""
    return float(max(tail.mean() - tail.min(), 1e-3))


def _discriminant(maxima: LabelledMaxima) -> Doubles:
    """The terms' weights by Fisher's discriminant, with the clutter's covariance. None is negative."""
    values = maxima.terms.reshape(len(maxima.terms), -1)
    objects, clutter = values[maxima.is_object], values[~maxima.is_object]
    doubtful = objects[objects.sum(axis=1) <= np.median(objects.sum(axis=1))]  # the rest stand out under any weights
    covariance = np.cov(clutter.T)
    covariance += 0.3 * covariance.trace() / len(covariance) * np.eye(len(covariance))
    weights = np.maximum(np.linalg.solve(covariance, doubtful.mean(axis=0) - clutter.mean(axis=0)), 0)
    return np.asarray(weights / (weights.mean() + 1e-12) + 0.2).reshape(maxima.terms.shape[1:])


def _labelled_maxima(prepared: PreparedTemplates, scene: Raster, boxes: Boxes) -> LabelledMaxima | None:
    """A scene's labelled maxima, less those that partly overlap a box; None if it cannot be searched."""
    try:
        survey = _Survey(prepared, scene, Query(MAXIMA_PER_SCENE + len(boxes), math.inf))
    except InputError:  # a crop that is too tight to search
        return None
    decision: Any = solve_here(survey)[0]
    winners = decision.verified.candidates[decision.winners]
    found = [prepared.footprints.box(*pair) for pair in zip(winners["model"], affines_of(winners["pose"]), strict=True)]
    overlaps = np.array([max((intersection_over_union(own, box) for _, box in boxes), default=0) for own in found])
    maxima = LabelledMaxima(
        decision.terms[decision.winners],
        winners["model"],
        np.full(len(found), math.log(survey.trials)),
        prepared.pose_prior.log_shares(winners, math.prod(scene.shape), survey.trials),
        overlaps >= SAME_PLACE,
    )
    return maxima.where((overlaps == 0) | maxima.is_object)
