"""The scan of one window, and the candidates that it yields."""

import math

import numpy as np
from numpy.typing import NDArray

from infocons_dist.compiled.arguments import frozen
from infocons_dist.compiled.lanes import MOST_LANES
from infocons_dist.flat.appearance import EDGES
from infocons_dist.flat.bank import Bank
from infocons_dist.flat.candidates import Candidates, candidates_of
from infocons_dist.flat.cells import Window
from infocons_dist.flat.geometry import poses_of
from infocons_dist.flat.kernels.field import scene_field
from infocons_dist.flat.kernels.patch import PLANES, Floats, Octaves, grid_of, new_work
from infocons_dist.flat.kernels.scan import TAGS, scan
from infocons_dist.flat.kernels.settle import RESPONSE, settle

Indices = NDArray[np.int64]

GROUPS = 4  # of replicas, each with maxima of its own
DRAWN = 1.5  # maxima at first, over the root of the window's area
SETTLED = 0.25  # the share of them that goes on after the first steps
TAKEN = 0.075  # and the share that is handed on at first; fewer in colour, which tells more
MANY_REPLICAS = 100  # a bank with fewer has fewer ways to be misled, and draws fewer maxima
STEPS = 2

_SPARE_LANES = np.zeros(MOST_LANES, np.int64)


class Scan:
    """A window's local maxima of the matched filter, to be drawn on from the strongest down."""

    def __init__(self, scene: Octaves, bank: Bank, window: Window) -> None:
        self._bank, self._window, self._margin = bank, window, bank.radius + 3
        self._grid = grid = grid_of(window.width + 2 * self._margin, window.height + 2 * self._margin)
        work, level = new_work(grid, PLANES + 2 * bank.channels), window.level
        x, y = (window.left + window.width / 2) * level - 0.5, (window.top + window.height / 2) * level - 0.5
        self._field = np.empty((bank.channels, work.shape[1]), np.int32)
        affine, look = np.array([[level, 0, x], [0, level, y]]), EDGES._replace(channels=bank.channels)
        scene_field(scene, affine, look, grid, work[:PLANES], work[PLANES:], self._field)
        lanes = np.empty((4, (len(bank.filters.taps) + 4) * MOST_LANES), np.int32)
        peaks = np.empty(GROUPS * (window.width + 1) * (window.height + 1) // 4 + 1, np.int64)
        best = work[:GROUPS].view(np.int32)
        self._peaks = -peaks[: scan(frozen(bank.filters), grid, self._margin, self._field, lanes, best, peaks)]
        self._drawn = self._taken = 0
        self._states, self._members = np.empty((RESPONSE + 1, 0), np.float32), np.empty(0, np.int64)

    def take(self) -> Candidates:
        """The best candidates that are left. Each portion is as large as all before it."""
        variety = min(len(self._bank.owners) / MANY_REPLICAS, 1)
        first = math.ceil(DRAWN * math.sqrt(self._window.width * self._window.height * variety)) + 8
        count = self._taken or math.ceil(first * TAKEN / math.sqrt(self._bank.channels))
        if len(self._members) < count and len(self._peaks):
            self._draw(self._drawn or first)
        portion = self._candidates(self._states[:, :count], self._members[:count])
        self._states, self._members, self._taken = self._states[:, count:], self._members[count:], self._taken + count
        return portion

    def _draw(self, count: int) -> None:
        """Settle the next `count` maxima, and queue them, best first."""
        if count < len(self._peaks):
            self._peaks.partition(count)
        peaks, self._peaks, self._drawn = -self._peaks[:count], self._peaks[count:], self._drawn + count
        replicas, positions = np.divmod(np.sort(peaks % (TAGS << 32)), 1 << 32)
        states, members = np.zeros((RESPONSE + 1, len(peaks) + MOST_LANES), np.float32), self._bank.owners[replicas]
        states[:RESPONSE, : len(peaks)] = self._bank.affines.take(replicas, axis=1)
        states[5, : len(peaks)], states[2, : len(peaks)] = np.divmod(positions, self._grid.width)
        states, order = self._settled(states, members)
        better = np.sort(order[: math.ceil(SETTLED * len(order))])
        again, among = self._settled(states.take(np.append(better, _SPARE_LANES), axis=1), members[better])
        states[:, better], order[: len(better)] = again[:, : len(better)], better[among]
        self._states = np.concatenate([self._states, states.take(order, axis=1)], axis=1)
        self._members = np.concatenate([self._members, members[order]])

    def _settled(self, states: Floats, members: Indices) -> tuple[Floats, Indices]:
        """The states after a few steps, and their order from best to worst."""
        moved, bank = np.zeros_like(states), self._bank
        settle(self._field, self._grid, bank.probes, bank.probe_ends, members, STEPS, states, moved)
        responses = moved[RESPONSE, : len(members)]
        return moved, np.argsort(-np.abs(responses) if bank.filters.negatives else -responses, kind="stable")

    def _candidates(self, states: Floats, members: Indices) -> Candidates:
        window, bank = self._window, self._bank
        affines = states[:RESPONSE].T.astype(float).reshape(-1, 2, 3)
        affines[..., :2] *= (window.level / bank.spacings[members])[:, None, None]
        affines[..., 2] = (affines[..., 2] + (window.left, window.top) - self._margin + 0.5) * window.level - 0.5
        signs = np.where(states[RESPONSE] < 0, -1.0, 1.0) if bank.filters.negatives else 1
        return candidates_of(poses_of(affines), bank.models[members], signs)
