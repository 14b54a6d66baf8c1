"""One pose and its covariance, from the estimates of several views and from what is known beforehand."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from infocons_dist.arrays import Doubles, composed
from infocons_dist.solid.appearance.prepared import Appearance
from infocons_dist.solid.geometry.camera import Rig
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.locate.polish import Estimate, after_step, shift_and_turn
from infocons_dist.solid.model.space import VIEWPOINT_SLACK, RigidSpace
from infocons_dist.solid.pose import inverted, skew_matrix, step_between

UNKNOWN = 2.0  # the deviation of a step that nothing constrains
_EXACT = 1e-5
_PRIOR_SLACK_ANGLE, _PRIOR_SLACK_POSITION = 0.1, 0.3  # radians and radii, for poses that are not final


def offset_of(mesh: Appearance) -> Doubles:
    """The solid's centre, in its surface's frame."""
    return (mesh.solid.centre - mesh.surface.centre) / mesh.surface.radius


def of_surface(matrix: Doubles, mesh: Appearance) -> Doubles:
    """The pose of the surface, from that of the solid."""
    return np.column_stack([matrix[:, :3], matrix @ [*mesh.surface.centre, 1] / mesh.surface.radius])


def of_solid(pose: Doubles, mesh: Appearance) -> Doubles:
    return np.column_stack([pose[:, :3], pose @ [*-mesh.surface.centre, mesh.surface.radius]])


def prior_penalties(poses: Doubles, mesh: Appearance, space: RigidSpace) -> Doubles:
    """Minus the log prior of each pose in the first camera's frame, up to a constant; infinite out of bounds."""
    directions = np.einsum("ni,nij->nj", poses[..., 3], poses[..., :3])
    misfits, prior = np.where(space.allows(directions, VIEWPOINT_SLACK), 0, np.inf), space.prior
    if prior and prior.angle:
        traces = (poses[..., :3].mT @ prior.matrix[:, :3]).reshape(-1, 9) @ mesh.symmetries.reshape(-1, 9).T
        angles = np.arccos(((traces.max(axis=1) - 1) / 2).clip(-1, 1))
        misfits += angles**2 / (prior.angle**2 + _PRIOR_SLACK_ANGLE**2)
    if prior and prior.position:
        gaps = _from_prior(poses, mesh, space)
        misfits += norms(gaps) ** 2 / ((prior.position / mesh.surface.radius) ** 2 + _PRIOR_SLACK_POSITION**2)
    return misfits / 2


def _from_prior(poses: Doubles, mesh: Appearance, space: RigidSpace) -> Doubles:
    """How far the solid's centre is from the prior's. An orthographic camera does not see the depth."""
    assert space.prior
    gaps = (poses - of_surface(space.prior.matrix, mesh)) @ [*offset_of(mesh), 1]
    return np.asarray(gaps * [1, 1, bool(space.distance)])


def fused(
    estimates: Sequence[Estimate], motions: Sequence[tuple[int, Doubles]], mesh: Appearance, space: RigidSpace
) -> tuple[Doubles, Doubles]:
    """The pose in the first camera's frame, and the covariance of its shift and turn.

    `motions` holds each estimate's camera, and the motion from the first camera's frame to the estimate's.
    """
    pose = composed(inverted(motions[0][1]), estimates[0].pose)
    information, pull = np.eye(6) / UNKNOWN**2, np.zeros(6)
    for estimate, (camera, motion) in zip(estimates, motions, strict=True):
        to_step, own = np.linalg.inv(shift_and_turn(estimate.pose)), _without_free_turns(estimate, mesh)
        if camera:
            own = own @ np.linalg.inv(
                np.eye(6) + to_step @ _rig_covariance(estimate.pose, mesh, space) @ to_step.T @ own
            )
        rows = to_step @ block_diag(motion[:, :3], motion[:, :3]) @ shift_and_turn(pose)
        information += rows.T @ own @ rows
        pull += rows.T @ own @ to_step @ step_between(composed(motion, pose), estimate.pose)
    for rows, misses in _constraints(pose, mesh, space):
        information, pull = information + rows.T @ rows, pull + rows.T @ misses
    covariance = np.linalg.inv(information)
    return after_step(pose, covariance @ pull), shift_and_turn(pose) @ covariance @ shift_and_turn(pose).T


def _without_free_turns(estimate: Estimate, mesh: Appearance) -> Doubles:
    """The information less what it seems to hold on turns of a continuous symmetry, which is the facets' noise."""
    axes, centre = mesh.free_axes @ estimate.pose[:, :3].T, estimate.pose[:, :3] @ offset_of(mesh)
    motions = np.linalg.solve(shift_and_turn(estimate.pose), np.hstack([np.cross(centre, axes), axes]).T)
    seen = estimate.information @ motions
    return np.asarray(estimate.information - seen @ np.linalg.pinv(motions.T @ seen) @ seen.T)


def _rig_covariance(pose: Doubles, mesh: Appearance, space: RigidSpace) -> Doubles:
    """The covariance of the shift and turn that a camera's own errors add to a pose."""
    assert isinstance(space.camera, Rig)
    turned = space.camera.angle_error * np.vstack([-skew_matrix(pose[:, 3]), np.eye(3)])
    shifted = space.camera.position_error / mesh.surface.radius * np.eye(6, 3)
    return np.asarray(turned @ turned.T + shifted @ shifted.T)


def _constraints(pose: Doubles, mesh: Appearance, space: RigidSpace) -> list[tuple[Doubles, Doubles]]:
    """The whitened Jacobians and residuals of the prior and of a fixed distance."""
    arm, prior, constraints = pose[:, :3] @ offset_of(mesh), space.prior, []
    moves_centre = np.hstack([np.eye(3), -skew_matrix(arm)]) @ shift_and_turn(pose)
    if not space.distance or space.distance[0] == space.distance[1]:
        centre = pose[:, 3] + arm
        wanted = space.distance[0] / mesh.surface.radius if space.distance else (mesh.near + mesh.far) / 2
        rows = centre[None] @ moves_centre / (centre @ centre)
        constraints.append((rows / _EXACT, np.array([wanted / norms(centre) - 1]) / _EXACT))
    if prior and prior.position:
        deviation, seen = prior.position / mesh.surface.radius, 3 if space.distance else 2
        constraints.append((moves_centre[:seen] / deviation, -_from_prior(pose, mesh, space)[:seen] / deviation))
    if prior and prior.angle:
        turns = [step_between(pose, one)[3:] for one in mesh.solid.equivalent_poses(prior.matrix)]
        constraints.append((np.eye(6)[3:] / prior.angle, min(turns, key=lambda turn: turn @ turn) / prior.angle))
    return constraints
