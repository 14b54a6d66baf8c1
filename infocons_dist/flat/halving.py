"""Successive halving: many candidates climb the coarsest rung, and ever fewer the finer ones."""

import math

import numpy as np
from numpy.typing import NDArray

from infocons_dist.flat.candidates import Candidates, candidates_of, joined
from infocons_dist.flat.catalogue import Catalogue
from infocons_dist.flat.cells import Cell
from infocons_dist.flat.evidence import evidence, log_ratio, resolved
from infocons_dist.flat.geometry import Doubles, affines_of, angle_near, compose, poses_of
from infocons_dist.flat.kernels.climb import BANDS, Effort
from infocons_dist.flat.kernels.patch import Octaves
from infocons_dist.flat.kernels.places import mark_firsts
from infocons_dist.flat.scanning import Scan

ROUGH = Effort(steps=2, tolerance=0.1, damping=0.02)
CAREFUL = Effort(steps=4, tolerance=0.08, damping=0.005, hopeless=0.015)
BRIEF = CAREFUL._replace(steps=2)
STILL = Effort(steps=0, tolerance=0.0, damping=0.0)
CLOSE = 0.7  # closeness in any band, a correlation of 0.87, that is promising however simple the object
TRIED = 0.45  # the share of a cell's candidates that climbs the second band
FRUITFUL = 0.2  # while this share of those is promising, the rest do too, and the cell takes more
RIVALS = 5  # readings of one place that climb to the finest band


def _are_new(catalogue: Catalogue, candidates: Candidates) -> NDArray[np.bool_]:
    """Which candidates have none before them that would climb to the same maximum."""
    first = np.empty(len(candidates), bool)
    mark_firsts(candidates, 0.5 * catalogue.ladders.spacing[:, 0], catalogue.footprints.radii, first)
    return first


def best_of(catalogue: Catalogue, candidates: Candidates, quota: int) -> Candidates:
    """The distinct candidates with the most evidence, best first: the quota, and all the promising ones."""
    strength = evidence(catalogue.ladders, candidates)
    order = np.argsort(-strength, kind="stable")
    ranked, strength = candidates.take(order), strength[order]
    promising = (strength > catalogue.promising) | (ranked["closeness"][:, :BANDS, 0].max(axis=1) > CLOSE)
    first = _are_new(catalogue, ranked)
    return ranked.compress(first & (strength > 0) & ((first.cumsum() <= quota) | promising))


def climb_band(catalogue: Catalogue, scene: Octaves, candidates: Candidates, band: int, effort: Effort) -> None:
    ladders = catalogue.ladders
    shown = resolved(ladders, candidates)[:, band] > 0
    ladders.climb(scene, candidates, np.where(shown, ladders.bands[candidates["model"], band], -1), effort)


def search_cell(catalogue: Catalogue, scene: Octaves, cell: Cell) -> Candidates:
    """The cell's best maxima on the coarse rungs. It draws further on the scan for as long as that finds objects."""
    scans = [Scan(scene, catalogue.scans[window.depth][window.bank], window) for window in cell]
    found = joined([])
    while len(taken := joined([scan.take() for scan in scans])):
        candidates = taken.compress(_are_new(catalogue, joined([found, taken]))[len(found) :])
        climb_band(catalogue, scene, candidates, 0, ROUGH)
        ranked, quota = best_of(catalogue, candidates, len(candidates)), math.ceil(TRIED * len(taken)) + 4
        tried, waiting = ranked[:quota], ranked[quota:]
        climb_band(catalogue, scene, tried, 1, CAREFUL)
        if np.count_nonzero(evidence(catalogue.ladders, tried) > catalogue.promising) < FRUITFUL * len(tried) + 0.5:
            return joined([found, tried])
        climb_band(catalogue, scene, waiting, 1, CAREFUL)
        found = joined([found, ranked])
    return found


def _others(catalogue: Catalogue, seed: Candidates, seed_from_other: Doubles) -> Doubles:
    poses = poses_of(compose(affines_of(seed["pose"]), seed_from_other))
    poses[:, 2] = angle_near(poses[:, 2], np.radians(np.mean(catalogue.space.rotation)))
    return poses


def _rivals(catalogue: Catalogue, scene: Octaves, seed: Candidates) -> Candidates:
    """The best of whatever else the place of one candidate could be."""
    alike = catalogue.lookalikes[seed["model"][0]]
    rivals = candidates_of(_others(catalogue, seed, alike.affines), alike.models, seed["sign"] * alike.signs)
    climb_band(catalogue, scene, rivals, 1, BRIEF)
    odds = log_ratio(catalogue.ladders, rivals) + catalogue.log_priors[rivals["model"]]
    return rivals.take(np.argsort(-odds, kind="stable")[:RIVALS])


def _restarts(catalogue: Catalogue, scene: Octaves, seed: Candidates) -> Candidates:
    """A climb can stall along an edge or beside an occluder. This starts it again from poses that look alike."""
    starts = candidates_of(_others(catalogue, seed, catalogue.slips[seed["model"][0]]), seed["model"], seed["sign"])
    climb_band(catalogue, scene, starts, 1, BRIEF)
    return best_of(catalogue, starts, 3)[:3]


def polish(
    catalogue: Catalogue, scene: Octaves, seeds: Candidates, leads: NDArray[np.bool_], restarts: int = 0
) -> Candidates:
    """Climb to the finest band, then weigh all bands where that ends.

    `leads` marks the best seed at each place. Their rivals are tried too, and the first few get `restarts`.
    """
    first = [seeds[k : k + 1] for k in np.flatnonzero(leads).tolist()]
    rivals = [_rivals(catalogue, scene, seed) for seed in first if len(catalogue.lookalikes[seed["model"][0]].models)]
    candidates = joined([seeds, *rivals, *(_restarts(catalogue, scene, seed) for seed in first[:restarts])])
    for band in range(1, BANDS):
        climb_band(catalogue, scene, candidates, band, CAREFUL)
    for band in range(BANDS - 1):
        climb_band(catalogue, scene, candidates, band, STILL)
    return candidates
