"""The affine poses that a search covers."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, Self

from infocons_dist.errors import InputError

Range = tuple[float, float]

DEFAULT_SCALE = (0.5, 2.0)
LARGEST_STRETCH = 4.0  # a plane seen 75 degrees off its normal; the number of shapes grows with its square


@dataclass(frozen=True)
class AffineSpace:
    """Bounds on the linear part of a pose, written as scale x rotation x stretch. Equal bounds fix a parameter.

    rotation: the angle of the polar decomposition, in degrees; a range may cross the seam, as (170, 190) does.
    scale:    the square root of the determinant. (0.5, 2) unless `width` is given.
    width:    scale times the width of the template's mask, in scene pixels; in place of `scale`.
    stretch:  the largest ratio of the two singular values; 1 allows none.
    polarity: "either" also finds the template's negative, with a negative score.
    """

    kind: ClassVar[str] = "flat"
    has_rigid_poses: ClassVar[bool] = False
    takes_feature_files: ClassVar[bool] = False

    rotation: Range = (-180.0, 180.0)
    scale: Range | None = None
    stretch: float = 1.3
    width: Range | None = None
    polarity: Literal["same", "either"] = "same"

    def __post_init__(self) -> None:
        if self.scale is not None and self.width is not None:
            raise InputError("scale and width both set the size; give one of them")
        size = "scale" if self.width is None else "width"
        bounds = getattr(self, size)
        object.__setattr__(self, "rotation", _checked_range("rotation", self.rotation))
        object.__setattr__(self, size, _checked_range(size, DEFAULT_SCALE if bounds is None else bounds))
        if getattr(self, size)[0] <= 0:
            raise InputError(f"{size} must be above 0, not {getattr(self, size)[0]:g}")
        if not 1 <= self.stretch <= LARGEST_STRETCH:
            raise InputError(f"stretch must be between 1 and {LARGEST_STRETCH:g}, not {self.stretch:g}")
        object.__setattr__(self, "stretch", float(self.stretch))
        if self.polarity not in ("same", "either"):
            raise InputError(f"polarity must be 'same' or 'either', not {self.polarity!r}")

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self:
        return cls(**description)

    @classmethod
    def arguments_from(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that command-line options set. Giving one of scale and width clears the other."""
        sizes = dict.fromkeys(["scale", "width"])
        return {**sizes, **options} if options.keys() & sizes else dict(options)

    @property
    def view_count(self) -> int:
        return 1

    def scale_for(self, mask_width: float) -> Range:
        """The scale bounds of a template whose mask is this wide."""
        if self.width is None:
            return self.scale or DEFAULT_SCALE
        return self.width[0] / mask_width, self.width[1] / mask_width

    @property
    def turns_fully(self) -> bool:
        return self.rotation[1] - self.rotation[0] >= 360

    @property
    def free(self) -> list[bool]:
        """Which of x, y, rotation, scale and the two directions of stretch may vary."""
        low, high = self.scale_for(1)
        return [True, True, self.rotation[0] < self.rotation[1], low < high, self.stretch > 1, self.stretch > 1]

    @property
    def description(self) -> dict[str, Any]:
        """The bounds as JSON data."""
        return {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}


def _checked_range(name: str, bounds: Any) -> Range:
    try:
        low, high = map(float, bounds)
    except TypeError, ValueError:
        raise InputError(f"{name} must be two numbers, low and high, not {bounds!r}") from None
    if not (math.isfinite(low) and math.isfinite(high)):
        raise InputError(f"{name} must be finite, not {low:g} to {high:g}")
    if low > high:
        raise InputError(f"{name} runs from {low:g} down to {high:g}; give the lower bound first")
    return low, high
