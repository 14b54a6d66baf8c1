"""The partition of the starting hypotheses into cells."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from infocons_dist.flat.index.template_bank import FilterBank
from infocons_dist.imaging.scan import WINDOW, Window


class BankWindow(NamedTuple):
    """A window, and the bank that scans it."""

    depth: int  # which of the prepared scans
    bank: int
    window: Window


Cell = tuple[BankWindow, ...]


def cells_of(banks: Sequence[FilterBank], depth: int, height: int, width: int) -> list[Cell]:
    """Every position at every stride of every bank, once. Small windows share a cell."""
    cells: list[list[BankWindow]] = []
    room = 0
    for each in _windows(banks, depth, height, width):
        window = each.window
        if window.width * window.height > room:
            cells.append([])
            room = WINDOW[0] * WINDOW[1]
        cells[-1].append(each)
        room -= window.width * window.height
    return [tuple(cell) for cell in cells]


def _windows(banks: Sequence[FilterBank], depth: int, height: int, width: int) -> Iterator[BankWindow]:
    for index, bank in enumerate(banks):
        for stride in bank.strides.tolist():
            if (bank.side * stride) ** 2 > 4 * height * width:  # too little of such an object would be in view
                continue
            across, down = (
                _intervals(math.ceil(side / stride), most) for side, most in zip((width, height), WINDOW, strict=True)
            )
            for (top, bottom), (left, right) in product(down, across):
                yield BankWindow(depth, index, Window(stride, left, top, right - left, bottom - top))


def _intervals(length: int, most: int) -> list[tuple[int, int]]:
    count = math.ceil(length / most)
    return list(pairwise(length * k // count for k in range(count + 1)))
