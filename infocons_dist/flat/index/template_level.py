"""A template at one resolution, with its Fisher information and its complexity."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.flat.kernels.block_scores import BLOCKS_ACROSS
from infocons_dist.flat.kernels.gauss_newton import DISCOUNT, new_scratch
from infocons_dist.flat.kernels.photometric_fit import PARAMETERS, fisher_information
from infocons_dist.flat.kernels.records import BANDS, LEVEL
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.imaging.kernels.sample import WEIGHT, Grid, new_work

BY_BLOCKS = 0.6  # the share of the luminance's evidence that comes from its blocks

_DERIVATIVE = np.array([[1, -8, 0, 8, -1]], np.float32) / 12


@dataclass(frozen=True)
class TemplateLevel:
    header: NDArray[Any]  # one LEVEL record
    planes: Floats  # as kernels/photometric_fit.py reads them


def level_of(sampler: TemplateSampler, spacing: float, slot: int = 0) -> TemplateLevel:
    """The template at this spacing, with zero mean and unit variance; unfiltered if `slot` is BANDS."""
    grid, (values, weight) = sampler.grid_at(spacing), sampler.upright(spacing, unfiltered=slot == BANDS)
    samples = max(float(weight.sum()), 1e-6)
    values = np.asarray(values - (values * weight).sum(axis=(1, 2), keepdims=True) / samples, np.float32)
    deviation = max(math.sqrt((values**2 * weight).sum() / samples), 1e-12)
    values /= deviation
    layers = np.array([weight, *(layer for channel in values for layer in _with_derivatives(channel))])
    planes = np.zeros((len(layers), grid.end - grid.start), np.float32)
    planes[:, : weight.size] = layers.reshape(len(layers), -1)
    header = np.zeros((), LEVEL)
    header["grid"], header["channels"], header["slot"] = grid, len(values), slot
    header["spacing"], header["samples"], header["deviation"] = spacing, samples, deviation * sampler.octaves.unit
    header["cornerness"] = _cornerness(layers)
    header["information"] = _information(planes, len(values), grid)
    energies = (np.square(planes[1:]) @ planes[0]).reshape(-1, 4).sum(axis=0)
    header["curvature"] = energies[1] / max(energies[2] + energies[3], 1e-12)
    return TemplateLevel(header, planes)


def _cornerness(layers: Floats) -> Doubles:
    """Each block's weight, from its structure tensor: near 0 for a straight edge, 1 for detail in all directions.

    Clutter seldom mimics the latter.
    """
    weight, x, y = layers[0, 1:-1, 1:-1], layers[3::4, 1:-1, 1:-1], layers[4::4, 1:-1, 1:-1]
    products = np.dstack([(each * weight).sum(axis=0) for each in (x * x, x * y, y * y)])
    xx, xy, yy = (
        cv2.resize(products, (BLOCKS_ACROSS, BLOCKS_ACROSS), interpolation=cv2.INTER_AREA)
        .reshape(-1, 3)
        .T.astype(float)
    )
    return np.asarray(0.1 + 4 * np.maximum(xx * yy - xy * xy, 0) / ((xx + yy) ** 2 + 1e-20))


def _with_derivatives(values: Floats) -> list[NDArray[Any]]:
    """The values, their Laplacian, and their derivatives along u and v."""
    inner = values[1:-1, 1:-1]  # the border is no part of the object
    along_u = cv2.filter2D(inner, -1, _DERIVATIVE, borderType=cv2.BORDER_REPLICATE)
    along_v = cv2.filter2D(inner, -1, _DERIVATIVE.T, borderType=cv2.BORDER_REPLICATE)
    if min(inner.shape) > 2:
        along_u[:, 0], along_u[:, -1] = _edge_slope(inner.T), -_edge_slope(inner.T[::-1])
        along_v[0], along_v[-1] = _edge_slope(inner), -_edge_slope(inner[::-1])
    laplacian = np.zeros_like(inner)
    laplacian[:, 1:-1] = np.diff(inner, 2, axis=1)
    laplacian[1:-1] += np.diff(inner, 2, axis=0)
    return [
        cv2.copyMakeBorder(layer, 1, 1, 1, 1, cv2.BORDER_CONSTANT) for layer in (inner, laplacian, along_u, along_v)
    ]


def _edge_slope(rows: Floats) -> Floats:
    """The derivative at the first row: that of a ramp, but none for an outline, whose other side is not known."""
    first, second = rows[1] - rows[0], rows[2] - rows[1]
    return np.asarray(np.clip(first, np.minimum(2 * second, 0), np.maximum(2 * second, 0)))


def _information(planes: Floats, channels: int, grid: Grid) -> Doubles:
    scratch = new_scratch(new_work(grid))
    scratch.work[WEIGHT, grid.start : grid.end] = planes[0]
    fisher_information(planes.ravel(), channels, grid, scratch.work, scratch.sums, scratch.matrices[0])
    return scratch.matrices[0, :PARAMETERS, :PARAMETERS]


def chroma_weight(level: TemplateLevel) -> float:
    """The standard deviation of an unfiltered level's chroma over that of its luminance, up to 1."""
    variances = np.square(level.planes[1::4]) @ level.planes[0]
    return math.sqrt(min(variances[1:].sum() / max(variances[0], 1e-12), 1))


def dof_of(level: TemplateLevel) -> tuple[float, float, float]:
    """The effective degrees of freedom of the whole luminance, its blocks and the chroma. The first two share one."""
    width, height = level.header["grid"][:2]
    layers = (level.planes[1::4] * level.planes[0])[:, : width * height].reshape(-1, height, width)
    luminance, chroma = _dof(layers[:1]), _dof(layers[1:]) if len(layers) > 1 else 0.0
    return luminance * (1 - BY_BLOCKS), luminance * BY_BLOCKS, chroma


def _dof(layers: Floats) -> float:
    """The area with detail over the coherence area (the paper's section 5), discounted as real clutter is structured.

    The coherence area is the integral of the squared autocorrelation, which makes a straight edge or a regular pattern
    count for little.
    """
    size = [cv2.getOptimalDFTSize(int(side)) for side in layers.shape[1:]]
    power = (np.abs(np.fft.rfft2(layers, size)) ** 2).sum(axis=0, dtype=float)
    coherence = (power**2).mean() / max(power.mean() ** 2, 1e-30)
    energy = cv2.blur(np.square(layers).sum(axis=0), (5, 5), borderType=cv2.BORDER_CONSTANT).astype(float)
    return float((energy.sum() ** 2 / max((energy**2).sum() * coherence, 1e-30)) ** DISCOUNT)
