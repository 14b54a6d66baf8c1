"""Successive halving: many candidates climb the coarsest rung, and ever fewer the finer ones."""

import math

import numpy as np

from infocons_dist.flat.catalogue import Catalogue
from infocons_dist.flat.cells import Cell, Scan
from infocons_dist.flat.evidence import evidence, resolved
from infocons_dist.flat.geometry import affines_of, angle_near, compose, poses_of
from infocons_dist.flat.kernels.climb import BANDS, CANDIDATE, Effort
from infocons_dist.flat.kernels.patch import Octaves
from infocons_dist.flat.kernels.places import mark_firsts
from infocons_dist.flat.ladder import Candidates, candidates_of

ROUGH = Effort(steps=3, tolerance=0.1, damping=0.02)
CAREFUL = Effort(steps=6, tolerance=0.05, damping=0.005)
STILL = Effort(steps=0, tolerance=0.0, damping=0.0)
PROMISING = 25.0  # evidence that earns a place in the next round, however many others have more
CELL_BANDS = 2


def joined(parts: list[Candidates]) -> Candidates:
    # As raw bytes: NumPy would copy field by field.
    return np.concatenate([part.view(np.uint8) for part in parts] or [np.empty(0, np.uint8)]).view(CANDIDATE)


def best_of(catalogue: Catalogue, candidates: Candidates, quota: int) -> Candidates:
    """The distinct candidates with the most evidence, best first: the quota, and all the promising ones."""
    strength = evidence(catalogue.ladders, candidates)
    order = np.argsort(-strength, kind="stable")[: 3 * quota + np.count_nonzero(strength > PROMISING)]
    ranked, first = candidates.take(order), np.empty(len(order), bool)
    mark_firsts(ranked, 0.5 * catalogue.ladders.spacing[:, 0], np.hypot(*catalogue.footprints.extents.T) / 3.5, first)
    kept = first & (strength[order] > 0) & ((first.cumsum() <= quota) | (strength[order] > PROMISING))
    return ranked.compress(kept)


def climb_band(catalogue: Catalogue, scene: Octaves, candidates: Candidates, band: int, effort: Effort) -> None:
    ladders = catalogue.ladders
    shown = resolved(ladders, candidates)[:, band] > 0
    ladders.climb(scene, candidates, np.where(shown, ladders.bands[candidates["model"], band], -1), effort)


def search_cell(catalogue: Catalogue, scene: Octaves, cell: Cell) -> Candidates:
    """The cell's best maxima on the coarse rungs. It draws further on the scan for as long as that finds objects."""
    scans = [Scan(scene, catalogue.banks[window.bank], window) for window in cell]
    found: list[Candidates] = []
    while len(candidates := joined([scan.draw(len(found)) for scan in scans])):
        drawn = len(candidates)
        climb_band(catalogue, scene, candidates, 0, ROUGH)
        candidates = best_of(catalogue, candidates, math.ceil(drawn * 0.2))
        climb_band(catalogue, scene, candidates, 1, CAREFUL)
        found.append(best_of(catalogue, candidates, math.ceil(drawn * 0.05)))
        if np.count_nonzero(evidence(catalogue.ladders, found[-1]) > PROMISING) < 0.1 * drawn:
            break
    return joined(found)


def with_lookalikes(catalogue: Catalogue, candidates: Candidates) -> Candidates:
    """The candidates, then whatever else their places could be."""
    parts, affines = [candidates], affines_of(candidates["pose"])
    for model in np.unique(candidates["model"]).tolist():
        alike, own = catalogue.lookalikes[model], candidates["model"] == model
        if len(alike.models):
            poses = poses_of(compose(affines[own, None], alike.affines))
            poses[:, 2] = angle_near(poses[:, 2], np.radians(np.mean(catalogue.space.rotation)))
            signs = np.outer(candidates["sign"][own], alike.signs).ravel()
            parts.append(candidates_of(poses, np.tile(alike.models, own.sum()), signs))
    return joined(parts)


def polish(catalogue: Catalogue, scene: Octaves, candidates: Candidates) -> Candidates:
    """Climb all bands, then weigh them all at the pose where that ends."""
    candidates = candidates.copy()
    for band in range(1, BANDS):
        climb_band(catalogue, scene, candidates, band, CAREFUL)
    for band in range(BANDS - 1):
        climb_band(catalogue, scene, candidates, band, STILL)
    return candidates
