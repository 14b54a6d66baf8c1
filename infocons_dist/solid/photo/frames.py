"""A camera's image as one or more pictures from ideal pinholes. A wide lens needs several, turned different ways."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles
from infocons_dist.solid.geometry.camera import Camera, Orthographic, Pinhole
from infocons_dist.solid.geometry.vectors import unit
from infocons_dist.solid.photo.picture import Picture

MAX_HALF_ANGLE = math.radians(50)  # of one picture, to its corners
TILE_STEP, TILE_HALF_ANGLE = math.radians(40), math.radians(42)
_WIDEST = math.radians(85)
_GRID = 8  # pixels between the points at which the lens is evaluated


class Frame(NamedTuple):
    picture: Picture
    camera: int  # its index in the rig
    from_camera: Doubles  # the rotation from that camera's axes to the picture's


def frames_of(image: NDArray[np.uint8], camera: Camera, index: int, orthographic_distance: float) -> list[Frame]:
    """The frames that cover the `levels_of` one camera's image."""
    if isinstance(camera, Orthographic):
        focal = camera.scale * orthographic_distance
        return [Frame(Picture(image, np.array([focal, focal, *camera.centre])), index, np.eye(3))]
    shares = np.stack(np.meshgrid(*[np.linspace(0, 1, 33)] * 2), axis=-1).reshape(-1, 2)
    plane = camera.undistort(shares * image.shape[1::-1] - 0.5) / camera.focal
    widest = float(np.nan_to_num(np.arctan(np.hypot(*plane.T)), nan=_WIDEST).max())
    if widest > MAX_HALF_ANGLE:
        half = np.full(2, math.tan(TILE_HALF_ANGLE))
        return [_resampled(image, camera, index, turn, -half, half, widest) for turn in _tiles(plane)]
    (fx, skew, cx), (_, fy, cy) = camera.matrix[:2]
    if camera.fisheye or camera.distortion.any() or skew or abs(fx / fy - 1) > 0.02:
        return [_resampled(image, camera, index, np.eye(3), plane.min(axis=0), plane.max(axis=0), widest)]
    return [Frame(Picture(image, np.array([fx, fy, cx, cy])), index, np.eye(3))]


def _tiles(plane: Doubles) -> Doubles:
    """The rotations of those tiles that are the nearest to some of the image's points."""
    steps = TILE_STEP * np.arange(-2, 3)
    vectors = np.stack(np.meshgrid(steps, steps, [0]), axis=-1).reshape(-1, 3)
    turns = Rotation.from_rotvec(vectors[np.hypot(*vectors.T[:2]) < 2.3 * TILE_STEP]).as_matrix()
    rays = unit(np.insert(np.vstack([[0, 0], plane[np.isfinite(plane).all(axis=1)]]), 2, 1, axis=1))
    return np.asarray(turns[np.unique((rays @ turns[:, 2].T).argmax(axis=1))])


def _resampled(
    image: NDArray[np.uint8], camera: Pinhole, index: int, turn: Doubles, low: Doubles, high: Doubles, widest: float
) -> Frame:
    """The frame that is turned by `turn`, and covers its plane at depth 1 from `low` to `high`."""
    counts = np.ceil((high - low) * camera.focal / _GRID).astype(int) + 2
    centre = _GRID - 0.5 - low * camera.focal
    axes = [
        (_GRID * (np.arange(count) + 0.5) - 0.5 - c) / camera.focal for count, c in zip(counts, centre, strict=True)
    ]
    rays = unit(np.stack(np.meshgrid(*axes, [1.0]), axis=-1)[:, :, 0] @ turn)
    # Beyond the image a lens's polynomial may fold back into it, so those rays are held at the rim.
    rim = min(widest + 0.02, _WIDEST)
    beyond = rays[..., 2] < math.cos(rim)
    rays[beyond] = np.insert(math.sin(rim) * unit(rays[beyond][:, :2]), 2, math.cos(rim), axis=1)
    places = cv2.resize(camera.project(rays).astype(np.float32), None, fx=_GRID, fy=_GRID)
    remap: Any = cv2.remap
    resampled = remap(image, places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    half = _GRID // 2  # so far from the border, `places` were not interpolated
    intrinsics = np.array([camera.focal, camera.focal, *(centre - half)])
    return Frame(Picture(resampled[half:-half, half:-half], intrinsics), index, turn)
