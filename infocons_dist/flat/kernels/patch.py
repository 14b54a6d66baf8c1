"""Patches: an image sampled on an affine grid, and the band of it that the search compares.

A patch is a few planes of a work array. Each holds the grid row after row, between two guards, so that a neighbour is
a fixed offset away. The outermost samples of a grid are a border of no weight, which keeps its rows apart.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.compiled.compiler import kernel, reads, step, writes
from infocons_dist.compiled.lanes import (
    LANES,
    MOST_LANES,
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

Floats = NDArray[np.float32]

# The planes of a work array. The channels come first.
WEIGHT, SPARE, BETWEEN, SHARE, ENERGY, PLANES = 3, 4, 5, 6, 7, 8
SURROUND = 3  # the step of the filter that measures a scene's contrast at the size of an object


class Octaves(NamedTuple):
    """An image pyramid. Each octave is its planes, one after the other, in `floats`; the first may be in `bytes`."""

    bytes: NDArray[np.uint8]
    floats: Floats
    layout: NDArray[np.int64]  # offset, width and height of each octave
    known_plane: int  # the plane that tells which pixels exist, or -1 if all do
    faintest: float  # the energy under which a pattern is only rounding


class Grid(NamedTuple):
    width: int
    height: int
    start: int
    end: int


class Look(NamedTuple):
    """How a patch is filtered."""

    channels: int
    blur: float  # the variance, in samples, to which a sharper patch is blurred
    chroma: float  # the weight of chroma against luminance
    flatness: float  # the share of the surrounding energy that is added to the local one
    rim: float
    far: float
    efar: float
    power: float


OCTAVES = types.NamedTuple([reads("u1"), reads("f4"), reads("i8", 2), types.int64, types.float64], Octaves)
GRID = types.NamedUniTuple(types.int64, 4, Grid)
LOOK = types.NamedTuple([types.int64, *[types.float64] * 7], Look)


def grid_of(width: int, height: int) -> Grid:
    start = _padded(2 * width + 2)
    return Grid(width, height, start, start + _padded(width * height))


def new_work(grid: Grid) -> Floats:
    """A work array for `grid`, and for any whose width and end are no larger."""
    return np.empty((PLANES, grid.end + grid.start + MOST_LANES), np.float32)


def picture(plane: Floats, grid: Grid) -> Floats:
    """A view of planes as (..., height, width)."""
    return plane[..., grid.start : grid.start + grid.width * grid.height].reshape(*plane.shape[:-1], grid.height, -1)


def _padded(count: int) -> int:
    return -(-count // MOST_LANES) * MOST_LANES


@step
def coordinates(grid: Grid, at: int) -> tuple[Lanes, Lanes]:
    """Where samples lie, from the grid's centre."""
    index = count_from(at - grid.start)
    row = floor((index + 0.5) * (1 / grid.width))
    return index - row * grid.width - (grid.width - 1) / 2, row - (grid.height - 1) / 2


@step
def _sample_plane(pixels: Any, level: tuple[int, int, int], affine: Any, grid: Grid, out: Floats) -> None:
    """Bilinear, with the edge repeated. Positions count from a whole pixel nearby, to spare float32's digits."""
    offset, width, height = level
    xu, xv, x, yu, yv, y = affine
    left, top = min(max(int(x), 0), width - 1), min(max(int(y), 0), height - 1)
    origin = offset + top * width + left
    for at in range(grid.start, grid.end, LANES):
        u, v = coordinates(grid, at)
        across = smaller(larger(u * xu + v * xv + (x - left), -left), width - 1 - left)
        down = smaller(larger(u * yu + v * yv + (y - top), -top), height - 1 - top)
        column, row = smaller(floor(across), width - 2 - left), smaller(floor(down), height - 2 - top)
        a, b = gather_pairs(pixels, origin, width, row, column)
        c, d = gather_pairs(pixels, origin + width, width, row, column)
        upper, lower = a + (b - a) * (across - column), c + (d - c) * (across - column)
        store(out, at, upper + (lower - upper) * (down - row))


@step
def _sample(octaves: Octaves, octave: int, plane: int, affine: Any, grid: Grid, out: Floats) -> None:
    width, height, z = octaves.layout[octave, 1], octaves.layout[octave, 2], 0.5**octave
    level = (octaves.layout[octave, 0] + plane * width * height, width, height)
    scaled = (affine[0] * z, affine[1] * z, affine[2] * z, affine[3] * z, affine[4] * z, affine[5] * z)
    if octave == 0 and octaves.bytes.size:
        _sample_plane(octaves.bytes, level, scaled, grid, out)
    else:
        _sample_plane(octaves.floats, level, scaled, grid, out)


@step
def _weigh(octaves: Octaves, affine: Any, rim: float, grid: Grid, work: Floats) -> None:
    """Weight 1 for samples of pixels that exist, fading to 0 at the frame and at missing pixels."""
    xu, xv, x, yu, yv, y = affine
    right, bottom = octaves.layout[0, 1] - 0.5, octaves.layout[0, 2] - 0.5
    fade = 1 / max(rim * math.sqrt(abs(xu * yv - xv * yu)), 0.5)
    weight = work[WEIGHT]
    for at in range(grid.start, grid.end, LANES):
        u, v = coordinates(grid, at)
        across, down = u * xu + v * xv + x, u * yu + v * yv + y
        inside = smaller(smaller(across + 0.5, right - across), smaller(down + 0.5, bottom - down)) * fade
        if rim > 0.6:
            inside = inside * 1.3 - 0.3
        if octaves.known_plane >= 0:
            inside = smaller(inside, (load(weight, at) - 0.5) * 2.5)
        border = smaller((grid.width - 1) / 2 - larger(u, 0 - u), (grid.height - 1) / 2 - larger(v, 0 - v))
        store(weight, at, larger(smaller(smaller(inside, border), 1), 0))


@step
def _clear_guards(plane: Floats, grid: Grid) -> None:
    for at in range(0, grid.start, LANES):
        store(plane, at, 0)
        store(plane, grid.end + at, 0)


@step
def _blur_along(source: Floats, offset: int, variance: float, grid: Grid, out: Floats) -> None:
    _clear_guards(source, grid)
    side = min(max(variance / 2, 0.0), 0.28)
    for at in range(grid.start, grid.end, LANES):
        store(
            out, at, (load(source, at - offset) + load(source, at + offset)) * side + load(source, at) * (1 - 2 * side)
        )


@step
def _sum_along(source: Floats, offset: int, far: float, grid: Grid, out: Floats) -> None:
    _clear_guards(source, grid)
    for at in range(grid.start, grid.end, LANES):
        near = load(source, at - offset) + load(source, at + offset)
        store(out, at, near + (load(source, at - 2 * offset) + load(source, at + 2 * offset)) * far + load(source, at))


@step
def box_sum(plane: Floats, grid: Grid, work: Floats, far: float = 1.0) -> None:
    """Replace each sample by the sum of the 5x5 around it."""
    _sum_along(plane, grid.width, far, grid, work[BETWEEN])
    _sum_along(work[BETWEEN], 1, far, grid, plane)


@step
def look_at(octaves: Octaves, affine: Any, look: Look, grid: Grid, work: Floats) -> None:
    """Fill the channels and WEIGHT. `affine` is the 2x3 map from the grid's centred samples to the image, flattened."""
    along_u, along_v = math.hypot(affine[0], affine[3]), math.hypot(affine[1], affine[4])
    octave = min(max(math.floor(0.5 * math.log2(along_u * along_v) + 0.42), 0), len(octaves.layout) - 1)
    has = 0.5 * 4**octave  # the variance of an octave's own blur and of bilinear sampling, in pixels
    for channel in range(look.channels):
        _sample(octaves, octave, channel, affine, grid, work[channel])
        if look.blur > 0:
            _blur_along(work[channel], grid.width, look.blur - has / along_v**2, grid, work[BETWEEN])
            _blur_along(work[BETWEEN], 1, look.blur - has / along_u**2, grid, work[channel])
    if octaves.known_plane >= 0:
        _sample(octaves, octave, octaves.known_plane, affine, grid, work[WEIGHT])
    _weigh(octaves, affine, look.rim, grid, work)


@step
def _remove_local_means(look: Look, grid: Grid, work: Floats) -> float:
    """Also leaves each sample's weighted energy in ENERGY, and returns the patch's mean energy."""
    weight, share, local, energy = work[WEIGHT], work[SHARE], work[SPARE], work[ENERGY]
    weights, energies = splat(0), splat(0)
    for at in range(grid.start, grid.end, LANES):
        store(share, at, load(weight, at))
        store(energy, at, 0)
        weights += load(weight, at)
    box_sum(share, grid, work, look.far)
    for at in range(grid.start, grid.end, LANES):
        store(share, at, 1 / larger(load(share, at), 1e-6))
    for channel in range(look.channels):
        plane, gain = work[channel], look.chroma if channel else 1.0
        for at in range(grid.start, grid.end, LANES):
            store(local, at, load(plane, at) * load(weight, at))
        box_sum(local, grid, work, look.far)
        for at in range(grid.start, grid.end, LANES):
            detail = where_above(load(share, at), 1e3, 0, (load(plane, at) - load(local, at) * load(share, at)) * gain)
            power = detail * detail * load(weight, at)
            store(plane, at, detail)
            store(energy, at, load(energy, at) + power)
            energies += power
    return float(total(energies) / max(total(weights), 1e-6))


@step
def _surrounding_energy(grid: Grid, work: Floats) -> None:
    """SPARE becomes the mean of ENERGY's box sums over about an object's size."""
    first, last = grid.start, grid.end - LANES
    for source, out, offset in ((work[ENERGY], work[BETWEEN], 5 * grid.width), (work[BETWEEN], work[SPARE], 5)):
        for at in range(grid.start, grid.end, LANES):
            before, after = (at - offset if at - offset >= first else at), (at + offset if at + offset <= last else at)
            store(out, at, (load(source, before) + load(source, at) + load(source, after)) * (1 / 3))


@step
def band_pass(look: Look, faintest: float, whole_scene: bool, grid: Grid, work: Floats) -> None:
    """Turn the channels into detail of even contrast: (x - local mean) / sqrt(local energy + flatness * energy around).

    Natural images have a power-law spectrum whose strength varies from place to place. This undoes both, so clutter
    comes out nearly white, and a shadow or an occluder counts for no more than its area.
    """
    mean_energy = _remove_local_means(look, grid, work)
    box_sum(work[ENERGY], grid, work, look.efar)
    if whole_scene:
        _surrounding_energy(grid, work)
    for at in range(grid.start, grid.end, LANES):
        around = load(work[SPARE], at) * (1 / (3 + 2 * look.efar) ** 2) if whole_scene else splat(mean_energy)
        gain = 1 / sqrt(
            load(work[ENERGY], at) * load(work[SHARE], at) * ((3 + 2 * look.far) / (3 + 2 * look.efar)) ** 2
            + around * look.flatness
            + faintest
        )
        if not whole_scene and look.power > 0:
            gain = sqrt(gain)
        if whole_scene:
            gain *= load(work[WEIGHT], at)
        for channel in range(look.channels):
            store(work[channel], at, load(work[channel], at) * gain)


@kernel(OCTAVES, reads("f8", 3), LOOK, types.boolean, GRID, writes("f4", 2), writes("f4", 3))
def view(
    octaves: Octaves, affines: NDArray[np.float64], look: Look, whole_scene: bool, grid: Grid, work: Floats, out: Floats
) -> None:
    """The patch under each of the (n, 2, 3) `affines`: band-passed, unless the look is sharp.

    Its channels and weight are copied to out[n] if there is one. The last stays in `work`.
    """
    for index in range(len(affines)):
        a = affines[index]
        look_at(octaves, (a[0, 0], a[0, 1], a[0, 2], a[1, 0], a[1, 1], a[1, 2]), look, grid, work)
        if look.blur > 0:
            band_pass(look, octaves.faintest, whole_scene, grid, work)
        for plane in range(look.channels + 1 if index < len(out) else 0):
            for at in range(grid.start, grid.end, LANES):
                store(out[index, plane], at, load(work[plane if plane < look.channels else WEIGHT], at))
