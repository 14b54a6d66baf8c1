"""What counts as unexplained in a candidate: as a whole, under an unknown occluder, or under other matches."""

from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.flat.index.footprint import Footprints
from infocons_dist.flat.kernels.block_moments import ACROSS
from infocons_dist.flat.kernels.suppress import INSET_AREA
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.scoring.agreement import Agreements, fit_in, residuals_of
from infocons_dist.flat.scoring.occluders import VISIBLE_PARTS

# The poorest fit that is reported under the default threshold if the scene shows no look-alike: a correlation of 0.73.
MAX_UNEXPLAINED = 0.46
COPY = 0.19  # what is left at a correlation of 0.9; such a fit is a copy, wherever its residual lies
# A part that fits well says no more than a whole that leaves this much, since look-alikes share parts exactly. It says
# more where another match lies on the rest.
OCCLUDED_FLOOR, COVERED_FLOOR = 0.39, 0.35
FAR_WORSE, CLOSE = 2.5, 0.02  # a fit is far worse than another if it leaves this factor, and this much more
MIN_OWN = 0.2  # of the template's variance, that must fit where no far better match lies
MIN_UNCOVERED = 0.22  # of an object under other matches; the blocks that they only touch are left out too


class Fits(NamedTuple):
    """The unexplained share of each candidate, under three accounts of it."""

    whole: Doubles
    occluded: Doubles
    covered: Doubles

    @property
    def without_occluder(self) -> Doubles:
        return np.asarray(np.minimum(self.whole, np.maximum(self.covered, COVERED_FLOOR)))

    @property
    def unexplained(self) -> Doubles:
        """Under the best account."""
        return np.asarray(np.minimum(self.without_occluder, np.maximum(self.occluded, OCCLUDED_FLOOR)))


def fits_of(footprints: Footprints, candidates: Candidates, agreements: Agreements, leaders: Indices) -> Fits:
    """`leaders` are the candidates that no better one suppresses.

    Those that fit alone come first. Each that then fits under them may cover others in turn, as in a stack of cards.
    """
    fits = Fits(_whole(agreements), _occluded(agreements), np.ones(len(candidates)))
    alone = fits.unexplained
    upper = newest = leaders[alone[leaders] < MAX_UNEXPLAINED]
    lower = leaders[(alone[leaders] > COVERED_FLOOR) & (agreements["visible"][leaders] > MIN_UNCOVERED)]
    under_any = np.zeros((len(candidates), ACROSS**2), bool)
    while len(newest) and len(lower):
        pairs, blocks = footprints.overlaps(candidates, lower, newest)
        np.logical_or.at(under_any, pairs[:, 0], blocks)
        # A neighbour may lie below, so each is also tried alone.
        rows = np.append(pairs[:, 0], touched := np.unique(pairs[:, 0]))
        np.minimum.at(fits.covered, rows, _covered(agreements, rows, np.vstack([blocks, under_any[touched]])))
        newest = np.setdiff1d(np.flatnonzero(fits.covered < MAX_UNEXPLAINED), upper)
        upper = np.append(upper, newest)
    away = _explained_away(footprints, candidates, agreements, fits, leaders)
    fits.whole[away] = fits.occluded[away] = 1
    return fits


def _explained_away(
    footprints: Footprints, candidates: Candidates, agreements: Agreements, fits: Fits, leaders: Indices
) -> Indices:
    """The leaders that fit the scene almost only where other matches lie that fit far better."""
    residuals, areas = residuals_of(agreements), footprints.areas_of(candidates)
    pairs, blocks = footprints.overlaps(
        candidates, leaders[residuals[leaders] > CLOSE], leaders[fits.whole[leaders] < COPY]
    )
    lower, upper = pairs.T
    counts = (residuals[lower] > FAR_WORSE * residuals[upper] + CLOSE) & (areas[lower] > INSET_AREA * areas[upper])
    rows, numbers = np.unique(lower[counts], return_inverse=True)
    is_partial = (fits.unexplained < fits.without_occluder)[rows]
    own = VISIBLE_PARTS[agreements["occluder"][rows]] | ~is_partial[:, None]
    np.logical_and.at(own, numbers, ~blocks[counts])
    return np.asarray(rows[fit_in(agreements, rows, own).explained < MIN_OWN])


def needs_occluder(agreements: Agreements) -> Flags:
    """Which candidates could fit better if an unknown object hides a part."""
    whole, part_fits = _whole(agreements), agreements["part_unexplained"] < MAX_UNEXPLAINED * agreements["part_share"]
    return np.asarray(part_fits & ((_occluded(agreements) < whole) | (whole > OCCLUDED_FLOOR)))


def _whole(agreements: Agreements) -> Doubles:
    """A local difference, a difference between two drawings and a wrong hue count for more than noise."""
    own = agreements["unexplained"]
    is_local = np.maximum(np.interp(agreements["scattered"], (0.03, 0.15), (1, 0)), 0.6 * agreements["is_drawn"])
    is_local *= np.interp(own, (COPY, 1.4 * COPY), (0, 1))
    return np.asarray(np.minimum(own * (1 + 1.2 * is_local) + 2 * agreements["miscoloured"], 1))


def _occluded(agreements: Agreements) -> Doubles:
    """What is left counts for more, as the occluder was chosen to make it small."""
    penalised = 2 * agreements["part_unexplained"] / np.maximum(agreements["part_share"], 0.5) ** 2
    return np.asarray(np.minimum(penalised + 2 * agreements["miscoloured"], 1))


def _covered(agreements: Agreements, rows: Indices, covered: Flags) -> Doubles:
    """`covered` are the blocks of each of the `rows` that lie under other matches."""
    unexplained, share, explained = fit_in(agreements, rows, ~covered)
    penalised = unexplained / np.maximum(share, 0.5) + 2 * agreements["miscoloured"][rows]
    return np.asarray(np.where((share >= MIN_UNCOVERED) & (explained >= MIN_OWN), np.minimum(penalised, 1), 1))
