"""The candidates of one window: the peaks of a bank's response, aligned on the gradient field."""

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Floats, Indices
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.detect.gate import Gate
from infocons_dist.flat.index.template_bank import MAX_CORRELATION_AMONG_CLASSES, FilterBank
from infocons_dist.flat.kernels.coarse_align import RESPONSE, coarse_align
from infocons_dist.flat.model.polar_pose import poses_of
from infocons_dist.flat.sampling.candidates import Candidates, candidates_of
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.imaging.scan import ScannedWindow, Window, scan_window

STEPS = 2
HALFWAY = 0.85  # the share of the final threshold that the first steps must reach
STRONG, STRONG_FLOOR = 1.55, 0.7  # a response this many times its threshold needs only this share of the correlation


def propose(scene: Octaves, bank: FilterBank, window: Window, gate: Gate) -> Candidates:
    """The window's candidates that pass the gate, best first. Their `model` is the index of an anchor."""
    share = gate.response_share(bank.is_fine)
    scanned = scan_window(scene, bank.filters, window, share * bank.ideal)
    states, entries = np.zeros((RESPONSE + 1, len(scanned.responses)), np.float32), bank.entry_of[scanned.responses]
    states[:RESPONSE] = bank.affines.take(scanned.responses, axis=1)
    states[5], states[2] = np.divmod(scanned.positions, scanned.grid.width)
    # A shadow or noise fills the flat parts of a field, which lowers its correlation but not its response.
    floors = gate.correlations(bank.dof)[entries] * np.where(scanned.heights > STRONG, STRONG_FLOOR, 1)
    for part in (HALFWAY, 1.0):
        states = _aligned(scanned, bank, states, entries, STEPS)
        kept = _reach(bank, states, part * floors)
        states, entries, floors = states[:, kept], entries[kept], floors[kept]
    return _candidates(scanned, bank, window, states, entries, gate)


def _reach(bank: FilterBank, states: Floats, floors: Doubles) -> Flags:
    return np.asarray((np.abs(states[RESPONSE]) if bank.filters.negatives else states[RESPONSE]) > floors)


def _candidates(
    scanned: ScannedWindow, bank: FilterBank, window: Window, states: Floats, entries: Indices, gate: Gate
) -> Candidates:
    order = np.argsort(-np.abs(states[RESPONSE]), kind="stable")
    order = order[(states[0] * states[4] - states[1] * states[3])[order] > 0.1]  # not collapsed or mirrored
    states, entries = states[:, order], entries[order]
    affines = states[:RESPONSE].T.astype(float).reshape(-1, 2, 3)
    affines[..., :2] *= (window.stride / bank.spacings[entries])[:, None, None]
    affines[..., 2] = (affines[..., 2] + (window.left, window.top) - scanned.margin + 0.5) * window.stride - 0.5
    found = candidates_of(poses_of(affines), bank.anchors[entries], np.where(states[RESPONSE] < 0, -1.0, 1.0))
    found["field_ratio"] = np.abs(states[RESPONSE]) / gate.correlations(bank.dof)[entries]
    # A replica stands for those of other classes that it resembles, so the object may be one of its rivals.
    found["stands_in"] = (np.abs(states[RESPONSE]) > MAX_CORRELATION_AMONG_CLASSES) & (len(bank.anchors) > 1)
    return found


def _aligned(scanned: ScannedWindow, bank: FilterBank, states: Floats, entries: Indices, steps: int) -> Floats:
    """The states after some steps, with the best correlation before any of them."""
    padded = np.zeros((2, RESPONSE + 1, len(entries) + MAX_LANES), np.float32)
    padded[0, :, : len(entries)] = states
    coarse_align(scanned.field, scanned.grid, bank.descent, bank.descent_ends, entries, steps, padded[0], padded[1])
    return padded[1, :, : len(entries)]
