"""All that a place could be: its seeds, other classes and turns, restarts, and a view in perspective.

They are refined up to the finest band. A reading is dropped once it fits clearly worse than the best at its place.
"""

from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Indices, grouped
from infocons_dist.flat.detect.coarse_to_fine import COARSE, FULL, SCORE_ONLY, SHORT, are_distinct, refine_band
from infocons_dist.flat.detect.gate import CLOSE_LLR, FAINT_LLR, Gate
from infocons_dist.flat.detect.sections import Sections
from infocons_dist.flat.kernels.gauss_newton import SolverOptions
from infocons_dist.flat.kernels.records import BANDS, PROJECTIVE
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, joined, moved
from infocons_dist.flat.scoring.evidence import evidence, log_ratio, resolved
from infocons_dist.imaging.kernels.sample import Octaves

# Shares of the best log ratio at a place. Sampling alone moves an exact copy's by a tenth.
COARSE_SHARE, FINE_SHARE = 0.6, 0.75
SETTLED_LLR = 0.8  # in the finest band so far; such a fit has neither stalled nor missed a strong perspective
EXACT_LLR = 2.5  # nothing fits better
RESTART_SHARE = 0.75  # of the most evidence that any unsettled place has
MIN_PERSPECTIVE_SIDE = 40  # scene pixels; a smaller object shows none that the bands could tell
PERSPECTIVE_GAIN = 1.15  # in log ratio; two more parameters gain less by chance
PERSPECTIVE_LLR = 0.4  # a poorer fit may only have bent towards clutter
PERSPECTIVE = FULL._replace(steps=8)
# A fit that gains this much by leaving a part out, and gets this good, goes on without it.
PART_GAIN, PART_LLR = 2.5, 0.38
RESTART_GAIN = 1.2  # one that gains less than this has found no better pose either
ON_PART = FULL._replace(min_llr_per_step=0.07)
TASK_SIZE = 16  # places
_PARTS = np.array([0x00FF, 0xFF00, 0x3333, 0xCCCC, 0x0033, 0x00CC, 0x3300, 0xCC00])  # bits of 4x4 blocks


class Places(NamedTuple):
    """Seeds, with those of one place together and the best of them first."""

    seeds: Candidates
    numbers: Indices  # of each one's place
    restarts: Indices  # for each: 0 for none, 1 for those with a part left out, 2 for perturbed ones too


def places_of(
    prepared: PreparedTemplates, seeds: Candidates, gate: Gate, sections: Sections | None = None
) -> list[tuple[int, Places]]:
    """The seeds, grouped by place and cut into tasks, each with the number of the one section that it lies in."""
    ratios = log_ratio(prepared.pyramids, seeds)
    order = np.argsort(-ratios, kind="stable")
    seeds, ratios = seeds.take(order), ratios[order]
    leaders = prepared.footprints.suppressors(seeds)
    strength = evidence(prepared.pyramids, seeds) * ((leaders == np.arange(len(seeds))) & ~_is_settled(seeds))
    restarts = np.where(strength > RESTART_SHARE * strength.max(initial=0), 2, strength > 0.5 * gate.evidence)
    kept = np.flatnonzero(ratios >= COARSE_SHARE * ratios[leaders])
    homes = sections.numbers_at(seeds["pose"][leaders, :2]) if sections else np.zeros(len(seeds), np.int64)
    size, tasks = sections.task_size(len(np.unique(leaders)), TASK_SIZE) if sections else TASK_SIZE, []
    for home, own in grouped(homes, kept[np.argsort(leaders[kept], kind="stable")]):
        batches, numbers = np.divmod(np.unique(leaders[own], return_inverse=True)[1], size)
        tasks += [
            (home, Places(seeds.take(own[k]), numbers[k], restarts[own[k]]))
            for _, k in grouped(batches, np.arange(len(own)))
        ]
    return tasks


def refine_places(prepared: PreparedTemplates, scene: Octaves, places: Places) -> Candidates:
    """The readings that remain, scored on all bands at the pose of their finest."""
    seeds, numbers, restarts = places
    leaders = np.flatnonzero(np.diff(numbers, prepend=-1))
    rivals, origins = prepared.confusions.rivals_of(seeds.take(leaders))
    others = [(rivals, numbers[leaders[origins]])]
    for k in np.flatnonzero(restarts == 2).tolist():
        nudges = prepared.perturbations[seeds["model"][k]]
        others.append((moved(seeds.take([k] * len(nudges)), nudges, prepared.space), np.full(len(nudges), numbers[k])))
    parts, origins = _on_parts(prepared, scene, seeds.compress(restarts > 0))
    others.append((parts, numbers[restarts > 0][origins]))
    tried = joined([each for each, _ in others])
    _refine_coarsely(prepared, scene, tried)
    candidates, numbers = joined([seeds, tried]), np.concatenate([numbers, *(each for _, each in others)])
    candidates, numbers = _contenders(prepared, candidates, numbers, COARSE_SHARE)
    refine_fully(prepared, scene, candidates)
    candidates, numbers = _contenders(prepared, candidates, numbers, FINE_SHARE)
    second_looks = [_close_rivals(prepared, scene, candidates, numbers), _covered(prepared, scene, candidates, numbers)]
    if len(tried := joined([each for each, _ in second_looks])):
        refine_fully(prepared, scene, tried)
        numbers = np.concatenate([numbers, *(each for _, each in second_looks)])
        candidates, numbers = _contenders(prepared, joined([candidates, tried]), numbers, FINE_SHARE)
    _try_perspective(prepared, scene, candidates)
    return candidates


def _close_rivals(
    prepared: PreparedTemplates, scene: Octaves, ranked: Candidates, numbers: Indices
) -> tuple[Candidates, Indices]:
    """The rivals that fit the finest band from the converged pose of a place's best, and their places.

    Where two differ only in fine print, the coarse bands cannot tell which is the better.
    """
    best = np.unique(numbers, return_index=True)[1]
    best = best[(_finest_llrs(ranked)[best] > CLOSE_LLR) & (_finest_llrs(ranked)[best] < EXACT_LLR)]
    rivals, origins = prepared.confusions.rivals_of(ranked.take(best))
    slots = np.count_nonzero(resolved(prepared.pyramids, rivals)[:, 1:], axis=1)
    prepared.pyramids.refine(scene, rivals, prepared.pyramids.bands[rivals["model"], slots], SCORE_ONLY)
    fits = rivals["unit_llr"][np.arange(len(rivals)), slots, 0] > FINE_SHARE * _finest_llrs(ranked)[best[origins]]
    return rivals.compress(fits), numbers[best[origins[fits]]]


def _covered(
    prepared: PreparedTemplates, scene: Octaves, ranked: Candidates, numbers: Indices
) -> tuple[Candidates, Indices]:
    """Fits without a part, from the converged pose of each place's best if that is poor yet sharp; and their places."""
    best = np.unique(numbers, return_index=True)[1]
    llrs = ranked["unit_llr"][best, :BANDS, 0]
    best = best[(llrs[:, 2] < FAINT_LLR) & (llrs[:, 2] > np.maximum(0.6 * llrs[:, 0], 0.05))]
    parts, origins = _on_parts(prepared, scene, ranked.take(best))
    return parts.compress(parts["ignored"] > 0), numbers[best[origins[parts["ignored"] > 0]]]


def _on_parts(prepared: PreparedTemplates, scene: Octaves, seeds: Candidates) -> tuple[Candidates, Indices]:
    """The fits that gain by leaving out a half or a quarter, and the index of each one's seed.

    Robust weights alone fail where half is hidden.
    """
    origins = np.repeat(np.arange(len(seeds)), len(_PARTS))
    starts = seeds.take(origins)
    starts["ignored"] = np.tile(_PARTS, len(seeds))
    refine_band(prepared, scene, starts, 0, COARSE)
    refine_band(prepared, scene, starts, 1, ON_PART)
    before, after = seeds["unit_llr"][origins, 1, 0], starts["unit_llr"][:, 1, 0]
    starts["ignored"] *= after > np.maximum(PART_GAIN * before, PART_LLR)
    return starts.compress(after > RESTART_GAIN * before), origins[after > RESTART_GAIN * before]


def refine_fully(
    prepared: PreparedTemplates, scene: Octaves, candidates: Candidates, options: SolverOptions = FULL
) -> None:
    """Refine in place up to the finest band, and score all bands at that pose."""
    for band in range(1, BANDS):
        refine_band(prepared, scene, candidates, band, options)
    for band in range(BANDS - 1):
        refine_band(prepared, scene, candidates, band, SCORE_ONLY)


def _refine_coarsely(prepared: PreparedTemplates, scene: Octaves, candidates: Candidates) -> None:
    refine_band(prepared, scene, candidates, 1, SHORT)
    pyramids, is_refined = prepared.pyramids, candidates["unit_llr"][:, 1, 0] > 0
    coarsest = pyramids.bands[candidates["model"], 0]
    pyramids.refine(scene, candidates, np.where(is_refined, coarsest, -1), SCORE_ONLY)
    pyramids.refine(scene, candidates, np.where(is_refined, -1, coarsest), SHORT)


def _contenders(
    prepared: PreparedTemplates, candidates: Candidates, numbers: Indices, share: float
) -> tuple[Candidates, Indices]:
    """The distinct candidates that reach this share of the best log ratio at their place, and their places."""
    ratios: Doubles = log_ratio(prepared.pyramids, candidates)
    best = np.zeros(TASK_SIZE)
    np.maximum.at(best, numbers, ratios)
    order = np.argsort(-ratios, kind="stable")
    order = order[ratios[order] >= share * best[numbers[order]]]
    order = order[are_distinct(prepared, candidates.take(order))]
    return candidates.take(order), numbers[order]


def _finest_llrs(candidates: Candidates) -> Doubles:
    """The unit LLR of the luminance in the finest band that has been scored."""
    llrs = candidates["unit_llr"][:, :BANDS, 0]
    return np.asarray(llrs[np.arange(len(llrs)), np.count_nonzero(llrs[:, 1:], axis=1)])


def _is_settled(candidates: Candidates) -> Flags:
    return _finest_llrs(candidates) > SETTLED_LLR


def _try_perspective(prepared: PreparedTemplates, scene: Octaves, candidates: Candidates) -> None:
    """Replace each candidate by a projective one where that fits clearly better."""
    sides = np.sqrt(prepared.footprints.areas_of(candidates))
    chosen = np.flatnonzero((sides >= MIN_PERSPECTIVE_SIDE) & ~_is_settled(candidates) & (prepared.space.stretch > 1))
    if len(chosen):
        projective = candidates.take(chosen)
        projective["freedom"] = PROJECTIVE
        refine_band(prepared, scene, projective, 0, FULL)
        refine_band(prepared, scene, projective, 1, PERSPECTIVE)
        is_hopeful = projective["unit_llr"][:, 1, 0] > 0.8 * PERSPECTIVE_LLR
        chosen, projective = chosen[is_hopeful], projective.compress(is_hopeful)
        refine_fully(prepared, scene, projective, PERSPECTIVE)
        ratios = log_ratio(prepared.pyramids, projective), log_ratio(prepared.pyramids, candidates.take(chosen))
        is_better = (ratios[0] > PERSPECTIVE_GAIN * ratios[1]) & (projective["unit_llr"][:, 1, 0] > PERSPECTIVE_LLR)
        candidates[chosen[is_better]] = projective[is_better]
