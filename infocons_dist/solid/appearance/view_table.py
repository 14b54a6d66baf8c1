"""The points of a rendering that the kernels compare with a picture: on its silhouette, its inner edges and inside."""

import math
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Floats, Indices, Ints
from infocons_dist.solid.appearance.render import ALBEDO, CHROMA, COVER, NORMAL, Rendering, direction_of, sampled
from infocons_dist.solid.geometry.vectors import unit
from infocons_dist.solid.kernels.view_points import UNIT

PARTS = 6  # a view's box is divided into so many parts each way
MIN_EDGE, HALF_EDGE = 0.06, 0.12  # the change per pixel that makes an inner edge, and one of half strength
_INSIDE = 0.98  # the cover at which the background no longer enters a pixel's gradient


class Counts(NamedTuple):
    """How many points a view has of each kind. All are multiples of the widest vector."""

    silhouette: int
    inner: int
    interior: int


class ViewTable(NamedTuple):
    """One view's entries of `Views`."""

    contour: Ints
    interior: Ints
    summary: Doubles


class InnerEdges(NamedTuple):
    pixels: Doubles
    normals: Doubles
    strengths: Doubles


def view_table(rendering: Rendering, counts: Counts) -> ViewTable:
    outline, outward, perimeter = _silhouette(rendering, counts.silhouette)
    edges, inside = _chosen_edges(rendering, counts.inner, counts.silhouette / perimeter), _interior(rendering, counts)
    on_contours = np.vstack([outline, edges.pixels])
    pixels = np.vstack([on_contours, inside])
    places = np.column_stack([rendering.in_model(pixels), _parts(pixels, outline) * UNIT])
    in_view = np.vstack([outward, edges.normals])
    normals = rendering.normals_in_model(on_contours, in_view)
    strengths = np.concatenate([np.ones(len(outline)), edges.strengths])
    looks = _looks(rendering, inside)
    root_area = math.sqrt(rendering.cover.sum() + 1)
    summary = [root_area / rendering.scale, math.log(perimeter / (4 * root_area)), *looks[:, 4:6].mean(axis=0)]
    return ViewTable(
        _packed(np.column_stack([places[: len(normals)], normals, strengths])),
        _packed(np.column_stack([places[len(normals) :], looks])),
        np.concatenate([rendering.rotation[0], summary, [_straightness(in_view, strengths)]]),
    )


def _straightness(normals: Doubles, weights: Doubles) -> float:
    """How likely two points on the contours are to be parallel: 1/2 for a square, and 1/8 for a circle.

    Man-made clutter is full of parallel lines, so a view that shows little else is easily matched by chance.
    """
    doubled = (normals @ [1, 1j]) ** 2
    harmonics = np.abs(weights @ doubled[:, None] ** np.arange(1, 8) / weights.sum()) ** 2
    return float((1 + 2 * harmonics @ (1 - np.arange(1, 8) / 8)) / 8)  # by Fejer's kernel


def inner_edges(rendering: Rendering) -> InnerEdges:
    """The ridges of the change in shape and paint, to a fraction of a pixel."""
    change = np.sqrt(rendering.edges[0])
    rows, columns = np.nonzero((change > MIN_EDGE) & (rendering.cover > 0.9))
    pixels, normals = np.column_stack([columns, rows]).astype(float), direction_of(rendering.edges[:, rows, columns])
    if not len(rows):
        return InnerEdges(pixels, normals, np.empty(0))
    before, after = sampled(change, np.stack([pixels - normals, pixels + normals], axis=1)).T
    here = change[rows, columns]
    curvature = 2 * here - before - after
    ridge = (here > before) & (here >= after) & (curvature > 0.06 * here)
    shifts = (after - before)[ridge] / (2 * curvature[ridge])
    strengths = here[ridge] ** 2 / (here[ridge] ** 2 + HALF_EDGE**2)
    return InnerEdges(pixels[ridge] + shifts[:, None] * normals[ridge], normals[ridge], strengths.astype(float))


def unpacked_points(table: Ints) -> Doubles:
    """The positions (n, 3) of the points in one view's table."""
    return np.asarray(unpacked_rows(table[:2])[:, :3])


def unpacked_rows(table: Ints) -> Doubles:
    """The values (n, 2 * rows) in one view's table."""
    return np.asarray(np.ascontiguousarray(table.T).view(np.int16) * UNIT, float)


def _packed(values: Doubles) -> Ints:
    halves = np.rint(values / UNIT).clip(-32767, 32767).astype(np.int16, order="C")
    return np.ascontiguousarray(halves.view(np.int32).T)


def _spread(weights: Doubles | Floats, count: int) -> Indices:
    """`count` indices, evenly spaced in the cumulative weight."""
    sums = np.cumsum(weights, dtype=float)
    return np.asarray(np.searchsorted(sums[:-1], (np.arange(count) + 0.5) / count * sums[-1]))


def _silhouette(rendering: Rendering, count: int) -> tuple[Doubles, Doubles, float]:
    """Points on the silhouette, their outward normals, and its length."""
    mask, middle = rendering.fine_mask, (rendering.side - 1) / 2
    across, down = np.nonzero(mask[:, 1:] != mask[:, :-1]), np.nonzero(mask[1:] != mask[:-1])
    if not len(across[0]):  # a sheet, seen edge-on
        return np.full((count, 2), middle), np.tile([1.0, 0], (count, 1)), 4.0
    steps = np.repeat(np.eye(2), [len(across[0]), len(down[0])], axis=0)
    rows, columns = np.hstack([across, down])
    pixels = (np.column_stack([columns, rows]) + steps / 2 - 0.5) / 2
    slopes = np.dstack(list(rendering.slopes[..., COVER]))
    outward = unit(steps * np.where(mask[rows, columns], 0.01, -0.01)[:, None] - sampled(slopes, pixels))
    lengths = 0.5 / np.abs(outward).sum(axis=1)
    order = np.argsort(np.arctan2(*(pixels - pixels.mean(axis=0)).T))
    chosen = order[_spread(lengths[order], count)]
    return pixels[chosen], outward[chosen], float(lengths.sum())


def _chosen_edges(rendering: Rendering, count: int, density: float) -> InnerEdges:
    """`count` points on inner edges. Where they lie more densely than the silhouette's, they weigh less."""
    edges = inner_edges(rendering)
    if not len(edges.pixels):
        return InnerEdges(np.full((count, 2), rendering.side / 2), np.tile([1.0, 0], (count, 1)), np.zeros(count))
    chosen = _spread(edges.strengths, count)
    weight = min(1.5 * density * edges.strengths.sum() / count, 1)
    return InnerEdges(edges.pixels[chosen], edges.normals[chosen], np.full(count, weight))


def _interior(rendering: Rendering, counts: Counts) -> Doubles:
    """Pixels inside the silhouette, more of them where the shape or the paint changes."""
    cover = rendering.cover
    density = (np.sqrt(rendering.edges[0]).clip(max=0.25) + 0.08) * np.where(cover > _INSIDE, 1, 0.03 * cover**4)
    rows, columns = np.divmod(_spread(density.ravel() + 1e-12, counts.interior), rendering.side)
    return np.column_stack([columns, rows]).astype(float)


def _looks(rendering: Rendering, pixels: Doubles) -> Doubles:
    """The interior points' normal, albedo, chromas, slopes of normal and albedo, and the shape's main bend."""
    columns, rows = pixels.astype(int).T
    layers, slopes = rendering.layers[rows, columns], rendering.slopes[:, rows, columns]
    bends = rendering.bends[:, rows, columns]
    bend = direction_of(bends) * np.sqrt(bends[0])[:, None]
    shading = slopes[..., NORMAL.start : ALBEDO + 1].transpose(1, 2, 0).reshape(-1, 8)
    return np.column_stack([layers[:, NORMAL.start : CHROMA.stop], shading, bend])


def _parts(pixels: Doubles, outline: Doubles) -> Indices:
    """Each pixel's part, in a grid over the outline's box along its principal axes."""
    centred = outline - outline.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1]
    low, size = (outline @ axes).min(axis=0), np.ptp(outline @ axes, axis=0) + 1e-9
    return np.asarray(((pixels @ axes - low) / size * PARTS).clip(0, PARTS - 1).astype(np.int64) @ [1, PARTS])


def occluders() -> Floats:
    """The sets of parts (parts, occluders) that one thing in front may hide: none, half-planes, discs and bars."""
    steps = (np.arange(PARTS) + 0.5) * 2 / PARTS - 1
    middles, angles = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2), np.arange(16) * np.pi / 8
    ways = np.column_stack([np.cos(angles), np.sin(angles)])
    along = middles @ ways.T
    planes = [along > offset for offset in (0.62, 0.3, 0.01, -0.3)]
    discs = np.linalg.norm(middles[:, None] - 0.85 * ways, axis=2) < 0.75
    bars = [np.abs(along[:, :8:2] - offset) < 0.3 for offset in (-0.33, 0, 0.33)]
    ends = np.abs(along[:, [0, 2, 4]]) > 0.62
    return np.ascontiguousarray(np.column_stack([np.zeros(len(middles)), *planes, discs, *bars, ends]), np.float32)
