"""The scan of a picture with a mesh's templates, at every position and scale that the distances allow.

Templates are whitened by the picture's own patches, so that what its clutter has plenty of counts for little. Every
other position is tried with the coarse templates. Such a position and its three neighbours are a place, which may then
be tried with all.
"""

import math
from functools import cached_property
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.transform import Rotation

from infocons_dist.arrays import Doubles, Floats, Indices
from infocons_dist.memo import Memo
from infocons_dist.solid.appearance.templates import CELL_BLUR, CELLS, COARSE_RANK, SIDE
from infocons_dist.solid.geometry.vectors import norms, unit
from infocons_dist.solid.kernels.view_points import UNIT
from infocons_dist.solid.locate.matcher import Matcher
from infocons_dist.solid.photo.picture import Picture

SCALE_STEP = 1.14
MIN_SCALE = 10.0  # pixels to a radius
COLOUR_WEIGHT = 1.4
MIN_ODDS = 0.3  # of the object's colour around a place, unless the picture has little that reaches it
RIDGE = 0.3  # of the whitening, relative to the mean variance
SIZE_EXPONENT = 0.4  # a larger object is surer, at the same correlation
SHADOWING = 0.5  # the share of its shortfall from the best place nearby that a place's priority loses
OVERSAMPLING = 3.5  # pixels to a cell, in the level whose orientations are pooled
TILE = 256  # positions along each side of a cell
_WHITENING_PATCHES, _CHUNK = 2000, 512


class Tile(NamedTuple):
    """A square of positions at one scale."""

    scale: int
    left: int
    top: int


class Places(NamedTuple):
    positions: Indices  # (n, 3): the scale, the column and the row
    priorities: Floats


def scales_of(picture: Picture, near: float, far: float) -> Doubles:
    """The pixels to a radius at which an object so many radii away is scanned for."""
    corner = np.maximum(picture.intrinsics[2:], [picture.width, picture.height] - picture.intrinsics[2:])
    widening = (1 + (corner @ corner) / picture.focal**2 / 2) ** 0.75  # off the axis, an object looks larger
    least, most = (
        max(picture.focal / far, MIN_SCALE),
        min(picture.focal / near * widening, picture.width, picture.height),
    )
    count = max(math.ceil(math.log(most / least) / math.log(SCALE_STEP)), 1) if most >= least else 0
    return np.asarray(least * (most / least) ** ((np.arange(count) + 0.5) / max(count, 1)))


class Scanner:
    def __init__(self, matcher: Matcher) -> None:
        self._matcher, self._picture, self._templates = matcher, matcher.picture, matcher.appearance.templates
        self.scales, self._memo = scales_of(matcher.picture, matcher.near, matcher.far), Memo()

    def tiles(self) -> list[Tile]:
        sizes = map(self._size, range(len(self.scales)))
        return [Tile(k, x, y) for k, (w, h) in enumerate(sizes) for y in range(0, h, TILE) for x in range(0, w, TILE)]

    def positions_in(self, tile: Tile) -> Indices:
        """The tile's places, as a grid (rows, columns, 3)."""
        (width, height), (scale, left, top) = self._size(tile.scale), tile
        columns, rows = np.arange(left, min(left + TILE, width), 2), np.arange(top, min(top + TILE, height), 2)
        return np.dstack(np.broadcast_arrays(scale, columns, rows[:, None]))

    def places(self, grid: Indices, wanted: Any, most: int) -> Places:
        """The `most` promising of the `wanted` places in a tile's grid."""
        scale = int(grid[0, 0, 0])
        wanted = wanted & self._has_colour(scale)[grid[..., 2], grid[..., 1]]
        positions, scores = grid[wanted], np.zeros(wanted.shape, np.float32)
        basis, filters = self._coarse_filters
        chunks = (self._patches(scale, positions[at : at + _CHUNK]) for at in range(0, len(positions), _CHUNK))
        best = [(filters @ (patches @ basis).T).max(axis=0) for patches in chunks]
        scores[wanted] = np.concatenate([np.empty(0), *best]) * self.scales[scale] ** SIZE_EXPONENT
        nearby = np.asarray(cv2.dilate(scores, np.ones((5, 5), np.uint8)))
        priorities = (scores - SHADOWING * (nearby - scores))[wanted]
        order = np.argsort(-priorities, kind="stable")[:most]
        return Places(positions[order], priorities[order])

    def hypotheses(self, positions: Indices, counts: Indices) -> Doubles:
        """The poses of the best `counts` templates at each of these places."""
        found, rotations = [], []
        for scale in np.unique(positions[:, 0]).tolist():
            own = positions[:, 0] == scale
            around = positions[own, None] + np.array([[0, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1]])
            coefficients = self._patches(scale, around.reshape(-1, 3)) @ self._templates.basis
            scores = (coefficients @ self._filters.T).reshape(len(around), 4, -1)
            for place, responses, count in zip(around, scores, counts[own].tolist(), strict=True):
                best = responses.max(axis=0)
                chosen = np.sort(np.argpartition(best, -min(count, len(best)))[-count:])
                found.append(place[responses[:, chosen].argmax(axis=0)])
                rotations.append(self._templates.rotations[chosen])
        centres = self.centres(np.concatenate(found))
        return np.dstack([_onto_rays(unit(centres)) @ np.concatenate(rotations), centres])

    def centres(self, positions: Indices) -> Doubles:
        """Where the object's centre lies (..., 3), in the picture's frame, if it is seen at these positions."""
        lenses = np.array([self._picture.intrinsics_at(*self._size(k)) for k in range(len(self.scales))])
        lens, scales = lenses[positions[..., 0]], self.scales[positions[..., 0]]
        rays = np.insert((positions[..., 1:] - lens[..., 2:]) / lens[..., :2], 2, 1, axis=-1)
        return np.asarray(rays * (self._picture.focal / scales * np.sqrt(norms(rays)))[..., None])

    def _size(self, scale: int) -> tuple[int, int]:
        cell = self.scales[scale] / CELLS
        return max(round(self._picture.width / cell), 1), max(round(self._picture.height / cell), 1)

    def _field(self, scale: int) -> Floats:
        """The channels of the templates at one scale, with a margin of half a template."""
        return self._memo.get(("field", scale), lambda: self._new_field(scale))

    def _new_field(self, scale: int) -> Floats:
        index = max(math.floor(2 * math.log2(self.scales[scale] / (OVERSAMPLING * CELLS)) + 0.5), 0)
        fine = self._memo.get(("level", index), lambda: self._channels(index))
        cells = cv2.resize(fine, self._size(scale), interpolation=cv2.INTER_AREA)
        blurred = cv2.GaussianBlur(cells, (3, 3), 0.85 * CELL_BLUR)
        return np.asarray(np.pad(blurred, [(SIDE // 2, SIDE // 2 + 1)] * 2 + [(0, 0)]), np.float32)

    def _channels(self, index: int) -> Floats:
        values = self._matcher.level(index).pixels.view(np.int16)
        channels = [values[..., k] * np.float32(UNIT) for k in (0, 1)]
        if self._matcher.appearance.histogram is not None:
            channels.append(values[..., 3] * np.float32(UNIT * COLOUR_WEIGHT * self._picture.has_colour))
        return np.asarray(cv2.merge(channels), np.float32)

    def _has_colour(self, scale: int) -> Any:
        """A mask of the positions around which there is enough of the object's colour."""
        if self._matcher.kind != "colour":
            return np.ones(self._size(scale)[::-1], bool)
        odds = cv2.GaussianBlur(self._field(scale)[..., 2], (0, 0), CELLS / 3)[SIDE // 2 :, SIDE // 2 :]
        return odds >= min(MIN_ODDS * COLOUR_WEIGHT, 0.5 * odds.max())

    def _patches(self, scale: int, positions: Indices) -> Floats:
        field = self._field(scale)
        height, width, channels = field.shape
        windows = sliding_window_view(field.reshape(height, width * channels), (SIDE, SIDE * channels))
        return np.asarray(windows[positions[:, 2], channels * positions[:, 1]]).reshape(len(positions), -1)

    @cached_property
    def _moments(self) -> Doubles:
        """The second moments of the picture's patches, in the templates' basis."""
        rng, count = np.random.default_rng(0), _WHITENING_PATCHES // len(self.scales)
        drawn = (self._patches(k, rng.integers((1, *self._size(k)), size=(count, 3))) for k in range(len(self.scales)))
        coefficients = np.concatenate([patches @ self._templates.basis for patches in drawn]).astype(float)
        return np.asarray(coefficients.T @ coefficients)

    @cached_property
    def _filters(self) -> Floats:
        return _whitened(self._templates.weights, self._moments)

    @cached_property
    def _coarse_filters(self) -> tuple[Floats, Floats]:
        basis, weights, _, coarse = self._templates
        moments = self._moments[:COARSE_RANK, :COARSE_RANK]
        return np.ascontiguousarray(basis[:, :COARSE_RANK]), _whitened(weights[coarse, :COARSE_RANK], moments)


def _whitened(templates: Floats, moments: Doubles) -> Floats:
    """The matched filters for these templates in noise with these moments, each with a response of unit variance."""
    covariance = moments * len(moments) / (np.trace(moments) + 1e-12) + RIDGE * np.eye(len(moments))
    filters = templates @ np.linalg.inv(covariance).astype(np.float32)
    return np.asarray(filters / np.sqrt(np.einsum("ij,ij->i", filters, templates) + np.float32(1e-12))[:, None])


def _onto_rays(rays: Doubles) -> Doubles:
    """The least rotations that take the optical axis onto these unit vectors."""
    x, y, z = rays.T
    return np.asarray(Rotation.from_quat(np.column_stack([-y, x, 0 * z, 1 + z])).as_matrix())
