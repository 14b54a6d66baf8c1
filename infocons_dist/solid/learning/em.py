"""EM for a model's features, from views of known pose in which neither depth nor assignment is observed.

Let e be a correspondence's whitened residual, J its Jacobian by the model feature, and r its responsibility. With H =
sum r J'J, C = sum r J'e e'J and N = sum r, the mean moves by H^-1 sum r J'e, and the covariance S becomes S + S (C - H)
S / N.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.kernels.associate import Observed
from infocons_dist.solid.kernels.project import DEPTH, END, WEIGHT, ModelFeatures
from infocons_dist.solid.model.transitions import affinities_of
from infocons_dist.solid.scoring.density import Density

PSEUDO_COUNT = 2.0  # the weight, in observations, of the priors on covariances and transitions
MIN_WEIGHT = 1e-3


class TrainingView(NamedTuple):
    """One view's features, and the model's known pose in it."""

    seen: Observed
    pose: Doubles


def mixture(ends: Doubles, points: int, weights: Doubles, covariances: Doubles) -> ModelFeatures:
    """ModelFeatures with these Gaussians and no self-occlusion."""
    covariances = np.broadcast_to(covariances, (len(ends), 2, 3, 3)).copy()
    return ModelFeatures(
        np.ascontiguousarray(ends), points, weights.copy(), covariances, np.empty((0, len(ends), 2), np.uint8)
    )


class Expectation:
    """The E step: the correspondences of all views, with observed features numbered consecutively across them."""

    def __init__(self, model: ModelFeatures, examples: Sequence[TrainingView]) -> None:
        self.model, self._examples = model, examples
        self._densities = densities = [Density(model, *example) for example in examples]
        firsts = np.cumsum([0, *(len(example.seen.ends) for example in examples)])
        self.views = np.repeat(np.arange(len(examples)), [len(density.model_indices) for density in densities])
        self.features = np.concatenate([density.features for density in densities]) + firsts[self.views]
        self.model_indices = np.concatenate([density.model_indices for density in densities])
        self.ratios = np.concatenate([density.correspondences.ratios for density in densities])
        self.responsibilities = np.concatenate([density.responsibilities for density in densities])
        self.unexplained = np.exp(-np.concatenate([density.gains for density in densities]))
        self.score = sum(density.score for density in densities)
        self.expected = np.sum([density.correspondences.projected[:, WEIGHT] for density in densities], axis=0)

    def total(self, values: Doubles) -> Doubles:
        """The sum of `values`, one for each correspondence, for each model feature."""
        correspondences = len(self.model_indices)
        members = csc_array(
            (np.ones(correspondences), self.model_indices, np.arange(correspondences + 1)),
            (len(self.model.ends), correspondences),
        )
        flat = values.reshape(correspondences, math.prod(values.shape[1:]))
        return np.asarray((members @ flat).reshape(len(self.model.ends), *values.shape[1:]))

    def overlaps(self, among: Indices, shares: Doubles) -> Doubles:
        """A matrix of how much each model feature in `among` has its observed features in common with each other.

        `shares` weights the correspondences. Each row is divided by its diagonal entry.
        """
        table = csc_array(
            (np.sqrt(shares), (self.features, self.model_indices)), (len(self.unexplained), len(self.expected))
        )
        common = (table[:, among].T @ table[:, among]).toarray()
        return np.asarray(common / np.maximum(common.diagonal(), 1e-9)[:, None])

    @property
    def removal_loss(self) -> Doubles:
        """The log likelihood that would be lost by removing each model feature."""
        return np.asarray(self.total(-np.log1p(-np.minimum(self.responsibilities, 1 - 1e-15))) - self.expected)

    def maximised(self, variance: float, pooled: bool) -> tuple[ModelFeatures, float]:
        """The model and `variance` after an M step.

        If `pooled`, all features share the isotropic `variance`, which is estimated. Otherwise each has its own
        covariance, with `variance` as the prior.
        """
        model, shares = self.model, self.responsibilities
        jacobians, residuals = self._jacobians()
        gradients = np.einsum("kri,kr->ki", jacobians, residuals)
        information = self.total(shares[:, None, None] * (jacobians.mT @ jacobians))
        scatter = self.total(shares[:, None, None] * gradients[:, :, None] * gradients[:, None])
        steps = np.linalg.solve(information + np.eye(6) / 100, self.total(shares[:, None] * gradients)[..., None])
        ends, counts = model.ends + steps.reshape(-1, 2, 3), self.total(shares)
        if pooled:
            variance *= np.clip(np.einsum("nii", scatter).sum() / (np.einsum("nii", information).sum() + 1e-9), 0.5, 2)
            covariances = np.tile(variance * np.eye(3), (len(ends), 2, 1, 1))
        else:
            own, excess = model.covariances, np.einsum("neiej->neij", (scatter - information).reshape(-1, 2, 3, 2, 3))
            weighted = counts[:, None, None, None] * own + own @ excess @ own + PSEUDO_COUNT * variance * np.eye(3)
            covariances = _positive(weighted / (counts + PSEUDO_COUNT)[:, None, None, None], variance / 100)
        ends[: model.points, 1], covariances[: model.points, 1] = (
            ends[: model.points, 0],
            covariances[: model.points, 0],
        )
        weights = np.maximum(model.weights * counts / np.maximum(self.expected, 1e-9), MIN_WEIGHT)
        return mixture(ends, model.points, weights, covariances), variance

    def _jacobians(self) -> tuple[Doubles, Doubles]:
        """Each correspondence's Jacobian (4, 6) by the ends of its model feature, and its four residuals."""
        rows = np.concatenate([density.correspondences.rows for density in self._densities])
        projected = np.concatenate(
            [d.correspondences.projected[d.model_indices, : 2 * END] for d in self._densities]
        ).reshape(-1, 1, 2, END)
        focals = np.array([example.seen.focal for example in self._examples])[self.views, None, None, None]
        by_pixel = rows[..., 1:].reshape(-1, 4, 2, 2)
        by_depth = -(by_pixel * projected[..., :DEPTH]).sum(axis=3, keepdims=True)
        in_camera = np.concatenate([by_pixel * focals, by_depth], axis=3) / projected[..., DEPTH:]
        rotations = np.array([example.pose[:, :3] for example in self._examples])[self.views]
        return (in_camera.reshape(-1, 8, 3) @ rotations).reshape(-1, 4, 6), rows[..., 0]


def _positive(covariances: Doubles, least: float) -> Doubles:
    """The covariances with their eigenvalues raised to at least `least`."""
    variances, axes = np.linalg.eigh(covariances)
    return np.asarray((axes * np.maximum(variances, least)[..., None, :]) @ axes.mT)


def learn_transitions(model: ModelFeatures, examples: Sequence[TrainingView], rounds: int = 3) -> Doubles:
    """The probability of each model feature after each other one, estimated by the Baum-Welch algorithm."""
    independent = np.tile(model.weights / model.weights.sum(), (len(model.weights), 1))
    transitions = independent
    for _ in range(rounds):
        counts, affinities = PSEUDO_COUNT * independent, affinities_of(transitions, model.weights)
        for example in examples:
            before, now, probabilities = Density(model, *example, affinities).transition_posteriors()
            np.add.at(counts, (before, now), probabilities)
        transitions = counts / counts.sum(axis=1, keepdims=True)
    return transitions
