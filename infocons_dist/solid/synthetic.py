"""Synthetic solids and their views: a model, a pose, then either features or an image, as separate steps."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles
from infocons_dist.files.meshes import Mesh
from infocons_dist.solid.geometry.camera import Camera, Orthographic, Pinhole
from infocons_dist.solid.geometry.vectors import unit
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.surface import area_vectors
from infocons_dist.solid.model.visibility import edges_in_sight, in_sight
from infocons_dist.solid.model.wireframe import wireframe_of
from infocons_dist.solid.pose import moved
from infocons_dist.solid.scene.features import Features

Random = np.random.Generator

SIZE = (640, 480)
CAMERA = Pinhole(np.array([[750, 0, 319.5], [0, 750, 239.5], [0, 0, 1]]), size=SIZE)
DISTANCE = (250.0, 520.0)  # suits the blocks, which are in millimetres
_PROFILES = {
    "bench": [(0, 0), (80, 0), (80, 20), (46, 20), (46, 52), (0, 52)],
    "steps": [(0, 0), (80, 0), (80, 20), (54, 20), (54, 36), (26, 36), (26, 52), (0, 52)],
    "wedge": [(0, 0), (80, 0), (80, 20), (26, 52), (0, 52)],
    "chair": [(0, 0), (80, 0), (80, 20), (40, 20), (22, 52), (0, 52)],
}
_ZOOM = 3  # an image is drawn this much larger, then averaged down


def prism_mesh(profile: Sequence[tuple[float, float]], depth: float) -> Mesh:
    """The mesh of the polygon `profile`, extruded along z by `depth`."""
    n = len(profile)
    vertices = np.array([(x, y, z) for z in (0, depth) for x, y in profile], float)
    caps = [(cap, cap + k, cap + k + 1) for cap in (0, n) for k in range(1, n - 1)]
    walls = [wall for k in range(n) for wall in ((k, (k + 1) % n, k + n), ((k + 1) % n, (k + 1) % n + n, k + n))]
    return Mesh(vertices, np.array(caps + walls))


def prism(profile: Sequence[tuple[float, float]], depth: float, label: str = "prism") -> Solid:
    """The solid of the polygon `profile`, extruded along z by `depth`."""
    corners, edges, faces = wireframe_of(prism_mesh(profile, depth))
    return Solid(corners, edges, label, faces=faces)


def turned(profile: Sequence[tuple[float, float]], label: str = "turned", sections: int = 48) -> Solid:
    """The solid that the closed polygon `profile`, of radii and heights, sweeps out about z."""
    (radii, heights), angles = np.array(profile, float).T, 2 * np.pi * np.arange(sections)[:, None] / sections
    a = np.stack(np.broadcast_arrays(radii * np.cos(angles), radii * np.sin(angles), heights), axis=-1)
    b, c, d = np.roll(a, 1, axis=0), np.roll(a, 1, axis=(0, 1)), np.roll(a, 1, axis=1)
    faces = np.stack([a, b, c, a, c, d], axis=2).reshape(-1, 3, 3)
    return Solid(faces=faces[area_vectors(faces).any(axis=1)], label=label)


def knob() -> Solid:
    """A turned part of about the blocks' size, with a round head on a neck and a flange."""
    head = [(24 * np.sin(angle), 46 - 20 * np.cos(angle)) for angle in np.linspace(0.5, np.pi - 0.3, 10)]
    return turned([(0, 0), (34, 0), (34, 8), (14, 10), (11, 20), *head, (0, head[-1][1])], "knob")


def blocks() -> list[Solid]:
    """Four polyhedra of one size that share their base and their back."""
    return [prism(profile, 38, label) for label, profile in _PROFILES.items()]


def cloud(count: int, rng: Random, label: str = "cloud") -> Solid:
    """A solid of `count` random points, uniform in the unit ball."""
    return Solid(unit(rng.normal(size=(count, 3))) * np.cbrt(rng.random((count, 1))), label=label)


def random_pose(solid: Solid, rng: Random, distance: tuple[float, float] = DISTANCE, field: float = 0.15) -> Doubles:
    """A random pose [R t]: any rotation, well within `distance`, and up to `field` radians off the axis each way."""
    rotation, ray = Rotation.random(rng=rng).as_matrix(), unit(np.append(rng.uniform(-field, field, 2), 1))
    centre = ray * np.interp(rng.random(), [-0.2, 1.2], distance)
    return np.column_stack([rotation, centre - rotation @ solid.centre])


def block_pose(solid: Solid, rng: Random) -> Doubles:
    """A random pose that shows a block's profile and some of its walls. Without the profile, the blocks look alike."""
    while True:
        matrix = random_pose(solid, rng)
        if 0.35 < abs(matrix[:, 2] @ unit(moved(solid.centre, matrix))) < 0.93:
            return matrix


def observe(
    solid: Solid,
    matrix: Doubles,
    rng: Random,
    camera: Camera = CAMERA,
    detected: float = 0.8,
    clutter: int = 10,
    noise: float = 1.0,
) -> Features:
    """Noisy features: the fraction `detected` of the visible ones, and `clutter` random ones of each kind.

    The clutter lies in the object's bounding box, and the order is shuffled.
    """
    perspective, points = not isinstance(camera, Orthographic), moved(solid.points, matrix)
    box = camera.project(moved(solid.vertices, matrix))
    kinds = []
    for visible in (points[in_sight(points, solid, matrix, perspective)], edges_in_sight(solid, matrix, perspective)):
        pixels = camera.project(rng.permutation(visible)[: round(detected * len(visible))])
        others = rng.uniform(box.min(axis=0), box.max(axis=0), (clutter if len(visible) else 0, *pixels.shape[1:]))
        kinds.append(rng.permutation(np.concatenate([pixels + rng.normal(0, noise, pixels.shape), others])))
    return Features(*kinds)


def backdrop(rng: Random, size: tuple[int, int] = SIZE, scraps: int = 120) -> NDArray[np.uint8]:
    """A cluttered grey image of overlapping polygons and discs under uneven light, with many edges and corners."""
    width, height = size
    image = np.full((height, width), 128, np.uint8)
    for radius in np.sort(12 / rng.uniform(0.05, 1, scraps))[::-1]:
        sides = rng.choice([3, 4, 4, 5, 24])
        angles = 2 * np.pi * np.arange(sides) / sides
        outline = radius * np.column_stack([np.cos(angles), np.sin(angles)]) @ rng.normal(0, 0.9, (2, 2))
        outline = (16 * (outline + rng.uniform(0, size))).astype(np.int32)
        cv2.fillPoly(image, [outline], [int(rng.integers(30, 226))], cv2.LINE_AA, shift=4)
    light = cv2.resize(rng.normal(0, 12, (5, 6)), size, interpolation=cv2.INTER_CUBIC)
    return np.asarray(np.clip(image + light, 0, 255), np.uint8)


def render(
    solid: Solid,
    matrix: Doubles,
    background: NDArray[np.uint8],
    rng: Random,
    camera: Pinhole = CAMERA,
    noise: float = 3.0,
) -> NDArray[np.uint8]:
    """An image of the matte solid on a grey `background`, with `noise` in grey levels.

    The solid must lie wholly in front of the camera.
    """
    faces = moved(solid.faces, matrix)
    corners = camera.project(faces).reshape(-1, 2)
    left, top = np.clip(corners.min(axis=0) - 3, 0, background.shape[::-1]).astype(int)
    right, bottom = np.clip(corners.max(axis=0) + 4, 0, background.shape[::-1]).astype(int)
    image = background.astype(float)
    columns, rows = (
        np.arange(_ZOOM * a, _ZOOM * b) / _ZOOM - 0.5 + 0.5 / _ZOOM for a, b in ((left, right), (top, bottom))
    )
    plane = camera.undistort(np.stack(np.meshgrid(columns, rows), axis=-1)) / camera.focal
    patch = image[top:bottom, left:right].repeat(_ZOOM, axis=0).repeat(_ZOOM, axis=1)
    _shade(patch, plane, faces, unit(np.append(rng.normal(0, 0.8, 2), -1)))
    image[top:bottom, left:right] = patch.reshape(bottom - top, _ZOOM, right - left, _ZOOM).mean(axis=(1, 3))
    return np.asarray(np.clip(image + rng.normal(0, noise, image.shape), 0, 255).round(), np.uint8)


def _shade(patch: Doubles, plane: Doubles, faces: Doubles, light: Doubles) -> None:
    """Paints each pixel by the nearest face that its ray, (x, y, 1) with x and y from `plane`, meets."""
    nearness = np.zeros(patch.shape)
    tops, bottoms = plane[..., 1].min(axis=1, initial=np.inf), plane[..., 1].max(axis=1, initial=-np.inf)
    for face in faces[np.abs(np.linalg.det(faces)) > 1e-12 * np.abs(faces).max(initial=0) ** 3]:
        inverse, heights = np.linalg.inv(face), face[:, 1] / face[:, 2]
        if len(rows := np.flatnonzero((bottoms >= heights.min()) & (tops <= heights.max()))):
            band = slice(rows[0], rows[-1] + 1)
            a, b, c = (plane[band, :, 0] * x + plane[band, :, 1] * y + z for x, y, z in inverse.T)
            nearer = (a >= 0) & (b >= 0) & (c >= 0) & (a + b + c > nearness[band])
            nearness[band][nearer] = (a + b + c)[nearer]
            patch[band][nearer] = 135 - 105 * unit(inverse.sum(axis=1)) @ light
