"""The scan of one window of a scene: its gradient field, and the local maxima of a filter bank's response."""

from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Indices, Ints
from infocons_dist.compiled.jit import frozen
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.imaging.kernels.correlate import Filters, scan
from infocons_dist.imaging.kernels.gradient_field import FIELD_PARAMS, scene_field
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
    peaks: Indices  # response << 32 | position in the grid; the response's last bits name the filter


def scan_window(scene: Octaves, filters: Filters, window: Window) -> ScannedWindow:
    """The window's gradient field and the peaks of the filters' response, in no order."""
    stride, left, top, width, height = window
    channels, margin = filters.channels, int(np.abs(filters.taps[:, 1:]).max()) + 3
    grid = grid_of(width + 2 * margin, height + 2 * margin)
    work = new_work(grid, PLANES + 2 * channels)
    field = np.empty((channels, work.shape[1]), np.int32)
    affine = np.array([[stride, 0, (left + width / 2) * stride - 0.5], [0, stride, (top + height / 2) * stride - 0.5]])
    scene_field(scene, affine, FIELD_PARAMS._replace(channels=channels), grid, work[:PLANES], work[PLANES:], field)
    lanes = np.empty((4, (len(filters.taps) + 4) * MAX_LANES), np.int32)
    peaks = np.empty(GROUPS * (width + 1) * (height + 1) // 4 + 1, np.int64)
    count = scan(frozen(filters), grid, margin, field, lanes, work[:GROUPS].view(np.int32), peaks)
    return ScannedWindow(grid, margin, field, peaks[:count])
