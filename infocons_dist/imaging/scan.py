"""The scan of one window of a scene: its gradient field, and the local maxima of a filter bank's response."""

from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Indices, Ints, aligned_empty
from infocons_dist.compiled.jit import frozen
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.imaging.kernels.correlate import SHIFT, TAGS, Filters, scan
from infocons_dist.imaging.kernels.gradient_field import FIELD_PARAMS, UNIT, scene_field
from infocons_dist.imaging.kernels.sample import PLANES, Grid, Octaves, grid_of, new_work

WINDOW = (318, 160)  # positions across and down, at most: with its margin a window stays in the processor's cache
GROUPS = 4  # of filters, each with maxima of its own


class Window(NamedTuple):
    """A rectangle of scan positions. Position i lies on scene pixel (i + 0.5) * stride - 0.5."""

    stride: float
    left: int
    top: int
    width: int
    height: int


class ScannedWindow(NamedTuple):
    grid: Grid  # the window's positions, and `margin` more on each side
    margin: int
    field: Ints  # for each channel
    responses: Indices  # of each peak: twice its filter's index, and one more if that is turned; sorted
    positions: Indices  # in the grid
    heights: Doubles  # over their floors


def scan_window(scene: Octaves, filters: Filters, window: Window, floors: Doubles) -> ScannedWindow:
    """The window's gradient field, and the peaks of the response that exceed their filter's entry in `floors`."""
    stride, left, top, width, height = window
    channels, margin = filters.channels, int(np.abs(filters.taps[:, 1:]).max()) + 3
    grid = grid_of(width + 2 * margin, height + 2 * margin)
    work = new_work(grid, PLANES + 2 * channels)
    field = aligned_empty((channels, work.shape[1]), np.int32)
    affine = np.array([[stride, 0, (left + width / 2) * stride - 0.5], [0, stride, (top + height / 2) * stride - 0.5]])
    scene_field(scene, affine, FIELD_PARAMS._replace(channels=channels), grid, work[:PLANES], work[PLANES:], field)
    lanes = aligned_empty((4, (len(filters.taps) + 4) * MAX_LANES), np.int32)
    peaks, best = np.empty(GROUPS * (width + 1) * (height + 1) // 4 + 1, np.int64), work[:GROUPS].view(np.int32)
    floors = np.maximum(floors * (UNIT << SHIFT), 1)
    peaks = peaks[: scan(frozen(filters), grid, margin, int(floors.min()), field, lanes, best, peaks)]
    peaks = peaks[np.argsort(peaks % (TAGS << 32))]
    heights = (peaks >> 32) / floors[(peaks >> 32) % TAGS // 2]
    responses, positions = np.divmod(peaks[heights > 1] % (TAGS << 32), 1 << 32)
    return ScannedWindow(grid, margin, field, responses, positions, heights[heights > 1])
