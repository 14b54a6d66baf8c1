"""The final pose of a candidate, and its covariance."""

from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.flat.detect.coarse_to_fine import SCORE_ONLY
from infocons_dist.flat.kernels.gauss_newton import CLEAN, SolverOptions
from infocons_dist.flat.kernels.pose_step import displacement_jacobians
from infocons_dist.flat.kernels.records import BANDS, IN_RANGES, PAST_RANGES, PROJECTIVE
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.scoring.evidence import terms
from infocons_dist.imaging.kernels.sample import Octaves

FINAL = SolverOptions(steps=12, tolerance=0.02, damping=1e-5, leniency=1.0)
FINAL_BANDPASS = SolverOptions(steps=2, tolerance=0.03, damping=1e-5)
# Rao's score statistic at which the pixels demand more freedom; by chance, 1 in 20,000 for two parameters.
DEMAND = 20.0


class Estimates(NamedTuple):
    candidates: Candidates  # at their final poses, with the score of the unfiltered level
    covariances: Doubles  # of an affine displacement p, in template pixels


def estimate(prepared: PreparedTemplates, scene: Octaves, candidates: Candidates) -> Estimates:
    """Final poses and covariances: from the unfiltered level, or from the finest band where that is more precise.

    The first is best in sensor noise, the second under uneven light.
    """
    pyramids = prepared.pyramids
    found, levels = candidates.copy(), pyramids.unfiltered_levels(candidates)
    covariances = _fit(prepared, scene, found, levels, FINAL)
    if len(poor := np.flatnonzero(found["score"] * found["sign"] < CLEAN)):
        band, by_band, surer = _on_band(prepared, scene, candidates.take(poor), found.take(poor), covariances[poor])
        pyramids.refine(scene, band, np.where(surer, levels[poor], -1), SCORE_ONLY)
        found[poor[surer]], covariances[poor[surer]] = band[surer], by_band[surer]
    found["ignored"] = 0  # the score is that of the whole
    pyramids.refine(scene, found, np.where(candidates["ignored"] > 0, levels, -1), SCORE_ONLY)
    found["ignored"] = candidates["ignored"]
    found["unit_llr"][:, :-1], found["bandwidth"] = candidates["unit_llr"][:, :-1], candidates["bandwidth"]
    return Estimates(found, covariances)


def _on_band(
    prepared: PreparedTemplates, scene: Octaves, starts: Candidates, by_pixels: Candidates, covariances: Doubles
) -> tuple[Candidates, Doubles, Flags]:
    """The starts refined on the band that holds most of their evidence, their covariances, and where those are better.

    They are if the band fits about as well as the pixels and is more precise, or if the pixels' pose does not fit it.
    """
    pyramids, rows = prepared.pyramids, np.arange(len(starts))
    slots = terms(pyramids, starts).sum(axis=2).argmax(axis=1)
    levels = pyramids.bands[starts["model"], slots]
    own = _fit(prepared, scene, starts, levels, FINAL_BANDPASS)
    llrs, plain = starts["unit_llr"][rows, slots, 0], -0.5 * np.log1p(-(by_pixels["score"] ** 2))
    metric = _displacement_metric(prepared.footprints.extents[starts["model"]])[:, :6]
    is_surer = (np.einsum("nii,ni->n", own - covariances, metric) < 0) & (llrs > 0.5 * plain)
    pyramids.refine(scene, by_pixels, np.where(is_surer, -1, levels), SCORE_ONLY)
    return starts, own, is_surer | (by_pixels["unit_llr"][rows, slots, 0] < 0.6 * llrs)


def _fit(
    prepared: PreparedTemplates, scene: Octaves, candidates: Candidates, levels: Indices, options: SolverOptions
) -> Doubles:
    """The covariances after refining in place, past the ranges and in perspective where the pixels demand it."""
    precisions, gradients = prepared.pyramids.measure(scene, candidates, levels, options)
    if any(prepared.space.free[2:]):
        freedom = _demanded_freedom(prepared, candidates, precisions, gradients)
        if len(freed := np.flatnonzero((freedom > candidates["freedom"]) & (candidates["freedom"] >= IN_RANGES))):
            again = candidates.take(freed)
            again["freedom"] = freedom[freed]
            precise = prepared.pyramids.measure(scene, again, levels[freed], options._replace(steps=12))[0]
            # Uneven light also pulls on the pixels, but leaves a poor fit. It does not pull on a band.
            holds = (again["score"] * again["sign"] > CLEAN) | (prepared.pyramids.levels["slot"][levels[freed]] < BANDS)
            candidates[freed[holds]], precisions[freed[holds]] = again[holds], precise[holds]
    return _covariances(prepared, candidates, precisions)


def _demanded_freedom(
    prepared: PreparedTemplates, candidates: Candidates, precisions: Doubles, gradients: Doubles
) -> Indices:
    """The freedom under which each fit would gain far more than chance gives, by Rao's score test."""
    jacobians, affine = _jacobians(candidates), np.flatnonzero(prepared.space.free)
    information = jacobians.mT @ (precisions + _vague(prepared, candidates)) @ jacobians
    scores = jacobians.mT @ gradients[..., None]

    def statistic(free: Indices) -> Doubles:
        own = scores[:, free]
        return np.asarray((own * np.linalg.solve(information[:, free[:, None], free], own)).sum(axis=(1, 2)))

    past_ranges = statistic(affine)
    freedom = np.where(past_ranges > DEMAND, PAST_RANGES, IN_RANGES)
    if prepared.space.stretch > 1:
        freedom[statistic(np.append(affine, [6, 7])) > past_ranges + DEMAND] = PROJECTIVE
    return freedom


def _covariances(prepared: PreparedTemplates, candidates: Candidates, precisions: Doubles) -> Doubles:
    """The covariances of the affine p at the centre, in the directions that are free."""
    jacobians = _jacobians(candidates)
    is_free = np.column_stack(
        [np.tile(prepared.space.free, (len(candidates), 1)), *[candidates["freedom"] == PROJECTIVE] * 2]
    )
    free = jacobians * is_free[:, None]
    information = free.mT @ (precisions + _vague(prepared, candidates)) @ free + np.eye(8) * ~is_free[:, None]
    if candidates["perspective"].any():
        affine = candidates.copy()
        affine["perspective"] = 0
        free = _jacobians(affine) * is_free[:, None]
    return np.asarray(free[:, :6] @ np.linalg.solve(information, free[:, :6].mT))


def _jacobians(candidates: Candidates) -> Doubles:
    jacobians = np.zeros((len(candidates), 8, 8))
    displacement_jacobians(np.hstack([candidates["pose"], candidates["perspective"]]), jacobians)
    return jacobians


def _vague(prepared: PreparedTemplates, candidates: Candidates) -> Doubles:
    """A prior's precision, under which no displacement is much larger than the object itself."""
    extents = prepared.footprints.extents[candidates["model"]]
    return np.asarray(_displacement_metric(extents)[..., None] * np.eye(8) / extents.prod(axis=1)[:, None, None])


def _displacement_metric(extents: Doubles) -> Doubles:
    """The mean squared displacement of the object's pixels for a unit of each p."""
    squares = extents**2 / 12
    return np.column_stack([np.ones_like(extents), squares, squares, squares * squares.sum(axis=1, keepdims=True)])
