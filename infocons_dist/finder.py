"""Models and a pose space, prepared once, make a search problem for each scene."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infocons_dist.flat.space import AffineSpace
from infocons_dist.search.decision import log_priors
from infocons_dist.search.errors import InputError
from infocons_dist.search.family import Model, Space
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import Problem
from infocons_dist.search.threads import solve_here

Scene = str | PathLike[str] | Any  # a path, or what the model family takes: an array or a Pillow image


class Finder:
    """Finds `models` anywhere in `space`. `priors` weighs the classes by label; those it leaves out weigh 1."""

    def __init__(
        self, models: Iterable[Model], space: Space | None = None, priors: Mapping[str, float] | None = None
    ) -> None:
        self.models = tuple(sorted(models, key=lambda model: model.label))  # so that their order decides nothing
        self.space: Space = space or AffineSpace()
        self.priors = dict(priors or {})
        _check_labels(self.labels)
        self._catalogue = self.space.prepare(self.models, log_priors(self.labels, self.priors))

    def find(self, scene: Scene, max_matches: int | None = None, false_alarms: float = 0.01) -> list[Match]:
        """The objects in `scene`, most significant first.

        A match is reported if chance would put at most `false_alarms` as good in such a scene. `math.inf` reports the
        best whatever they are.
        """
        return solve_here(self.problem(self.read(scene), Query(max_matches, false_alarms)))

    def read(self, scene: Scene) -> Any:
        """The scene in the form that `problem` takes."""
        return self._catalogue.read(scene)

    def problem(self, scene: Any, query: Query) -> Problem[Any, Any, Match]:
        return self._catalogue.problem(scene, query)

    def outline(self, label: str, matrix: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """The model's contours under a match's matrix: closed polygons, each (n, 2) in scene pixels."""
        return self._catalogue.outline(self.labels.index(label), matrix)

    @property
    def labels(self) -> list[str]:
        return [model.label for model in self.models]

    @property
    def pose_fields(self) -> tuple[str, ...]:
        return self._catalogue.pose_fields

    @cached_property
    def description(self) -> dict[str, Any]:
        """All that decides the results, as JSON data. Finders that agree on it find the same."""
        digests = json.dumps(sorted((model.label, model.digest) for model in self.models))
        models = {"labels": sorted(self.labels), "fingerprint": hashlib.sha256(digests.encode()).hexdigest()}
        return {"kind": self._catalogue.kind, "models": models, "space": self.space.description, "priors": self.priors}

    def __repr__(self) -> str:
        return f"Finder({self.labels}, {self.space})"


def _check_labels(labels: list[str]) -> None:
    if not labels:
        raise InputError("a finder needs at least one model")
    label, count = Counter(labels).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} models have the label {label!r}; give each its own")
