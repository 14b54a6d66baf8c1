"""A template as the search sees it: patches of it at any pose and resolution."""

import math

import cv2
import numpy as np

from infocons_dist.flat.geometry import Doubles, affines_of, frozen
from infocons_dist.flat.kernels.patch import Floats, Grid, Look, grid_of, new_work, picture, view
from infocons_dist.flat.pyramid import octaves_of
from infocons_dist.flat.space import AffineSpace
from infocons_dist.flat.template import Template

BAND = Look(channels=1, blur=0.64, chroma=2.0, flatness=0.3, rim=0.5, far=1.0, efar=1.0, power=0.0)
MOST_SAMPLES = 1 << 20
WIDEST_SPACING = 1.25  # in scene pixels, between the samples that give the final pose


class Appearance:
    """Lengths are in the template's own pixels, and positions count from `centre`, the middle of the object's box."""

    def __init__(self, template: Template, space: AffineSpace, channels: int) -> None:
        self.label = template.label
        self.channels = 1 if template.is_silhouette else min(channels, template.pixels.shape[2])
        self.is_silhouette = template.is_silhouette
        self.negatives = self.is_silhouette or space.polarity == "either"
        self.scale = space.scale_for(cv2.boundingRect(template.solid.astype(np.uint8))[2])
        pixels, mask, corner = (
            _with_outline(template) if template.is_silhouette else (template.pixels, template.mask, 0)
        )
        left, top, width, height = cv2.boundingRect((mask >= 0.5).astype(np.uint8))
        self.extent = np.array([width, height], float)
        self.centre = np.array([left, top]) + (self.extent - 1) / 2 + corner
        self.side = math.sqrt(mask.sum())
        self.finest = max(1.0, math.sqrt(width * height / MOST_SAMPLES), 0.5 * WIDEST_SPACING / self.scale[1])
        pixels, mask = pixels[top : top + height, left : left + width], mask[top : top + height, left : left + width]
        self.skip = max(0, math.floor(math.log2(self.finest / 1.5)))
        self.octaves = frozen(octaves_of(pixels, None if mask.min() == 1 else mask, self.channels, self.skip))

    def grid_at(self, spacing: float) -> Grid:
        width, height = np.maximum(np.round(self.extent / spacing), 1).astype(int).tolist()
        return grid_of(width + 2, height + 2)

    def upright(self, spacing: float, sharp: bool = False) -> tuple[Floats, Floats]:
        """The channels and weight of the patch that covers the object's box."""
        channels, weights = self.patches(np.array([[[spacing, 0, 0], [0, spacing, 0]]]), self.grid_at(spacing), sharp)
        return channels[0], weights[0]

    def replicas(self, shapes: Doubles, spacing: float, radius: int, about: Doubles | float = 0) -> Floats:
        """The weighted band, (n, channels, side, side), under the linear part of each pose, around `about`."""
        affines = affines_of(shapes)
        affines[..., :2], affines[..., 2] = spacing * np.linalg.inv(affines[..., :2]), about
        channels, weights = self.patches(affines, grid_of(2 * radius + 3, 2 * radius + 3))
        return (channels * weights[:, None])[..., 1:-1, 1:-1]

    def patches(self, template_from_grid: Doubles, grid: Grid, sharp: bool = False) -> tuple[Floats, Floats]:
        affines = template_from_grid * 1.0
        affines[..., 2] += (self.extent - 1) / 2
        work = new_work(grid)
        out = np.empty((len(affines), self.channels + 1, work.shape[1]), np.float32)
        look = BAND._replace(channels=self.channels, blur=0.0 if sharp else BAND.blur, rim=0.5 if sharp else BAND.rim)
        view(self.octaves, affines / 2**self.skip, look, False, grid, work, out)
        planes = picture(out, grid)
        return planes[:, :-1], planes[:, -1]


def _with_outline(template: Template) -> tuple[Floats, Floats, int]:
    """A silhouette, and a band of background that is matched along with it. Either may be the brighter."""
    band = max(2, round(math.sqrt(template.mask.sum()) / 6))
    alpha = np.pad(template.mask, band)
    near = cv2.distanceTransform((alpha < 0.5).astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE) <= band
    return alpha[..., None], near.astype(np.float32), -band
