"""The clutter of the user's own scenes, from the maxima that a search finds in and outside their labelled boxes."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, intersection_over_union
from infocons_dist.errors import InputError
from infocons_dist.flat.detect.problem import FlatProblem
from infocons_dist.flat.learning.mean_template import SAME_PLACE, Boxes
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.scoring.evidence import terms
from infocons_dist.flat.scoring.false_alarms import Clutter
from infocons_dist.search.match import Query
from infocons_dist.search.problem import RunStage
from infocons_dist.search.threads import solve_here

MAX_SCENES = 60
FEWEST = 20  # scenes with clutter, and objects; with fewer, the natural clutter is the better guess
MAXIMA = 20  # taken from a scene


class Sample(NamedTuple):
    """Columns, with a row a maximum."""

    terms: Doubles
    models: NDArray[np.int64]
    log_trials: Doubles
    is_object: NDArray[np.bool_]

    def where(self, kept: NDArray[np.bool_]) -> "Sample":
        return Sample(self.terms[kept], self.models[kept], self.log_trials[kept], self.is_object[kept])


class _Survey(FlatProblem):
    """A search that answers with its winners' evidence."""

    def search(self, run_stage: RunStage) -> Any:
        return [self.detect(run_stage).winners]


def learned_clutter(
    prepared: PreparedTemplates, examples: Iterable[tuple[NDArray[Any], Boxes]], frequencies: Doubles
) -> Clutter | None:
    """`frequencies` are each class's examples plus one. None if the scenes show too little."""
    samples = [sample for example in examples if (sample := _sample(prepared, *example)) is not None]
    scenes = sum(not sample.is_object.all() for sample in samples)
    if scenes < FEWEST or (pooled := Sample(*map(np.concatenate, zip(*samples, strict=True)))).is_object.sum() < FEWEST:
        return None
    weights = _discriminant(pooled)
    clutter = pooled.where(~pooled.is_object)
    scores = (clutter.terms * weights).sum(axis=(1, 2))
    tail = np.argsort(-scores)[: 3 * scenes]
    # Each class's log odds of being an object rather than clutter, by Laplace's rule.
    odds = np.log(frequencies / (np.bincount(clutter.models[tail], minlength=len(frequencies)) + 1))
    unit = _decay(scores[tail])
    top = np.sort(scores / unit + odds[clutter.models])[-scenes:]  # the least of them is reached once a scene
    return Clutter(weights / unit / _decay(top), (top[0] - odds) / _decay(top) - clutter.log_trials.mean())


def _decay(tail: Doubles) -> float:
    """The scale of an exponential tail."""
    return float(max(tail.mean() - tail.min(), 1e-3))


def _discriminant(sample: Sample) -> Doubles:
    """Fisher's, from the means and the clutter's covariance. No term may count against an object."""
    values = sample.terms.reshape(len(sample.terms), -1)
    objects, clutter = values[sample.is_object], values[~sample.is_object]
    doubtful = objects[objects.sum(axis=1) <= np.median(objects.sum(axis=1))]  # the rest stand out under any weights
    covariance = np.cov(clutter.T)
    covariance += 0.3 * covariance.trace() / len(covariance) * np.eye(len(covariance))
    weights = np.maximum(np.linalg.solve(covariance, doubtful.mean(axis=0) - clutter.mean(axis=0)), 0)
    return np.asarray(weights / (weights.mean() + 1e-12) + 0.2).reshape(sample.terms.shape[1:])


def _sample(prepared: PreparedTemplates, scene: NDArray[Any], boxes: Boxes) -> Sample | None:
    """Maxima that partly overlap a box are neither object nor clutter."""
    try:
        survey = _Survey(prepared, scene, Query(MAXIMA + len(boxes), math.inf))
    except InputError:  # a crop that is too tight to search
        return None
    winners: Any = solve_here(survey)[0]
    found = [prepared.footprints.box(*pair) for pair in zip(winners["model"], affines_of(winners["pose"]), strict=True)]
    overlaps = np.array([max((intersection_over_union(own, box) for _, box in boxes), default=0) for own in found])
    sample = Sample(
        terms(prepared.pyramids, winners),
        winners["model"],
        np.full(len(found), math.log(survey.trials)),
        overlaps >= SAME_PLACE,
    )
    return sample.where((overlaps == 0) | sample.is_object)
