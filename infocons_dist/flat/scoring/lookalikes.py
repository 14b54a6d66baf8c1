"""How often something that only resembles the object would fit as well as a match does.

The keys of a keyboard or the words of a page share far more with each other than with natural clutter. They are told
from the object by what they leave unexplained. The scene is the witness of how common they are: each place that stands
out from natural clutter, and yet fits too poorly to be the object, raises what is asked of the others.
"""

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.flat.index.footprint import Footprints
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.scoring.agreement import Agreements, residuals_of
from infocons_dist.flat.scoring.fit_test import CLOSE, COPY, FAR_WORSE, MAX_UNEXPLAINED, Fits
from infocons_dist.flat.scoring.occluders import VISIBLE_PARTS

DOF = 12  # in which a look-alike differs: it leaves as little as u unexplained with a probability of u^(DOF / 2)
CLEAR = 0.05  # the most that a copy leaves unexplained, if it is to show what copies are like in this scene
OTHER_SHAPE = 0.15  # a change in the log of a length
PHOTOGRAPHED_FLOOR = 0.26  # what a part of a photograph counts as leaving, however well it fits
DOUBTFUL = 0.27, 0.42  # from leaving the first unexplained to the second, a place comes to count as a look-alike


def witnesses_of(fits: Fits, models: Indices, agreements: Agreements, places: Indices) -> Doubles:
    """For each candidate, how many look-alikes of its class the scene shows at the other `places`.

    Against one that fits only in part, those count that share a part about as closely, or lack the same part. The rest
    count only if the scene shows a whole copy too: otherwise this one is the likeliest place for the object.
    """
    is_partial = (fits.unexplained < np.minimum(fits.without_occluder, MAX_UNEXPLAINED))[places]
    own, partial, closest = np.zeros(len(models)), places[is_partial], agreements["closest_part"]
    own[places] = np.interp(fits.unexplained[places], DOUBTFUL, (0, 1)) * ~is_partial
    witnesses = np.bincount(models, own)[models] - own
    are_as_close = (models[partial, None] == models[places]) & (closest[places] < 2 * closest[partial, None] + CLOSE)
    witnesses[partial] *= np.isin(models[partial], models[places[fits.whole[places] < COPY]])
    witnesses[partial] += are_as_close @ own[places] + _hidden_alike(models[partial], agreements["occluder"][partial])
    return np.asarray(witnesses)


def are_odd(
    footprints: Footprints, candidates: Candidates, agreements: Agreements, places: Indices, are_drawn: Flags
) -> Flags:
    """Which candidates fit far worse than the best copies at the `places`, and have the size and shape of none.

    A single exact copy of a photograph is where it was cut, and says nothing of how well others can fit.
    """
    residuals, models, odd = residuals_of(agreements), candidates["model"], np.zeros(len(candidates), bool)
    perspectives = candidates["perspective"] * footprints.radii[models, None]
    shapes = np.hstack([candidates["pose"][:, 3:], perspectives]) * (1, 2, 2, 3, 3)  # as changes in the log of a length
    for model in np.unique(models[places]).tolist():
        own = places[models[places] == model]
        own = own[np.argsort(residuals[own])]
        if len(best := residuals[own[0 if are_drawn[model] else 1 :]]) and best[0] < CLEAR:
            copies = shapes[own[residuals[own] < FAR_WORSE * best[0] + CLOSE]]
            poor = np.flatnonzero((models == model) & (residuals > FAR_WORSE * best[0] + CLOSE))
            kinds = np.unique(np.round(copies / (OTHER_SHAPE / 4)), axis=0) * (OTHER_SHAPE / 4)
            odd[poor] = np.linalg.norm(shapes[poor, None] - kinds, axis=2).min(axis=1) > OTHER_SHAPE
    return odd


def log_expected(fits: Fits, witnesses: Doubles, are_drawn: Flags, is_learned: bool) -> Doubles:
    """The log of the number of look-alikes that would fit this well, given how many the scene is known to hold.

    A scene may also hold some that nothing gives away, unless its clutter `is_learned` from others of its kind. Those
    of a drawing often share a part of it exactly; those of a photograph seldom do.
    """
    unexplained = fits.unexplained
    least = np.where(are_drawn, unexplained, np.minimum(unexplained, np.maximum(fits.occluded, PHOTOGRAPHED_FLOOR)))
    unseen = 0.0 if is_learned else np.minimum(0.01 * (least / MAX_UNEXPLAINED) ** DOF, least)
    twins = 1e-7 * unexplained**2  # which differ in one digit
    return np.asarray(np.log(unseen + twins + witnesses * unexplained ** (DOF / 2)))


def _hidden_alike(models: Indices, occluders: Indices) -> Indices:
    """For each partial fit, how many others of its class lack the same part. Real occluders would vary."""
    keys, kinds, counts = np.unique(models * len(VISIBLE_PARTS) + occluders, return_inverse=True, return_counts=True)
    models, occluders = np.divmod(keys, len(VISIBLE_PARTS))
    hidden = (~VISIBLE_PARTS[occluders]).astype(float)
    is_alike = hidden @ hidden.T > 0.6 * np.minimum.outer(hidden.sum(axis=1), hidden.sum(axis=1))
    return np.asarray(((is_alike & (models[:, None] == models)) @ counts - 1)[kinds])
