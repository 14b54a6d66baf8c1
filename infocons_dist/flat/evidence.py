"""From a candidate's agreement in each band to how surely the object is there.

In a band with n independent values, a correlation r is more likely under the object than under clutter by
-n/2 log(1 - r^2), and clutter reaches it about that rarely. Bands an octave apart are nearly independent, so they add.
"""

import math

import numpy as np

from infocons_dist.flat.geometry import Doubles
from infocons_dist.flat.kernels.climb import BANDS
from infocons_dist.flat.ladder import Candidates, Ladders

CLOSEST_SPACING = 0.5  # scene pixels; a band finer than this holds only interpolation
BEST_FIT = 0.002  # the least unexplained share that counts, so that an exact copy has finite evidence


def resolved(ladders: Ladders, candidates: Candidates) -> Doubles:
    """How much of each band the scene's pixels can show, from 0 to 1."""
    in_scene = ladders.spacing[candidates["model"]] * np.exp(candidates["pose"][:, 3:4])
    shares = np.minimum(np.maximum(in_scene / CLOSEST_SPACING - 1, 0), 1)
    shares[:, 0] = np.minimum(in_scene[:, 0], 1) ** 2
    return np.asarray(shares)


def _per_value(ladders: Ladders, candidates: Candidates) -> Doubles:
    unexplained = 1 - (1 - BEST_FIT) * np.maximum(candidates["agreement"][:, :BANDS], 0) ** 2
    return np.asarray(-0.5 * np.log(unexplained) * candidates["visible"][:, :BANDS] * resolved(ladders, candidates))


def evidence(ladders: Ladders, candidates: Candidates) -> Doubles:
    """Minus the log of the chance that clutter looks this much like the template, at one pose."""
    return np.asarray((_per_value(ladders, candidates) * ladders.freedom[candidates["model"]]).sum(axis=1))


def log_ratio(ladders: Ladders, candidates: Candidates) -> Doubles:
    """The log likelihood ratio against clutter. It counts samples, not complexity, so all classes get like terms."""
    return np.asarray(0.1 * (_per_value(ladders, candidates) * ladders.samples[candidates["model"]]).sum(axis=1))


def significance(ladders: Ladders, candidates: Candidates, trials: float) -> Doubles:
    return (0.6 * evidence(ladders, candidates) - math.log(trials)) / math.log(10)
