"""What a search is asked for, and what it answers."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from infocons_dist.errors import InputError
from infocons_dist.search.region import Region


@dataclass(frozen=True)
class Query:
    """Which maxima to report: at most `max_matches`, each expected by chance at most `false_alarms` times a scene.

    Each must also score at least `min_score`, and have its centre in `region`. `Query.of` takes that as users give it.
    `camera` is the one that took this scene, in place of the space's.
    """

    max_matches: int | None = None
    false_alarms: float = 0.01
    min_score: float | None = None
    region: Region | None = None
    camera: Any = None

    @classmethod
    def of(
        cls,
        max_matches: int | None = None,
        false_alarms: float = 0.01,
        min_score: float | None = None,
        region: ArrayLike | None = None,
        camera: Any = None,
    ) -> Self:
        return cls(max_matches, false_alarms, min_score, None if region is None else Region(region), camera)

    def __post_init__(self) -> None:
        if self.max_matches is not None and not (isinstance(self.max_matches, Integral) and self.max_matches >= 1):
            raise InputError(f"max_matches must be a whole number of at least 1, not {self.max_matches}")
        if not self.false_alarms > 0:
            raise InputError(f"false_alarms must be above 0, not {self.false_alarms}")
        if self.min_score is not None and not (isinstance(self.min_score, Real) and math.isfinite(self.min_score)):
            raise InputError(f"min_score must be a finite number, not {self.min_score!r}")
        if self.camera is not None and not hasattr(self.camera, "description"):
            raise InputError(f"camera must be a Pinhole, an Orthographic or a Rig, not {type(self.camera).__name__}")

    @property
    def description(self) -> dict[str, Any]:
        """The fields as JSON data, which a dataset records and is resumed under.

        A field that an older dataset lacks counts as None there, so a new field must be None when it is not used.
        """
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "camera"}
        camera = {} if self.camera is None else {"camera": self.camera.description}
        return values | {"region": self.region and self.region.description} | camera


@dataclass(frozen=True, eq=False)
class Match:
    """One object in one scene. docs/conventions.md gives the units."""

    label: str
    score: float
    significance: float  # -log10 of the number of matches this good that chance would put in such a scene
    matrix: NDArray[np.float64]  # model to scene
    pose: Any  # the model family's named tuple of six floats
    covariance: NDArray[np.float64]  # 6x6, in the order and units of `pose`
    box: tuple[float, float, float, float]  # left, top, right, bottom
    runner_up: str | None = None  # the next best class at this place
    margin: float | None = None  # log odds of `label` over `runner_up`
    undetermined: tuple[str, ...] = ()  # pose parameters that the object leaves open
    symmetry_order: int = 1  # how many poses are equally good
    homography: NDArray[np.float64] | None = None  # of a flat object: 3x3, from template pixels to scene pixels
    visible: float | None = None  # the share of the object that is in the frame and agrees with the model
    misfit: float | None = None  # the residual's variance over what noise explains; about 1 for a true fit

    @property
    def deviations(self) -> dict[str, float | None]:
        """The standard deviation of each pose parameter; None where it is undetermined, and 0 where it is fixed."""
        spread = zip(self.pose._fields, np.sqrt(np.diag(self.covariance).clip(0)).tolist(), strict=True)
        return {name: None if name in self.undetermined else value for name, value in spread}

    def __repr__(self) -> str:
        pose = ", ".join(f"{name}={value:.5g}" for name, value in self.pose._asdict().items())
        return f"Match({self.label!r}, {pose}, score={self.score:.3f}, significance={self.significance:.1f})"
