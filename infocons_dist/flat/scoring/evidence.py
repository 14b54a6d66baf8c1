"""From a candidate's unit LLR in each band to how surely the object is there.

In a band with n independent values, a correlation r is more likely under the object than under clutter by
-n/2 log(1 - r^2), and clutter reaches it about that rarely. Bands an octave apart are nearly independent, so they add.
"""

import numpy as np

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.flat.index.template_pyramid import TemplatePyramids
from infocons_dist.flat.kernels.records import BANDS
from infocons_dist.flat.sampling.candidates import Candidates

NATURAL_BANDWIDTH = 0.6  # of a band, in a sharp photograph
CLOSEST_SPACING = 0.5  # scene pixels; a band finer than this holds only interpolation
PART_DISCOUNT = 0.6  # on the log ratio of a fit that leaves out a part of its own choice
USUAL_UNEXPLAINED = 0.36  # pixel for pixel, by the best that clutter offers
# How much the unit LLR pixel for pixel counts beside the bands, and from where.
CLOSE_FIT_WEIGHT, CLOSE_FIT_FROM = 2.0, 0.6
# Independent values for each sample of luminance, its blocks and chroma, where one class is weighed against another.
VALUES_PER_SAMPLE = np.array([0.1, 0.0, 0.01])


def resolved(pyramids: TemplatePyramids, candidates: Candidates) -> Doubles:
    """How much of each band the scene's pixels can show, from 0 to 1."""
    in_scene = pyramids.spacing[candidates["model"]] * np.exp(candidates["pose"][:, 3:4])
    shares = np.minimum(np.maximum(in_scene / CLOSEST_SPACING - 1, 0), 1)
    shares[:, 0] = np.minimum(in_scene[:, 0], 1) ** 2
    return np.asarray(shares)


def terms(pyramids: TemplatePyramids, candidates: Candidates) -> Doubles:
    """The terms of the evidence, (n, bands, kinds of unit LLR). A smooth scene has fewer degrees of freedom."""
    detail = np.minimum(candidates["bandwidth"][:, :BANDS] / NATURAL_BANDWIDTH, 1) ** 0.75
    shown = (resolved(pyramids, candidates) * detail)[..., None]
    return np.asarray(candidates["unit_llr"][:, :BANDS] * shown * pyramids.dof[candidates["model"]])


def evidence(pyramids: TemplatePyramids, candidates: Candidates) -> Doubles:
    """How unlikely clutter is to look this much like the template, at one pose."""
    return np.asarray(terms(pyramids, candidates).sum(axis=(1, 2)))


def log_ratio(pyramids: TemplatePyramids, candidates: Candidates) -> Doubles:
    """The log likelihood ratio against clutter. It counts samples, not complexity, so no class is favoured."""
    samples = resolved(pyramids, candidates) * pyramids.samples[candidates["model"]]
    return np.asarray(
        (candidates["unit_llr"][:, :BANDS] @ VALUES_PER_SAMPLE * samples).sum(axis=1)
        * np.where(candidates["ignored"], PART_DISCOUNT, 1)
    )


def pixel_terms(pyramids: TemplatePyramids, models: Indices, unexplained: Doubles, in_frame: Doubles) -> Doubles:
    """The evidence of the fit pixel for pixel, on the coarsest band's degrees of freedom; below 0 for a poor fit.

    The bands discount what is strong and smooth. This is what tells an exact copy of a plain template from clutter.
    """
    llrs = -0.5 * np.log(unexplained / USUAL_UNEXPLAINED)
    return np.asarray(pyramids.pixel_dof[models] * llrs * np.where(llrs > 0, in_frame**2, 1))


def pixel_log_ratio(pyramids: TemplatePyramids, candidates: Candidates, llrs: Doubles, penalties: Doubles) -> Doubles:
    """What the unit LLR pixel for pixel adds to `log_ratio`. Only a close fit says more than the bands do."""
    samples = (resolved(pyramids, candidates) * pyramids.samples[candidates["model"]]).sum(axis=1)
    return np.asarray(
        VALUES_PER_SAMPLE[0] * samples * (CLOSE_FIT_WEIGHT * np.maximum(llrs - CLOSE_FIT_FROM, 0) - penalties)
    )
