"""A template as the search sees it: patches of it at any pose and resolution."""

import math
from functools import cached_property

import cv2
import numpy as np

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.pose import centre_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.model.template import Template
from infocons_dist.imaging.kernels.gradient_field import FIELD_PARAMS, template_fields
from infocons_dist.imaging.kernels.sample import FilterParams, Grid, as_image, grid_of, new_work, warp_patches
from infocons_dist.imaging.pyramid import octaves_of

BAND = FilterParams(channels=1, blur=0.55, chroma=0.5, flatness=0.04)
MAX_LEVEL_SAMPLES = 1 << 20
WIDEST_SPACING = 1.25  # in scene pixels, between the samples that give the final pose
SMALLEST_OBJECT = 5  # scene pixels across
FAINT = 0.07  # a patch's standard deviation over the range of the template's pixels
MIN_INSET_SIDE = 6  # samples; a narrower patch has no interior to keep

Slices = tuple[slice, slice]  # rows and columns


def finest_spacing(extent: tuple[int, int], largest_scale: float) -> float:
    """The smallest spacing of samples, in template pixels: 1, unless that is finer than any scene, or too many."""
    return max(1.0, math.sqrt(math.prod(extent) / MAX_LEVEL_SAMPLES), 0.5 * WIDEST_SPACING / largest_scale)


class TemplateSampler:
    """A source of one template's patches.

    Lengths are in the template's own pixels, and positions count from `centre`, the middle of the object's box.
    """

    def __init__(self, template: Template, space: AffineSpace, channels: int, window: Slices | None = None) -> None:
        """`window` cuts a part out of the object's box."""
        self.channels = 1 if template.is_silhouette else min(channels, template.pixels.shape[2])
        self.is_silhouette = template.is_silhouette
        self.negatives = self.is_silhouette or space.polarity == "either"
        low, high = space.scale_for(template.extent[0])
        self.scale = (min(max(low, SMALLEST_OBJECT / math.sqrt(math.prod(template.extent))), high), high)
        pixels, mask, corner = (
            _with_outline(template) if template.is_silhouette else (template.pixels, template.mask, 0)
        )
        left, top, width, height = cv2.boundingRect((mask >= 0.5).astype(np.uint8))
        pixels, mask = pixels[top : top + height, left : left + width], mask[top : top + height, left : left + width]
        if window:
            pixels, mask, left, top = pixels[window], mask[window], left + window[1].start, top + window[0].start
        self.pixels, self.mask = pixels, mask
        self.extent = np.array(mask.shape[::-1], float)
        self.centre = np.array([left, top]) + (self.extent - 1) / 2 + corner
        self.off_centre = float(np.linalg.norm(self.centre - centre_of(template.mask.shape)))
        self.side = math.sqrt(mask.sum())
        self.finest = finest_spacing((mask.shape[1], mask.shape[0]), high)
        self.skip = max(0, math.floor(math.log2(self.finest / 1.5)))
        self.octaves = octaves_of(pixels, None if mask.min() == 1 else mask, self.channels, self.skip)
        self._faint: dict[float, bool] = {}  # by spacing

    @property
    def centroid(self) -> Doubles:
        """The centroid of the object's gradient energy, which a symmetry leaves in place."""
        return self.moments[0]

    @cached_property
    def moments(self) -> tuple[Doubles, Doubles]:
        """The centroid and the covariance of the object's gradient energy."""
        spacing = max(self.side / 48, 1.0)
        pixels, weight = (each[..., 1:-1, 1:-1] for each in self.upright(spacing, unfiltered=True))
        padded = np.pad(pixels, [(0, 0), (1, 1), (1, 1)], "edge")
        energy = np.square(np.gradient(padded, axis=(1, 2))).sum(axis=(0, 1))[1:-1, 1:-1] * weight + 1e-12
        offsets = np.indices(energy.shape)[::-1] - (np.array(energy.shape[::-1])[:, None, None] - 1) / 2
        points, shares = spacing * offsets.reshape(2, -1), energy.ravel() / energy.sum()
        return points @ shares, np.cov(points, aweights=shares, bias=True) + np.eye(2) * spacing**2 / 12

    def spacing_for(self, side: float) -> float:
        """The spacing that puts about `side` samples across the object, and no fewer than a third across a thin one."""
        return max(min(self.side, 3 * float(self.extent.min())) / side, 0.8)

    def grid_at(self, spacing: float) -> Grid:
        width, height = np.maximum(np.round(self.extent / spacing), 1).astype(int).tolist()
        return grid_of(width + 2, height + 2)

    def upright(self, spacing: float, unfiltered: bool = False) -> tuple[Floats, Floats]:
        """The channels and weight of the patch that covers the object's box."""
        channels, weights = self.patches(
            np.array([[[spacing, 0, 0], [0, spacing, 0]]]), self.grid_at(spacing), unfiltered
        )
        return channels[0], weights[0]

    def patches(self, template_from_grid: Doubles, grid: Grid, unfiltered: bool = False) -> tuple[Floats, Floats]:
        """The channels, (n, channels, height, width), and the weights under each map; band-passed by default."""
        work = new_work(grid)
        out = np.empty((len(template_from_grid), self.channels + 1, work.shape[1]), np.float32)
        params = BAND._replace(channels=self.channels, blur=0.0 if unfiltered else BAND.blur)
        warp_patches(
            self.octaves,
            self._in_octaves(template_from_grid),
            params,
            0 if unfiltered else self._tapers(template_from_grid),
            grid,
            work,
            out,
        )
        planes = as_image(out, grid)
        return planes[:, :-1], planes[:, -1]

    def fields(self, template_from_grid: Doubles, grid: Grid) -> tuple[Floats, Floats]:
        """The gradient fields, (n, 2 * channels, height, width), and their weights."""
        work = new_work(grid)
        out = np.empty((len(template_from_grid), 2 * self.channels + 1, work.shape[1]), np.float32)
        params = FIELD_PARAMS._replace(channels=self.channels)
        template_fields(
            self.octaves,
            self._in_octaves(template_from_grid),
            params,
            self._tapers(template_from_grid),
            grid,
            work,
            out,
        )
        planes = as_image(out, grid)
        return planes[:, :-1], planes[:, -1]

    def _tapers(self, template_from_grid: Doubles) -> int:
        """How far to fade the weight toward the outline. At a coarse spacing, fine print on a plain ground is so faint
        that whatever lies around it in a scene would drown it, so its outer samples are left out.
        """
        (a, b), (c, d) = template_from_grid[0, :, :2].tolist()
        spacing = round(math.sqrt(abs(a * d - b * c)), 6)
        if spacing not in self._faint:
            values, weight = self.upright(spacing, unfiltered=True)
            inside = values[:, weight >= 0.5 * weight.max()]
            contrast = math.sqrt(inside.var(axis=1).sum()) * self.octaves.unit
            self._faint[spacing] = contrast < FAINT * self.range and self.extent.min() > MIN_INSET_SIDE * spacing
        return 3 if self._faint[spacing] else 1

    @cached_property
    def variance(self) -> float:
        """That of the object's luminance."""
        grey = cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY) if self.pixels.shape[2] > 1 else self.pixels
        return float(cv2.meanStdDev(grey, mask=(self.mask >= 0.5).astype(np.uint8))[1].item() ** 2)

    @cached_property
    def range(self) -> float:
        """The largest difference between two of the object's pixels in one channel."""
        return float(np.ptp(self.pixels[self.mask >= 0.5 * self.mask.max()], axis=0).max())

    def _in_octaves(self, template_from_grid: Doubles) -> Doubles:
        affines = template_from_grid * 1.0
        affines[..., 2] += (self.extent - 1) / 2
        return np.ascontiguousarray(affines / 2**self.skip)


def replica_maps(shapes: Doubles, spacing: float, radius: int) -> tuple[Doubles, Grid]:
    """The maps to a template, and their square grid, that show it under the linear part of each pose."""
    affines = affines_of(shapes)
    affines[..., :2], affines[..., 2] = spacing * np.linalg.inv(affines[..., :2]), 0
    return affines, grid_of(2 * radius + 3, 2 * radius + 3)


def _with_outline(template: Template) -> tuple[Floats, Floats, int]:
    """A silhouette's pixels, mask and corner, with a rim of background that is matched along with it."""
    band = max(2, round(math.sqrt(template.mask.sum()) / 6))
    alpha = np.pad(template.mask, band)
    near = cv2.distanceTransform((alpha < 0.5).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= band
    return alpha[..., None], near.astype(np.float32), -band
