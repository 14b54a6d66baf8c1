"""Successive halving: many candidates are refined on the coarsest level, and ever fewer on the finer ones."""

import math

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, composed
from infocons_dist.flat.detect.cells import Cell
from infocons_dist.flat.detect.propose import Scan
from infocons_dist.flat.kernels.gauss_newton import BANDS, SolverOptions
from infocons_dist.flat.kernels.suppress import deduplicate
from infocons_dist.flat.model.polar_pose import affines_of, angle_near, poses_of
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, candidates_of, joined
from infocons_dist.flat.scoring.evidence import evidence, log_ratio, resolved
from infocons_dist.imaging.kernels.sample import Octaves

COARSE = SolverOptions(steps=2, tolerance=0.1, damping=0.02)
FULL = SolverOptions(steps=4, tolerance=0.08, damping=0.005, min_llr_per_step=0.015)
SHORT = FULL._replace(steps=2)
SCORE_ONLY = SolverOptions(steps=0, tolerance=0.0, damping=0.0)
PROMISING_LLR = 0.7  # a unit LLR in any band, a correlation of 0.87, that is promising however simple the object
TRIED = 0.45  # the share of a cell's candidates that is refined on the second band
FRUITFUL = 0.2  # while this share of those is promising, the rest do too, and the cell takes more
MAX_CONFUSIONS = 5  # confusions of one seed that are refined up to the finest band


def _are_new(prepared: PreparedTemplates, candidates: Candidates) -> NDArray[np.bool_]:
    """Which candidates have none before them that would converge to the same maximum."""
    first = np.empty(len(candidates), bool)
    deduplicate(candidates, 0.5 * prepared.pyramids.spacing[:, 0], prepared.footprints.radii, first)
    return first


def best_of(prepared: PreparedTemplates, candidates: Candidates, quota: int) -> Candidates:
    """The distinct candidates with the most evidence, best first: the quota, and all the promising ones."""
    strength = evidence(prepared.pyramids, candidates)
    order = np.argsort(-strength, kind="stable")
    ranked, strength = candidates.take(order), strength[order]
    promising = (strength > prepared.promising) | (ranked["unit_llr"][:, :BANDS, 0].max(axis=1) > PROMISING_LLR)
    first = _are_new(prepared, ranked)
    return ranked.compress(first & (strength > 0) & ((first.cumsum() <= quota) | promising))


def refine_band(
    prepared: PreparedTemplates, scene: Octaves, candidates: Candidates, band: int, options: SolverOptions
) -> None:
    pyramids = prepared.pyramids
    shown = resolved(pyramids, candidates)[:, band] > 0
    pyramids.refine(scene, candidates, np.where(shown, pyramids.bands[candidates["model"], band], -1), options)


def search_cell(prepared: PreparedTemplates, scene: Octaves, cell: Cell) -> Candidates:
    """The refined candidates of one cell. It takes more peaks while the last batch still held objects."""
    scans = [Scan(scene, prepared.scans[depth][bank], window) for depth, bank, window in cell]
    found = joined([])
    while len(taken := joined([scan.take() for scan in scans])):
        candidates = taken.compress(_are_new(prepared, joined([found, taken]))[len(found) :])
        refine_band(prepared, scene, candidates, 0, COARSE)
        ranked, quota = best_of(prepared, candidates, len(candidates)), math.ceil(TRIED * len(taken)) + 4
        tried, waiting = ranked[:quota], ranked[quota:]
        refine_band(prepared, scene, tried, 1, FULL)
        if np.count_nonzero(evidence(prepared.pyramids, tried) > prepared.promising) < FRUITFUL * len(tried) + 0.5:
            return joined([found, tried])
        refine_band(prepared, scene, waiting, 1, FULL)
        found = joined([found, ranked])
    return found


def _others(prepared: PreparedTemplates, seed: Candidates, seed_from_other: Doubles) -> Doubles:
    poses = poses_of(composed(affines_of(seed["pose"]), seed_from_other))
    poses[:, 2] = angle_near(poses[:, 2], np.radians(np.mean(prepared.space.rotation)))
    return poses


def _rivals(prepared: PreparedTemplates, scene: Octaves, seed: Candidates) -> Candidates:
    """The most likely of the seed's confusions, refined at its place."""
    alike = prepared.confusions[seed["model"][0]]
    rivals = candidates_of(_others(prepared, seed, alike.affines), alike.models, seed["sign"] * alike.signs)
    refine_band(prepared, scene, rivals, 1, SHORT)
    odds = log_ratio(prepared.pyramids, rivals) + prepared.log_priors[rivals["model"]]
    return rivals.take(np.argsort(-odds, kind="stable")[:MAX_CONFUSIONS])


def _restarts(prepared: PreparedTemplates, scene: Octaves, seed: Candidates) -> Candidates:
    """The best refinements from perturbed poses, as one can stall along an edge or beside an occluder."""
    starts = candidates_of(
        _others(prepared, seed, prepared.perturbations[seed["model"][0]]), seed["model"], seed["sign"]
    )
    refine_band(prepared, scene, starts, 1, SHORT)
    return best_of(prepared, starts, 3)[:3]


def refine_seeds(
    prepared: PreparedTemplates, scene: Octaves, seeds: Candidates, is_best: NDArray[np.bool_], restarts: int = 0
) -> Candidates:
    """The seeds and their rivals, refined up to the finest band and scored on all bands at the final pose.

    `is_best` marks the best seed at each place. Their rivals are tried too, and the first few get `restarts`.
    """
    first = [seeds[k : k + 1] for k in np.flatnonzero(is_best).tolist()]
    rivals = [_rivals(prepared, scene, seed) for seed in first if len(prepared.confusions[seed["model"][0]].models)]
    candidates = joined([seeds, *rivals, *(_restarts(prepared, scene, seed) for seed in first[:restarts])])
    for band in range(1, BANDS):
        refine_band(prepared, scene, candidates, band, FULL)
    for band in range(BANDS - 1):
        refine_band(prepared, scene, candidates, band, SCORE_ONLY)
    return candidates
