"""One camera's share of a scene, prepared for the kernels."""

from copy import copy
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.jit import frozen
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.errors import InputError
from infocons_dist.files.features import has_feature_suffix
from infocons_dist.files.images import pixels_of, read_image
from infocons_dist.files.locations import name_of
from infocons_dist.solid.geometry.camera import Camera
from infocons_dist.solid.geometry.checks import checked
from infocons_dist.solid.geometry.vectors import lengths_of
from infocons_dist.solid.kernels.associate import Observed
from infocons_dist.solid.scene.clutter_intensity import point_intensity, segment_intensity
from infocons_dist.solid.scene.extract import MIN_SEGMENT_LENGTH, check_image, segment
from infocons_dist.solid.scene.features import Features

ViewInput = Features | NDArray[Any]

END_NOISE = 1.3  # pixels by which a segment's end is less sure along it than across
ORTHOGRAPHIC_DISTANCE = 1e6  # an orthographic camera is searched as a pinhole this many model radii away
UNBOUNDED_FRAME = checked("frame", [-1e9, -1e9, 1e9, 1e9], 4)


def read_view_input(scene: Any, camera: Camera) -> ViewInput:
    if isinstance(scene, str | PathLike):
        view_input = Features.load(scene) if has_feature_suffix(name_of(scene)) else read_image(scene)
        try:
            return read_view_input(view_input, camera)
        except InputError as error:
            raise InputError(f"{scene}: {error}") from None
    if not isinstance(scene, Features):
        scene = pixels_of(scene) if isinstance(scene, Image.Image) else _as_array(scene)
        check_image(scene)
    size = scene.size if isinstance(scene, Features) else scene.shape[1::-1]
    if size and camera.size and size != camera.size:
        raise InputError("the image is {}x{}, but the camera was calibrated at {}x{}".format(*size, *camera.size))
    return scene  # type: ignore[no-any-return]


def _as_array(scene: Any) -> NDArray[Any]:
    try:
        return np.asarray(scene)
    except ValueError:
        raise InputError("a scene must be Features, a path or an image; several views need a Rig") from None


def features_in(view_input: ViewInput, corners: bool, ordered: bool) -> Features:
    """An image's features, if need be in contour order. Features that are given stay in their own."""
    return view_input if isinstance(view_input, Features) else segment(view_input, corners, ordered)


class View:
    """Features in a straightened camera of this `focal` length, without repeats, and the clutter around each.

    A search assumes the first of `noises`. Each maximum then takes the one that suits it best.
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
        self.saliences = features.saliences[kept]
        self.point_clutter = point_intensity(self.points, self.saliences, self.area)
        intensity, self.segment_clutter = segment_intensity(self.segments, self.area)
        planes = np.concatenate([ends.T.ravel(), np.zeros(MAX_LANES)], dtype=np.float32)
        inverse_clutter = 1 / np.concatenate([self.point_clutter, intensity])
        shortest = float(
            np.clip(lengths_of(self.segments).min(initial=np.inf), MIN_SEGMENT_LENGTH / 2, 3 * MIN_SEGMENT_LENGTH)
        )
        self.observed = frozen(
            Observed(ends, len(self.points), planes, inverse_clutter, frame, focal, noise, END_NOISE + noise, shortest)
        )

    def with_noise(self, noise: float) -> "View":
        view = copy(self)
        view.observed = self.observed._replace(noise=noise, end_noise=END_NOISE + noise)
        return view

    def to_stereographic(self, pixels: Doubles) -> Doubles:
        """In the stereographic chart, which keeps angles, and lengths at the axis."""
        rays = np.sqrt(self.focal**2 + (pixels**2).sum(axis=-1, keepdims=True))
        return np.asarray(pixels * (2 * self.focal / (self.focal + rays)))

    @cached_property
    def stereographic(self) -> Doubles:
        """All features (m, 4), the points first."""
        return self.to_stereographic(self.observed.ends.reshape(-1, 2, 2)).reshape(-1, 4)


def _usable(features: Doubles) -> Indices:
    """Each once, in order, and none that the lens model throws out of bounds."""
    rows = features.reshape(len(features), 2 ** (features.ndim - 1))
    key = rows.round(2) @ np.array([1, 1j, np.pi, np.pi * 1j])[: rows.shape[1]]
    first = np.sort(np.unique(key, return_index=True)[1])
    return np.asarray(first[(np.abs(rows[first]) < 1e7).all(axis=1)])


def _frame(camera: Camera, size: tuple[int, int]) -> Doubles:
    shares = np.stack(np.meshgrid(*[np.linspace(0, 1, 3)] * 2), axis=-1).reshape(-1, 2)
    border = camera.undistort(shares * size - 0.5)
    return np.concatenate([border.min(axis=0), border.max(axis=0)])


def _area(points: Doubles) -> float:
    return float(np.prod(np.ptp(points, axis=0) + 10)) if len(points) else 1.0
