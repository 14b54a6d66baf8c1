"""The intensity of clutter at each observed feature, estimated from its nearest neighbours.

With a local estimate, a dense patch of features is not mistaken for an object.
"""

import numpy as np
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.solid.geometry.vectors import lengths_of, norms

NEIGHBOURS = 12
LENGTH_EXPONENT = 2.0  # the share of segments longer than l falls as l to minus this power
PARALLEL_ANGLE = 0.08  # radians within which segments count as parallel


def point_intensity(points: Doubles, saliences: Doubles, area: float) -> Doubles:
    """The clutter at each point, in points per square pixel, divided by the point's relative salience."""
    density, nearest = _around(points, points, area)
    nearby = (saliences[nearest].sum(axis=1) + saliences) / (nearest.shape[1] + 1)
    usual = np.sqrt(nearby * saliences.sum() / max(len(points), 1))  # an object's corners inflate `nearby`
    return np.asarray(density * usual / saliences)


def segment_intensity(segments: Doubles, area: float) -> tuple[Doubles, Doubles]:
    """The clutter at each segment, in two measures.

    The first is segments per unit volume of their four coordinates. The second is the length of similar segments per
    square pixel and radian. Both count the segments in the same octave of length or above, and allow for how many of
    them are parallel.
    """
    lengths, middles = np.maximum(lengths_of(segments), 1), segments.mean(axis=1)
    angles = np.arctan2(*(segments[:, 1] - segments[:, 0]).T)
    floors = 2 ** np.floor(np.log2(lengths))
    oriented = np.empty(len(segments))
    for floor in np.unique(floors):
        own, peers = floors == floor, floors >= floor
        density, nearest = _around(middles[own], middles[peers], area)
        sines = np.sin(angles[peers][nearest] - angles[own, None])
        parallel = np.exp(-((sines / PARALLEL_ANGLE) ** 2) / 2).sum(axis=1) / (np.sqrt(2 * np.pi) * PARALLEL_ANGLE)
        oriented[own] = density * (parallel + NEIGHBOURS / np.pi) / (nearest.shape[1] + NEIGHBOURS)
    return oriented * LENGTH_EXPONENT * floors**LENGTH_EXPONENT / lengths ** (
        LENGTH_EXPONENT + 2
    ), oriented * 2 * floors


def _around(places: Doubles, among: Doubles, area: float) -> tuple[Doubles, Indices]:
    """The density of the points `among` at `places`, which are some of them, and each place's nearest neighbours."""
    count = min(NEIGHBOURS, len(among) - 1)
    if count < 3:
        return np.full(len(places), len(among) / area), np.empty((len(places), 0), np.int64)
    nearest = KDTree(among).query(places, count + 1)[1][:, 1:]
    return count / np.clip(np.pi * norms(among[nearest[:, -1]] - places) ** 2, 1, area), nearest
