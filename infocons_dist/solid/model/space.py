"""The rigid poses that a search covers, and how the scene is observed."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Self, get_args

import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.arrays import Doubles, Flags
from infocons_dist.errors import InputError
from infocons_dist.solid.geometry.camera import Camera, Orthographic, Pinhole, Rig, camera_from, load_camera
from infocons_dist.solid.geometry.checks import checked, checked_motion, positive
from infocons_dist.solid.geometry.vectors import unit

Kinds = Literal["auto", "points", "lines"]
Assignment = Literal["independent", "dependent"]

MAX_EFFORT = 100.0
VIEWPOINT_SLACK = 3.0  # degrees by which a match may lie beyond `elevation`


class PosePrior:
    """A Gaussian belief that the pose is near `matrix`, [R t].

    `angle` is the rotation's standard deviation about each axis, in radians, and `position` that of the model's centre
    along each axis, in model units. One that is left out says nothing.
    """

    def __init__(self, matrix: ArrayLike, angle: float | None = None, position: float | None = None) -> None:
        self._given = checked("the prior's matrix", matrix, None, 4)
        self.matrix = checked_motion("the prior's matrix", matrix)
        self.angle = None if angle is None else positive("the prior's angle", angle)
        self.position = None if position is None else positive("the prior's position", position)

    @property
    def description(self) -> dict[str, Any]:
        return {"matrix": self._given.tolist(), "angle": self.angle, "position": self.position}


@dataclass(frozen=True)
class RigidSpace:
    """Any rotation, anywhere in view of `camera`, unless `up` bounds the viewpoints.

    distance:   from the (first) camera to the model's `centre`, in model units. Equal bounds fix it. An orthographic
                camera takes none.
    noise:      the standard deviation of an observed feature, in pixels. Unless given, it is 1 for Features, and
                estimated with each match for images.
    features:   "auto" searches an image for a mesh by its appearance. Otherwise it uses the features that scene and
                model share, but in an image only the lines, if the model has edges.
    assignment: "dependent" is for features in contour order: each tends to come from a neighbour of the one before.
    prior:      what is known of the pose beforehand.
    effort:     multiplies the number of starting hypotheses.
    up:         the direction that points up, in the model's frame.
    elevation:  the least and greatest angle of the (first) camera above the model's horizon, in degrees. It needs
                `up`, and is then 0 to 90 unless given.
    """

    kind: ClassVar[str] = "solid"
    has_rigid_poses: ClassVar[bool] = True
    takes_feature_files: ClassVar[bool] = True

    camera: Camera | Rig
    distance: tuple[float, float] | None = None
    noise: float | None = None
    features: Kinds = "auto"
    assignment: Assignment = "independent"
    prior: PosePrior | None = None
    effort: float = 1.0
    up: tuple[float, float, float] | None = None
    elevation: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.camera, Pinhole | Orthographic | Rig):
            raise InputError(f"camera must be a Pinhole, an Orthographic or a Rig, not {type(self.camera).__name__}")
        if not isinstance(self.prior, PosePrior | None):
            raise InputError(f"prior must be a PosePrior, not {type(self.prior).__name__}")
        object.__setattr__(self, "distance", self._checked_distance())
        object.__setattr__(self, "noise", None if self.noise is None else positive("noise", self.noise))
        object.__setattr__(self, "effort", positive("effort", self.effort))
        if self.effort > MAX_EFFORT:
            raise InputError(f"effort must be at most {MAX_EFFORT:g}, not {self.effort:g}")
        self._check_viewpoints()
        for name, choices in (("features", get_args(Kinds)), ("assignment", get_args(Assignment))):
            if getattr(self, name) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")

    @property
    def cameras(self) -> tuple[Camera, ...]:
        """One for each view of a scene."""
        return self.camera.cameras if isinstance(self.camera, Rig) else (self.camera,)

    @property
    def view_count(self) -> int:
        return len(self.cameras)

    def allows(self, directions: Doubles, slack: float = 0.0) -> Flags:
        """Which directions (..., 3) from the camera to the model, in its frame, are in bounds, to `slack` degrees."""
        if self.up is None or self.elevation is None:
            return np.ones(directions.shape[:-1], bool)
        angles = np.degrees(np.arcsin((-unit(directions) @ unit(np.array(self.up))).clip(-1, 1)))
        return np.asarray((angles >= self.elevation[0] - slack) & (angles <= self.elevation[1] + slack))

    @property
    def description(self) -> dict[str, Any]:
        """The bounds as JSON data, which `from_description` takes back."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        viewpoints = {name: list(value) for name in ("up", "elevation") if (value := values.pop(name))}
        return (
            values
            | viewpoints
            | {
                "camera": self.camera.description,
                "distance": self.distance and list(self.distance),
                "prior": self.prior and self.prior.description,
            }
        )

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        try:
            prior = description.get("prior") and PosePrior(**description["prior"])
            arguments: dict[str, Any] = {**description, "camera": camera_from(description["camera"]), "prior": prior}
            return cls(**arguments)
        except (KeyError, TypeError) as error:
            raise InputError(f"this is not the description of a RigidSpace: {error}") from None

    @classmethod
    def arguments_from(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that command-line options set. There, the camera is a calibration file."""
        return {**options, "camera": load_camera(options["camera"])} if "camera" in options else dict(options)

    def _check_viewpoints(self) -> None:
        if self.up is None:
            if self.elevation is not None:
                raise InputError("elevation needs up: the direction that points up, in the model's frame")
            return
        up = checked("up", self.up, 3)
        low, high = checked("elevation", (0, 90) if self.elevation is None else self.elevation, 2).tolist()
        if not up.any():
            raise InputError("up must be a direction, such as 0 0 1")
        if not -90 <= low <= high <= 90:
            raise InputError(f"elevation must run upwards within -90 to 90 degrees, not from {low:g} to {high:g}")
        object.__setattr__(self, "up", tuple(up.tolist()))
        object.__setattr__(self, "elevation", (low, high))

    def _checked_distance(self) -> tuple[float, float] | None:
        if isinstance(self.camera, Orthographic):
            if self.distance is not None:
                raise InputError("an orthographic camera does not see distance; leave it out")
            return None
        if self.distance is None:
            raise InputError("distance is needed: the nearest and farthest that the object may be, in model units")
        near, far = (positive("distance", bound) for bound in checked("distance", self.distance, 2).tolist())
        if near > far:
            raise InputError(f"distance runs from {near:g} down to {far:g}; give the lower bound first")
        return near, far
