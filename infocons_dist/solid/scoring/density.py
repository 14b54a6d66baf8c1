"""The model density (Eq. 3) of one view at one pose, with the assignments summed out, and its derivatives."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.jit import frozen
from infocons_dist.solid.kernels.associate import Correspondences, Observed, associate
from infocons_dist.solid.kernels.em_step import pose_jacobians
from infocons_dist.solid.kernels.forward_backward import forward_backward
from infocons_dist.solid.kernels.project import COLUMNS, ModelFeatures

MAX_SEGMENT_GAIN = 9.0  # nats
FRAGMENT_CREDIT = 0.4  # with edges, the fraction kept of the gain from further features on one model feature


def growing_correspondences(model: ModelFeatures, seen: Observed) -> Iterator[Correspondences]:
    """Ever larger arrays for `associate` to fill. The first, with room for 16 per feature, nearly always suffice."""
    count = 16 * (len(model.ends) + len(seen.ends) + 1)
    while True:
        projected = np.empty((len(model.ends), COLUMNS))
        yield Correspondences(projected, np.empty((count, 2), np.int64), np.empty(count), np.empty((count, 4, 5)))
        count *= 2


class Density:
    """The model density of one view at one pose.

    `score` is the log likelihood ratio against clutter alone: the sum of the observed features' `gains`, less the
    `expected` number of features. Correspondence k pairs the observed feature `features[k]` with the model feature
    `model_indices[k]`, and has the posterior probability `responsibilities[k]`.

    Assignments are independent unless there are `affinities`. `blur` is a standard deviation in pixels that widens
    every model feature.
    """

    def __init__(
        self, model: ModelFeatures, seen: Observed, pose: Doubles, affinities: Doubles | None = None, blur: float = 0.0
    ) -> None:
        self._model, self._seen, self._pose, self._affinities = model, seen, np.ascontiguousarray(pose), affinities
        for correspondences in growing_correspondences(model, seen):
            count, self.expected = associate(frozen(model), seen, self._pose, blur**2, correspondences)
            if count + 1 < len(correspondences.ratios):
                break
        order = np.argsort(correspondences.pairs[:count, 0], kind="stable")
        self.correspondences = Correspondences(
            correspondences.projected,
            correspondences.pairs[order],
            correspondences.ratios[order],
            correspondences.rows[order],
        )
        self.features, self.model_indices = self.correspondences.pairs.T.copy()
        self.correspondences.rows[self.model_indices < model.points, 2:] = 0
        self._forward, self._backward, self._scales = self._summed_out()
        self.responsibilities = self._forward * self._backward
        self.gains = np.log(self._scales)
        self.score = float(self.gains.sum() - self.expected)

    @property
    def discounted_score(self) -> float:
        """The score that significance uses, discounted because real clutter is not independent.

        Points come in clumps and segments in rows, so several observed features on one model feature count for less. A
        few long segments often meet as a box's edges do, so the gain from one segment is capped.
        """
        is_edge = self.model_indices >= self._model.points
        ratios = np.where(
            is_edge, np.minimum(self.correspondences.ratios, math.exp(MAX_SEGMENT_GAIN)), self.correspondences.ratios
        )
        by_feature, by_model = (
            np.log1p(np.bincount(side, ratios)).sum() for side in (self.features, self.model_indices)
        )
        repeated = max(by_feature - by_model, 0) * (1 - FRAGMENT_CREDIT * is_edge.any())
        return float(by_feature - repeated - self.expected)

    @cached_property
    def _jacobians(self) -> Doubles:
        jacobians = np.zeros((len(self.model_indices), 4, 6))
        pose_jacobians(self.correspondences, self._model.points, self._pose, self._seen.focal, jacobians)
        return jacobians

    @cached_property
    def _gradients(self) -> Doubles:
        """The gradient (n, 6) of each correspondence's log ratio by a step of the pose."""
        return np.asarray(np.einsum("kr,kri->ki", self.correspondences.rows[..., 0], self._jacobians))

    @property
    def gradient(self) -> Doubles:
        """The gradient of the score by a step of the pose."""
        return self.responsibilities @ self._gradients

    @cached_property
    def curvature(self) -> Doubles:
        """The information matrix (6, 6) if the assignments were known, which EM uses for its steps."""
        weighted = (self._jacobians * np.sqrt(self.responsibilities)[:, None, None]).reshape(-1, 6)
        return weighted.T @ weighted

    @property
    def information(self) -> Doubles:
        """The observed information: `curvature` less the missing information (Louis, 1982), but at least a fifth."""
        weighted = self._gradients * self.responsibilities[:, None]
        means = np.add.reduceat(weighted, np.flatnonzero(np.diff(self.features, prepend=-1)), axis=0)
        values, vectors = np.linalg.eigh(self.curvature)
        root = vectors * np.sqrt(np.maximum(values, 1e-9))
        whiten = np.linalg.inv(root)
        lost, axes = np.linalg.eigh(whiten @ (weighted.T @ self._gradients - means.T @ means) @ whiten.T)
        return np.asarray(root @ (axes * np.clip(1 - lost, 0.2, 1)) @ (root @ axes).T)

    def transition_posteriors(self) -> tuple[Indices, Indices, Doubles]:
        """The pairs of model features that consecutive observed features may come from, and each one's probability."""
        before, now = np.nonzero(self.features[:, None] + 1 == self.features)
        affinity = (
            1 if self._affinities is None else self._affinities[self.model_indices[before], self.model_indices[now]]
        )
        onward = self.correspondences.ratios[now] * self._backward[now] / self._scales[self.features[now]]
        return self.model_indices[before], self.model_indices[now], self._forward[before] * affinity * onward

    def _summed_out(self) -> tuple[Doubles, Doubles, Doubles]:
        """The forward and backward factors of each correspondence, and the normaliser of each observed feature."""
        ratios, count = self.correspondences.ratios, len(self._seen.ends)
        if self._affinities is None:
            scales = np.bincount(self.features, ratios, count).astype(float) + 1
            return ratios / scales[self.features], np.ones_like(ratios), scales
        forward, backward, scales = np.empty_like(ratios), np.empty_like(ratios), np.empty(count)
        starts = np.searchsorted(self.features, np.arange(count + 1))
        forward_backward(starts, self.model_indices, ratios, self._affinities, forward, backward, scales)
        return forward, backward, scales
