"""The partition of the starting hypotheses into cells."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from infocons_dist.flat.bank import Bank

WINDOW = (318, 160)  # positions across and down, at most: with its margin a window stays in the processor's cache


class Window(NamedTuple):
    """Positions of one bank's replicas at one level. Position i lies on scene pixel (i + 0.5) * level - 0.5."""

    depth: int  # which of the catalogue's scans
    bank: int
    level: float
    left: int
    top: int
    width: int
    height: int


Cell = tuple[Window, ...]


def cells_of(banks: Sequence[Bank], depth: int, height: int, width: int) -> list[Cell]:
    """Every position at every level of every bank, once. Small windows share a cell."""
    cells: list[list[Window]] = []
    room = 0
    for window in _windows(banks, depth, height, width):
        if window.width * window.height > room:
            cells.append([])
            room = WINDOW[0] * WINDOW[1]
        cells[-1].append(window)
        room -= window.width * window.height
    return [tuple(cell) for cell in cells]


def _windows(banks: Sequence[Bank], depth: int, height: int, width: int) -> Iterator[Window]:
    for index, bank in enumerate(banks):
        for level in bank.levels.tolist():
            if (bank.side * level) ** 2 > 4 * height * width:  # too little of such an object would be in view
                continue
            across, down = (
                _parts(math.ceil(side / level), most) for side, most in zip((width, height), WINDOW, strict=True)
            )
            for (top, bottom), (left, right) in product(down, across):
                yield Window(depth, index, level, left, top, right - left, bottom - top)


def _parts(length: int, most: int) -> list[tuple[int, int]]:
    count = math.ceil(length / most)
    return list(pairwise(length * k // count for k in range(count + 1)))
