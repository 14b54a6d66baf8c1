"""Patches: an image sampled on a warped grid, and the band-pass filter through which the search compares them.

A patch is a few planes of a work array. Each holds the grid row after row, between two guards of padding, so that a
neighbour is a fixed offset away. The outermost samples of a grid are a border of no weight, which keeps its rows apart.

A warp is (xu, xv, x, yu, yv, y, g, h). It takes the sample (u, v), counted from the grid's centre, to
(u, v) / (1 + g u + h v), and that by the 2x3 matrix to the image.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Floats, aligned_empty
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import (
    LANES,
    MAX_LANES,
    Lanes,
    count_from,
    floor,
    gather_pairs,
    larger,
    load,
    smaller,
    splat,
    sqrt,
    store,
    total,
    where_above,
)

# The planes of a work array. The channels come first; all after WEIGHT are scratch space.
WEIGHT, SPARE, BETWEEN, SHARE, ENERGY, PLANES = 3, 4, 5, 6, 7, 8
NOISE_FLOOR = 0.02  # squared levels: a pattern with less energy is only rounding


class Octaves(NamedTuple):
    """An image pyramid. Each octave is its planes, one after the other, in `floats`; the first may be in `bytes`."""

    bytes: NDArray[np.uint8]
    floats: Floats
    layout: NDArray[np.int64]  # offset, width and height of each octave
    known_plane: int  # the plane that tells which pixels exist, or -1 if all do
    unit: float  # one level here, in the image's own values


class Grid(NamedTuple):
    """A patch's size in samples, and the range of indices that it takes in each plane of a work array."""

    width: int
    height: int
    start: int
    end: int


class FilterParams(NamedTuple):
    """How a patch is filtered."""

    channels: int
    blur: float  # the variance, in samples, up to which a patch is blurred
    chroma: float  # the weight of chroma against luminance
    flatness: float  # the share of the surrounding energy that is added to the local one


OCTAVES = types.NamedTuple([reads("u1"), reads("f4"), reads("i8", 2), types.int64, types.float64], Octaves)
GRID = types.NamedUniTuple(types.int64, 4, Grid)
FILTER_PARAMS = types.NamedTuple([types.int64, *[types.float64] * 3], FilterParams)


def grid_of(width: int, height: int) -> Grid:
    start = _padded(2 * width + 2)
    return Grid(width, height, start, start + _padded(width * height))


def new_work(grid: Grid, planes: int = PLANES) -> Floats:
    """A work array for `grid`, and for any whose width and end are no larger."""
    return aligned_empty((planes, grid.end + grid.start + MAX_LANES), np.float32)


def as_image(plane: Floats, grid: Grid) -> Floats:
    """A view of planes as (..., height, width)."""
    return plane[..., grid.start : grid.start + grid.width * grid.height].reshape(*plane.shape[:-1], grid.height, -1)


def _padded(count: int) -> int:
    return -(-count // MAX_LANES) * MAX_LANES


@kernel_helper
def coordinates(grid: Grid, at: int) -> tuple[Lanes, Lanes]:
    """The (u, v) of the samples from index `at` on, counted from the grid's centre."""
    index = count_from(at - grid.start)
    row = floor((index + 0.5) * (1 / grid.width))
    return index - row * grid.width - (grid.width - 1) / 2, row - (grid.height - 1) / 2


@kernel_helper
def _foreshortened(u: Lanes, v: Lanes, warp: Any) -> tuple[Lanes, Lanes]:
    if warp[6] == 0 and warp[7] == 0:
        return u, v
    nearness = 1 / (u * warp[6] + v * warp[7] + 1)
    return u * nearness, v * nearness


@kernel_helper
def _sample_plane(pixels: Any, layout: tuple[int, int, int], warp: Any, grid: Grid, out: Floats) -> None:
    """Sample one plane into `out`, bilinearly and with the edge repeated.

    Positions count from a whole pixel nearby, to spare float32's digits.
    """
    offset, width, height = layout
    xu, xv, x, yu, yv, y, _, _ = warp
    left, top = min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1)
    origin = offset + top * width + left
    for at in range(grid.start, grid.end, LANES):
        u, v = coordinates(grid, at)
        u, v = _foreshortened(u, v, warp)
        across = smaller(larger(u * xu + v * xv + (x - left), -left), width - 1 - left)
        down = smaller(larger(u * yu + v * yv + (y - top), -top), height - 1 - top)
        column, row = smaller(floor(across), width - 2 - left), smaller(floor(down), height - 2 - top)
        a, b = gather_pairs(pixels, origin, width, row, column)
        c, d = gather_pairs(pixels, origin + width, width, row, column)
        upper, lower = a + (b - a) * (across - column), c + (d - c) * (across - column)
        store(out, at, upper + (lower - upper) * (down - row))


@kernel_helper
def _sample(octaves: Octaves, octave: int, plane: int, warp: Any, grid: Grid, out: Floats) -> None:
    width, height, z = octaves.layout[octave, 1], octaves.layout[octave, 2], 0.5**octave
    layout = (octaves.layout[octave, 0] + plane * width * height, width, height)
    scaled = (warp[0] * z, warp[1] * z, warp[2] * z, warp[3] * z, warp[4] * z, warp[5] * z, warp[6], warp[7])
    if octave == 0 and octaves.bytes.size:
        _sample_plane(octaves.bytes, layout, scaled, grid, out)
    else:
        _sample_plane(octaves.floats, layout, scaled, grid, out)


@kernel_helper
def _weigh(octaves: Octaves, warp: Any, grid: Grid, work: Floats) -> None:
    """Set WEIGHT to 1 for samples of pixels that exist, fading to 0 at the frame and at missing pixels."""
    xu, xv, x, yu, yv, y, _, _ = warp
    right, bottom = octaves.layout[0, 1] - 0.5, octaves.layout[0, 2] - 0.5
    fade = 1 / max(0.5 * math.sqrt(abs(xu * yv - xv * yu)), 0.5)
    weight = work[WEIGHT]
    for at in range(grid.start, grid.end, LANES):
        u, v = coordinates(grid, at)
        border = smaller((grid.width - 1) / 2 - larger(u, 0 - u), (grid.height - 1) / 2 - larger(v, 0 - v))
        u, v = _foreshortened(u, v, warp)
        across, down = u * xu + v * xv + x, u * yu + v * yv + y
        inside = smaller(smaller(across + 0.5, right - across), smaller(down + 0.5, bottom - down)) * fade
        if octaves.known_plane >= 0:
            inside = smaller(inside, (load(weight, at) - 0.5) * 2.5)
        store(weight, at, larger(smaller(smaller(inside, border), 1), 0))


@kernel_helper
def clear_guards(plane: Floats, grid: Grid) -> None:
    for at in range(0, grid.start, LANES):
        store(plane, at, 0)
        store(plane, grid.end + at, 0)


@kernel_helper
def blur_along(source: Floats, offset: int, variance: float, grid: Grid, out: Floats) -> None:
    """Blur `source` into `out` with three taps, `offset` apart."""
    clear_guards(source, grid)
    side = min(max(variance / 2, 0.0), 0.28)
    for at in range(grid.start, grid.end, LANES):
        store(
            out, at, (load(source, at - offset) + load(source, at + offset)) * side + load(source, at) * (1 - 2 * side)
        )


@kernel_helper
def _sum_along(source: Floats, offset: int, wide: bool, grid: Grid, out: Floats) -> None:
    clear_guards(source, grid)
    for at in range(grid.start, grid.end, LANES):
        near = load(source, at - offset) + load(source, at) + load(source, at + offset)
        store(out, at, near + load(source, at - 2 * offset) + load(source, at + 2 * offset) if wide else near)


@kernel_helper
def box_sum(plane: Floats, wide: bool, grid: Grid, work: Floats) -> None:
    """Replace each sample by the sum of the 3x3 around it, or if wide the 5x5."""
    _sum_along(plane, grid.width, wide, grid, work[BETWEEN])
    _sum_along(work[BETWEEN], 1, wide, grid, plane)


@kernel_helper
def warp_patch(octaves: Octaves, warp: Any, params: FilterParams, grid: Grid, work: Floats) -> None:
    """Fill the channels and WEIGHT with the image under `warp`."""
    along_u, along_v = math.hypot(warp[0], warp[3]), math.hypot(warp[1], warp[4])
    octave = min(max(math.floor(0.5 * math.log2(along_u * along_v) + 0.42), 0), len(octaves.layout) - 1)
    own_blur = 0.5 * 4**octave  # the variance of an octave's own blur and of bilinear sampling, in pixels
    for channel in range(params.channels):
        _sample(octaves, octave, channel, warp, grid, work[channel])
        if params.blur > 0:
            blur_along(work[channel], grid.width, params.blur - own_blur / along_v**2, grid, work[BETWEEN])
            blur_along(work[BETWEEN], 1, params.blur - own_blur / along_u**2, grid, work[channel])
    if octaves.known_plane >= 0:
        _sample(octaves, octave, octaves.known_plane, warp, grid, work[WEIGHT])
    _weigh(octaves, warp, grid, work)


@kernel_helper
def taper(times: int, grid: Grid, work: Floats) -> None:
    """Fade a template's weight toward its outline, where a scene's samples take in some of the background."""
    weight, around = work[WEIGHT], work[SPARE]
    for _ in range(times):
        for at in range(grid.start, grid.end, LANES):
            store(around, at, load(weight, at) * (1 / 9))
        box_sum(around, False, grid, work)
        for at in range(grid.start, grid.end, LANES):
            store(weight, at, load(weight, at) * load(around, at) * (load(around, at) + 0.05) * (1 / 1.05))


@kernel_helper
def _invert_local_weight(grid: Grid, work: Floats) -> float:
    """The total weight. SHARE becomes one over the 3x3 sum of the weights."""
    weight, share, weights = work[WEIGHT], work[SHARE], splat(0)
    for at in range(grid.start, grid.end, LANES):
        store(share, at, load(weight, at))
        weights += load(weight, at)
    box_sum(share, False, grid, work)
    for at in range(grid.start, grid.end, LANES):
        store(share, at, 1 / larger(load(share, at), 1e-6))
    return float(max(total(weights), 1e-6))


@kernel_helper
def _remove_local_mean(plane: Floats, grid: Grid, work: Floats) -> float:
    """The weighted energy of the plane after its 3x3 weighted mean is subtracted, in place."""
    weight, share, local, energy = work[WEIGHT], work[SHARE], work[SPARE], splat(0)
    for at in range(grid.start, grid.end, LANES):
        store(local, at, load(plane, at) * load(weight, at))
    box_sum(local, False, grid, work)
    for at in range(grid.start, grid.end, LANES):
        detail = where_above(load(share, at), 1e3, 0, load(plane, at) - load(local, at) * load(share, at))
        store(plane, at, detail)
        energy += detail * detail * load(weight, at)
    return float(total(energy))


@kernel_helper
def _normalise_contrast(first: int, last: int, energy_floor: float, strength: float, grid: Grid, work: Floats) -> None:
    """Divide these channels by their local contrast."""
    for at in range(grid.start, grid.end, LANES):
        energy = splat(0)
        for channel in range(first, last):
            energy += load(work[channel], at) * load(work[channel], at)
        store(work[ENERGY], at, energy * load(work[WEIGHT], at))
    box_sum(work[ENERGY], False, grid, work)
    for at in range(grid.start, grid.end, LANES):
        gain = strength / sqrt(load(work[ENERGY], at) * load(work[SHARE], at) + energy_floor)
        for channel in range(first, last):
            store(work[channel], at, load(work[channel], at) * gain)


@kernel_helper
def band_pass(params: FilterParams, grid: Grid, work: Floats) -> None:
    """Replace each channel x by (x - local mean) / sqrt(local energy + flatness * mean energy).

    Natural images have a power-law spectrum whose strength varies from place to place. This undoes both, so clutter
    comes out nearly white, and a shadow or an occluder counts for no more than its area. Chroma is normalised apart,
    as faded or hazy objects lose more of it than of luminance.
    """
    samples, chroma = _invert_local_weight(grid, work), 0.0
    luminance = _remove_local_mean(work[0], grid, work) / samples
    for channel in range(1, params.channels):
        chroma += _remove_local_mean(work[channel], grid, work) / samples
    _normalise_contrast(0, 1, params.flatness * (luminance + 0.1 * chroma) + NOISE_FLOOR, 1.0, grid, work)
    if params.channels > 1:
        _normalise_contrast(
            1, params.channels, params.flatness * (chroma + 0.1 * luminance) + NOISE_FLOOR, params.chroma, grid, work
        )


@kernel_helper
def affine_warp(a: NDArray[np.float64]) -> Any:
    """The warp of a 2x3 matrix."""
    return a[0, 0], a[0, 1], a[0, 2], a[1, 0], a[1, 1], a[1, 2], 0.0, 0.0


@kernel(OCTAVES, reads("f8", 3), FILTER_PARAMS, types.int64, GRID, writes("f4", 2), writes("f4", 3))
def warp_patches(
    octaves: Octaves,
    affines: NDArray[np.float64],
    params: FilterParams,
    tapers: int,
    grid: Grid,
    work: Floats,
    out: Floats,
) -> None:
    """out[n] becomes a template's channels and weight under each of the 2x3 `affines`; band-passed if blurred."""
    for index in range(len(affines)):
        warp_patch(octaves, affine_warp(affines[index]), params, grid, work)
        if params.blur > 0:
            taper(tapers, grid, work)
            band_pass(params, grid, work)
        for plane in range(params.channels + 1):
            for at in range(grid.start, grid.end, LANES):
                store(out[index, plane], at, load(work[plane if plane < params.channels else WEIGHT], at))
