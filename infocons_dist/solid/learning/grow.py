"""Learning a model from views of known pose, without correspondences or a known number of features.

Features are proposed, and accepted if they raise the log likelihood by more than a penalty for their parameters. EM
then fits all of them together, and those that no longer outweigh the penalty are removed. That repeats until the model
stops growing. Edges are proposed between the learned points and the 3-D positions at which segments often end.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.errors import InputError, naming
from infocons_dist.solid.geometry.camera import Camera, Orthographic, Pinhole
from infocons_dist.solid.geometry.checks import checked_motion, positive
from infocons_dist.solid.kernels.project import ModelFeatures
from infocons_dist.solid.learning.em import Expectation, TrainingView, learn_transitions, mixture
from infocons_dist.solid.learning.triangulate import candidate_edges, triangulated_points
from infocons_dist.solid.scene.features import MAX_VIEW_FEATURES, Features
from infocons_dist.solid.scene.view import END_NOISE, ORTHOGRAPHIC_DISTANCE, View, features_in, read_view_input

Proposer = Callable[[Doubles], Doubles]  # from how unexplained each observed feature is, to features (n, 2, 3)

MIN_VIEWS, MAX_VIEWS = 5, 5000
MAX_LEARNED = 500  # of each kind
MAX_ROUNDS = 12
FIRST_WEIGHT = 0.4
SCREENING_VIEWS, SCREENED = 25, 600
MAX_OVERLAP = 0.25  # two features that share more of their observations are not added or removed together


def learn(examples: Iterable[tuple[Any, ArrayLike]], camera: Camera, noise: float) -> dict[str, Doubles]:
    """The arrays of the learned model, as keyword arguments of Solid."""
    if not isinstance(camera, Pinhole | Orthographic):
        raise InputError(f"camera must be a Pinhole or an Orthographic, not {type(camera).__name__}")
    views = _Views(_checked(examples, camera), camera, positive("noise", noise))
    points = _grown_points(views.examples(lambda f: f.only(["points"])))
    tips = views.examples(
        lambda f: Features(f.segments.reshape(-1, 2)[:MAX_VIEW_FEATURES], None, f.size), END_NOISE / 2
    )
    vertices = _grown_points(tips)
    between = candidate_edges(np.concatenate([vertices.ends[np.argsort(-vertices.weights), 0], points.ends[:, 0]]))
    edges = _grown(views.examples(lambda f: f.only(["lines"])), lambda _: between, False)
    ends, weights, covariances = (
        np.concatenate([getattr(s, name) for s in (points, edges)]) for name in ("ends", "weights", "covariances")
    )
    if len(points.ends) + 2 * len(edges.ends) < 3:
        raise InputError("too few features recur; it needs views from different sides, with poses from model to camera")
    return {
        "points": points.ends[:, 0] * views.unit,
        "edges": edges.ends * views.unit,
        "weights": weights,
        "covariances": np.concatenate([points.covariances[:, 0], *edges.covariances]) * views.unit**2,
        "transitions": learn_transitions(
            mixture(ends, points.points, weights, covariances), views.examples(lambda f: f)
        ),
    }


def _checked(examples: Iterable[tuple[Any, ArrayLike]], camera: Camera) -> list[tuple[Features, Doubles]]:
    """The features and the validated pose of each example."""
    listed = list(examples)
    if not MIN_VIEWS <= len(listed) <= MAX_VIEWS:
        raise InputError(f"it takes {MIN_VIEWS} to {MAX_VIEWS:,} views, not {len(listed):,}")
    checked = []
    for number, example in enumerate(listed):
        with naming(f"view {number}"):
            if not isinstance(example, tuple | list) or len(example) != 2:
                raise InputError("it must be a pair: a scene, and its pose [R t]")
            matrix = checked_motion("the pose", example[1])
            checked.append((features_in(read_view_input(example[0], camera), corners=True, ordered=True), matrix))
    return checked


class _Views:
    """The training views, rescaled to a `unit` of length that is about one pixel at the object."""

    def __init__(self, pairs: Sequence[tuple[Features, Doubles]], camera: Camera, noise: float) -> None:
        self._features, self._camera, self._noise = [features for features, _ in pairs], camera, noise
        self._poses = np.array([matrix for _, matrix in pairs])
        if isinstance(camera, Orthographic):
            self._focal, self.unit = 100 * ORTHOGRAPHIC_DISTANCE, 1 / camera.scale
            self._poses[:, 2, 3] = self._focal * self.unit
        else:
            self._focal, self.unit = camera.focal, _viewing_distance(self._poses) / camera.focal
        self._poses[..., 3] /= self.unit

    def examples(self, part: Callable[[Features], Features], more_noise: float = 0.0) -> list[TrainingView]:
        """The views with only the features that `part` selects, and with `more_noise` pixels added to the noise."""
        noises = (self._noise + more_noise,)
        views = [View(part(features), self._camera, self._focal, noises) for features in self._features]
        return [TrainingView(view.observed, pose) for view, pose in zip(views, self._poses, strict=True)]


def _viewing_distance(poses: Doubles) -> float:
    """The median distance from the cameras to the point nearest their axes. The model's origin may be anywhere."""
    axes, origins = poses[:, 2, :3], -np.einsum("ni,nij->nj", poses[..., 3], poses[..., :3])
    across = np.eye(3) - axes[:, :, None] * axes[:, None]
    focus = np.linalg.lstsq(across.sum(axis=0), np.einsum("nij,nj->i", across, origins), rcond=1e-3)[0]
    return float(np.median(np.linalg.norm(origins - focus, axis=1))) or 1.0


def _grown_points(examples: Sequence[TrainingView]) -> ModelFeatures:
    """A model of points, grown from triangulated proposals."""
    rng = np.random.default_rng(0)
    inverse_clutter = np.concatenate([example.seen.inverse_clutter for example in examples])
    priority = np.minimum(inverse_clutter / np.median(inverse_clutter), 1) if len(inverse_clutter) else inverse_clutter
    return _grown(
        examples,
        lambda unexplained: triangulated_points(examples, unexplained * priority, rng)[:, None].repeat(2, axis=1),
        True,
    )


def _grown(examples: Sequence[TrainingView], propose: Proposer, points: bool) -> ModelFeatures:
    """A model of points or of edges, grown by rounds of proposing, fitting and pruning."""
    variance = examples[0].seen.noise ** 2
    model = mixture(np.empty((0, 2, 3)), 0, np.empty(0), np.eye(3))
    # The penalty for an end's three coordinates is the log of the number of positions that the views can tell apart.
    penalty = (1 if points else 2) * (16 + 1.5 * math.log(len(examples)))
    for _ in range(MAX_ROUNDS):
        unexplained, before = Expectation(model, examples).unexplained, len(model.ends)
        new = _accepted(propose(unexplained), points, examples, unexplained, variance, penalty)[: MAX_LEARNED - before]
        if not len(new):
            break
        ends, weights = np.concatenate([model.ends, new]), np.append(model.weights, [FIRST_WEIGHT] * len(new))
        model, variance = _fitted(
            mixture(ends, points * len(ends), weights, variance * np.eye(3)), examples, variance, 6, True
        )
        model = _pruned(model, examples, penalty)
        if len(model.ends) <= before:
            break
    variance = max(variance, examples[0].seen.noise ** 2 / 16)  # EM cannot leave a variance of zero
    model = mixture(model.ends, model.points, model.weights, variance * np.eye(3))
    model = _pruned(_fitted(model, examples, variance, 20, False)[0], examples, penalty)
    return _merged(model, examples, variance, penalty) if points else model


def _fitted(
    model: ModelFeatures, examples: Sequence[TrainingView], variance: float, steps: int, pooled: bool
) -> tuple[ModelFeatures, float]:
    """The model and its pooled variance after `steps` iterations of EM."""
    for _ in range(steps if len(model.ends) else 0):
        model, variance = Expectation(model, examples).maximised(variance, pooled)
    return model, variance


def _accepted(
    ends: Doubles, points: bool, examples: Sequence[TrainingView], unexplained: Doubles, variance: float, penalty: float
) -> Doubles:
    """The proposals that gain most from the `unexplained` features, without those that overlap a better one."""
    for views, kept in ((examples[:SCREENING_VIEWS], SCREENED), (examples, SCREENED // 2)):
        spread = (variance + 2 * examples[0].seen.noise ** 2) * np.eye(3)
        e_step = Expectation(mixture(ends, points * len(ends), np.full(len(ends), FIRST_WEIGHT), spread), views)
        ratios = e_step.ratios * unexplained[e_step.features]
        gains = e_step.total(np.log1p(ratios)) - e_step.expected
        best = np.argsort(-gains, kind="stable")[:kept]
        proposed, ends = ends, ends[best]
    best = best[gains[best] > penalty / 2]  # half, since EM has yet to fit them
    return np.asarray(proposed[best[_non_overlapping(e_step.overlaps(best, ratios / (1 + ratios)))]])


def _pruned(model: ModelFeatures, examples: Sequence[TrainingView], penalty: float) -> ModelFeatures:
    """The model without the features whose removal loses less log likelihood than `penalty`."""
    while True:
        e_step = Expectation(model, examples)
        worst = np.argsort(e_step.removal_loss, kind="stable")[: (e_step.removal_loss < penalty).sum()]
        if not len(worst):
            return model
        kept = np.delete(
            np.arange(len(model.ends)), worst[_non_overlapping(e_step.overlaps(worst, e_step.responsibilities))]
        )
        model = mixture(
            model.ends[kept], int((kept < model.points).sum()), model.weights[kept], model.covariances[kept]
        )


def _merged(model: ModelFeatures, examples: Sequence[TrainingView], variance: float, penalty: float) -> ModelFeatures:
    """The model with overlapping points merged, where that loses less log likelihood than `penalty`.

    While all points share one covariance, a point that scatters widely is fitted as several.
    """
    while len(model.ends) > 3:
        e_step = Expectation(model, examples)
        overlaps = e_step.overlaps(np.arange(len(model.ends)), e_step.responsibilities) - np.eye(len(model.ends))
        pair = list(divmod(int(overlaps.argmax()), len(overlaps)))
        if overlaps.max() < MAX_OVERLAP:
            break
        ends, weights, covariances = model.ends.copy(), model.weights.copy(), model.covariances.copy()
        half = (ends[pair[1], 0] - ends[pair[0], 0]) / 2
        ends[pair], weights[pair] = ends[pair].mean(axis=0), weights[pair].sum()
        covariances[pair] = covariances[pair].mean(axis=0) + np.outer(half, half)
        kept = np.arange(len(ends)) != pair[0]
        trial = _fitted(
            mixture(ends[kept], len(ends) - 1, weights[kept], covariances[kept]), examples, variance, 8, False
        )[0]
        if Expectation(trial, examples).score < e_step.score - penalty:
            break
        model = trial
    return model


def _non_overlapping(overlaps: Doubles) -> Indices:
    """The indices chosen greedily, in order, so that none overlaps an earlier choice by over MAX_OVERLAP."""
    taken: list[int] = []
    for k in range(len(overlaps)):
        if not (overlaps[k, taken] > MAX_OVERLAP).any():
            taken.append(k)
    return np.array(taken, np.int64)
