"""One camera's view of a scene, read and prepared for the kernels."""

from copy import copy
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.jit import frozen
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.errors import InputError, naming
from infocons_dist.files.features import has_feature_suffix
from infocons_dist.files.images import read_image
from infocons_dist.files.locations import name_of
from infocons_dist.files.pixels import as_array, split_alpha
from infocons_dist.solid.geometry.camera import Camera, Pinhole
from infocons_dist.solid.geometry.checks import checked
from infocons_dist.solid.geometry.fisheye import MAX_ANGLE
from infocons_dist.solid.geometry.vectors import lengths_of
from infocons_dist.solid.kernels.associate import Observed
from infocons_dist.solid.scene.clutter_intensity import point_intensity, segment_intensity
from infocons_dist.solid.scene.extract import MIN_SEGMENT_LENGTH, segment
from infocons_dist.solid.scene.features import Features

ViewInput = Features | NDArray[Any]

MAX_IMAGE_SIDE = 32_000  # the limit of OpenCV's resampling
END_NOISE = 1.3  # pixels added to the noise of a segment's end, along the segment
ORTHOGRAPHIC_DISTANCE = 1e6  # an orthographic camera is searched as a pinhole this many model radii away
UNBOUNDED_FRAME = checked("frame", [-1e9, -1e9, 1e9, 1e9], 4)


def read_view_input(scene: Any, camera: Camera | None = None) -> ViewInput:
    """The Features or image array that `scene` is or names, checked against the image size of any camera."""
    if isinstance(scene, str | PathLike):
        view_input = Features.load(scene) if has_feature_suffix(name_of(scene)) else read_image(scene)
        with naming(scene):
            return read_view_input(view_input, camera)
    if not isinstance(scene, Features):
        scene = _checked_image(scene)
    if camera:
        check_size(scene.size if isinstance(scene, Features) else scene.shape[1::-1], camera)
    return scene  # type: ignore[no-any-return]


def check_size(size: tuple[int, ...] | None, camera: Camera) -> None:
    """Raises InputError if the camera was calibrated at another image size."""
    if size and camera.size and size != camera.size:
        raise InputError("the image is {}x{}, but the camera was calibrated at {}x{}".format(*size, *camera.size))


def _checked_image(scene: Any) -> NDArray[Any]:
    """The scene as an array, which must be an image and small enough to segment."""
    with naming("a scene must be Features, a path or an image for each camera"):
        image = as_array(scene)
        split_alpha(image)
    if max(image.shape) > MAX_IMAGE_SIDE:
        raise InputError(f"an image side of {max(image.shape):,} pixels is over the limit of {MAX_IMAGE_SIDE:,}")
    return image


def features_in(view_input: ViewInput, corners: bool, ordered: bool) -> Features:
    """The features extracted from an image, in contour order if `ordered`. Given Features are returned unchanged."""
    return view_input if isinstance(view_input, Features) else segment(view_input, corners, ordered)


class View:
    """One view's features, undistorted and without duplicates, and the clutter intensity at each.

    `noises` are the candidate noise levels, in pixels. The search uses the first, and each maximum then takes the one
    that fits it best.
    """

    def __init__(self, features: Features, camera: Camera, focal: float, noises: tuple[float, ...]) -> None:
        self.focal, self.noises, noise = focal, noises, noises[0]
        points, segments = camera.undistort(features.points), camera.undistort(features.segments)
        kept, segments = _usable(points), segments[lengths_of(segments) >= 1]
        self.points, self.segments = points[kept], segments[_usable(segments)]
        ends = np.concatenate([np.tile(self.points, 2), self.segments.reshape(-1, 4)])
        size = features.size or camera.size
        frame = UNBOUNDED_FRAME if size is None else _frame(camera, size)
        self.area = _area(ends.reshape(-1, 2) if size is None else frame.reshape(2, 2))
        if fisheye := isinstance(camera, Pinhole) and camera.fisheye:  # undistortion inflates the rim without bound
            self.area = min(self.area, (np.pi * focal) ** 2 if size is None else size[0] * size[1])
        self.saliences = features.saliences[kept]
        self.point_clutter = point_intensity(self.points, self.saliences, self.area)
        intensity, self.segment_clutter = segment_intensity(self.segments, self.area)
        planes = np.concatenate([ends.T.ravel(), np.zeros(MAX_LANES)], dtype=np.float32)
        inverse_clutter = 1 / np.concatenate([self.point_clutter, intensity])
        shortest = float(
            np.clip(lengths_of(self.segments).min(initial=np.inf), MIN_SEGMENT_LENGTH / 2, 3 * MIN_SEGMENT_LENGTH)
        )
        self.observed = frozen(
            Observed(
                ends,
                len(self.points),
                planes,
                inverse_clutter,
                frame,
                focal,
                noise,
                END_NOISE + noise,
                shortest,
                fisheye,
            )
        )

    def with_noise(self, noise: float) -> "View":
        """A copy that assumes this noise level."""
        view = copy(self)
        view.observed = self.observed._replace(noise=noise, end_noise=END_NOISE + noise)
        return view

    def to_stereographic(self, pixels: Doubles) -> Doubles:
        """Undistorted pixels in stereographic coordinates, which preserve angles, and lengths at the optical axis."""
        rays = np.sqrt(self.focal**2 + (pixels**2).sum(axis=-1, keepdims=True))
        return np.asarray(pixels * (2 * self.focal / (self.focal + rays)))

    @cached_property
    def stereographic(self) -> Doubles:
        """The ends (m, 4) of all features in stereographic coordinates, the points first."""
        return self.to_stereographic(self.observed.ends.reshape(-1, 2, 2)).reshape(-1, 4)


def _usable(features: Doubles) -> Indices:
    """The indices of the features, in order, without duplicates or those for which undistortion diverged."""
    rows = features.reshape(len(features), 2 ** (features.ndim - 1))
    key = rows.round(2) @ np.array([1, 1j, np.pi, np.pi * 1j])[: rows.shape[1]]
    first = np.sort(np.unique(key, return_index=True)[1])
    return np.asarray(first[(np.abs(rows[first]) < 1e7).all(axis=1)])


def _frame(camera: Camera, size: tuple[int, int]) -> Doubles:
    """The bounding box of the undistorted image: left, top, right, bottom."""
    shares = np.stack(np.meshgrid(*[np.linspace(0, 1, 3)] * 2), axis=-1).reshape(-1, 2)
    border = camera.undistort(shares * size - 0.5)
    if isinstance(camera, Pinhole) and np.isnan(border).any():
        return np.asarray(camera.focal * np.tan(MAX_ANGLE) * np.array([-1, -1, 1, 1]))
    return np.concatenate([border.min(axis=0), border.max(axis=0)])


def _area(points: Doubles) -> float:
    """The area of the points' bounding box, with a margin so that it is never zero."""
    return float(np.prod(np.ptp(points, axis=0) + 10)) if len(points) else 1.0
