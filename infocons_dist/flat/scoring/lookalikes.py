"""How often something that only resembles the object would fit as well as a match does.

The keys of a keyboard or the words of a page share far more with each other than with natural clutter. They are told
from the object by what they leave unexplained. The scene is the witness of how common they are: each place that stands
out from natural clutter, and yet fits too poorly to be the object, raises what is asked of the others.
"""

import numpy as np

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.flat.scoring.fit_test import MAX_UNEXPLAINED, Fits
from infocons_dist.flat.scoring.occluders import VISIBLE_PARTS

DOF = 12  # in which a look-alike differs: it leaves as little as u unexplained with a probability of u^(DOF / 2)
DOUBTFUL = 0.27, 0.42  # from leaving the first unexplained to the second, a place comes to count as a look-alike


def witnesses_of(fits: Fits, models: Indices, occluders: Indices, places: Indices) -> Doubles:
    """For each candidate, how many look-alikes of its class the scene shows at the other `places`."""
    is_partial = (fits.unexplained < np.minimum(fits.without_occluder, MAX_UNEXPLAINED))[places]
    own = np.zeros(len(models))
    own[places] = np.interp(fits.unexplained[places], DOUBTFUL, (0, 1)) * ~is_partial
    witnesses = np.bincount(models, own)[models] - own
    witnesses[places[is_partial]] += _hidden_alike(models[places[is_partial]], occluders[places[is_partial]])
    return np.asarray(witnesses)


def log_expected(unexplained: Doubles, witnesses: Doubles, is_learned: bool) -> Doubles:
    """The log of the number of look-alikes that would fit this well, given how many the scene is known to hold.

    A scene may also hold some that nothing gives away, unless its clutter `is_learned` from others of its kind.
    """
    unseen = 0.0 if is_learned else np.minimum(0.01 * (unexplained / MAX_UNEXPLAINED) ** DOF, unexplained)
    twins = 1e-7 * unexplained**2  # which differ in one digit
    return np.asarray(np.log(unseen + twins + witnesses * unexplained ** (DOF / 2)))


def _hidden_alike(models: Indices, occluders: Indices) -> Indices:
    """For each partial fit, how many others of its class lack the same part. Real occluders would vary."""
    keys, kinds, counts = np.unique(models * len(VISIBLE_PARTS) + occluders, return_inverse=True, return_counts=True)
    models, occluders = np.divmod(keys, len(VISIBLE_PARTS))
    hidden = (~VISIBLE_PARTS[occluders]).astype(float)
    is_alike = hidden @ hidden.T > 0.6 * np.minimum.outer(hidden.sum(axis=1), hidden.sum(axis=1))
    return np.asarray(((is_alike & (models[:, None] == models)) @ counts - 1)[kinds])
