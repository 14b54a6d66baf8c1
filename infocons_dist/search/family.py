"""What a model family gives to a Finder."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from infocons_dist.search.examples import Example
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import Problem

Arrays = Mapping[str, NDArray[Any]]


class Model(Protocol):
    label: str

    @property
    def digest(self) -> str:
        """A fingerprint of all that the search uses, but the label."""

    @property
    def data(self) -> Arrays:
        """All but the label."""

    @classmethod
    def from_data(cls, label: str, data: Arrays) -> Self: ...


class Family(Protocol):
    """Models and a space, fully prepared. It is pickled to the workers, where its arrays are read-only."""

    kind: str
    pose_fields: tuple[str, ...]

    def read(self, scene: Any) -> Any:
        """A path, or a scene as users hold it, in the form that `problem` takes."""

    def problem(self, scene: Any, query: Query) -> Problem[Match]: ...

    def outline(self, model: int, matrix: NDArray[np.float64]) -> list[NDArray[np.float64]]: ...


@runtime_checkable
class LearnsFromBoxes(Protocol):
    """A family may also do this."""

    def learn(self, examples: Sequence[Example]) -> tuple[Sequence[Any], Arrays]:
        """New models, and arrays that `Space.prepare` gets as its third argument unless there are none."""


class Space(Protocol):
    kind: ClassVar[str]  # the name of its family

    @property
    def description(self) -> dict[str, Any]:
        """The bounds as JSON data."""

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self: ...
