"""The log odds that a mesh is at a pose: a weighted sum of terms, for the likeliest account of what is hidden.

A view is divided into parts. An occluder is a set of parts, whose points count as hidden and give no evidence. Points
outside the picture give none either. The weights depend linearly on the logarithm of the object's size in pixels.
"""

import math
from typing import NamedTuple

from numba import types

from infocons_dist.arrays import Doubles, Floats, Ints
from infocons_dist.compiled.jit import kernel, kernel_helper, reads, writes
from infocons_dist.compiled.simd_float import LANES, splat, total
from infocons_dist.solid.kernels.compare import (
    FRAMED,
    HIDDEN_TERMS,
    INNER_TERMS,
    INTERIOR_TERMS,
    LIGHT,
    NX,
    NY,
    NZ,
    OFFSET_A,
    OFFSET_B,
    SCRATCH,
    SILHOUETTE_TERMS,
    TRUST,
    Scratch,
    compare_contours,
    compare_interior,
    fit_colour_and_light,
    get,
    put,
    sample_interior,
)
from infocons_dist.solid.kernels.view_points import (
    LEVEL,
    MEAN_A,
    MEAN_B,
    ROOT_AREA,
    STRAIGHTNESS,
    THINNESS,
    VIEWS,
    Z_PART,
    Level,
    Views,
    nearest_view,
)

WHOLE_TERMS = {
    "constant": 0,
    "colour cast": -1,
    "light is harsh": -1,
    "thin": 0,
    "contours are parallel": -1,
    "parallel contours, with edges": -1,
    "much is not explained": -1,
    "outline has edges, and shading fits": 1,
    "outline has edges, and gradient agrees": 1,
    "occluded": -1,
}
TERMS = INTERIOR_TERMS | HIDDEN_TERMS | SILHOUETTE_TERMS | INNER_TERMS | WHOLE_TERMS
_HIDDEN, _WHOLE, _COUNT = len(INTERIOR_TERMS), len(TERMS) - len(WHOLE_TERMS), len(TERMS)
_SILHOUETTE = _HIDDEN + len(HIDDEN_TERMS)
_INNER = _SILHOUETTE + len(SILHOUETTE_TERMS)
_AGREES, _SHADED, _UNEXPLAINED, _OUTLINED = map(
    list(TERMS).index,
    ("gradient agrees, in the object's colours", "shading fits", "edge is not explained", "outline has some edge"),
)
SMALL, LARGE = 20.0, 100.0  # the roots of the areas, in pixels, for which there are weights
# The rows of `Account.points`.
IF_SHOWN, IF_HIDDEN, SHOWN = range(3)


class Verifier(NamedTuple):
    weights: Doubles  # (2, terms): for a small object, and for a large one
    occluders: Floats  # (parts, occluders): 1 where it hides the part; the first hides none
    colour: float  # 1 if both the mesh and the picture have colours, else 0
    rounds: int  # of fitting the light to what is not hidden
    zoom: float  # the picture's own pixels to one of the level's


class Account(NamedTuple):
    """What the last pose was scored by."""

    points: Floats  # each one's gain if it is shown and if it is hidden, and whether it is shown
    parts: Doubles  # the gain from hiding each
    occluders: Floats  # (1, occluders): the gain from each
    weights: Doubles


VERIFIER = types.NamedTuple([reads("f8", 2), reads("f4", 2), types.float64, types.int64, types.float64], Verifier)
ACCOUNT = types.NamedTuple([writes("f4", 2), writes("f8"), writes("f4", 2), writes("f8")], Account)


@kernel_helper
def _span(views: Views, term: int) -> tuple[int, int]:
    """The points that a term is the mean over."""
    interior = views.interiors.shape[2]
    if term < _SILHOUETTE:
        return 0, interior
    if term < _INNER:
        return interior, interior + views.silhouette
    return interior + views.silhouette, interior + views.contours.shape[2]


@kernel_helper
def _part_of(interiors: Ints, contours: Ints, view: int, point: int) -> int:
    count = interiors.shape[2]
    return int(interiors[view, Z_PART, point] if point < count else contours[view, Z_PART, point - count]) >> 16


@kernel_helper
def _weigh_points(views: Views, scratch: Scratch, account: Account) -> None:
    for at in range(0, account.points.shape[1], LANES):
        put(account.points, IF_SHOWN, at, splat(0.0))
        put(account.points, IF_HIDDEN, at, splat(0.0))
    for term in range(_WHOLE):
        (start, stop), row = _span(views, term), IF_HIDDEN if _HIDDEN <= term < _SILHOUETTE else IF_SHOWN
        weight = account.weights[term] / (stop - start)
        for at in range(start, stop, LANES):
            gain = get(scratch.terms, term, at) * get(scratch.samples, FRAMED, at) * weight
            put(account.points, row, at, get(account.points, row, at) + gain)


@kernel_helper
def _likeliest_occluder(views: Views, view: int, occluders: Floats, account: Account) -> int:
    for part in range(len(account.parts)):
        account.parts[part] = 0.0
    for point in range(account.points.shape[1]):
        gain = account.points[IF_HIDDEN, point] - account.points[IF_SHOWN, point]
        account.parts[_part_of(views.interiors, views.contours, view, point)] += gain
    for at in range(0, occluders.shape[1], LANES):
        gains = splat(account.weights[_COUNT - 1])
        for part in range(len(account.parts)):
            gains = gains + get(occluders, part, at) * account.parts[part]
        put(account.occluders, 0, at, gains)
    best, account.occluders[0, 0] = 0, 0.0
    for occluder in range(occluders.shape[1]):
        if account.occluders[0, occluder] > account.occluders[0, best]:
            best = occluder
    return best


@kernel_helper
def _fill_whole_terms(summary: Doubles, colour: float, fitted: Doubles, occluder: int, means: Doubles) -> None:
    own = summary[MEAN_A] * summary[MEAN_A] + summary[MEAN_B] * summary[MEAN_B]
    cast = (fitted[OFFSET_A] * fitted[OFFSET_A] + fitted[OFFSET_B] * fitted[OFFSET_B]) / (1 + 4 * own * colour)
    harshness = fitted[LIGHT + NX] ** 2 + fitted[LIGHT + NY] ** 2 + fitted[LIGHT + NZ] ** 2
    whole, outlined, parallel = means[_WHOLE:], means[_OUTLINED], 2 * summary[STRAIGHTNESS] - 0.25
    whole[0], whole[1], whole[2], whole[3] = 1.0, cast / (cast + 0.1), harshness / (harshness + 1), summary[THINNESS]
    whole[4], whole[5], whole[6] = parallel, 2 * parallel * outlined, min(4 * means[_UNEXPLAINED], 1.0) ** 2
    whole[7], whole[8], whole[9] = 2 * outlined * means[_SHADED], 2 * outlined * means[_AGREES], min(occluder, 1)


@kernel_helper
def _fill_means(views: Views, scratch: Scratch, account: Account, means: Doubles) -> None:
    for term in range(_WHOLE):
        (start, stop), sums = _span(views, term), splat(0.0)
        for at in range(start, stop, LANES):
            counted = get(account.points, SHOWN, at)
            if _HIDDEN <= term < _SILHOUETTE:
                counted = get(scratch.samples, FRAMED, at) - counted
            sums = sums + get(scratch.terms, term, at) * counted
        means[term] = total(sums) / (stop - start)


@kernel(VIEWS, LEVEL, VERIFIER, reads("f8", 3), writes("f8", 2), SCRATCH, ACCOUNT)
def verify(
    views: Views, level: Level, verifier: Verifier, poses: Doubles, results: Doubles, scratch: Scratch, account: Account
) -> None:
    """Writes for each pose the mean of each term, then its size from 0 (small) to 1 (large), then its score."""
    for k in range(len(poses)):
        pose, means, occluder = poses[k], results[k], 0
        view = nearest_view(views, pose)
        root_area = views.summaries[view, ROOT_AREA] * level.fx / pose[2, 3] * verifier.zoom
        size = min(max(math.log(root_area / SMALL + 1e-9) / math.log(LARGE / SMALL), -0.4), 1.0)
        for term in range(_COUNT):
            account.weights[term] = verifier.weights[0, term] * (1 - size) + verifier.weights[1, term] * size
        sample_interior(views, view, level, pose, verifier.colour, scratch.samples)
        for _ in range(verifier.rounds):
            fit_colour_and_light(views.interiors.shape[2], verifier.colour, scratch)
            compare_interior(views, view, verifier.colour, scratch)
            compare_contours(views, view, level, pose, verifier.colour, scratch)
            _weigh_points(views, scratch, account)
            occluder = _likeliest_occluder(views, view, verifier.occluders, account)
            for point in range(account.points.shape[1]):
                hidden = verifier.occluders[_part_of(views.interiors, views.contours, view, point), occluder]
                account.points[SHOWN, point] = scratch.samples[FRAMED, point] * (1 - hidden)
                scratch.samples[TRUST, point] = account.points[SHOWN, point]
            if occluder == 0:
                break
        _fill_means(views, scratch, account, means)
        _fill_whole_terms(views.summaries[view], verifier.colour, scratch.fitted, occluder, means)
        means[_COUNT], means[_COUNT + 1] = size, 0.0
        for term in range(_COUNT):
            means[_COUNT + 1] += means[term] * account.weights[term]
