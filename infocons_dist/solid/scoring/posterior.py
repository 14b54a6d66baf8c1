"""The posterior of a pose near one maximum: the views' densities (Eq. 5) times the priors.

Each view has its own pose of the object, tied to the first by the rig's extrinsics and their uncertainty. Laplace's
method integrates over all those poses, which gives the Bayes factor of an object here against clutter alone. Under
clutter, the factor's expectation over the whole space is 1, so at most 1 / b maxima are expected to have a factor over
b.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.geometry.camera import Rig
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.pose import composed, skew_matrix, step_between, stepped
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.density import Density
from infocons_dist.solid.scoring.prepared_model import PreparedModel

EXACT_DEVIATION = 1e-5  # the deviation of what is given exactly, in radii or radians


class LocalMaximum(NamedTuple):
    """A local maximum of one class's posterior."""

    pose: Doubles  # of the centred and scaled model, in the first view
    score: float
    log_posterior: float  # the score, less the priors' penalties
    log_factor: float  # the log Bayes factor against clutter alone
    covariance: Doubles  # of a step
    features: Indices  # the observed features that it explains, numbered consecutively across the views
    gains: Doubles  # what each of them adds to the score


class Posterior:
    """The posterior of one class's pose, given all views of a scene."""

    def __init__(self, prepared: PreparedModel, views: Sequence[View], rig: Rig | None) -> None:
        self._prepared, self._views, self._rig = prepared, views, rig
        self.from_first = np.eye(3, 4)[None] if rig is None else rig.from_first / [1, 1, 1, prepared.solid.radius]

    def transfer_error(self, distance: Doubles | float) -> Doubles:
        """The error, in pixels, to expect when a pose at this distance is carried from one view to another."""
        turn, shift = self._errors
        focal = max(view.focal for view in self._views)
        return np.asarray(1.5 * focal * np.sqrt(turn**2 + (shift**2 + 0.05**2) / np.square(distance)))

    def prior_penalty(self, poses: Doubles) -> Doubles:
        """Minus the log prior of each pose, up to a constant, with the prior widened for poses not yet converged."""
        prior, misfit = self._prepared.prior, np.zeros(len(poses))
        if prior and prior.angle:
            cosines = (self._agreement(poses).max(axis=1) - 1) / 2
            misfit += np.arccos(np.clip(cosines, -1, 1)) ** 2 / (prior.angle**2 + 0.1**2)
        if prior and prior.position:
            misfit += norms(poses[..., 3] - prior.matrix[:, 3]) ** 2 / (prior.position**2 + 0.3**2)
        return misfit / 2

    def maximum(self, pose: Doubles, noise: float) -> LocalMaximum:
        """The maximum nearest `pose`, which must maximise one view's density with independent assignments."""
        prepared = self._prepared
        pose = np.column_stack([pose[:, :3] @ prepared.symmetries[self._agreement(pose[None]).argmax()], pose[:, 3]])
        poses = composed(self.from_first, pose)
        for blur in self._blurs(pose):
            densities, (precision, gradient, _, _) = self._densities(poses, noise, blur), self._priors(poses)
            gradient += np.concatenate([density.gradient for density in densities])
            steps = np.linalg.solve(precision + _block_diagonal([density.curvature for density in densities]), gradient)
            poses = stepped(poses, steps.reshape(-1, 6).astype(float))
            distance = norms(poses[0, :, 3])
            poses[0, :, 3] *= np.clip(distance, prepared.near, prepared.far) / distance
        return self._laplace(poses, noise)

    def _blurs(self, pose: Doubles) -> list[float]:
        """The blur, in pixels, of each Gauss-Newton iteration. There are none if `pose` is the maximum already."""
        if len(self._views) > 1:
            return [*float(self.transfer_error(norms(pose[:, 3]))) * np.array([1, 0.6, 0.35, 0.2, 0.1]), 0.0, 0.0]
        return [0.0] * (0 if self._prepared.prior is None and self._prepared.affinities is None else 4)

    def _laplace(self, poses: Doubles, noise: float) -> LocalMaximum:
        """The maximum at these poses, with its Bayes factor and covariance by Laplace's method."""
        densities, (precision, _, penalty, log_determinant) = self._densities(poses, noise, 0.0), self._priors(poses)
        information = precision + _block_diagonal([density.information for density in densities])
        occam = (np.linalg.slogdet(information)[1] - log_determinant) / 2
        score, gains = sum(density.score for density in densities), np.concatenate([d.gains for d in densities])
        log_factor = sum(density.discounted_score for density in densities) - penalty - occam
        log_factor -= math.log(len(self._views[0].noises))
        if all((density.model_indices < self._prepared.model.points).all() for density in densities):
            log_factor += _slack_of_bound(gains[gains > 0.5], sum(density.expected for density in densities))
        features = np.flatnonzero(gains > 0.5)
        # Uncertain assignments make the posterior wider than its peak shows, so missing information counts twice.
        inverse = np.linalg.inv(information)[:6].astype(float)
        covariance = inverse @ (precision + _block_diagonal([density.curvature for density in densities])) @ inverse.T
        return LocalMaximum(poses[0], score, score - penalty, float(log_factor), covariance, features, gains[features])

    def _densities(self, poses: Doubles, noise: float, blur: float) -> list[Density]:
        return [
            Density(self._prepared.model, view.with_noise(noise).observed, pose, self._prepared.affinities, blur)
            for view, pose in zip(self._views, poses, strict=True)
        ]

    def _agreement(self, poses: Doubles) -> Doubles:
        """The trace of the rotation from each symmetric equivalent of each pose to the prior's, or to the identity."""
        prior = self._prepared.prior
        wanted = prior.matrix[:, :3] if prior and prior.angle else np.eye(3)
        return np.asarray(np.einsum("ij,nik,skj->ns", wanted, poses[..., :3], self._prepared.symmetries))

    @property
    def _errors(self) -> tuple[float, float]:
        """The standard deviations of the rig's extrinsics: rotation in radians, and position in radii."""
        rig = self._rig
        errors = (0.0, 0.0) if rig is None else (rig.angle_error, rig.position_error / self._prepared.solid.radius)
        return max(errors[0], EXACT_DEVIATION), max(errors[1], EXACT_DEVIATION)

    def _priors(self, poses: Doubles) -> tuple[Doubles, Doubles, float, float]:
        """The joint prior's precision, gradient, half squared Mahalanobis distance, and log det of the precision."""
        rows, residuals = np.zeros((len(poses), 6, len(poses), 6)), np.zeros((len(poses), 6))
        rows[0, :, 0], residuals[0] = self._pose_prior(poses[0])
        turn, shift = self._errors
        for view in range(1, len(poses)):
            # A camera that is turned by a sees the object turned by a, and shifted by a x t.
            whiten = np.diag([1 / shift] * 3 + [1 / turn] * 3)
            whiten[:3, 3:] = skew_matrix(poses[view, :, 3]) / shift
            rows[view, :, view] = whiten
            rows[view, :, 0] = -whiten @ _block_diagonal([self.from_first[view, :, :3]] * 2)
            residuals[view] = whiten @ step_between(poses[view], composed(self.from_first[view], poses[0]))
        square, residual = rows.reshape(residuals.size, -1), residuals.ravel()
        return (
            square.T @ square,
            square.T @ residual,
            float(residual @ residual / 2),
            2 * float(np.linalg.slogdet(square)[1]),
        )

    def _pose_prior(self, pose: Doubles) -> tuple[Doubles, Doubles]:
        """The whitened Jacobian and residuals of the prior on the first view's pose.

        A uniform prior is replaced by a Gaussian that is centred on `pose` and has the same density there.
        """
        prepared, view, prior = self._prepared, self._views[0], self._prepared.prior
        distance = float(norms(pose[:, 3]))
        on_ray = np.outer(pose[:, 3], pose[:, 3]) / distance**2
        across = math.sqrt(view.area) * distance / view.focal
        deep = max(distance * math.log(prepared.far / prepared.near), EXACT_DEVIATION)
        around = (8 * math.pi**2 / len(prepared.symmetries)) ** (1 / 3)
        rows = math.sqrt(2 * math.pi) * _block_diagonal(
            [(np.eye(3) - on_ray) / across + on_ray / deep, np.eye(3) / around]
        )
        residuals = np.zeros(6)
        if prior:
            step = step_between(pose, prior.matrix)
            if prior.position:
                free = np.eye(3) - on_ray * (deep == EXACT_DEVIATION)
                rows[:3, :3] = free / prior.position + (np.eye(3) - free) / EXACT_DEVIATION
                residuals[:3] = free @ step[:3] / prior.position
            if prior.angle:
                rows[3:, 3:], residuals[3:] = np.eye(3) / prior.angle, step[3:] / prior.angle
        return rows, residuals


def _slack_of_bound(gains: Doubles, expected: float) -> float:
    """The log of the factor by which chance maxima of points are rarer than 1 / b.

    Their number is the mean of 1 / B over those true objects whose factor B exceeds b. That is at most 1 / b times the
    peak density of a true object's log factor, which is the sum of a Poisson number of gains: about Gaussian, with
    the `expected` number times their mean square as its variance.
    Segments get no such credit, since real ones line up more often than independent ones would.
    """
    return math.log(max(2 * math.pi * expected * float(gains @ gains) / max(len(gains), 1), 1)) / 2


def _block_diagonal(blocks: Sequence[Doubles]) -> Doubles:
    size = len(blocks[0])
    matrix = np.zeros((len(blocks), size, len(blocks), size))
    for k, block in enumerate(blocks):
        matrix[k, :, k] = block
    return matrix.reshape(len(blocks) * size, -1)
