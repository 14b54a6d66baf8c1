"""The final pose of a match, and its covariance."""

from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.detect.coarse_to_fine import SCORE_ONLY
from infocons_dist.flat.kernels.gauss_newton import CLEAN, SolverOptions
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.scoring.evidence import resolved
from infocons_dist.imaging.kernels.sample import Octaves

FINAL = SolverOptions(steps=12, tolerance=0.02, damping=1e-5, misfit=1.0)
FINAL_BANDPASS = SolverOptions(steps=2, tolerance=0.03, damping=1e-5)


class Estimates(NamedTuple):
    poses: Doubles
    scores: Doubles
    covariances: Doubles  # of a displacement p, in template pixels


def estimate(prepared: PreparedTemplates, scene: Octaves, candidates: Candidates) -> Estimates:
    """Final poses and covariances: from the unfiltered level, or from the finest band where that is more precise.

    The first is best in sensor noise, the second under uneven light.
    """
    pyramids, starts = prepared.pyramids, _canonical(prepared, candidates.copy())
    found, levels = starts.copy(), pyramids.unfiltered_levels(starts)
    covariances = _covariances(prepared, found, pyramids.refine(scene, found, levels, FINAL, measure=True))
    if len(poor := np.flatnonzero(found["score"] * found["sign"] < CLEAN)):
        band = starts.take(poor)
        finest = pyramids.bands[band["model"], np.count_nonzero(resolved(pyramids, band), axis=1) - 1]
        by_band = _covariances(prepared, band, pyramids.refine(scene, band, finest, FINAL_BANDPASS, measure=True))
        metric = _displacement_metric(prepared.footprints.extents[band["model"]])
        surer = np.einsum("nii,ni->n", by_band - covariances[poor], metric) < 0
        pyramids.refine(scene, band, np.where(surer, levels[poor], -1), SCORE_ONLY)  # for the score
        found[poor[surer]], covariances[poor[surer]] = band[surer], by_band[surer]
    return Estimates(_canonical(prepared, found)["pose"], found["score"], covariances)


def _canonical(prepared: PreparedTemplates, candidates: Candidates) -> Candidates:
    for model in set(candidates["model"].tolist()):
        if (symmetry := prepared.symmetries[model]).order != 1:
            own = candidates["model"] == model
            candidates["pose"][own] = symmetry.canonical(candidates["pose"][own], prepared.space)
    return candidates


def _displacement_metric(extents: Doubles) -> Doubles:
    """The mean squared displacement of the object's pixels for a unit of each p."""
    return np.column_stack([np.ones_like(extents), extents**2 / 12, extents**2 / 12])


def _covariances(prepared: PreparedTemplates, candidates: Candidates, precisions: Doubles) -> Doubles:
    """The covariances of p in the directions that the space leaves free, at most about the object's own size."""
    extents = prepared.footprints.extents[candidates["model"]]
    vague = _displacement_metric(extents)[..., None] * np.eye(6) / extents.prod(axis=1)[:, None, None]
    free = _motions(candidates["pose"])[..., prepared.space.free]
    transposed = free.transpose(0, 2, 1)
    return np.asarray(free @ np.linalg.solve(transposed @ (precisions + vague) @ free, transposed))


def _motions(poses: Doubles) -> Doubles:
    """Displacements p that span a change of position, of angle, of scale and of stretch."""
    ahead, behind = (affines_of((poses[:, None] + nudge * np.eye(6)[2:]).reshape(-1, 6)) for nudge in (1e-4, -1e-4))
    changes = (ahead - behind)[..., :2].reshape(-1, 4, 2, 2) / 2e-4
    motions = np.tile(np.eye(6), (len(poses), 1, 1))
    motions[:, 2:, 2:] = np.linalg.solve(affines_of(poses)[:, None, :, :2], changes).reshape(-1, 4, 4).swapaxes(1, 2)
    return motions
