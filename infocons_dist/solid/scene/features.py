"""The points and segments observed in one view, without correspondences to any model."""

from collections.abc import Collection
from os import PathLike
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.errors import InputError, naming
from infocons_dist.files.features import read_features
from infocons_dist.solid.geometry.checks import checked, checked_size

MAX_VIEW_FEATURES = 20_000


class Features:
    """Observed `points` (n, 2) and `segments` (m, 2, 2), in pixels.

    With the image's `size` (width, height), the parts of an object that are out of the frame do not count as missing.
    `saliences` (n) says how much more likely each point is to be an object's than clutter, up to a common factor.
    """

    def __init__(
        self,
        points: ArrayLike | None = None,
        segments: ArrayLike | None = None,
        size: ArrayLike | None = None,
        saliences: ArrayLike | None = None,
    ) -> None:
        self.points = checked("points", points, None, 2)
        self.segments = checked("segments", segments, None, 2, 2)
        self.size = checked_size(size)
        count = len(self.points)
        self.saliences = checked("saliences", np.ones(count) if saliences is None else saliences, count)
        if (self.saliences <= 0).any():
            raise InputError("saliences must be above 0")
        if len(self) > MAX_VIEW_FEATURES:
            raise InputError(f"{len(self):,} features are over the limit of {MAX_VIEW_FEATURES:,}; keep the strongest")

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The features in a table with the columns x, y or x1, y1, x2, y2, or in JSON with this class's arguments."""
        entries = read_features(path)
        with naming(path):
            if not entries.keys() & {"points", "segments"}:
                raise InputError('it has neither "points" nor "segments"')
            return cls(*map(entries.get, ("points", "segments", "size", "saliences")))

    def only(self, kinds: Collection[str]) -> "Features":
        """A copy with only these kinds of feature: "points", "lines" or both."""
        points, saliences = (self.points, self.saliences) if "points" in kinds else (None, None)
        return Features(points, self.segments if "lines" in kinds else None, self.size, saliences)

    def __len__(self) -> int:
        return len(self.points) + len(self.segments)

    def __repr__(self) -> str:
        return f"Features({len(self.points)} points, {len(self.segments)} segments)"
