"""What the later rounds of a likelihood's search find, when they stop, and what they spend."""

import math

import numpy as np
import pytest
from scipy import stats

import infocons_dist as ic
from infocons_dist.errors import InputError
from infocons_dist.search.likelihood.climb import climb
from infocons_dist.search.likelihood.function import Function, Meter
from infocons_dist.search.likelihood.peaks import Peak
from infocons_dist.search.likelihood.problem import PROBES, LikelihoodProblem
from infocons_dist.search.threads import solve_here


def searched(log_likelihood, bounds, budget=None):
    """The maxima and the problem, whose count of evaluations must be the true one."""
    calls = []
    problem = LikelihoodProblem(lambda x: calls.append(x) or log_likelihood(x), bounds, 64, budget)
    maxima = solve_here(problem, threads=1)
    assert len(calls) == problem.state.evaluations <= problem.budget - PROBES
    assert np.all((problem.function.low <= calls) & (calls <= problem.function.high))
    return maxima, problem


def rastrigin(z):
    return 10 * (np.cos(2 * np.pi * z).sum() - len(z)) - z @ z


TURN = stats.special_ortho_group.rvs(4, random_state=0)


@pytest.mark.parametrize(
    ("log_likelihood", "size", "budget"),
    [
        pytest.param(lambda x: rastrigin(x - 1.3), 12, 20_000, id="separable"),
        pytest.param(lambda x: rastrigin(TURN @ (x - 1.3)), 4, 30_000, id="rotated"),
        pytest.param(lambda x: -np.sum(np.round(3 * TURN @ (x - 1.3)) ** 2), 4, 6000, id="steps"),
        pytest.param(lambda x: -np.sum(np.round(2 * (x - 1.3)) ** 2), 10, 30_000, id="steps that look like rounding"),
        pytest.param(lambda x: rastrigin(x - 5), 3, 5000, id="in a corner"),
        pytest.param(lambda x: rastrigin(x - 1) if x @ x < 4 else math.nan, 3, 8000, id="mostly impossible"),
        pytest.param(lambda x: rastrigin(x - 1) if x @ x < 4 else -1e300, 3, 8000, id="a huge number for impossible"),
        pytest.param(lambda x: rastrigin(x - 1) - (x - 1) @ (x - 1) ** 41, 3, 8000, id="huge values far away"),
    ],
)
@pytest.mark.filterwarnings("error")
def test_the_highest_of_many_maxima_is_found(log_likelihood, size, budget):
    assert searched(log_likelihood, [(-5, 5)] * size, budget)[0][0].log_likelihood > -1e-6


@pytest.mark.filterwarnings("error")
def test_a_very_sharp_ridge_is_followed_without_a_warning():
    maxima, _ = searched(lambda x: -100 * abs(x[1] - x[0] / 3) ** 0.5 - abs(x[0]) / 100, [(-5, 5)] * 2, budget=8000)
    assert maxima[0].log_likelihood > -0.05


def test_equal_maxima_are_all_found_although_their_hills_differ_in_size():
    maxima, _ = searched(lambda x: np.sin(2 * np.pi / x).sum(), [(0.15, 1)] * 2, budget=20_000)
    turns = np.array([1 / one.x - 0.25 for one in maxima if one.log_likelihood > 2 - 1e-6])
    assert turns == pytest.approx(np.round(turns), abs=1e-3)
    assert len(np.unique(np.round(turns), axis=0)) == len(turns) == 36


@pytest.mark.parametrize(
    "log_likelihood",
    [
        pytest.param(lambda x: -(x - 0.7) @ (x - 0.7), id="double"),
        pytest.param(lambda x: np.float32(-3000) - np.float32((x - 0.7) @ (x - 0.7)), id="single"),
        pytest.param(lambda x: 3000 + float(np.float32(-3000 - (x - 0.7) @ (x - 0.7))), id="single, shifted back"),
        pytest.param(lambda x: -np.square(np.float32(x) - DATA).sum(), id="a long sum in single precision"),
    ],
)
def test_one_peak_gives_one_maximum_in_one_round(log_likelihood):
    (maximum,), problem = searched(log_likelihood, [(-5, 5)] * 2)
    assert maximum.x == pytest.approx([0.7, 0.7], abs=0.02)
    assert problem.is_settled
    assert problem.state.evaluations < 4000


DATA = np.float32(0.7 + np.linspace([-3, 2], [3, -2], 500))


@pytest.mark.parametrize("budget", [10, 11, 17, 60, 333, 2500.0])
def test_any_budget_is_kept_and_gives_the_best_place_seen(budget):
    seen = []
    maxima, problem = searched(lambda x: seen.append(rastrigin(x - 1)) or seen[-1], [(-5, 5)] * 6, budget)
    assert maxima[0].log_likelihood == rastrigin(maxima[0].x - 1) == pytest.approx(max(seen), abs=1e-3)
    assert not problem.is_settled


def test_a_small_budget_is_enough_for_a_smooth_peak():
    (maximum,), _ = searched(lambda x: -(x - 1) @ (x - 1), [(-5, 5)] * 5, budget=150)
    assert maximum.x == pytest.approx(np.ones(5), abs=1e-5)


def test_parameters_of_very_different_scales_cost_few_evaluations():
    weights = np.logspace(0, 8, 8)
    meter = Meter(Function(lambda x: -weights @ (x - 1) ** 2, [(-5, 5)] * 8), allowance=600)
    start = np.full(8, 0.3)
    peak = climb(meter, Peak(start, meter.height(start)), reach=0.03, step=1e-8)
    assert peak.place == pytest.approx(np.full(8, 0.6), abs=1e-5)


def test_a_plateau_that_may_hide_a_peak_does_not_settle_soon():
    assert not searched(lambda x: 0.0, [(-5, 5)] * 3, budget=6000)[1].is_settled


def test_a_moderate_budget_is_not_used_up_on_one_peak():
    _, problem = searched(lambda x: -(x - 1) @ (x - 1), [(-5, 5)] * 3, budget=6000)
    assert problem.state.evaluations < 4000


@pytest.mark.parametrize("budget", [0, 9, -1, 100.5, math.inf, math.nan, "many"])
def test_a_wrong_budget_is_named(budget):
    with pytest.raises(InputError, match="budget must be a whole number of at least 10"):
        LikelihoodProblem(sum, [(0, 1)], 64, budget)


@pytest.mark.parametrize("seed", range(3))
def test_a_period_among_a_thousand_aliases_is_found(seed):
    rng = np.random.default_rng(seed)
    times = rng.uniform(0, 200, 60)
    seen = np.sin(2 * np.pi * times / 0.83 + 2) + rng.normal(0, 0.3, 60)

    def log_likelihood(x):
        return -np.square(seen - x[1] * np.sin(2 * np.pi * times / x[0] + x[2])).sum() / 0.18

    maxima = ic.Cluster(0).maximize(log_likelihood, [(0.2, 40), (0, 3), (0, 2 * np.pi)], progress=False)
    assert maxima[0].x[0] == pytest.approx(0.83, abs=1e-3)
