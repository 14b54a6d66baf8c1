"""The partition of the starting hypotheses into cells."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Indices
from infocons_dist.flat.detect.sections import Section
from infocons_dist.flat.index.template_bank import FilterBank
from infocons_dist.imaging.scan import WINDOW, Window


class BankWindow(NamedTuple):
    """A window, and the bank that scans it."""

    depth: int  # which of the prepared scans
    bank: int
    window: Window


Cell = tuple[BankWindow, ...]
CELL_COST, LEAST_ROWS = 4e9, 32  # multiplications
TILE, TILE_UPRIGHTS = (1024, 512), 16  # the most pixels across and down, and the most templates


class Tile(NamedTuple):
    """A box of pixels for an object's centre, and the range of the upright templates that are sought there."""

    box: Indices
    first: int
    end: int


def tiles_of(uprights: int, section: Section) -> list[Tile]:
    """Each position in a section where an object's centre may lie, once for each upright template."""
    left, top, right, bottom = section.around_region(2)
    spans = product(_intervals(top, bottom, 1, TILE[1]), _intervals(left, right, 1, TILE[0]))
    boxes = [(start, first, end, last) for (first, last), (start, end) in spans]
    return [
        Tile(np.array(box), first, min(first + TILE_UPRIGHTS, uprights))
        for box in boxes
        if section.touches_region(box, 2)
        for first in range(0, uprights, TILE_UPRIGHTS)
    ]


def cells_of(banks: Sequence[FilterBank], depth: int, section: Section) -> list[Cell]:
    """Each such position, once at each stride of each bank. Small windows share a cell."""
    cells: list[list[BankWindow]] = []
    room = 0.0
    for each in _windows(banks, depth, section):
        window = each.window
        if (share := window.width * window.height / (WINDOW[0] * _rows_for(banks[each.bank]))) > room:
            cells.append([])
            room = 1.0
        cells[-1].append(each)
        room -= share
    return [tuple(cell) for cell in cells]


def _windows(banks: Sequence[FilterBank], depth: int, section: Section) -> Iterator[BankWindow]:
    for index, bank in enumerate(banks):
        for stride in bank.strides.tolist():
            if (bank.side * stride) ** 2 > 4 * section.scene_area:  # too little of such an object would be in view
                continue
            margin = (bank.reach + 2) * stride
            for window in windows_over(section.around_region(margin), stride, _rows_for(bank)):
                _, left, top, width, height = window
                if section.touches_region([side * stride for side in (left, top, left + width, top + height)], margin):
                    yield BankWindow(depth, index, window)


def _rows_for(bank: FilterBank) -> int:
    """The most rows of a window. Those of a dear bank have fewer, so that cells take about the same time."""
    return min(max(int(CELL_COST / (WINDOW[0] * bank.cost)), LEAST_ROWS), WINDOW[1])


def windows_over(box: Sequence[float], stride: float, rows: int = WINDOW[1]) -> list[Window]:
    """The windows that hold each position in a box of pixels once."""
    spans = product(_intervals(box[1], box[3], stride, rows), _intervals(box[0], box[2], stride, WINDOW[0]))
    return [Window(stride, left, top, right - left, bottom - top) for (top, bottom), (left, right) in spans]


def _intervals(low: float, high: float, stride: float, most: int) -> list[tuple[int, int]]:
    """The positions on the pixels from `low` to before `high`, in equal runs of at most `most`."""
    first, end = math.floor(low / stride), math.ceil(high / stride)
    count = math.ceil((end - first) / most)
    return list(pairwise(first + (end - first) * k // count for k in range(count + 1))) if count else []
