"""A mesh drawn from one side: what each pixel covers, and how that changes from pixel to pixel."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np

from infocons_dist.arrays import Doubles, Floats, Ints
from infocons_dist.files.meshes import Mesh
from infocons_dist.imaging.opponent_colour import opponent_colours
from infocons_dist.solid.geometry.vectors import norms, unit
from infocons_dist.solid.kernels.rasterise import fill_layers, rasterise
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.surface import MAX_FACES, area_vectors, indexed, reduced

COVER, NORMAL, ALBEDO, CHROMA, DEPTH = 0, slice(1, 4), 4, slice(5, 7), 7  # the layers of a rendering
MIN_DISTANCE = 1.5  # radii
_BLUR = 0.8  # pixels: a camera's, and that of a picture's levels
_MARGIN = 5
_NOTHING = np.float32(-1e3)


class Surface(NamedTuple):
    """A mesh in its bounding sphere, which has radius 1 and lies at the origin."""

    vertices: Doubles
    triangles: Ints
    looks: Floats  # each face's normal, log albedo and chromas
    centre: Doubles  # of the sphere, in the model's own frame and units
    radius: float


def surface_of(solid: Solid) -> Surface:
    is_large = len(solid.faces) > MAX_FACES and solid.colours is None
    vertices, triangles = indexed(faces := reduced(Mesh(*indexed(solid.faces))) if is_large else solid.faces)
    centre = _sphere_centre(vertices)
    radius = float(norms(vertices - centre).max())
    looks = np.zeros((len(triangles), 6), np.float32)
    looks[:, :3] = unit(area_vectors(faces))
    if solid.colours is not None:
        looks[:, 3:] = opponent_colours(solid.colours[None].astype(np.float32))[0]
    return Surface((vertices - centre) / radius, triangles.astype(np.int32), looks, centre, radius)


def _sphere_centre(points: Doubles) -> Doubles:
    """About the centre of the least sphere around the points (Badoiu and Clarkson, 2003)."""
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    for step in range(10, 150):
        centre = centre + (points[norms(points - centre).argmax()] - centre) / step
    return np.asarray(centre)


def drawn(corners: Doubles, triangles: Ints, shape: tuple[int, ...]) -> tuple[Floats, Ints]:
    """The nearness and the triangle at each pixel, or -1 for none. `corners` holds x, y and a nearness over -1000."""
    nearness, owners = np.full(shape, _NOTHING), np.full(shape, -1, np.int32)
    rasterise(np.ascontiguousarray(corners), triangles, nearness, owners)
    return nearness, owners


class Rendering:
    """The surface under `rotation`, on the axis of a camera `distance` radii away, with `scale` pixels to a radius.

    It is drawn at twice that resolution. `layers` are averaged over what covers each pixel, after a slight blur.
    """

    def __init__(self, surface: Surface, rotation: Doubles, distance: float, scale: float) -> None:
        self.rotation, self.distance, self.scale = np.ascontiguousarray(rotation), max(distance, MIN_DISTANCE), scale
        self.side = 2 * (math.ceil(scale / math.sqrt(1 - self.distance**-2)) + _MARGIN)
        corners = surface.vertices @ self.rotation.T
        corners /= 1 + corners[:, 2:] / self.distance
        corners = corners * [2 * scale, 2 * scale, -1] + [self.side - 0.5, self.side - 0.5, 0]
        nearness, owners = drawn(corners, surface.triangles, (2 * self.side,) * 2)
        self.fine_mask = owners >= 0
        self._fine_depth = np.where(self.fine_mask, -nearness / (1 + nearness.clip(-3) / self.distance), np.float32(9))
        fine = np.zeros((*owners.shape, 8), np.float32)
        fill_layers(owners, self._fine_depth, surface.looks, self.rotation, 2 * scale * self.distance, fine)
        halved: Any = cv2.resize(fine, (self.side, self.side), interpolation=cv2.INTER_LINEAR)
        self.layers: Floats = np.asarray(cv2.GaussianBlur(halved, (5, 5), _BLUR), np.float32)
        self.cover = self.layers[..., COVER].copy()
        self.layers /= self.cover[..., None] + np.float32(1e-4)
        self.layers[..., COVER] = self.cover
        self.slopes: Any = np.stack([cv2.Sobel(self.layers, -1, 1 - k, k, scale=1 / 8) for k in (0, 1)])  # by x, by y

    @cached_property
    def bends(self) -> Floats:
        """The structure tensor (3, h, w) of the shape: of the normals, and of steps in depth. See `_tensor`."""
        normals = np.moveaxis(self.layers[..., NORMAL], 2, 0)
        steps = normals[:2] + normals[2] * self.slopes[..., DEPTH] * np.float32(self.scale)  # 0 on a smooth surface
        length = np.hypot(*steps)
        steps *= 0.4 * length / (length * length + 2)
        return _tensor(self.slopes[..., NORMAL]) + _tensor(steps[..., None])

    @cached_property
    def edges(self) -> Floats:
        """The structure tensor of all that may show as an edge inside the silhouette: shape and paint."""
        return self.bends + np.float32(4) * _tensor(self.slopes[..., ALBEDO : CHROMA.stop])

    def in_model(self, pixels: Doubles) -> Doubles:
        """The surface's points (n, 3) at these pixels. At a step in depth they lie on the nearer side."""
        columns, rows = np.rint(2 * pixels + 0.5).astype(int).T
        depths = self._nearest_depth[rows, columns].clip(max=1)
        plane = (pixels - (self.side - 1) / 2) / self.scale * (1 + depths / self.distance)[:, None]
        return np.asarray(np.column_stack([plane, depths]) @ self.rotation)

    def normals_in_model(self, pixels: Doubles, normals: Doubles) -> Doubles:
        """The normals (n, 3) of the planes through the camera and the lines with these normals in the image."""
        tilts = -((pixels - (self.side - 1) / 2) * normals).sum(axis=1) / (self.scale * self.distance)
        return np.asarray(np.column_stack([normals, tilts]) @ self.rotation)

    @cached_property
    def _nearest_depth(self) -> Floats:
        near, far = (cv2.erode(self._fine_depth, np.ones((side, side), np.uint8)) for side in (3, 5))
        return np.asarray(np.where(self._fine_depth - far > 4 / self.scale, far, near))


def _tensor(slopes: Floats) -> Floats:
    """Jxx + Jyy, Jxx - Jyy and 2 Jxy, summed over the channels of slopes (2, h, w, channels)."""
    x, y = np.ascontiguousarray(np.moveaxis(slopes, 3, 1))
    xx, yy, xy = (x * x).sum(axis=0), (y * y).sum(axis=0), (x * y).sum(axis=0)
    return np.stack([xx + yy, xx - yy, 2 * xy])


def direction_of(tensor: Floats) -> Doubles:
    """The unit vectors (n, 2) across the edges that tensors (3, n) stand for."""
    angles = np.arctan2(tensor[2], tensor[1]) / 2
    return np.column_stack([np.cos(angles), np.sin(angles)]).astype(float)


def sampled(image: Floats, pixels: Doubles) -> Floats:
    """The image interpolated at pixels (..., 2)."""
    places = pixels.reshape(len(pixels), -1, 2).astype(np.float32)
    values = cv2.remap(image, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(values, np.float32).reshape(*pixels.shape[:-1], *image.shape[2:])
