"""Camera models, which project points from the camera's frame (x right, y down, z forward) to pixels."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError, naming
from infocons_dist.files.cameras import read_camera
from infocons_dist.solid.geometry import fisheye as fisheye_lens
from infocons_dist.solid.geometry.checks import checked, checked_motion, checked_size, positive

_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-10)


class Pinhole:
    """A perspective camera with lens distortion, as in OpenCV.

    `matrix` is [[fx, skew, cx], [0, fy, cy], [0, 0, 1]], and `distortion` holds OpenCV's coefficients. With `size`
    (width, height), an image of another size is refused. With `fisheye`, the lens is that of `cv2.fisheye`, and the
    coefficients are its k1 to k4.
    """

    def __init__(
        self,
        matrix: ArrayLike,
        distortion: ArrayLike | None = None,
        size: ArrayLike | None = None,
        fisheye: bool = False,
    ) -> None:
        self.fisheye = bool(fisheye)
        self.matrix = checked("the camera matrix", matrix, 3, 3)
        self.distortion = checked("distortion", None if distortion is None else np.ravel(distortion), None)
        self.size = checked_size(size)
        lower = self.matrix[[1, 2, 2, 2], [0, 0, 1, 2]]
        if not np.allclose(lower, [0, 0, 0, 1], atol=1e-6) or (self.matrix.diagonal() < 1e-3).any():
            raise InputError("the camera matrix must be [[fx, skew, cx], [0, fy, cy], [0, 0, 1]], with fx, fy above 0")
        if self.fisheye and len(self.distortion) not in (0, 4):
            raise InputError(f"a fisheye's distortion must have 4 coefficients, not {len(self.distortion)}")
        if len(self.distortion) not in (0, 4, 5, 8, 12, 14):
            raise InputError(f"distortion must have 4, 5, 8, 12 or 14 coefficients, not {len(self.distortion)}")

    @property
    def focal(self) -> float:
        return float(np.sqrt(self.matrix[0, 0] * self.matrix[1, 1]))

    def project(self, points: Doubles) -> Doubles:
        """The pixels (..., 2) of points (..., 3) in the camera's frame."""
        plane: Any = (
            fisheye_lens.project(points, self.distortion) if self.fisheye else points[..., :2] / points[..., 2:]
        )
        if not self.fisheye and self.distortion.any() and plane.size:
            rays = np.insert(plane.reshape(-1, 2), 2, 1, axis=1)
            plane = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), np.eye(3), self.distortion)[0]
        return np.asarray(plane.reshape(*points.shape[:-1], 2) @ self.matrix[:2, :2].T + self.matrix[:2, 2])

    def undistort(self, pixels: Doubles) -> Doubles:
        """The pixels in an ideal camera of the same scale: no skew or distortion, and the principal point at (0, 0).

        A fisheye's pixels that look too far to the side for such a camera become NaN.
        """
        plane = (pixels - self.matrix[:2, 2]) @ np.linalg.inv(self.matrix[:2, :2]).T
        if self.fisheye:
            plane = fisheye_lens.undistort(plane, self.distortion)
        elif self.distortion.any() and plane.size:
            undistort: Any = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)  # OpenCV 5 joined the two
            plane = undistort(
                plane.reshape(-1, 1, 2), np.eye(3), self.distortion, R=None, P=None, criteria=_UNTIL_EXACT
            )
        return np.asarray(self.focal * plane.reshape(pixels.shape))

    @property
    def description(self) -> dict[str, Any]:
        size = self.size and list(self.size)
        lens = {"fisheye": True} if self.fisheye else {}  # datasets compare descriptions, so others have no such entry
        return {"matrix": self.matrix.tolist(), "distortion": self.distortion.tolist(), "size": size, **lens}

    def __repr__(self) -> str:
        return f"Pinhole({self.matrix.tolist()}{', fisheye=True' * self.fisheye})"


class Orthographic:
    """A telecentric camera: pixel = `scale` * (x, y) + `centre`. `scale` is in pixels per model unit."""

    def __init__(self, scale: float, centre: ArrayLike = (0, 0), size: ArrayLike | None = None) -> None:
        self.scale = positive("scale", scale)
        self.centre = checked("centre", centre, 2)
        self.size = checked_size(size)

    def project(self, points: Doubles) -> Doubles:
        return self.scale * points[..., :2] + self.centre

    def undistort(self, pixels: Doubles) -> Doubles:
        """The pixels in an ideal camera of the same scale: no skew or distortion, and the principal point at (0, 0)."""
        return pixels - self.centre

    @property
    def description(self) -> dict[str, Any]:
        return {"scale": self.scale, "centre": self.centre.tolist(), "size": self.size and list(self.size)}

    def __repr__(self) -> str:
        return f"Orthographic({self.scale:g}, {self.centre.tolist()})"


class Rig:
    """Pinhole cameras that see one scene. Poses refer to the first.

    `extrinsics` holds each camera's [R t], from the world's frame to the camera's, in model units. `angle_error`
    (radians) and `position_error` are the standard deviations, per axis, of each camera's pose relative to the first.
    """

    def __init__(
        self,
        cameras: Sequence[Pinhole],
        extrinsics: Sequence[ArrayLike],
        angle_error: float = 0.003,
        position_error: float = 0.0,
    ) -> None:
        self.cameras = tuple(cameras)
        if not self.cameras or not all(isinstance(camera, Pinhole) for camera in self.cameras):
            raise InputError("a rig takes one or more pinhole cameras")
        if len(extrinsics) != len(self.cameras):
            raise InputError(f"a rig of {len(self.cameras)} cameras needs as many extrinsics, not {len(extrinsics)}")
        self._given = [checked("extrinsics", matrix, None, 4) for matrix in extrinsics]
        from_world = np.array([checked_motion("extrinsics", matrix) for matrix in self._given])
        self.from_first = from_world @ np.linalg.inv(np.vstack([from_world[0], [0, 0, 0, 1]]))
        self.angle_error = positive("angle_error", angle_error, or_zero=True)
        self.position_error = positive("position_error", position_error, or_zero=True)

    @property
    def description(self) -> dict[str, Any]:
        return {
            "cameras": [camera.description for camera in self.cameras],
            "extrinsics": [matrix.tolist() for matrix in self._given],
            "angle_error": self.angle_error,
            "position_error": self.position_error,
        }

    def __repr__(self) -> str:
        return f"Rig({list(self.cameras)})"


Camera = Pinhole | Orthographic


def camera_from(description: Mapping[str, Any]) -> Camera | Rig:
    """The camera or rig that has this `description`."""
    try:
        if "cameras" in description:
            arguments: dict[str, Any] = {**description, "cameras": list(map(camera_from, description["cameras"]))}
            return Rig(**arguments)
        return Orthographic(**description) if "scale" in description else Pinhole(**description)
    except TypeError as error:
        raise InputError(f"the camera's entries do not fit: {str(error).rpartition('() ')[2]}") from None


def load_camera(path: str | PathLike[str]) -> Camera | Rig:
    """The camera or rig in a calibration file: JSON, YAML, OpenCV's XML or COLMAP's cameras.txt."""
    description = read_camera(path)
    with naming(path):
        return camera_from(description)
