"""The points where searches ended, and which of them are the same maximum."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from infocons_dist.arrays import Doubles
from infocons_dist.search.likelihood.function import Meter

_NEAR = 1e-5
NEIGHBOURS = 4
# Where to look for a valley: densely near the start, since a small hill may stand on a large one's flank.
WAY = (0.5, 0.25, 0.75, 0.125, 0.375, 0.625, 0.875, *(2.0**-power for power in range(4, 11)))


class Status(IntEnum):
    STALLED = 0  # at a kink, on a plateau, at the edge of the support, or out of evaluations
    CONVERGED = 1  # the gradient vanishes, a search without one has contracted on it, or two searches ended there
    REFINED = 2  # to the last digits: a further run gets no higher


@dataclass(frozen=True, eq=False)
class Peak:
    place: Doubles
    height: float
    status: Status = Status.STALLED
    arrivals: int = 0  # of searches that did not know of it
    is_new: bool = True  # no valley has been sought between it and its neighbours


def places_of(peaks: Iterable[Peak]) -> Doubles:
    return np.array([peak.place for peak in peaks])


def highest_first(peaks: Iterable[Peak]) -> list[Peak]:
    return sorted(peaks, key=lambda peak: (-peak.height, -peak.status))


def high_ranks(ranked: Sequence[Peak], floor: float, count: int, rng: np.random.Generator) -> NDArray[np.intp]:
    """Random ranks, of which the first are the most likely. Those of the peaks above `floor` are equally likely."""
    ranks = (len(ranked) * rng.random(count) ** 2.5).astype(np.intp)
    ties = sum(peak.height >= floor for peak in ranked)
    return np.where(ranks < ties, rng.integers(ties, size=count), ranks)


def distinct(peaks: Iterable[Peak]) -> list[Peak]:
    """The peaks, highest first, with those that coincide made into one."""
    ranked = highest_first(peaks)
    if not ranked:
        return []
    places = places_of(ranked)
    owners = [min(near) for near in KDTree(places).query_ball_point(places, _NEAR, p=np.inf)]
    for rank, owner in enumerate(owners):
        is_reached_twice = rank != owner and ranked[rank].arrivals and ranked[owner].arrivals
        if not ranked[owner].status and (ranked[rank].status or is_reached_twice):
            ranked[owner] = replace(ranked[owner], status=Status.CONVERGED)
    return merged(ranked, owners)


def merged(ranked: Sequence[Peak], owners: Sequence[int]) -> list[Peak]:
    """The peaks that own themselves, with the arrivals of those that they own. An owner is an earlier peak's rank."""
    arrivals = [peak.arrivals for peak in ranked]
    for rank in reversed(range(len(ranked))):
        if owners[rank] != rank:
            arrivals[owners[rank]] += arrivals[rank]
    return [
        peak if peak.arrivals == arrivals[rank] else replace(peak, arrivals=arrivals[rank])
        for rank, peak in enumerate(ranked)
        if owners[rank] == rank
    ]


def untested_neighbours(ranked: Sequence[Peak]) -> dict[int, list[int]]:
    """For each rank, those of the nearest higher peaks towards which no valley has been sought."""
    places, is_new = places_of(ranked), np.array([peak.is_new for peak in ranked])
    untested = {}
    for rank in range(1, len(ranked) if is_new.any() else 0):
        nearest = np.argsort(np.square(places[:rank] - places[rank]).sum(axis=1), kind="stable")[:NEIGHBOURS]
        if others := nearest[is_new[nearest] | is_new[rank]].tolist():
            untested[rank] = others
    return untested


def has_valley(meter: Meter, place: Doubles, higher: Doubles, floor: float) -> bool:
    """Whether the function dips below `floor` between the two. If not, `place` is on a slope or a plateau."""
    return any(meter.height(place + share * (higher - place)) < floor for share in WAY)
