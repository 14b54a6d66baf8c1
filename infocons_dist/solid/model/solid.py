"""A solid object: a surface with its colours, Gaussian points and edges in 3-D, or both."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import PurePath
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, composed
from infocons_dist.errors import InputError, naming
from infocons_dist.files.features import has_feature_suffix, read_features
from infocons_dist.files.locations import name_of
from infocons_dist.files.meshes import Mesh, read_mesh
from infocons_dist.files.symmetries import Listed, listed_symmetries
from infocons_dist.solid.geometry.camera import Camera
from infocons_dist.solid.geometry.checks import checked
from infocons_dist.solid.geometry.vectors import lengths_of, norms, unit
from infocons_dist.solid.model.surface import MAX_FACES, area_vectors, centroid_of, hull_of, indexed, painted, reduced
from infocons_dist.solid.model.surface_symmetry import all_turns_about, surface_symmetries
from infocons_dist.solid.model.symmetry import symmetries_of
from infocons_dist.solid.model.wireframe import MAX_WIREFRAME_TRIANGLES, wireframe_of

MAX_MODEL_FEATURES = 4000
MAX_MODEL_FACES = 400_000
POINT_WEIGHT, EDGE_WEIGHT = 0.7, 1.2  # an edge often breaks into several segments
_ARRAYS = ("points", "edges", "faces", "weights", "covariances", "transitions", "colours", "motions")


class Solid:
    """A 3-D model: `points` (n, 3), `edges` (m, 2, 3), and triangular `faces` (t, 3, 3).

    Faces alone, or with their own sharp edges, make a mesh, which an image is searched for by its appearance. Beside
    other points and edges, they only hide those.

    colours:     (t, 3), each face's RGB from 0 to 255.
    motions:     (k, 3, 4), the rigid motions that leave the model as it is, if they are known; the identity first.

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
        colours: ArrayLike | None = None,
        motions: ArrayLike | None = None,
    ) -> None:
        self.label = str(label)
        with naming(f"solid {self.label!r}"):
            self.points = checked("points", points, None, 3)
            self.edges = checked("edges", edges, None, 2, 3)
            self.faces = checked("faces", faces, None, 3, 3)
            self.colours = None if colours is None else checked("colours", colours, len(self.faces), 3)
            self.motions = None if motions is None else checked("motions", motions, None, 3, 4)
            self._check_geometry()
            n, m = len(self.points), len(self.edges)
            defaults = np.repeat([POINT_WEIGHT, EDGE_WEIGHT], [n, m])
            self.weights = checked("weights", defaults if weights is None else weights, n + m)
            exact = np.zeros((n + 2 * m, 3, 3))
            self.covariances = checked("covariances", exact if covariances is None else covariances, *exact.shape)
            self.transitions = None if transitions is None else checked("transitions", transitions, n + m, n + m)
            self._check_statistics()

    @classmethod
    def load(cls, path: str | PathLike[str], colours: bool = True) -> Self:
        """The solid in a mesh (OBJ, STL, PLY, OFF, glTF, STEP) or a table of features, labelled with the file's stem.

        Of a mesh, it takes the surface, its colours unless told not to, and the sharp edges and their corners.
        """
        name = name_of(path)
        content = read_features(path, "xyz") if has_feature_suffix(name) else read_mesh(path, colours)
        listed = listed_symmetries(path)
        with naming(path):
            parts = _mesh_parts(content) if isinstance(content, Mesh) else _listed_parts(content)
            return cls(label=PurePath(name).stem, **parts | ({"motions": _motions_of(listed)} if listed else {}))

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

    @cached_property
    def is_mesh(self) -> bool:
        """Whether the faces are the object's surface: any points and edge ends are corners of theirs."""
        if not len(self.faces) or not len(self._feature_vertices):
            return bool(len(self.faces))
        gaps = KDTree(indexed(self.faces)[0]).query(self._feature_vertices)[0]
        return bool(gaps.max() <= 1e-3 * np.ptp(self.faces, axis=(0, 1)).max())

    @cached_property
    def is_polyhedron(self) -> bool:
        """Whether it is a mesh of flat faces that meet in straight edges."""
        if not self.is_mesh or not len(self.edges):
            return False
        vectors = area_vectors(self.faces)
        normals = unit(vectors[norms(vectors) > 1e-3 * norms(vectors).max()])
        ends, uses = np.unique(self.edges.reshape(-1, 3), axis=0, return_counts=True)
        is_cornered = len(self.points) >= 0.9 * len(ends) or (uses > 2).mean() >= 0.9
        return bool(is_cornered and len(np.unique(np.abs(normals).round(2), axis=0)) <= len(self.edges))

    @cached_property
    def vertices(self) -> Doubles:
        """The points, then both ends of each edge. Of a curved or coloured mesh, the corners of its convex hull."""
        return hull_of(self.faces) if self._goes_by_surface else self._feature_vertices

    @cached_property
    def centre(self) -> Doubles:
        """The mean of the points and edge ends. Of a curved or coloured mesh, the centroid of its surface."""
        return centroid_of(self.faces) if self._goes_by_surface else np.asarray(self.vertices.mean(axis=0))

    @cached_property
    def radius(self) -> float:
        """The greatest distance of a vertex from `centre`."""
        return float(norms(self.vertices - self.centre).max())

    @cached_property
    def symmetries(self) -> Doubles:
        """The rotations (k, 3, 3) about `centre` that leave the model as it is, the identity first.

        A curved or coloured mesh is compared within a tolerance. A continuous symmetry comes in steps of one degree.
        """
        if self.motions is not None:
            return np.ascontiguousarray(self.motions[..., :3])
        if self._goes_by_surface:
            return surface_symmetries((self.faces - self.centre) / self.radius, self.colours)
        return self.feature_symmetries

    @cached_property
    def feature_symmetries(self) -> Doubles:
        """The rotations about `centre` that leave the points and edges exactly as they are."""
        return symmetries_of((self.points - self.centre) / self.radius, (self.edges - self.centre) / self.radius)

    def equivalent_poses(self, matrix: ArrayLike) -> Doubles:
        """The poses (k, 3, 4) in which the model looks as it does in `matrix`, that one first."""
        pose = np.asarray(matrix, float)
        if self.motions is not None:
            return composed(pose, self.motions)
        rotations = pose[:, :3] @ self.symmetries
        return np.dstack([rotations, pose @ [*self.centre, 1] - rotations @ self.centre])

    def __repr__(self) -> str:
        return f"Solid({self.label!r}, {len(self.points)} points, {len(self.edges)} edges, {len(self.faces)} faces)"

    @property
    def _feature_vertices(self) -> Doubles:
        return np.concatenate([self.points, self.edges.reshape(-1, 3)])

    @property
    def _goes_by_surface(self) -> bool:
        """Whether the points and edges leave out some of what the model shows."""
        return self.is_mesh and (self.colours is not None or not self.is_polyhedron)

    def _check_geometry(self) -> None:
        count = len(self.points) + len(self.edges)
        if count > MAX_MODEL_FEATURES:
            raise InputError(
                f"its {count:,} points and edges are over the limit of {MAX_MODEL_FEATURES:,}; simplify it"
            )
        if len(self.faces) > MAX_MODEL_FACES:
            raise InputError(f"its {len(self.faces):,} faces are over the limit of {MAX_MODEL_FACES:,}")
        if not count and not area_vectors(self.faces).any():
            raise InputError("it has no points, no edges and no face with an area")
        if self.colours is not None and not ((self.colours >= 0) & (self.colours <= 255)).all():
            raise InputError("colours must be from 0 to 255")
        if self.motions is not None:
            turns = self.motions[..., :3]
            if not len(turns) or np.abs(turns @ turns.mT - np.eye(3)).max() > 0.01 or np.linalg.det(turns).min() < 0:
                raise InputError("motions must be one or more [R t], each with a rotation R")
        if not lengths_of(self.edges).all():
            raise InputError(f"edge {lengths_of(self.edges).argmin()} has no length")
        if len(np.unique(self.vertices, axis=0)) < 3 or self.radius < 1e-12:
            raise InputError("a pose needs at least 3 distinct points or edge ends")

    def _check_statistics(self) -> None:
        if (self.weights <= 0).any():
            raise InputError("weights must be above 0")
        slack = 1e-9 * np.abs(self.covariances).max(initial=0)
        skewed = np.abs(self.covariances - self.covariances.mT).max(initial=0) > slack
        if skewed or np.linalg.eigvalsh(self.covariances).min(initial=0) < -slack:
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
    is_large = len(mesh.triangles) > MAX_WIREFRAME_TRIANGLES
    points, edges, faces = (None, None, reduced(mesh)) if is_large else wireframe_of(mesh)
    if points is not None and edges is not None and len(points) + len(edges) > MAX_MODEL_FEATURES:
        points = edges = None  # a scan's roughness, or more detail than segments could show
    if len(faces) > MAX_FACES and edges is None:
        faces = reduced(mesh)
    faces, colours = painted(faces, mesh.paints)
    return {"points": points, "edges": edges, "faces": faces, "colours": colours}


def _motions_of(listed: Listed) -> Doubles:
    """All the motions that the listed symmetries make, the identity first."""
    motions = np.concatenate([np.eye(3, 4)[None], listed.discrete[:, :3]])
    for axis, offset in listed.continuous:
        turns = all_turns_about(axis)
        about_axis = np.dstack([turns, offset - turns @ offset])
        motions = np.concatenate([composed(turn, motions) for turn in about_axis])
    return motions
