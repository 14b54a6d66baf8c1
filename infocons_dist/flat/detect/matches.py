"""The Match records of a search's winners."""

import math

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.detect.decide import Decision
from infocons_dist.flat.detect.verify import Verified
from infocons_dist.flat.model.polar_pose import affines_of, homographies_of, tangents
from infocons_dist.flat.model.pose import FlatPose, pose_jacobians, pose_of
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, moved
from infocons_dist.search.match import Match

VAGUE = 0.25  # a deviation of this share of the object's size leaves a parameter undetermined
USUAL_MISFIT, MISFIT_POWER = 1.0, 0.72  # tests/benchmarks/flat_fit_constants.py fits these to damaged objects
RADIAN = math.degrees(1)


def matches_of(prepared: PreparedTemplates, decision: Decision) -> list[Match]:
    """The winners as matches."""
    if not decision.verdicts:
        return []
    maxima, winners = decision.maxima, decision.verified.take(decision.winners)
    candidates, models = _canonical(prepared, winners.candidates), winners.candidates["model"].tolist()
    from_box = homographies_of(candidates["pose"], candidates["perspective"])
    covariances = _covariances(prepared, winners)
    matches = []
    for k, (model, (winner, rival)) in enumerate(zip(models, decision.verdicts, strict=True)):
        template, agreement = prepared.templates[model], winners.agreements[k]
        matrix, homography = _maps(prepared, model, from_box[k])
        pose, score = pose_of(matrix, template.mask.shape), float(candidates["score"][k])
        match = Match(
            label=template.label,
            score=min(max(abs(score) if template.is_silhouette else score, -1.0), 1.0),
            significance=float(maxima.significance[winner]),
            matrix=matrix,
            pose=pose,
            covariance=covariances[k],
            box=prepared.footprints.box(model, from_box[k]),
            runner_up=None if rival is None else prepared.templates[maxima.classes[rival]].label,
            margin=None if rival is None else float(maxima.log_odds[winner] - maxima.log_odds[rival]),
            undetermined=_undetermined(prepared, model, pose, covariances[k]),
            symmetry_order=prepared.symmetries[model].poses_within(candidates["pose"][k, 2], prepared.space),
            homography=homography,
            visible=float(agreement["visible"]),
            misfit=float(agreement["misfit"]),
        )
        matches.append(match)
    return matches


def _canonical(prepared: PreparedTemplates, candidates: Candidates) -> Candidates:
    """The candidates, turned in place to the one of their symmetric poses that is reported."""
    for model in set(candidates["model"].tolist()):
        if (symmetry := prepared.symmetries[model]).order != 1:
            own = candidates["model"] == model
            turned = moved(
                candidates[own], symmetry.to_canonical(candidates["pose"][own, 2], prepared.space), prepared.space
            )
            candidates["pose"][own], candidates["perspective"][own] = turned["pose"], turned["perspective"]
    return candidates


def _maps(prepared: PreparedTemplates, model: int, from_box: Doubles) -> tuple[Doubles, Doubles]:
    """The affine map at the template's centre and the homography, from the template's own pixels."""
    centre = prepared.samplers[model].centre
    homography = from_box @ _shift(-centre)
    if not homography[2, :2].any():
        return homography[:2].copy(), homography
    middle = centre + prepared.offsets[model]
    return tangents(homography @ _shift(middle)) @ _shift(-middle), homography / (homography[2] @ [*middle, 1])


def _shift(by: Doubles) -> Doubles:
    return np.array([[1, 0, by[0]], [0, 1, by[1]], [0, 0, 1]])


def _covariances(prepared: PreparedTemplates, winners: Verified) -> Doubles:
    """Those of FlatPose. A residual that is more than noise also shifts the pose by more than noise would."""
    models = winners.candidates["model"]
    widening = np.maximum(winners.agreements["misfit"] / USUAL_MISFIT, 1) ** MISFIT_POWER
    own = winners.covariances * widening[:, None, None] + [_spin(prepared, model) for model in models.tolist()]
    jacobians = _jacobians(affines_of(winners.candidates["pose"])[..., :2], prepared.offsets[models])
    covariances = jacobians @ own @ jacobians.mT
    covariances[:, range(6), range(6)] = np.abs(covariances[:, range(6), range(6)])  # 0 may round either way
    return np.asarray(covariances)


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
