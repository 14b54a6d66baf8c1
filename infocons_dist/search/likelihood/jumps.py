"""Ways from known peaks to other hills. Each gives a place to climb from."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import dual_annealing
from scipy.spatial.distance import cdist

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.search.likelihood.function import Meter
from infocons_dist.search.likelihood.peaks import Peak, high_ranks, places_of

_NEARBY = 24  # points of a scan that lie ever closer to its start
_HILLS = 3
_ZOOMS = 4
_COARSE, _WINDOW, _TURNS = 96, 9, 3  # a line is rough where its values turn so often within so many points
SCAN_EXTRA = _NEARBY + 2 + 2 * _HILLS * _ZOOMS


def best_of(meter: Meter, places: Doubles) -> Peak:
    heights = meter.heights(places)
    return Peak(places[heights.argmax()], float(heights.max()))


def scan_axes(meter: Meter, peak: Peak, points: int, rng: np.random.Generator) -> Peak:
    """The place reached by moving each parameter in turn to its best value within its bounds."""
    for axis in rng.permutation(meter.size):
        nearby = peak.place[axis] + rng.choice([-1, 1], _NEARBY) * 10 ** rng.uniform(-3, -1, _NEARBY)
        values = np.concatenate([(np.arange(points) + rng.random()) / points, nearby, [0, 1]])
        other = _best_on_line(meter, peak.place, axis, np.unique(np.clip(values, 0, 1)))
        peak = other if other.height > peak.height else peak
    return peak


def resolve_axes(meter: Meter, peak: Peak, points: int, rng: np.random.Generator) -> Iterator[Peak]:
    """The best place along each rough axis through the peak, which share about so many points.

    The likelihood of a period or a frequency has thousands of narrow hills, unevenly spread.
    """
    values = (np.arange(_COARSE) + rng.random(_COARSE) / 2) / _COARSE
    lines = (meter.heights(_moved(peak.place, axis, values)) for axis in range(meter.size))
    rough = [axis for axis, heights in enumerate(lines) if _rough_gaps(heights).any()]
    return (_best_on_line(meter, peak.place, axis, values, points // len(rough)) for axis in rough)


def _rough_gaps(heights: Doubles) -> Flags:
    rises = heights[1:] > heights[:-1]
    return np.asarray(np.convolve(np.append(rises[1:] != rises[:-1], 0), np.ones(_WINDOW), "same") >= _TURNS)


def _moved(place: Doubles, axis: int, values: Doubles) -> Doubles:
    return np.where(np.arange(len(place)) == axis, values[:, None], place)


def _best_on_line(meter: Meter, place: Doubles, axis: int, values: Doubles, most: int = 0) -> Peak:
    """The best place along the axis, after the gaps beside the highest hills have been halved a few times.

    Before that, the rough gaps are halved, the widest first, until there are `most` points.
    """

    def halved(gaps: Indices) -> tuple[Doubles, Doubles]:
        middles = (values[gaps - 1] + values[gaps]) / 2
        return np.insert(values, gaps, middles), np.insert(heights, gaps, meter.heights(_moved(place, axis, middles)))

    heights = meter.heights(_moved(place, axis, values))
    while len(values) < most and len(gaps := np.flatnonzero(_rough_gaps(heights))):
        widest = gaps[np.argsort(-np.diff(values)[gaps], kind="stable")[: most - len(values)]]
        values, heights = halved(np.sort(widest) + 1)
    for _ in range(_ZOOMS):
        padded = np.concatenate([[-math.inf], heights, [-math.inf]])
        tops = np.flatnonzero((heights >= padded[:-2]) & (heights >= padded[2:]))
        tops = tops[np.argsort(-heights[tops], kind="stable")[:_HILLS]]
        values, heights = halved(np.unique(np.clip([tops, tops + 1], 1, len(values) - 1)))
    return Peak(_moved(place, axis, values)[heights.argmax()], float(heights.max()))


def recombine(meter: Meter, ranked: Sequence[Peak], floor: float, rng: np.random.Generator) -> tuple[Peak, float]:
    """The best of some offspring of the peaks, and its distance from them.

    As in differential evolution, each is a high peak moved by the difference of two others, or with some parameters of
    another. Where maxima repeat, that lands on new ones.
    """
    places, count = places_of(ranked), 16 + 4 * meter.size
    base, one, other = np.split(places[high_ranks(ranked, floor, 12 * count, rng)], 3)
    moved = base + rng.choice([1, 1, 0.5], (len(base), 1)) * (one - other)
    crossed = np.where(rng.random(base.shape) < rng.uniform(0, 0.5, (len(base), 1)), one, base)
    offspring = np.clip(np.where(rng.random((len(base), 1)) < 0.6, moved, crossed), 0, 1)
    apart = cdist(places, places) + np.diag(np.full(len(places), math.inf))
    distances = cdist(offspring, places)
    is_new = np.all(distances > apart.min(axis=0) / 4, axis=1)
    start = best_of(meter, offspring[np.argsort(~is_new, kind="stable")[: np.clip(is_new.sum(), 1, count)]])
    return start, float(cdist([start.place], places).min())


def anneal(meter: Meter, start: Peak, evaluations: int, rng: np.random.Generator) -> Peak:
    """The best place that SciPy's generalised simulated annealing visits."""
    impossible = -start.height + abs(start.height) + 1e3  # its arithmetic needs finite values

    def cost(place: Doubles) -> float:
        height = meter.height(place)
        return impossible if height == -math.inf else -height

    cube = [(0, 1)] * meter.size
    dual_annealing(cost, cube, initial_temp=50, maxfun=evaluations, no_local_search=True, x0=start.place, rng=rng)
    return Peak(meter.best_place, meter.best_height)
