"""The scan of one window, and the candidates that it yields."""

import math

import numpy as np

from infocons_dist.arrays import Floats, Indices
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.index.template_bank import FilterBank
from infocons_dist.flat.kernels.coarse_align import RESPONSE, coarse_align
from infocons_dist.flat.model.polar_pose import poses_of
from infocons_dist.flat.sampling.candidates import Candidates, candidates_of
from infocons_dist.imaging.kernels.correlate import TAGS
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.imaging.scan import Window, scan_window

DRAWN = 1.5  # maxima at first, over the root of the window's area
ALIGNED = 0.25  # the share of them that goes on after the first steps
TAKEN = 0.075  # and the share that is handed on at first; fewer in colour, which discriminates better
MANY_REPLICAS = 100  # a bank with fewer has fewer ways to be misled, and draws fewer maxima
STEPS = 2

_SPARE_LANES = np.zeros(MAX_LANES, np.int64)


class Scan:
    """A window's local maxima of the matched filter, to be taken from the strongest down."""

    def __init__(self, scene: Octaves, bank: FilterBank, window: Window) -> None:
        self._bank, self._window = bank, window
        self._grid, self._margin, self._field, peaks = scan_window(scene, bank.filters, window)
        self._peaks = -peaks
        self._drawn = self._taken = 0
        self._states, self._entries = np.empty((RESPONSE + 1, 0), np.float32), np.empty(0, np.int64)

    def take(self) -> Candidates:
        """The best candidates that are left. Each portion is as large as all before it."""
        variety = min(len(self._bank.entry_of) / MANY_REPLICAS, 1)
        first = math.ceil(DRAWN * math.sqrt(self._window.width * self._window.height * variety)) + 8
        count = self._taken or math.ceil(first * TAKEN / math.sqrt(self._bank.channels))
        if len(self._entries) < count and len(self._peaks):
            self._draw(self._drawn or first)
        portion = self._candidates(self._states[:, :count], self._entries[:count])
        self._states, self._entries, self._taken = self._states[:, count:], self._entries[count:], self._taken + count
        return portion

    def _draw(self, count: int) -> None:
        """Coarsely align the next `count` maxima, and queue them, best first."""
        if count < len(self._peaks):
            self._peaks.partition(count)
        peaks, self._peaks, self._drawn = -self._peaks[:count], self._peaks[count:], self._drawn + count
        replicas, positions = np.divmod(np.sort(peaks % (TAGS << 32)), 1 << 32)
        states, entries = np.zeros((RESPONSE + 1, len(peaks) + MAX_LANES), np.float32), self._bank.entry_of[replicas]
        states[:RESPONSE, : len(peaks)] = self._bank.affines.take(replicas, axis=1)
        states[5, : len(peaks)], states[2, : len(peaks)] = np.divmod(positions, self._grid.width)
        states, order = self._aligned(states, entries)
        better = np.sort(order[: math.ceil(ALIGNED * len(order))])
        again, among = self._aligned(states.take(np.append(better, _SPARE_LANES), axis=1), entries[better])
        states[:, better], order[: len(better)] = again[:, : len(better)], better[among]
        self._states = np.concatenate([self._states, states.take(order, axis=1)], axis=1)
        self._entries = np.concatenate([self._entries, entries[order]])

    def _aligned(self, states: Floats, entries: Indices) -> tuple[Floats, Indices]:
        """The states after a few steps, and their order from best to worst."""
        moved, bank = np.zeros_like(states), self._bank
        coarse_align(self._field, self._grid, bank.descent, bank.descent_ends, entries, STEPS, states, moved)
        responses = moved[RESPONSE, : len(entries)]
        return moved, np.argsort(-np.abs(responses) if bank.filters.negatives else -responses, kind="stable")

    def _candidates(self, states: Floats, entries: Indices) -> Candidates:
        window, bank = self._window, self._bank
        affines = states[:RESPONSE].T.astype(float).reshape(-1, 2, 3)
        affines[..., :2] *= (window.stride / bank.spacings[entries])[:, None, None]
        affines[..., 2] = (affines[..., 2] + (window.left, window.top) - self._margin + 0.5) * window.stride - 0.5
        signs = np.where(states[RESPONSE] < 0, -1.0, 1.0) if bank.filters.negatives else 1
        return candidates_of(poses_of(affines), bank.models[entries], signs)
