"""The records that the flat kernels take: a level of a template's pyramid, and a candidate."""

import numpy as np

from infocons_dist.flat.kernels.block_scores import BLOCKS
from infocons_dist.flat.kernels.photometric_fit import PARAMETERS

BANDS = 3  # band-passed levels, at most; an unfiltered one follows them
SHIFTS, UNSTRETCHED, IN_RANGES, PAST_RANGES, PROJECTIVE = range(-2, 3)  # how freely a candidate's pose may move

LEVEL = np.dtype(
    [
        ("offset", "i8"),
        ("grid", "i8", 4),
        ("channels", "i8"),
        ("slot", "i8"),  # which band it is, or BANDS if it is unfiltered: compared pixel for pixel
        ("spacing", "f8"),  # template pixels between samples
        ("samples", "f8"),  # the sum of the weights
        ("deviation", "f8"),  # what it was divided by, in the template's own values
        ("cornerness", "f8", BLOCKS),  # the weight of each block
        ("curvature", "f8"),  # the Laplacian's energy over the first derivatives'
        ("information", "f8", (PARAMETERS, PARAMETERS)),
        ("low", "f8", 2),  # bounds of angle and log scale
        ("high", "f8", 2),
        ("stretch", "f8"),  # bound of hypot(a, b)
    ]
)
CANDIDATE = np.dtype(
    [
        ("pose", "f8", 6),
        ("perspective", "f8", 2),  # g and h
        ("freedom", "i8"),
        ("ignored", "i8"),  # a bit for each of the 4x4 blocks that the fit leaves out
        ("model", "i8"),
        ("sign", "f8"),  # -1 for the template's negative
        ("score", "f8"),  # on the level refined last
        ("field_ratio", "f4"),  # its correlation with the scan's field, over the least that passes
        ("stands_in", "i4"),  # whether it may be another class, for which the scan has no filter of its own
        ("unit_llr", "f4", (BANDS + 1, 3)),  # for each slot: of luminance, of its blocks and of chroma
        ("bandwidth", "f4", BANDS + 1),  # of the scene's luminance there
    ]
)
