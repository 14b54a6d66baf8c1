"""Gradient fields: an image's gradient, divided by its local magnitude. They are what the scan compares.

The gradient whitens the power-law spectrum of natural images, and the division evens out their contrast, so a shadow
or an occluder counts for no more than its area. Both need only the nearest samples, so little of an object's
background leaks into its field.
"""

import numpy as np
from numba import types
from numpy.typing import NDArray

from infocons_dist.arrays import Floats
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, Lanes, load, splat, sqrt, store, total
from infocons_dist.compiled.simd_int import paired
from infocons_dist.imaging.kernels.sample import (
    BETWEEN,
    ENERGY,
    FILTER_PARAMS,
    GRID,
    NOISE_FLOOR,
    OCTAVES,
    SHARE,
    SPARE,
    WEIGHT,
    FilterParams,
    Grid,
    Octaves,
    affine_warp,
    box_sum,
    clear_guards,
    taper,
    warp_patch,
)

FIELD_PARAMS = FilterParams(channels=1, blur=0.3, chroma=3.0, flatness=0.03)
SURROUND = 4  # samples to the neighbours whose contrast sets what counts as flat
UNIT = 256  # a scene's field is kept in fixed point, with this for 1


@kernel_helper
def _sobel(plane: Floats, at: int, along: int, across: int) -> Lanes:
    ahead = load(plane, at + along - across) + load(plane, at + along + across) + load(plane, at + along) * 2
    behind = load(plane, at - along - across) + load(plane, at - along + across) + load(plane, at - along) * 2
    return (ahead - behind) * 0.125


@kernel_helper
def _gradients(params: FilterParams, grid: Grid, work: Floats, out: Floats) -> float:
    """The mean weighted energy of the Sobel gradients. `out` gets the gradients, and ENERGY each sample's energy."""
    weights = energies = splat(0)
    for channel in range(params.channels):
        clear_guards(work[channel], grid)
    for at in range(grid.start, grid.end, LANES):
        energy, weight = splat(0), load(work[WEIGHT], at)
        for channel in range(params.channels):
            gain = params.chroma if channel else 1.0
            x, y = _sobel(work[channel], at, 1, grid.width) * gain, _sobel(work[channel], at, grid.width, 1) * gain
            store(out[2 * channel], at, x)
            store(out[2 * channel + 1], at, y)
            energy += (x * x + y * y) * weight
        store(work[ENERGY], at, energy)
        weights, energies = weights + weight, energies + energy
    return float(total(energies) / max(total(weights), 1e-6))


@kernel_helper
def _mean_along(source: Floats, offset: int, grid: Grid, out: Floats) -> None:
    """Write to `out` the mean of each sample and the two that lie `offset` before and after it."""
    for at in range(grid.start, grid.end, LANES):
        before = at - offset if at - offset >= grid.start else at
        after = at + offset if at + offset <= grid.end - LANES else at
        store(out, at, (load(source, before) + load(source, at) + load(source, after)) * (1 / 3))


@kernel_helper
def _sum_energies(grid: Grid, work: Floats) -> None:
    """Write the 3x3 mean of ENERGY to SHARE."""
    for at in range(grid.start, grid.end, LANES):
        store(work[SHARE], at, load(work[ENERGY], at) * (1 / 9))
    box_sum(work[SHARE], False, grid, work)


@kernel_helper
def _gain(work: Floats, at: int, energy_floor: Lanes) -> Lanes:
    """One over the local magnitude of the gradient."""
    return 1 / sqrt((load(work[ENERGY], at) + load(work[SHARE], at)) * 0.5 + energy_floor)


@kernel(OCTAVES, reads("f8", 3), FILTER_PARAMS, types.int64, GRID, writes("f4", 2), writes("f4", 3))
def template_fields(
    octaves: Octaves,
    affines: NDArray[np.float64],
    params: FilterParams,
    tapers: int,
    grid: Grid,
    work: Floats,
    out: Floats,
) -> None:
    """out[n] becomes x and y of each channel's field under each of the 2x3 `affines`, then the weight."""
    for index in range(len(affines)):
        warp_patch(octaves, affine_warp(affines[index]), params, grid, work)
        energy_floor = splat(_gradients(params, grid, work, out[index]) * params.flatness + NOISE_FLOOR)
        _sum_energies(grid, work)
        taper(tapers, grid, work)
        for at in range(grid.start, grid.end, LANES):
            gain = _gain(work, at, energy_floor)
            for plane in range(2 * params.channels):
                store(out[index, plane], at, load(out[index, plane], at) * gain)
            store(out[index, 2 * params.channels], at, load(work[WEIGHT], at))


@kernel(OCTAVES, reads("f8", 2), FILTER_PARAMS, GRID, writes("f4", 2), writes("f4", 2), writes("i4", 2))
def scene_field(
    octaves: Octaves,
    affine: NDArray[np.float64],
    params: FilterParams,
    grid: Grid,
    work: Floats,
    gradients: Floats,
    out: NDArray[np.int32],
) -> None:
    """Write each channel's weighted gradient field to `out`, with x and y as a pair of int16.

    The energy floor follows the local contrast, where a template's follows its mean contrast.
    """
    warp_patch(octaves, affine_warp(affine), params, grid, work)
    _gradients(params, grid, work, gradients)
    _sum_energies(grid, work)
    _mean_along(work[SHARE], SURROUND * grid.width, grid, work[BETWEEN])
    _mean_along(work[BETWEEN], SURROUND, grid, work[SPARE])
    for at in range(grid.start, grid.end, LANES):
        gain = _gain(work, at, load(work[SPARE], at) * params.flatness + NOISE_FLOOR) * load(work[WEIGHT], at) * UNIT
        for channel in range(params.channels):
            store(
                out[channel],
                at,
                paired(load(gradients[2 * channel], at) * gain, load(gradients[2 * channel + 1], at) * gain),
            )
