"""Candidates at their final poses, with their agreement pixel for pixel."""

from typing import NamedTuple, Self

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.flat.detect.final_pose import estimate
from infocons_dist.flat.kernels.records import BANDS, CANDIDATE
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.scoring.agreement import AGREEMENT, Agreements, agreements_of, check_occluders
from infocons_dist.flat.scoring.evidence import log_ratio, terms
from infocons_dist.flat.scoring.fit_test import needs_occluder
from infocons_dist.imaging.kernels.sample import Octaves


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
    """`channels` are those of the scene, which may be more than a template has."""
    pyramids, (final, covariances) = prepared.pyramids, estimate(prepared, scene, candidates)
    levels = pyramids.levels[pyramids.unfiltered_levels(final)]
    moments = pyramids.moments(scene, final, channels)
    agreements, lines = agreements_of(moments, final["sign"], levels["channels"] > 1)
    agreements["log_contrast"] += np.log(scene.unit / levels["deviation"])
    if len(hidden := np.flatnonzero(needs_occluder(agreements))):
        lines[:, 0] *= final["sign"]
        checked = agreements[hidden]
        check_occluders(checked, pyramids.moments(scene, final.take(hidden), 1, lines[hidden]), final["sign"][hidden])
        agreements[hidden] = checked
    return Verified(final, covariances, terms(pyramids, candidates), log_ratio(pyramids, candidates), agreements)
