"""All that the search by appearance needs of one mesh."""

import hashlib
import json
import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import frozen
from infocons_dist.errors import InputError
from infocons_dist.memo import Memo
from infocons_dist.solid.appearance.render import MIN_DISTANCE, Rendering, Surface, surface_of
from infocons_dist.solid.appearance.templates import Templates, fields_of, templates_of
from infocons_dist.solid.appearance.view_table import PARTS, Counts, ViewTable, view_table
from infocons_dist.solid.geometry.directions import spiral, thinned
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.kernels.view_points import SUMMARY_COLUMNS, Z_PART, Views
from infocons_dist.solid.model.solid import Solid
from infocons_dist.solid.model.space import RigidSpace
from infocons_dist.solid.model.surface import area_vectors
from infocons_dist.solid.model.surface_symmetry import free_axes_of, principal_axes
from infocons_dist.solid.photo.colours import mesh_histogram
from infocons_dist.solid.pose import rotations_facing

log = logging.getLogger(__name__)

VERSION = 2  # of what is prepared; a saved finder with another is prepared again
VIEWS = 700
VIEW_SCALE = 36.0  # pixels to a radius
STORED, SPARSE = Counts(96, 64, 256), Counts(64, 32, 96)
TEMPLATE_SPACING, COARSE_SPACING = 9.0, 16.0  # degrees between the views that are scanned for
MARGIN = 10.0  # degrees beyond the bounded viewpoints for which views are stored
_LOOKUP_SIDE = 48

Prepared = dict[str, NDArray[Any]]
_LATEST = Memo(8)  # so that a second finder for the same meshes is quick


class Appearance(NamedTuple):
    solid: Solid
    surface: Surface
    views: Views
    sparse_views: Views  # with fewer points, for a first look at many poses
    templates: Templates
    histogram: Floats | None  # of its colours, if it has any
    axes: Doubles  # the surface's principal axes, as rows
    symmetries: Doubles
    near: float  # the least and greatest distance of the surface's centre, in its radii
    far: float
    data: Prepared  # what a saved finder keeps

    @property
    def free_axes(self) -> Doubles:
        """The axes of its continuous symmetries."""
        return self.data["free_axes"]


def appearance_of(
    solid: Solid, space: RigidSpace, distance: tuple[float, float], saved: Mapping[str, NDArray[Any]]
) -> Appearance:
    """The solid prepared for a search in `space`. Arrays that were `saved` for such a space are reused."""
    surface = surface_of(solid)
    if space.view_count > 1:  # the other cameras see other sides
        space = replace(space, up=None, elevation=None)
    offset = float(norms(surface.centre - solid.centre))
    near, far = max((distance[0] - offset) / surface.radius, MIN_DISTANCE), (distance[1] + offset) / surface.radius
    # Perspective changes a view little, so spaces with similar distances share their views.
    typical = min(2 ** round(math.log2(near * far) / 2), 128)
    key = hashlib.sha256(json.dumps([VERSION, solid.digest, typical, space.up, space.elevation]).encode()).digest()
    if "key" in saved and saved["key"].tobytes() == key:
        data = dict(saved)
    else:
        data = _LATEST.get(key, lambda: _prepared(solid, surface, space, typical)) | {"key": np.frombuffer(key, "u1")}
    views = _checked_views(data)
    templates = Templates(*(data[name] for name in Templates._fields))
    axes, symmetries = data["axes"], data["symmetries"]
    return Appearance(
        solid, surface, views, _sparse(views), templates, data.get("histogram"), axes, symmetries, near, far, data
    )


def _checked_views(data: Prepared) -> Views:
    """The views, if the kernels can read them. Those check no bounds, and a saved finder may be damaged."""
    arrays = contours, interiors, summaries, lookup = [np.ascontiguousarray(data[name]) for name in Views._fields[:4]]
    count, points = len(summaries), STORED.silhouette + STORED.inner
    shapes = [(count, 4, points), (count, 10, STORED.interior), (count, SUMMARY_COLUMNS), (_LOOKUP_SIDE,) * 3]
    if [array.shape for array in arrays] == shapes and [array.dtype.char for array in arrays] == list("iidh"):
        parts = np.hstack([contours[:, Z_PART], interiors[:, Z_PART]]) >> 16
        if 0 <= parts.min() <= parts.max() < PARTS**2 and 0 <= lookup.min() <= lookup.max() < count:
            return frozen(Views(contours, interiors, summaries, lookup, STORED.silhouette, VIEW_SCALE))
    raise InputError("the views in the saved finder are damaged")


def _sparse(views: Views) -> Views:
    silhouette, inner, interior = (np.arange(few) * many // few for few, many in zip(SPARSE, STORED, strict=True))
    contours = views.contours.take(np.append(silhouette, STORED.silhouette + inner), axis=2)
    interiors = views.interiors.take(interior, axis=2)
    return views._replace(contours=contours, interiors=interiors, silhouette=SPARSE.silhouette)


def as_views(table: ViewTable, silhouette: int, scale: float) -> Views:
    """One view, which stands for every direction."""
    lookup = np.zeros((1, 1, 1), np.int16)
    return frozen(Views(table.contour[None], table.interior[None], table.summary[None], lookup, silhouette, scale))


def _prepared(solid: Solid, surface: Surface, space: RigidSpace, distance: float) -> Prepared:
    log.info("Preparing the views of %r.", solid.label)
    directions = spiral(VIEWS)
    directions = directions[space.allows(directions, MARGIN)]
    rotations, wanted = rotations_facing(directions), np.flatnonzero(space.allows(directions, MARGIN / 2))
    scanned = wanted[thinned(directions[wanted], solid.symmetries, TEMPLATE_SPACING)]
    tables, fields = [], []
    for index, rotation in enumerate(rotations):
        rendering = Rendering(surface, rotation, distance, VIEW_SCALE)
        tables.append(view_table(rendering, STORED))
        fields += [fields_of(rendering, 2 if solid.colours is None else 3)] if index in scanned else []
    coarse = thinned(directions[scanned], solid.symmetries, COARSE_SPACING)
    data = dict(zip(("contours", "interiors", "summaries"), map(np.array, zip(*tables, strict=True)), strict=True))
    data |= templates_of(fields, rotations[scanned], coarse)._asdict()
    data["lookup"] = KDTree(directions).query(_cube())[1].astype(np.int16)
    data["axes"], data["symmetries"] = principal_axes(solid.faces - solid.centre)[1], solid.symmetries
    data["free_axes"] = free_axes_of(solid.symmetries)
    if solid.colours is not None:
        data["histogram"] = mesh_histogram(solid.colours, norms(area_vectors(solid.faces)))
    return data


@cache
def _cube() -> Doubles:
    steps = (np.arange(_LOOKUP_SIDE) + 0.5) * 2 / _LOOKUP_SIDE - 1
    cube = np.stack(np.meshgrid(steps, steps, steps, indexing="ij"), axis=-1)
    return np.asarray(cube / norms(cube)[..., None])
