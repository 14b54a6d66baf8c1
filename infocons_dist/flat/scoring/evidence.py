"""From a candidate's unit LLR in each band to how surely the object is there.

In a band with n independent values, a correlation r is more likely under the object than under clutter by
-n/2 log(1 - r^2), and clutter reaches it about that rarely. Bands an octave apart are nearly independent, so they add.
"""

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.flat.index.template_pyramid import TemplatePyramids
from infocons_dist.flat.kernels.gauss_newton import BANDS
from infocons_dist.flat.sampling.candidates import Candidates

NATURAL_BANDWIDTH = 0.6  # of a band, in a sharp photograph
CLOSEST_SPACING = 0.5  # scene pixels; a band finer than this holds only interpolation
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
    return np.asarray((candidates["unit_llr"][:, :BANDS] @ VALUES_PER_SAMPLE * samples).sum(axis=1))
