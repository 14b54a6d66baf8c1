"""A solid object: Gaussian points and edges in 3-D, and the faces that hide them."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import PurePath
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError, naming
from infocons_dist.files.features import has_feature_suffix, read_features
from infocons_dist.files.locations import name_of
from infocons_dist.files.meshes import MAX_TRIANGLES, Mesh, read_mesh
from infocons_dist.solid.geometry.camera import Camera
from infocons_dist.solid.geometry.checks import checked
from infocons_dist.solid.geometry.vectors import lengths_of, norms
from infocons_dist.solid.model.symmetry import symmetries_of
from infocons_dist.solid.model.wireframe import wireframe_of

MAX_MODEL_FEATURES = 4000
POINT_WEIGHT, EDGE_WEIGHT = 0.7, 1.2  # an edge often breaks into several segments
_ARRAYS = ("points", "edges", "faces", "weights", "covariances", "transitions")


class Solid:
    """A 3-D model: `points` (n, 3), `edges` (m, 2, 3), and the triangular `faces` (t, 3, 3) that can hide them.

    The other arrays are optional, and list the points first and then the edges. `learn` estimates them.

    weights:     (n + m), how many observed features each gives in a view that shows it.
    covariances: (n + 2m, 3, 3), of each point and then of each edge's two ends.
    transitions: (n + m, n + m), the probability of each feature after each other one, in contour order.
    """

    def __init__(
        self,
        points: ArrayLike | None = None,
        edges: ArrayLike | None = None,
        label: str = "object",
        *,
        faces: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        covariances: ArrayLike | None = None,
        transitions: ArrayLike | None = None,
    ) -> None:
        self.label = str(label)
        with naming(f"solid {self.label!r}"):
            self.points = checked("points", points, None, 3)
            self.edges = checked("edges", edges, None, 2, 3)
            self.faces = checked("faces", faces, None, 3, 3)
            self._check_geometry()
            n, m = len(self.points), len(self.edges)
            defaults = np.repeat([POINT_WEIGHT, EDGE_WEIGHT], [n, m])
            self.weights = checked("weights", defaults if weights is None else weights, n + m)
            exact = np.zeros((n + 2 * m, 3, 3))
            self.covariances = checked("covariances", exact if covariances is None else covariances, *exact.shape)
            self.transitions = None if transitions is None else checked("transitions", transitions, n + m, n + m)
            self._check_statistics()

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """The solid in a mesh (OBJ, STL, PLY) or in a table of points or edges, labelled with the file's stem.

        Of a mesh, it takes the sharp edges and their corners.
        """
        name = name_of(path)
        content = read_features(path, "xyz") if has_feature_suffix(name) else read_mesh(path)
        with naming(path):
            parts = _mesh_parts(content) if isinstance(content, Mesh) else _listed_parts(content)
            return cls(label=PurePath(name).stem, **parts)

    @classmethod
    def learn(
        cls, examples: Iterable[tuple[Any, ArrayLike]], camera: Camera, label: str = "object", noise: float = 1.0
    ) -> Self:
        """A solid learned from (scene, [R t]) pairs, without correspondences. `noise` is in pixels."""
        from infocons_dist.solid.learning.grow import learn  # loads the kernels

        with naming(f"learning {label!r}"):
            parts = learn(examples, camera, noise)
        return cls(label=label, **parts)

    @property
    def data(self) -> dict[str, Doubles]:
        """The arrays that define the solid, by name. `from_data` takes them back."""
        return {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}

    @classmethod
    def from_data(cls, label: str, data: Mapping[str, ArrayLike]) -> Self:
        return cls(label=label, **{name: data.get(name) for name in _ARRAYS})

    @cached_property
    def digest(self) -> str:
        """A SHA-256 hash of `data`."""
        content = (repr((name, array.shape)).encode() + array.tobytes() for name, array in self.data.items())
        return hashlib.sha256(b"".join(content)).hexdigest()

    @property
    def vertices(self) -> Doubles:
        """The points, then both ends of each edge, as (n + 2m, 3)."""
        return np.concatenate([self.points, self.edges.reshape(-1, 3)])

    @cached_property
    def centre(self) -> Doubles:
        """The mean of `vertices`."""
        return np.asarray(self.vertices.mean(axis=0))

    @cached_property
    def radius(self) -> float:
        """The greatest distance of a vertex from `centre`."""
        return float(norms(self.vertices - self.centre).max())

    @cached_property
    def symmetries(self) -> Doubles:
        """The rotations (k, 3, 3) about `centre` that leave the points and edges as they are, the identity first."""
        return symmetries_of((self.points - self.centre) / self.radius, (self.edges - self.centre) / self.radius)

    def equivalent_poses(self, matrix: ArrayLike) -> Doubles:
        """The poses (k, 3, 4) in which the model looks as it does in `matrix`, that one first."""
        pose = np.asarray(matrix, float)
        rotations = pose[:, :3] @ self.symmetries
        return np.dstack([rotations, pose @ [*self.centre, 1] - rotations @ self.centre])

    def __repr__(self) -> str:
        return f"Solid({self.label!r}, {len(self.points)} points, {len(self.edges)} edges, {len(self.faces)} faces)"

    def _check_geometry(self) -> None:
        count = len(self.points) + len(self.edges)
        if count > MAX_MODEL_FEATURES:
            raise InputError(
                f"its {count:,} points and edges are over the limit of {MAX_MODEL_FEATURES:,}; simplify it"
            )
        if len(self.faces) > 2 * MAX_TRIANGLES:
            raise InputError(f"its {len(self.faces):,} faces are over the limit of {2 * MAX_TRIANGLES:,}")
        if not count:
            raise InputError("it has no points and no sharp edges")
        if not lengths_of(self.edges).all():
            raise InputError(f"edge {lengths_of(self.edges).argmin()} has no length")
        if len(np.unique(self.vertices, axis=0)) < 3 or self.radius < 1e-12:
            raise InputError("a pose needs at least 3 distinct points or edge ends")

    def _check_statistics(self) -> None:
        if (self.weights <= 0).any():
            raise InputError("weights must be above 0")
        slack = 1e-9 * np.abs(self.covariances).max()
        skewed = np.abs(self.covariances - self.covariances.mT).max() > slack
        if skewed or np.linalg.eigvalsh(self.covariances).min() < -slack:
            raise InputError("covariances must be symmetric, with no negative variance")
        if self.transitions is not None and (self.transitions.min() < 0 or not self.transitions.any(axis=1).all()):
            raise InputError("transitions must not be negative, and each row needs one above 0")


def _listed_parts(entries: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of Solid from the entries of a feature file."""
    return {name: entries.get(name) for name in _ARRAYS} | {"edges": entries.get("edges", entries.get("segments"))}


def _mesh_parts(mesh: Mesh) -> dict[str, Any]:
    """The arguments of Solid from a mesh. One without faces gives its vertices as points."""
    if not len(mesh.triangles):
        return {"points": np.unique(mesh.vertices, axis=0)}
    return dict(zip(("points", "edges", "faces"), wireframe_of(mesh), strict=True))
