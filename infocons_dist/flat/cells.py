"""The partition of the starting hypotheses into cells, and the scan of one window of them."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.compiled.lanes import MOST_LANES
from infocons_dist.flat.appearance import BAND
from infocons_dist.flat.bank import Bank
from infocons_dist.flat.geometry import frozen
from infocons_dist.flat.kernels.patch import SPARE, Octaves, grid_of, new_work, view
from infocons_dist.flat.kernels.scan import respond, scan
from infocons_dist.flat.ladder import Candidates, candidates_of

WINDOW = (318, 160)  # positions across and down, at most: with its margin a window stays in the processor's cache
_NO_COPY = np.empty((0, 0, 0), np.float32)


class Window(NamedTuple):
    """Positions of one bank's replicas at one level. Position i lies on scene pixel (i + 0.5) * level - 0.5."""

    bank: int
    level: float
    left: int
    top: int
    width: int
    height: int


Cell = tuple[Window, ...]


def cells_of(banks: Sequence[Bank], height: int, width: int) -> list[Cell]:
    """Every position at every level of every bank, once. Small windows share a cell."""
    cells: list[list[Window]] = []
    room = 0
    for window in _windows(banks, height, width):
        if window.width * window.height > room:
            cells.append([])
            room = WINDOW[0] * WINDOW[1]
        cells[-1].append(window)
        room -= window.width * window.height
    return [tuple(cell) for cell in cells]


def _windows(banks: Sequence[Bank], height: int, width: int) -> Iterator[Window]:
    for index, bank in enumerate(banks):
        for level in bank.levels.tolist():
            if (bank.side * level) ** 2 > 4 * height * width:  # too little of such an object would be in view
                continue
            across, down = (
                _parts(math.ceil(side / level), most) for side, most in zip((width, height), WINDOW, strict=True)
            )
            for (top, bottom), (left, right) in product(down, across):
                yield Window(index, level, left, top, right - left, bottom - top)


def _parts(length: int, most: int) -> list[tuple[int, int]]:
    count = math.ceil(length / most)
    return list(pairwise(length * k // count for k in range(count + 1)))


class Scan:
    """A window's local maxima of the matched filter, to be drawn on from the strongest down."""

    def __init__(self, scene: Octaves, bank: Bank, window: Window) -> None:
        self._bank, self._filters, self._window = bank, frozen(bank.filters), window
        self._margin = bank.radius + 4
        self._grid = grid = grid_of(window.width + 2 * self._margin, window.height + 2 * self._margin)
        self._work, level = new_work(grid), window.level
        x, y = (window.left + window.width / 2) * level - 0.5, (window.top + window.height / 2) * level - 0.5
        look = BAND._replace(channels=bank.channels, rim=0.5, flatness=BAND.flatness)
        view(scene, np.array([[[level, 0, x], [0, level, y]]]), look, True, grid, self._work, _NO_COPY)
        lanes = np.empty((4, (len(bank.filters.taps) + 4) * MOST_LANES), np.float32)
        peaks = np.empty(window.width * window.height + 1, np.int64)
        peaks = peaks[: scan(self._filters, grid, self._margin, self._work, lanes, peaks)]
        self._peaks = peaks[np.argsort(-self._work[SPARE, peaks])]

    def draw(self, portion: int) -> Candidates:
        """The candidates of one portion of the maxima. Each portion is as large as all before it."""
        first = math.ceil(1.0 * (self._window.width * self._window.height) ** 0.5)
        peaks = self._peaks[first << portion >> 1 if portion else 0 : first << portion]
        responses: Any = np.empty((len(peaks), 2, len(self._bank.models) // 2), np.float32)
        respond(self._filters, self._grid, self._work, peaks, responses)
        responses = responses.reshape(len(peaks), len(self._bank.models))
        strengths = np.abs(responses) if self._filters.negatives else responses
        best = strengths.argmax(axis=1)
        few = math.ceil(len(peaks) * 0.3)  # the strongest peaks get a second shape
        second = (strengths[:few] * ~self._bank.neighbours[best[:few]]).argmax(axis=1)
        at, replica = np.concatenate([np.arange(len(peaks)), np.arange(few)]), np.concatenate([best, second])
        poses, window = self._bank.shapes[replica], self._window
        row, column = np.divmod(peaks[at] - self._grid.start, self._grid.width)
        poses[:, 0] = (column + (window.left - self._margin + 0.5)) * window.level - 0.5
        poses[:, 1] = (row + (window.top - self._margin + 0.5)) * window.level - 0.5
        poses[:, 3] += math.log(window.level)
        return candidates_of(
            poses,
            self._bank.models[replica],
            np.where(responses[at, replica] < 0, -1.0, 1.0) if self._filters.negatives else 1,
        )
