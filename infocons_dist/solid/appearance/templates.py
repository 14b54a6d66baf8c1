"""The filters with which a picture is scanned: a mesh's views at every turn, in a low-rank basis.

A template has the orientations of the silhouette and the inner edges, as doubled angles. For a mesh with colours it
also has the mask, less a ring around it, which is matched with the probability that a colour is the object's.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles, Floats, Indices
from infocons_dist.solid.appearance.render import COVER, Rendering
from infocons_dist.solid.appearance.view_table import inner_edges

CELLS = 9  # to a radius
SIDE = 22  # cells
TURNS = 24
RANK, COARSE_RANK = 160, 112
INNER_WEIGHT = 0.7
CELL_BLUR = 0.6  # cells


class Templates(NamedTuple):
    basis: Floats  # (SIDE * SIDE * channels, RANK)
    weights: Floats  # (templates, RANK)
    rotations: Doubles  # of the mesh in each template
    coarse: Indices  # the fewer templates with which every position is tried


def fields_of(rendering: Rendering, channels: int) -> Floats:
    """The view's templates (TURNS, SIDE, SIDE, channels), each turned a step further."""
    x, y = rendering.slopes[..., COVER]
    field = np.dstack([x * x - y * y, 2 * x * y]) / (np.hypot(x, y)[..., None] + np.float32(1e-6))
    edges = inner_edges(rendering)
    (columns, rows), (nx, ny) = np.rint(edges.pixels).astype(int).T, edges.normals.T
    field[rows, columns] += INNER_WEIGHT * edges.strengths[:, None] * np.column_stack([nx * nx - ny * ny, 2 * nx * ny])
    cell = rendering.scale / CELLS
    parts = [field, _mask_less_ring(rendering.cover, cell)[..., None]][: channels - 1]
    blurred = [cv2.GaussianBlur(part, (0, 0), CELL_BLUR * cell) for part in parts]
    whole = np.dstack([part / (np.linalg.norm(part) + np.float32(1e-6)) for part in blurred])
    return np.array([_turned(whole, 2 * math.pi * turn / TURNS, cell) for turn in range(TURNS)])


def _mask_less_ring(cover: Floats, cell: float) -> Floats:
    ring = np.asarray(cv2.GaussianBlur(cover, (0, 0), 1.2 * cell)) * (1 - cover)
    return np.asarray(cover - ring * min(0.6 * cover.sum() / (ring.sum() + 1e-6), 4), np.float32)


def _turned(field: Floats, angle: float, cell: float) -> Floats:
    """The field turned about its middle by `angle`, from x towards y, and sampled at each cell."""
    cos, sin = math.cos(angle), math.sin(angle)
    linear = cell * np.array([[cos, sin], [-sin, cos]])
    matrix = np.column_stack([linear, (len(field) - 1) / 2 - linear.sum(axis=1) * (SIDE // 2)])
    turned = np.asarray(cv2.warpAffine(field, matrix, (SIDE, SIDE), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP))
    cos, sin = math.cos(2 * angle), math.sin(2 * angle)
    turned[..., :2] = turned[..., :2] @ np.array([[cos, sin], [-sin, cos]], np.float32)
    return turned.astype(np.float32, copy=False)


def templates_of(fields: Sequence[Floats], rotations: Doubles, coarse_views: Indices) -> Templates:
    """The templates for the `fields_of` the views with these rotations."""
    rows = np.concatenate(fields).reshape(len(fields) * TURNS, -1)
    basis = _principal_components(rows)
    turns = Rotation.from_rotvec(np.outer(2 * np.pi * np.arange(TURNS) / TURNS, [0, 0, 1])).as_matrix()
    alternate = np.arange(0, TURNS, 2) + np.arange(len(coarse_views))[:, None] % 2
    coarse = (TURNS * coarse_views[:, None] + alternate).ravel()
    return Templates(basis, rows @ basis, (turns @ rotations[:, None]).reshape(-1, 3, 3), coarse)


def _principal_components(rows: Floats) -> Floats:
    """The rows' leading right singular vectors, as columns, by subspace iteration."""
    basis = np.random.default_rng(0).standard_normal((rows.shape[1], RANK + 20), np.float32)
    for _ in range(2):
        basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
    projected = rows @ basis
    return np.ascontiguousarray(basis @ np.linalg.eigh(projected.T @ projected)[1][:, : -RANK - 1 : -1])
