"""Where a round looks, given what the earlier ones found."""

import numpy as np
from numpy.random import Generator

from infocons_dist.arrays import Doubles
from infocons_dist.search.likelihood.evolution import usual_population
from infocons_dist.search.likelihood.peaks import Peak, high_ranks, places_of
from infocons_dist.search.likelihood.state import State
from infocons_dist.search.likelihood.tasks import Anneal, Cell, Evolve, Recombine, Scan, Work

SAMPLES = 16  # a cell starts from the best of them
_PARENTS, _MOST_PARENTS = 32, 512
_POPULATIONS = (8, 24, 4, 32, 12)  # for each parameter, round by round
_SCAN_POINTS = (256, 512, 128, 1024)


def blind_cells(size: int, count: int, samples: int = SAMPLES) -> list[Cell]:
    """`count` cells of equal volume that fill the cube."""
    return [Cell(low, high, samples, is_blind=True) for low, high in _partition(np.zeros(size), np.ones(size), count)]


def further_cells(state: State, count: int, rng: Generator) -> list[Cell]:
    """Cells around high peaks, each about as large as the gaps between the peaks there."""
    places, cells = places_of(state.peaks), []
    for centre in places[high_ranks(_parents(state), state.floor, count, rng)]:
        gaps = np.sort(np.sqrt(np.mean(np.square(places - centre), axis=1)))[1:5]
        reach = (rng.choice(gaps) if len(gaps) else 0.25) * 2 ** rng.uniform(-1, 1.5)
        cells.append(Cell(np.maximum(centre - reach, 0), np.minimum(centre + reach, 1), len(centre), is_blind=False))
    return cells


def optimisers(state: State, evaluations: int, rng: Generator) -> list[Work]:
    """One round's global searches, with no population larger than so many evaluations can bring to an end."""
    parents, turn = _parents(state), len(state.rounds) - 1
    best, high, other = parents[0], parents[rng.integers(len(parents))], state.peaks[rng.integers(len(state.peaks))]
    size, is_blind = len(best.place), other.height < state.floor
    usual = usual_population(size)
    points = max(64, min(_SCAN_POINTS[turn % len(_SCAN_POINTS)], evaluations // (8 * size)))
    large = max(usual, min(size * _POPULATIONS[turn % len(_POPULATIONS)], evaluations // (80 + 8 * size)))
    recombinations = [Recombine(parents, state.floor, min(150 * (size + 2), evaluations // 6 + 1))] * (len(parents) > 2)
    local_spread, local_population = 10 ** rng.uniform(-2.5, -1), usual * int(rng.choice([1, 2, 4]))
    mixed: list[Work] = [
        Evolve(other.place, 0.25, large, best.height, is_blind=True),
        *recombinations * 2,
        Evolve(best.place, local_spread, local_population, best.height, is_blind=False),
        Evolve(high.place, 10 ** rng.uniform(-2, -0.7), 2 * usual, best.height, is_blind=False),
    ]
    return [
        Scan(best, points, is_blind=False),
        *(recombinations * 6 if state.is_gaining_ties and turn % 3 else mixed),  # CMA-ES gives only one maximum
        Anneal(other, 200 * size, is_blind) if turn % 2 else Scan(other, points // 2, is_blind),
    ]


def _parents(state: State) -> list[Peak]:
    """The highest peaks, with those that tie for the best."""
    return state.peaks[: min(_PARENTS + len(state.ties), _MOST_PARENTS)]


def _partition(low: Doubles, high: Doubles, count: int) -> list[tuple[Doubles, Doubles]]:
    """`count` boxes of equal volume, made by cutting the longest side again and again."""
    if count == 1:
        return [(low, high)]
    half = count // 2
    is_cut = np.arange(len(low)) == np.argmax(high - low)
    cut = low + (high - low) * half / count
    return _partition(low, np.where(is_cut, cut, high), half) + _partition(
        np.where(is_cut, cut, low), high, count - half
    )
