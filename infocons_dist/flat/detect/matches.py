"""The Match records of a search's winners."""

import math
from collections.abc import Sequence

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.detect.final_pose import Estimates
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.pose import FlatPose, centre_of, pose_jacobians, pose_of
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.search.decision import Maxima, Verdict
from infocons_dist.search.match import Match

VAGUE = 0.25  # a deviation of this share of the object's size leaves a parameter undetermined
RADIAN = math.degrees(1)


def matches_of(
    prepared: PreparedTemplates, maxima: Maxima, verdicts: Sequence[Verdict], estimates: Estimates
) -> list[Match]:
    models = maxima.classes[[verdict.winner for verdict in verdicts]].tolist()
    affines = affines_of(estimates.poses)
    offsets = np.array([centre_of(prepared.templates[k].mask.shape) - prepared.samplers[k].centre for k in models])
    jacobians = _jacobians(affines[..., :2], offsets)
    covariances = (
        jacobians
        @ (estimates.covariances + [_spin(prepared, model) for model in models])
        @ jacobians.transpose(0, 2, 1)
    )
    covariances[:, range(6), range(6)] = np.abs(covariances[:, range(6), range(6)])  # 0 may round either way
    matches = []
    for k, (model, (winner, rival)) in enumerate(zip(models, verdicts, strict=True)):
        template, matrix = prepared.templates[model], affines[k].copy()
        matrix[:, 2] -= matrix[:, :2] @ prepared.samplers[model].centre
        pose, symmetry, score = (
            pose_of(matrix, template.mask.shape),
            prepared.symmetries[model],
            float(estimates.scores[k]),
        )
        match = Match(
            label=template.label,
            score=min(max(abs(score) if template.is_silhouette else score, -1.0), 1.0),
            significance=float(maxima.significance[winner]),
            matrix=matrix,
            pose=pose,
            covariance=covariances[k],
            box=prepared.footprints.box(model, affines[k]),
            runner_up=None if rival is None else prepared.templates[maxima.classes[rival]].label,
            margin=None if rival is None else float(maxima.log_odds[winner] - maxima.log_odds[rival]),
            undetermined=_undetermined(prepared, model, pose, covariances[k]),
            symmetry_order=symmetry.poses_within(estimates.poses[k, 2], prepared.space),
        )
        matches.append(match)
    return matches


def _spins(prepared: PreparedTemplates, model: int) -> bool:
    return prepared.symmetries[model].order == 0 and prepared.space.free[2]


def _spin(prepared: PreparedTemplates, model: int) -> Doubles:
    """The covariance that a round object adds to p: any rotation in the space is as likely as another."""
    if not _spins(prepared, model):
        return np.zeros((6, 6))
    x, y = prepared.symmetries[model].centre
    motion = np.array([-y, x, 0, 1, -1, 0]) * np.radians(min(np.ptp(prepared.space.rotation), 360))
    return np.asarray(np.outer(motion, motion) / 12)


def _undetermined(prepared: PreparedTemplates, model: int, pose: FlatPose, covariance: Doubles) -> tuple[str, ...]:
    side = prepared.samplers[model].side * math.sqrt(pose.scale_x * pose.scale_y)
    sizes = (side, side, 0.0 if _spins(prepared, model) else RADIAN, pose.scale_x, pose.scale_y, RADIAN)
    variances = zip(pose._fields, covariance.diagonal().tolist(), sizes, strict=True)
    return tuple(name for name, variance, size in variances if variance > (VAGUE * size) ** 2)


def _jacobians(linears: Doubles, offsets: Doubles) -> Doubles:
    """The Jacobians of FlatPose by p. `offsets` run from the centre of the object's box to that of its template."""
    jacobians = np.zeros((len(linears), 6, 6))
    jacobians[:, :2, :2] = linears
    jacobians[:, :2, 2:] = np.einsum("nij,nk->nijk", linears, offsets).reshape(-1, 2, 4)
    jacobians[:, 2:, 2:] = pose_jacobians(linears) @ np.einsum("nij,kl->nikjl", linears, np.eye(2)).reshape(-1, 4, 4)
    return jacobians
