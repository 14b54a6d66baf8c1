"""A model from views of known pose, without correspondences and without being told how many features it has.

Features are proposed, and taken if they raise the likelihood by more than their parameters cost. EM then fits all
together, and those that no longer pay are dropped. That repeats until nothing is gained. Edges are proposed between the
points, and the places where segments often end, which are learned as points are.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.errors import InputError
from infocons_dist.solid.geometry.camera import Camera, Orthographic, Pinhole
from infocons_dist.solid.geometry.checks import checked_motion, positive
from infocons_dist.solid.kernels.project import Shape
from infocons_dist.solid.learning.em import Example, Expectation, learn_transitions, mixture
from infocons_dist.solid.learning.triangulate import crossings, spans
from infocons_dist.solid.scene.features import MAX_FEATURES, Features
from infocons_dist.solid.scene.view import END_NOISE, LONG_LENS, View, features_in, read_picture

Proposer = Callable[[Doubles], Doubles]  # from how unexplained each observed feature is, to features (n, 2, 3)

MIN_VIEWS, MAX_VIEWS = 5, 5000
MAX_LEARNED = 500  # of each kind
MAX_ROUNDS = 12
FIRST_WEIGHT = 0.4
SCREENING_VIEWS, SCREENED = 25, 600
RIVALS = 0.25  # two features that share more of their observations are not both added, or both dropped, at once


def learn(examples: Iterable[tuple[Any, ArrayLike]], camera: Camera, noise: float) -> dict[str, Doubles]:
    """The arguments of a Solid."""
    if not isinstance(camera, Pinhole | Orthographic):
        raise InputError(f"camera must be a Pinhole or an Orthographic, not {type(camera).__name__}")
    views = _Views(_checked(examples, camera), camera, positive("noise", noise))
    points = _grown_points(views.examples(lambda f: f.only(["points"])))
    tips = views.examples(lambda f: Features(f.segments.reshape(-1, 2)[:MAX_FEATURES], None, f.size), END_NOISE / 2)
    vertices = _grown_points(tips)
    between = spans(np.concatenate([vertices.ends[np.argsort(-vertices.weights), 0], points.ends[:, 0]]))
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
    listed = list(examples)
    if not MIN_VIEWS <= len(listed) <= MAX_VIEWS:
        raise InputError(f"it takes {MIN_VIEWS} to {MAX_VIEWS:,} views, not {len(listed):,}")
    checked = []
    for number, example in enumerate(listed):
        try:
            if not isinstance(example, tuple | list) or len(example) != 2:
                raise InputError("it must be a pair: a scene, and its pose [R t]")
            matrix = checked_motion("the pose", example[1])
            checked.append((features_in(read_picture(example[0], camera), corners=True, ordered=True), matrix))
        except InputError as error:
            raise InputError(f"view {number}: {error}") from None
    return checked


class _Views:
    """The examples in a `unit` of length that is about one pixel at the object."""

    def __init__(self, pairs: Sequence[tuple[Features, Doubles]], camera: Camera, noise: float) -> None:
        self._features, self._camera, self._noise = [features for features, _ in pairs], camera, noise
        self._poses = np.array([matrix for _, matrix in pairs])
        if isinstance(camera, Orthographic):
            self._focal, self.unit = 100 * LONG_LENS, 1 / camera.scale
            self._poses[:, 2, 3] = self._focal * self.unit
        else:
            self._focal, self.unit = camera.focal, _viewing_distance(self._poses) / camera.focal
        self._poses[..., 3] /= self.unit

    def examples(self, part: Callable[[Features], Features], more_noise: float = 0.0) -> list[Example]:
        noises = (self._noise + more_noise,)
        views = [View(part(features), self._camera, self._focal, noises) for features in self._features]
        return [Example(view.observed, pose) for view, pose in zip(views, self._poses, strict=True)]


def _viewing_distance(poses: Doubles) -> float:
    """From the cameras to where their axes come closest. The model's origin may be anywhere."""
    axes, origins = poses[:, 2, :3], -np.einsum("ni,nij->nj", poses[..., 3], poses[..., :3])
    across = np.eye(3) - axes[:, :, None] * axes[:, None]
    focus = np.linalg.lstsq(across.sum(axis=0), np.einsum("nij,nj->i", across, origins), rcond=1e-3)[0]
    return float(np.median(np.linalg.norm(origins - focus, axis=1))) or 1.0


def _grown_points(examples: Sequence[Example]) -> Shape:
    rng = np.random.default_rng(0)
    sparsity = np.concatenate([example.seen.sparsity for example in examples])
    appeal = np.minimum(sparsity / np.median(sparsity), 1) if len(sparsity) else sparsity
    return _grown(examples, lambda left: crossings(examples, left * appeal, rng)[:, None].repeat(2, axis=1), True)


def _grown(examples: Sequence[Example], propose: Proposer, points: bool) -> Shape:
    usual = examples[0].seen.noise ** 2
    shape = mixture(np.empty((0, 2, 3)), 0, np.empty(0), np.eye(3))
    # What an end's three coordinates cost: the log of the number of places where it could be told to lie.
    price = (1 if points else 2) * (16 + 1.5 * math.log(len(examples)))
    for _ in range(MAX_ROUNDS):
        left, before = Expectation(shape, examples).unexplained, len(shape.ends)
        new = _worthwhile(propose(left), points, examples, left, usual, price)[: MAX_LEARNED - before]
        if not len(new):
            break
        ends, weights = np.concatenate([shape.ends, new]), np.append(shape.weights, [FIRST_WEIGHT] * len(new))
        shape, usual = _fitted(mixture(ends, points * len(ends), weights, usual * np.eye(3)), examples, usual, 6, True)
        shape = _pruned(shape, examples, price)
        if len(shape.ends) <= before:
            break
    usual = max(usual, examples[0].seen.noise ** 2 / 16)  # EM cannot leave a variance of zero
    shape = mixture(shape.ends, shape.points, shape.weights, usual * np.eye(3))
    shape = _pruned(_fitted(shape, examples, usual, 20, False)[0], examples, price)
    return _merged(shape, examples, usual, price) if points else shape


def _fitted(shape: Shape, examples: Sequence[Example], usual: float, steps: int, pooled: bool) -> tuple[Shape, float]:
    for _ in range(steps if len(shape.ends) else 0):
        shape, usual = Expectation(shape, examples).maximised(usual, pooled)
    return shape, usual


def _worthwhile(
    ends: Doubles, points: bool, examples: Sequence[Example], left: Doubles, usual: float, price: float
) -> Doubles:
    """The proposals that gain most from what is `left` to explain, without those that live off the same features."""
    for views, kept in ((examples[:SCREENING_VIEWS], SCREENED), (examples, SCREENED // 2)):
        spread = (usual + 2 * examples[0].seen.noise ** 2) * np.eye(3)
        links = Expectation(mixture(ends, points * len(ends), np.full(len(ends), FIRST_WEIGHT), spread), views)
        ratios = links.ratios * left[links.features]
        gains = links.total(np.log1p(ratios)) - links.expected
        best = np.argsort(-gains, kind="stable")[:kept]
        proposed, ends = ends, ends[best]
    best = best[gains[best] > price / 2]  # EM has yet to fit them
    return np.asarray(proposed[best[_apart(links.overlaps(best, ratios / (1 + ratios)))]])


def _pruned(shape: Shape, examples: Sequence[Example], price: float) -> Shape:
    while True:
        links = Expectation(shape, examples)
        worst = np.argsort(links.worth, kind="stable")[: (links.worth < price).sum()]
        if not len(worst):
            return shape
        kept = np.delete(np.arange(len(shape.ends)), worst[_apart(links.overlaps(worst, links.responsibilities))])
        shape = mixture(
            shape.ends[kept], int((kept < shape.points).sum()), shape.weights[kept], shape.covariances[kept]
        )


def _merged(shape: Shape, examples: Sequence[Example], usual: float, price: float) -> Shape:
    """A point that scatters more than the others was taken for several while all had one covariance."""
    while len(shape.ends) > 3:
        links = Expectation(shape, examples)
        overlaps = links.overlaps(np.arange(len(shape.ends)), links.responsibilities) - np.eye(len(shape.ends))
        pair = list(divmod(int(overlaps.argmax()), len(overlaps)))
        if overlaps.max() < RIVALS:
            break
        ends, weights, covariances = shape.ends.copy(), shape.weights.copy(), shape.covariances.copy()
        half = (ends[pair[1], 0] - ends[pair[0], 0]) / 2
        ends[pair], weights[pair] = ends[pair].mean(axis=0), weights[pair].sum()
        covariances[pair] = covariances[pair].mean(axis=0) + np.outer(half, half)
        kept = np.arange(len(ends)) != pair[0]
        trial = _fitted(
            mixture(ends[kept], len(ends) - 1, weights[kept], covariances[kept]), examples, usual, 8, False
        )[0]
        if Expectation(trial, examples).score < links.score - price:
            break
        shape = trial
    return shape


def _apart(overlaps: Doubles) -> Indices:
    """From the first on, each that is no rival of one already taken."""
    taken: list[int] = []
    for k in range(len(overlaps)):
        if not (overlaps[k, taken] > RIVALS).any():
            taken.append(k)
    return np.array(taken, np.int64)
