"""A cell's candidates, refined on the two coarsest bands."""

import numpy as np

from infocons_dist.arrays import Flags
from infocons_dist.flat.detect.cells import Cell
from infocons_dist.flat.detect.gate import Gate
from infocons_dist.flat.detect.propose import propose
from infocons_dist.flat.kernels.gauss_newton import SolverOptions
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, joined
from infocons_dist.flat.scoring.evidence import evidence, resolved
from infocons_dist.imaging.kernels.sample import Octaves

COARSE = SolverOptions(steps=2, tolerance=0.1, damping=0.02)
FULL = SolverOptions(steps=4, tolerance=0.08, damping=0.005, min_llr_per_step=0.015)
SHORT = FULL._replace(steps=2)
SCORE_ONLY = SolverOptions(steps=0, tolerance=0.0, damping=0.0)


def search_cell(prepared: PreparedTemplates, scene: Octaves, cell: Cell, gate: Gate) -> Candidates:
    """The cell's distinct candidates that pass the gate on the second band: its seeds."""
    return seeds_of(prepared, scene, proposals_of(prepared, scene, cell, gate), gate)


def proposals_of(prepared: PreparedTemplates, scene: Octaves, cell: Cell, gate: Gate) -> Candidates:
    """The distinct candidates that the scan gives in a cell."""
    proposed = [propose(scene, prepared.scans[depth][bank], window, gate) for depth, bank, window in cell]
    candidates = joined([prepared.growth.grown(scene, each, 0.6 * gate.close_llr) for each in proposed])
    return candidates.compress(are_distinct(prepared, candidates))


def seeds_of(prepared: PreparedTemplates, scene: Octaves, candidates: Candidates, gate: Gate) -> Candidates:
    """Those that pass the gate on the two coarsest bands, refined and best first."""
    for band, options in enumerate((COARSE, FULL)):
        if len(candidates):
            refine_band(prepared, scene, candidates, band, options)
            candidates = strongest_first(
                prepared, candidates.compress(gate.admits(prepared.pyramids, candidates, band))
            )
    return candidates


def refine_band(
    prepared: PreparedTemplates, scene: Octaves, candidates: Candidates, band: int, options: SolverOptions
) -> None:
    """Refine in place those candidates for which the scene's pixels can show this band."""
    if len(candidates):
        pyramids = prepared.pyramids
        shown = resolved(pyramids, candidates)[:, band] > 0
        pyramids.refine(scene, candidates, np.where(shown, pyramids.bands[candidates["model"], band], -1), options)


def are_distinct(prepared: PreparedTemplates, candidates: Candidates) -> Flags:
    """Which candidates have none before them that would converge to the same maximum."""
    return prepared.footprints.are_distinct(candidates, 0.5 * prepared.pyramids.spacing[:, 0])


def strongest_first(prepared: PreparedTemplates, candidates: Candidates) -> Candidates:
    """The distinct candidates, in the order of their evidence."""
    ranked = candidates.take(np.argsort(-evidence(prepared.pyramids, candidates), kind="stable"))
    return ranked.compress(are_distinct(prepared, ranked))
