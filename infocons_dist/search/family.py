"""What a model family gives to the rest of the program, which never asks which family it has.

`Model` and `Space` are cheap to import, so that a bad call is refused before a `Family` loads its kernels.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from infocons_dist.search.examples import BoxExample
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
        """The arrays from which `from_data` rebuilds the model."""

    @classmethod
    def from_data(cls, label: str, data: Arrays) -> Self: ...

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The model in a file, labelled with the file's stem."""


@runtime_checkable
class RigidModel(Protocol):
    """A model whose poses are rigid motions in 3-D, and can be compared with true ones."""

    def equivalent_poses(self, matrix: Any) -> NDArray[np.float64]:
        """The poses (k, 3, 4) in which the model looks as it does in `matrix`."""


class Family(Protocol):
    """Models and a space, fully prepared. It is pickled to the workers, where its arrays are read-only."""

    pose_fields: tuple[str, ...]
    matrix_columns: int  # of `Match.matrix` and `Match.homography`

    def read(self, scene: Any) -> Any:
        """The scene in the form that `problem` takes, from a path or from a scene as users hold it."""

    def problem(self, scene: Any, query: Query) -> Problem[Match]: ...

    def searched_sizes(self) -> str:
        """The sizes or distances that a search covers, in words that follow "Searched for"."""

    def outline(self, model: int, matrix: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """The model's contours under a match's matrix or homography: closed polygons, each (n, 2) in scene pixels."""

    def overlay_image(self, scene: Any) -> Any:
        """The array or raster on which a scene's matches are drawn, from a path or from a scene as users hold it."""

    def overlay_lines(self, model: int, matrix: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        """The closed polygons that show a match on that image."""


@runtime_checkable
class LearnsFromBoxes(Protocol):
    """A family that can improve its models from labelled boxes."""

    def learn(self, examples: Sequence[BoxExample]) -> tuple[Sequence[Any], Arrays]:
        """New models, and the arrays that the next `Family` gets as `learned`."""


@runtime_checkable
class GivesResiduals(Protocol):
    """A family that can show how an object differs from its model."""

    def residual(self, scene: Any, model: int, match: Match) -> NDArray[Any]:
        """What differs at `match`, in the model's frame. `scene` is as `read` returns it."""


@runtime_checkable
class TakesCameras(Protocol):
    """A family whose scenes may each come from another camera."""

    def seen_by(self, camera: Any) -> Family:
        """The same prepared models, for scenes that this camera took."""


@runtime_checkable
class KeepsPrepared(Protocol):
    """A family that takes long to prepare. Its constructor takes `prepared` back, and uses what still fits."""

    @property
    def prepared(self) -> Arrays:
        """What a saved finder keeps beside the models."""


class Space(Protocol):
    """The poses to search. It is a dataclass, and command-line options are named after its fields."""

    kind: ClassVar[str]  # the name of its family
    has_rigid_poses: ClassVar[bool]  # whether a match's matrix is a motion in 3-D, [R t]
    takes_feature_files: ClassVar[bool]  # whether a scene may be a table of features as well as an image

    @property
    def view_count(self) -> int:
        """How many views make one scene."""

    @property
    def description(self) -> dict[str, Any]:
        """The bounds as JSON data."""

    @classmethod
    def from_description(cls, description: Mapping[str, Any]) -> Self: ...

    @classmethod
    def arguments_from(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """The fields that command-line options set, in a new space or in place of a saved one's."""
