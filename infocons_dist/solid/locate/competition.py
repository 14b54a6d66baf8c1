"""Verified poses compete for pixels: what a likelier object shows is no evidence for another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, Flags, Floats, Indices
from infocons_dist.solid.geometry.vectors import norms, unit

MAX_SHARED = 0.5  # of its shown pixels; with more in likelier objects, a pose is their rival and not another object


class Sighting(NamedTuple):
    """A pose as one frame shows it. Its points are directions from the frame's camera, the interior ones first."""

    frame: int
    camera: int
    pose: Doubles  # in the frame
    rays: Doubles
    gains: Floats  # what each point adds to the score
    shown: Flags  # of the interior points
    spacing: float  # the angle between neighbouring interior points


class Finalist(NamedTuple):
    model: int
    pose: Doubles  # in the first camera's frame
    score: float
    sightings: tuple[Sighting, ...]  # the first is in the frame where it was found


class Claim:
    """The pixels that an object shows."""

    def __init__(self, finalist: Finalist) -> None:
        self._patches = {one.camera: _Patch(one) for one in finalist.sightings if one.shown.any()}

    def holds(self, camera: int, rays: Doubles) -> Flags:
        """Which of these directions (..., 3) from a camera meet the object's pixels."""
        held = np.zeros(rays.shape[:-1], bool)
        if (patch := self._patches.get(camera)) and (near := rays @ patch.middle >= patch.least_cosine).any():
            held[near] = np.isfinite(patch.tree.query(rays[near], distance_upper_bound=patch.reach)[0])
        return held


class _Patch:
    """The directions that one camera shows an object in, and a cone around them."""

    def __init__(self, sighting: Sighting) -> None:
        rays = sighting.rays[: len(sighting.shown)][sighting.shown]
        self.tree, self.reach, self.middle = KDTree(rays), 1.2 * sighting.spacing, unit(rays.mean(axis=0))
        self.least_cosine = 1 - (norms(rays - self.middle).max() + self.reach) ** 2 / 2 - 1e-15


def compete(finalists: Sequence[Finalist], order: Indices, floors: Doubles) -> tuple[Indices, Doubles]:
    """For each finalist in `order`, the rank of the one that suppresses it, or its own; and the score that it keeps.

    One that scores under its floor suppresses its rivals, but takes no evidence from its neighbours.
    """
    suppressed_by, scores = np.arange(len(order)), np.array([finalist.score for finalist in finalists])
    claims: dict[int, Claim] = {}
    for rank, k in enumerate(order.tolist()):
        sightings = finalists[k].sightings
        rays = [(one.camera, one.rays) for one in sightings]
        held = {other: np.concatenate([claim.holds(*each) for each in rays]) for other, claim in claims.items()}
        shown = np.concatenate([np.pad(one.shown, (0, len(one.rays) - len(one.shown))) for one in sightings])
        if held and (np.any(list(held.values()), axis=0) & shown).sum() > MAX_SHARED * shown.sum():
            suppressed_by[rank] = max(held, key=lambda other: (held[other] & shown).sum())
            continue
        gains = np.concatenate([one.gains for one in sightings])
        taken = np.any([mask for other, mask in held.items() if scores[order[other]] >= floors[order[other]]], axis=0)
        scores[k] -= max(float((gains * taken).sum()), 0)
        claims[rank] = Claim(finalists[k])
    return suppressed_by, scores
