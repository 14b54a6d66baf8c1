"""What a search is asked for, and what it answers."""

from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.errors import InputError


@dataclass(frozen=True)
class Query:
    """Which maxima to report: at most `max_matches`, each expected by chance at most `false_alarms` times a scene."""

    max_matches: int | None = None
    false_alarms: float = 0.01

    def __post_init__(self) -> None:
        if self.max_matches is not None and not (isinstance(self.max_matches, Integral) and self.max_matches >= 1):
            raise InputError(f"max_matches must be a whole number of at least 1, not {self.max_matches}")
        if not self.false_alarms > 0:
            raise InputError(f"false_alarms must be above 0, not {self.false_alarms}")

    @property
    def description(self) -> dict[str, Any]:
        """The fields as JSON data, which a dataset records and is resumed under.

        A field that an older dataset lacks counts as None there, so a new field must be None when it is not used.
        """
        return {field.name: getattr(self, field.name) for field in fields(self)}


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

    @property
    def deviations(self) -> dict[str, float | None]:
        """The standard deviation of each pose parameter; None where it is undetermined, and 0 where it is fixed."""
        spread = zip(self.pose._fields, np.sqrt(np.diag(self.covariance).clip(0)).tolist(), strict=True)
        return {name: None if name in self.undetermined else value for name, value in spread}

    def __repr__(self) -> str:
        pose = ", ".join(f"{name}={value:.5g}" for name, value in self.pose._asdict().items())
        return f"Match({self.label!r}, {pose}, score={self.score:.3f}, significance={self.significance:.1f})"
