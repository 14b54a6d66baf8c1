"""Candidates at their final poses, with their agreement pixel for pixel."""

from typing import NamedTuple, Self

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.flat.detect.final_pose import estimate
from infocons_dist.flat.detect.places import refine_fully
from infocons_dist.flat.kernels.records import BANDS, CANDIDATE, IN_RANGES, SHIFTS, UNSTRETCHED
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, joined
from infocons_dist.flat.scoring.agreement import AGREEMENT, Agreements, agreements_of, check_occluders, residuals_of
from infocons_dist.flat.scoring.evidence import log_ratio, terms
from infocons_dist.flat.scoring.fit_test import needs_occluder
from infocons_dist.imaging.kernels.sample import Octaves

MODEL_MISFIT = 1.3  # under it, the residual is only noise
NEEDED_GAIN = 0.5  # more freedom must take up this much, over what it leaves that is not noise
BAND_SHARE = 0.8  # of the free fit's log ratio
CLOSE_SCORE = 0.85  # under it, the residual is no measure of the pose
MIN_STRETCH = 0.015  # in (a, b)


class Verified(NamedTuple):
    """Columns, with a row a candidate."""

    candidates: Candidates
    covariances: Doubles  # of an affine displacement p, in template pixels
    terms: Doubles  # of the bands' evidence
    log_ratios: Doubles  # of the bands
    agreements: Agreements

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        if len(parts) == 1:
            return parts[0]
        empty = (
            np.zeros(0, CANDIDATE),
            np.zeros((0, 6, 6)),
            np.zeros((0, BANDS, 3)),
            np.zeros(0),
            np.zeros(0, AGREEMENT),
        )
        return cls(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def take(self, rows: Indices | Flags | list[int]) -> Self:
        return type(self)(*(column[rows] for column in self))


def verify(prepared: PreparedTemplates, scene: Octaves, channels: int, candidates: Candidates) -> Verified:
    """The candidates at the simplest poses that explain them. `channels` are the scene's.

    Where an object differs from its template by more than noise, a free fit bends to take up some of the difference.
    So it is fitted again without stretch, or with a shift alone if it was found upright. If that does not suffice, the
    upright reading is added as a candidate of its own.
    """
    free = candidates.copy()
    free["freedom"] = np.maximum(candidates["freedom"], IN_RANGES)
    verified = _verified(prepared, scene, channels, free)
    rows, starts = _simpler_starts(prepared, scene, candidates, verified)
    if len(rows):
        simpler = _verified(prepared, scene, channels, starts)
        bent = verified.agreements[rows]
        allowed = 1 + NEEDED_GAIN * (1 - 1 / bent["misfit"])
        suffices = residuals_of(simpler.agreements) < allowed * residuals_of(bent)
        for column, simple in zip(verified, simpler.take(suffices), strict=True):
            column[rows[suffices]] = simple
        return Verified.joined([verified, simpler.take(~suffices & (starts["freedom"] == SHIFTS))])
    return verified


def _simpler_starts(
    prepared: PreparedTemplates, scene: Octaves, candidates: Candidates, verified: Verified
) -> tuple[Indices, Candidates]:
    """The rows whose fit may have bent, and their starts with less freedom, if those fit the bands about as well."""
    final, agreements = verified.candidates, verified.agreements
    shift = np.hypot(*(final["pose"] - candidates["pose"])[:, :2].T)
    has_strayed = (candidates["freedom"] == SHIFTS) & ((shift > 1) | (prepared.pose_prior.nearness(final)[1] < 0.7))
    is_stretched = np.hypot(*final["pose"][:, 4:].T) > MIN_STRETCH
    is_inexact = (agreements["misfit"] > MODEL_MISFIT) & (final["score"] * final["sign"] > CLOSE_SCORE)
    rows = np.flatnonzero(is_inexact & is_stretched & ~has_strayed)
    starts = final.take(rows)
    starts["pose"][:, 4:], starts["perspective"], starts["freedom"] = 0, 0, UNSTRETCHED
    refine_fully(prepared, scene, starts)
    fit = log_ratio(prepared.pyramids, starts) > BAND_SHARE * verified.log_ratios[rows]
    strayed = np.flatnonzero(has_strayed)
    return np.append(rows[fit], strayed), joined([starts.compress(fit), candidates.take(strayed)])


def _verified(prepared: PreparedTemplates, scene: Octaves, channels: int, candidates: Candidates) -> Verified:
    pyramids, (final, covariances) = prepared.pyramids, estimate(prepared, scene, candidates)
    levels = pyramids.levels[pyramids.unfiltered_levels(final)]
    moments = pyramids.moments(scene, final, channels)
    by_bands = candidates["unit_llr"][:, :BANDS, 0].max(axis=1) * (candidates["ignored"] == 0)
    agreements, lines = agreements_of(moments, final["sign"], levels["channels"] > 1, by_bands)
    agreements["is_drawn"] &= prepared.are_drawn[final["model"]]
    agreements["log_contrast"] += np.log(scene.unit / levels["deviation"])
    if len(hidden := np.flatnonzero(needs_occluder(agreements))):
        lines[:, 0] *= final["sign"]
        checked = agreements[hidden]
        check_occluders(checked, pyramids.moments(scene, final.take(hidden), 1, lines[hidden]), final["sign"][hidden])
        agreements[hidden] = checked
    return Verified(final, covariances, terms(pyramids, candidates), log_ratio(pyramids, candidates), agreements)
