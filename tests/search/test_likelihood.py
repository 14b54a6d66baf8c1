import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize

from infocons_dist.errors import InputError
from infocons_dist.search.likelihood.problem import LikelihoodProblem
from infocons_dist.search.threads import solve_here
from tests.search.stages import first_stage


def maximize(log_likelihood, bounds, cells=16, budget=8000):
    return solve_here(LikelihoodProblem(log_likelihood, bounds, cells, budget), threads=1)


def places(maxima):
    return np.array([maximum.x for maximum in maxima])


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(1, 5), st.integers(1, 70))
def test_the_cells_partition_the_box_equally(size, count):
    cells = [task.work for task in first_stage(LikelihoodProblem(sum, [(-1, 3)] * size, count))]
    assert [np.prod(cell.high - cell.low) for cell in cells] == pytest.approx([1 / count] * count)
    for point in np.random.default_rng(0).random((20, size)):
        assert sum(np.all((cell.low <= point) & (point < cell.high)) for cell in cells) == 1


def test_himmelblaus_four_maxima_are_each_found_once():
    maxima = maximize(lambda x: -((x[0] ** 2 + x[1] - 11) ** 2) - (x[0] + x[1] ** 2 - 7) ** 2, [(-5, 5)] * 2)
    expected = [(-3.779310, -3.283186), (-2.805118, 3.131313), (3, 2), (3.584428, -1.848127)]
    assert np.array(sorted(places(maxima).tolist())) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize(("unit", "steepness", "offset"), [(1, 1, 0), (1e-9, 1e6, 0), (1e7, 1e-6, 0), (1, 1, -1e6)])
def test_the_modes_of_a_mixture_come_best_first_in_any_units(unit, steepness, offset):
    centres, weights = np.array([[0.0, 0.0], [-3, 2], [3, -1]]), np.array([0.5, 0.3, 0.2])  # the first on cell borders

    def log_likelihood(x):
        return offset + steepness * np.logaddexp.reduce(np.log(weights) - 4 * ((x / unit - centres) ** 2).sum(axis=1))

    maxima = maximize(log_likelihood, [(-5 * unit, 5 * unit)] * 2, budget=3000)
    assert places(maxima) / unit == pytest.approx(centres, abs=1e-4)
    assert [maximum.log_likelihood for maximum in maxima] == pytest.approx(offset + steepness * np.log(weights))


def test_a_curved_valley_gives_one_maximum():
    assert places(maximize(lambda x: -optimize.rosen(x), [(-2, 2)] * 3)) == pytest.approx(np.ones((1, 3)), abs=1e-5)


def test_a_fit_equals_the_closed_form_although_half_the_box_is_impossible():
    data = np.random.default_rng(0).normal(3, 2, 200)

    def log_likelihood(x):
        return -len(data) * math.log(x[1]) - ((data - x[0]) ** 2).sum() / (2 * x[1] ** 2) if x[1] > 0 else math.nan

    (maximum,) = maximize(log_likelihood, [(-10, 10), (-10, 10)])
    assert maximum.x == pytest.approx([data.mean(), data.std()], abs=1e-5)


def test_a_kink_and_the_edge_of_the_support():
    data = np.random.default_rng(1).uniform(0, 4, 51)
    assert places(maximize(lambda x: -np.abs(data - x[0]).sum(), [(0, 9)])) == pytest.approx(np.median(data), abs=1e-6)
    uniform = maximize(lambda x: -51 * math.log(x[0]) if x[0] >= data.max() else -math.inf, [(0.1, 9)], budget=1500)
    assert places(uniform) == pytest.approx(np.array([[data.max()]]), abs=1e-6)


def test_a_plateau_is_no_maximum_beside_a_hill():
    maxima = maximize(lambda x: max(0.0, 1 - ((x - 2) ** 2).sum()), [(-5, 5)] * 2, cells=64)
    assert places(maxima) == pytest.approx(np.array([[2, 2]]), abs=1e-6)


def test_it_stays_in_the_box_and_keeps_a_fixed_parameter():
    def log_likelihood(x):
        assert 0.1 <= x[0] <= 0.7
        assert x[1] == 5
        return x[0]

    assert places(maximize(log_likelihood, [(0.1, 0.7), (5, 5)])).tolist() == [[0.7, 5]]


@pytest.mark.parametrize(
    ("log_likelihood", "bounds", "cause"),
    [
        (sum, [], "pair for each"),
        (sum, (0, 1), "pair for each"),
        (sum, {"width": (2, 1)}, "bounds of width"),
        (sum, [(0, math.inf)], "bounds of x0"),
        (sum, [(1, 1)], "fix every parameter"),
        ("sum", [(0, 1)], "must be a function"),
        (lambda x: x, [(0, 1)] * 2, "one real number"),
        (lambda x: None, [(0, 1)], "one real number"),
        (lambda x: math.inf, [(0, 1)], "infinite at"),
        (lambda x: -math.inf, [(0, 1)], "not finite at any"),
    ],
)
def test_a_mistake_is_named(log_likelihood, bounds, cause):
    with pytest.raises(InputError, match=cause):
        maximize(log_likelihood, bounds)
