"""The terms that compare a mesh at a pose with a picture, point by point.

The light and the colour cast are unknown, so they are fitted first: log lightness = l0 + l . normal + c log albedo,
and chroma = the mesh's + an offset. A scan's colours hold its own light and noise, so c may be under 1. Both
fits are robust. Every term lies between about -1 and 1.
"""

import math
from typing import NamedTuple

from numba import types

from infocons_dist.arrays import Doubles, Floats
from infocons_dist.compiled.jit import kernel_helper, writes
from infocons_dist.compiled.simd_float import LANES, Lanes, absolute, larger, load, splat, sqrt, store, total
from infocons_dist.solid.kernels.align_contours import solve_weighted
from infocons_dist.solid.kernels.view_points import (
    ALLOWANCE,
    CHROMA,
    LIGHTNESS_ODDS,
    MEAN_A,
    MEAN_B,
    NORMAL_XY,
    NORMAL_Z_ALBEDO,
    ORIENTATION,
    PIXEL_CHROMA,
    SLOPES,
    Level,
    Views,
    contour_normals,
    edge_along,
    in_frame,
    interpolated,
    nearest_pixels,
    on_plane,
    stored,
    turned_points,
)

# Each term's name, and the sign that its weight must have. The order is that in which the kernels write them.
INTERIOR_TERMS = {
    "shown": 0,
    "gradient agrees, in the object's colours": 1,
    "gradient agrees closely": 1,
    "gradient is opposed": -1,
    "shading explains more than a constant": 1,
    "shading fits": 1,
    "edge is not explained": -1,
    "edge is missing": -1,
    "flat": -1,
    "chroma fits": 1,
    "chroma explains more than a constant": 1,
    "edge lies as the shape's": 1,
}
HIDDEN_TERMS = {"hidden": -1, "hidden, yet looks like the object": -1, "hidden, yet in the object's colours": -1}
SILHOUETTE_TERMS = {
    "outline shown": 0,
    "outline's edge, with the object's colour inside": 1,
    "outline's orientation": 1,
    "outline has some edge": 1,
    "edges beside the outline": -1,
    "object's colour outside": -1,
    "object's mean colour outside": -1,
    "same colour on both sides": -1,
    "outline's edge, with the fitted chroma inside": 1,
}
INNER_TERMS = {"inner edge expected": 0, "inner edge's orientation": 1, "inner edge is there": 1}

# The rows of `Scratch.samples`. The first seven are the system of the light's fit.
ONE, NX, NY, NZ, ALBEDO, SHADE, WEIGHT, LIGHTNESS, ODDS, DA, DB, TOLERANCE, GX, GY, FRAMED, TRUST = range(16)
SAMPLE_ROWS = 16
LIGHT_TERMS = 5
CONTRAST = 0.7  # the value of c that the fit is drawn to
# The entries of `Scratch.fitted`.
OFFSET_A, OFFSET_B, MEAN_LIGHTNESS, LIGHT = range(4)
BESIDE = 2.2  # pixels from the outline at which its two sides are sampled


class Scratch(NamedTuple):
    """Rows with a column for each point: the interior ones, then those on contours."""

    samples: Floats
    terms: Floats
    fitted: Doubles
    system: Doubles


SCRATCH = types.NamedTuple([writes("f4", 2), writes("f4", 2), writes("f8"), writes("f8", 2)], Scratch)


@kernel_helper
def get(rows: Floats, row: int, at: int) -> Lanes:
    return load(rows, row * rows.shape[1] + at)


@kernel_helper
def put(rows: Floats, row: int, at: int, values: Lanes) -> int:
    """Stores the values, and returns the next row."""
    store(rows, row * rows.shape[1] + at, values)
    return row + 1


@kernel_helper
def _closeness(square: Lanes, tolerance: Lanes) -> Lanes:
    return tolerance / (square + tolerance)


@kernel_helper
def _saturated(value: Lanes, half: float) -> Lanes:
    positive = larger(value, 0.0)
    return positive / (positive + half)


@kernel_helper
def sample_interior(views: Views, view: int, level: Level, pose: Doubles, colour: float, rows: Floats) -> None:
    """Samples the picture at the view's interior points. Gradients are turned into the view's frame."""
    axis = views.summaries[view]
    cos = pose[0, 0] * axis[0] + pose[0, 1] * axis[1] + pose[0, 2] * axis[2]
    sin = pose[1, 0] * axis[0] + pose[1, 1] * axis[1] + pose[1, 2] * axis[2]
    # In a smaller picture, smooth shading is steeper by the ratio of the sizes, and an edge not at all.
    gain = math.sqrt(level.fx / pose[2, 3] / views.scale / (cos * cos + sin * sin + 1e-9))
    for at in range(0, views.interiors.shape[2], LANES):
        x, y, z = turned_points(views.interiors, view, at, pose)
        px, py = on_plane(pose, x, y, z)
        u, v = px * level.fx + level.cx, py * level.fy + level.cy
        _, _, lightness, odds = interpolated(level, ORIENTATION, u, v)
        a, b, gx, gy = interpolated(level, PIXEL_CHROMA, u, v)
        nx, ny = stored(views.interiors, view, NORMAL_XY, at)
        nz, albedo = stored(views.interiors, view, NORMAL_Z_ALBEDO, at)
        own_a, own_b = stored(views.interiors, view, CHROMA, at)
        framed = in_frame(level, u, v)
        put(rows, ONE, at, splat(1.0))
        put(rows, NX, at, nx)
        put(rows, NY, at, ny)
        put(rows, NZ, at, nz + 0.7)  # about its mean, so that l0 is the exposure
        put(rows, ALBEDO, at, albedo * 0.5)  # halved, so that the ridge holds c more firmly
        put(rows, SHADE, at, lightness - albedo * CONTRAST)
        put(rows, LIGHTNESS, at, lightness)
        put(rows, ODDS, at, odds)
        put(rows, DA, at, a - own_a * colour)
        put(rows, DB, at, b - own_b * colour)
        put(rows, TOLERANCE, at, (own_a * own_a + own_b * own_b) * (0.04 * colour) + 0.012)
        put(rows, GX, at, (gx * cos + gy * sin) * gain)
        put(rows, GY, at, (gy * cos - gx * sin) * gain)
        put(rows, FRAMED, at, framed)
        put(rows, TRUST, at, framed)


@kernel_helper
def _chroma_fit(scratch: Scratch, at: int, slack: float) -> Lanes:
    a = get(scratch.samples, DA, at) - scratch.fitted[OFFSET_A]
    b = get(scratch.samples, DB, at) - scratch.fitted[OFFSET_B]
    return _closeness(a * a + b * b, get(scratch.samples, TOLERANCE, at) * slack)


@kernel_helper
def _shading_fit(scratch: Scratch, at: int) -> Lanes:
    miss = get(scratch.samples, SHADE, at)
    for k in range(LIGHT_TERMS):
        miss = miss - get(scratch.samples, k, at) * scratch.fitted[LIGHT + k]
    return _closeness(miss * miss, splat(0.02))


@kernel_helper
def fit_colour_and_light(count: int, colour: float, scratch: Scratch) -> None:
    """Fills `scratch.fitted` from the trusted samples."""
    rows, fitted = scratch.samples, scratch.fitted
    fitted[OFFSET_A] = fitted[OFFSET_B] = 0.0
    for turn in range(3):
        mass, a, b, lightness = splat(1e-6), splat(0.0), splat(0.0), splat(0.0)
        for at in range(0, count, LANES):
            fit = _chroma_fit(scratch, at, 1.0 if turn else 100.0 - 96.0 * colour)
            weight = fit * fit * get(rows, TRUST, at) * (get(rows, ODDS, at) + 0.05)
            mass, lightness = mass + weight, lightness + weight * get(rows, LIGHTNESS, at)
            a, b = a + weight * get(rows, DA, at), b + weight * get(rows, DB, at)
            put(rows, WEIGHT, at, weight)
        fitted[OFFSET_A], fitted[OFFSET_B] = total(a) / total(mass), total(b) / total(mass)
        fitted[MEAN_LIGHTNESS] = total(lightness) / total(mass)
    for turn in range(3):
        for at in range(0, count if turn else 0, LANES):
            put(rows, WEIGHT, at, get(rows, WEIGHT, at) * _shading_fit(scratch, at))
        solve_weighted(rows, LIGHT_TERMS, count, scratch.system, 0.01, 1)
        for k in range(LIGHT_TERMS):
            fitted[LIGHT + k] = scratch.system[k, LIGHT_TERMS]


@kernel_helper
def compare_interior(views: Views, view: int, colour: float, scratch: Scratch) -> None:
    """Writes the interior terms, then the hidden ones."""
    rows, terms, fitted = scratch.samples, scratch.terms, scratch.fitted
    contrast = max(CONTRAST + fitted[LIGHT + ALBEDO] / 2, 0.2)
    for at in range(0, views.interiors.shape[2], LANES):
        hx, hy = stored(views.interiors, view, SLOPES + 3, at)
        hx, hy = hx * contrast, hy * contrast
        for k in range(3):
            across, down = stored(views.interiors, view, SLOPES + k, at)
            hx, hy = hx + across * fitted[LIGHT + 1 + k], hy + down * fitted[LIGHT + 1 + k]
        gx, gy, odds = get(rows, GX, at), get(rows, GY, at), get(rows, ODDS, at)
        seen, predicted = sqrt(gx * gx + gy * gy), sqrt(hx * hx + hy * hy)
        cosine = (gx * hx + gy * hy) / ((seen + 0.01) * (predicted + 0.007))
        agreeing, chroma, shading = larger(cosine, 0.0), _chroma_fit(scratch, at, 1.0), _shading_fit(scratch, at)
        opposed, plain = agreeing - cosine, get(rows, LIGHTNESS, at) - fitted[MEAN_LIGHTNESS]
        own_a, own_b = stored(views.interiors, view, CHROMA, at)
        a = get(rows, DA, at) - fitted[OFFSET_A] + (own_a - views.summaries[view, MEAN_A]) * colour
        b = get(rows, DB, at) - fitted[OFFSET_B] + (own_b - views.summaries[view, MEAN_B]) * colour
        bend_x, bend_y = stored(views.interiors, view, ALLOWANCE, at)
        bend = sqrt(bend_x * bend_x + bend_y * bend_y)
        along, aside = gx * bend_x + gy * bend_y, gx * bend_y - gy * bend_x
        scale = (seen + 0.01) * (bend + 0.05)
        row = put(terms, 0, at, splat(1.0))
        row = put(terms, row, at, chroma * cosine * odds * 2.0)
        row = put(terms, row, at, chroma * agreeing * agreeing * agreeing)
        row = put(terms, row, at, opposed * opposed)
        row = put(terms, row, at, chroma * (shading - _closeness(plain * plain, splat(0.02))))
        row = put(terms, row, at, chroma * shading)
        row = put(terms, row, at, _saturated(seen - predicted * 2.0 - bend * 0.15 - 0.01, 0.04))
        row = put(terms, row, at, _saturated(predicted - seen * 2.0 - 0.005, 0.02))
        row = put(terms, row, at, _closeness(seen * seen, splat(1e-4)))
        row = put(terms, row, at, chroma)
        row = put(terms, row, at, chroma - _closeness(a * a + b * b, get(rows, TOLERANCE, at)))
        row = put(terms, row, at, chroma * (along * along - aside * aside) / (scale * scale))
        row = put(terms, row, at, splat(1.0))
        row = put(terms, row, at, chroma * shading)
        put(terms, row, at, odds)


@kernel_helper
def _likeness(lightness: Lanes, a: Lanes, b: Lanes, tolerance: float) -> Lanes:
    return _closeness((a * a + b * b) / tolerance + lightness * lightness * 12.0, splat(1.0))


@kernel_helper
def compare_contours(views: Views, view: int, level: Level, pose: Doubles, colour: float, scratch: Scratch) -> None:
    """Writes the silhouette's terms and those of inner edges."""
    terms, fitted = scratch.terms, scratch.fitted
    own_a, own_b = views.summaries[view, MEAN_A] * colour, views.summaries[view, MEAN_B] * colour
    mean_a, mean_b = own_a + fitted[OFFSET_A], own_b + fitted[OFFSET_B]
    tolerance = 0.015 + 0.04 * (own_a * own_a + own_b * own_b)
    for point in range(0, views.contours.shape[2], LANES):
        x, y, z = turned_points(views.contours, view, point, pose)
        px, py = on_plane(pose, x, y, z)
        u, v, at = px * level.fx + level.cx, py * level.fy + level.cy, views.interiors.shape[2] + point
        nx, ny, strength = contour_normals(views, view, point, pose)
        c, s, _, _ = interpolated(level, ORIENTATION, u, v)
        signed, edge = edge_along(c, s, nx, ny)
        put(scratch.samples, FRAMED, at, in_frame(level, u, v))
        if point >= views.silhouette:
            row = put(terms, _FIRST_INNER, at, strength)
            put(terms, put(terms, row, at, strength * signed), at, strength * _saturated(edge, 0.5))
            continue
        du, dv, u, v = nx * BESIDE, ny * BESIDE, u + 0.5, v + 0.5
        inside, odds_in, a_in, b_in = nearest_pixels(level, LIGHTNESS_ODDS, u - du, v - dv)
        outside, odds_out, a_out, b_out = nearest_pixels(level, LIGHTNESS_ODDS, u + du, v + dv)
        c, s, _, _ = nearest_pixels(level, ORIENTATION, u - du * 1.3, v - dv * 1.3)
        row = put(terms, _FIRST_SILHOUETTE, at, splat(1.0))
        row = put(terms, row, at, edge * odds_in)
        row = put(terms, row, at, signed)
        row = put(terms, row, at, _saturated(edge, 0.3))
        row = put(terms, row, at, absolute(c) + absolute(s))
        row = put(terms, row, at, odds_out - 0.5)
        row = put(
            terms, row, at, _likeness(outside - fitted[MEAN_LIGHTNESS], a_out - mean_a, b_out - mean_b, tolerance)
        )
        row = put(terms, row, at, _likeness((outside - inside) * 2.0, a_out - a_in, b_out - b_in, tolerance / 2))
        put(terms, row, at, edge * _likeness(splat(0.0), a_in - mean_a, b_in - mean_b, tolerance))


_FIRST_SILHOUETTE = len(INTERIOR_TERMS) + len(HIDDEN_TERMS)
_FIRST_INNER = _FIRST_SILHOUETTE + len(SILHOUETTE_TERMS)
