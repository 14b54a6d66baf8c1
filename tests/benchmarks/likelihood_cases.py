"""Functions of many kinds whose highest value is known, drawn from a seed."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats


class Case(NamedTuple):
    kind: str
    name: str
    log_likelihood: Callable
    bounds: list
    highest: float = 0.0


def rastrigin(z):
    return z @ z + 10 * (len(z) - np.cos(2 * np.pi * z).sum())


def levy(z):
    w = z / 2
    return (w * w * (1 + 10 * np.sin(np.pi * w + 1) ** 2)).sum() + np.sin(np.pi * w[0]) ** 2


def styblinski_tang(z):
    w = z - 2.903534027771178
    return (w**4 - 16 * w * w + 5 * w).sum() / 2 + 39.16616570377142 * len(z)


def salomon(z):
    radius = 4 * np.sqrt(z @ z)
    return 1 - np.cos(2 * np.pi * radius) + radius / 10


def schaffer(z):
    s = np.hypot(z[:-1], z[1:])
    return (np.sqrt(s) * (1 + np.sin(50 * s**0.2) ** 2)).mean() ** 2


def weierstrass(z, k=np.arange(8)):  # noqa: B008
    return (0.5**k * (1 - np.cos(np.outer(z / 10, 2 * np.pi * 3.0**k)))).sum()


def ellipsoid(z):
    return 1e6 ** (np.arange(len(z)) / (len(z) - 1)) @ (z * z)


def rosenbrock(z):
    return 100 * ((z[1:] - z[:-1] * (z[:-1] + 2)) ** 2).sum() + z[:-1] @ z[:-1]


def sharp_ridge(z):
    return z[0] ** 2 + 100 * np.sqrt(z[1:] @ z[1:])


def staircase(z):
    return np.arange(1, len(z) + 1) @ np.round(2 * z) ** 2


def moved(kind, cost, size, rng, is_turned=True):
    """The cost's minimum, which is 0 at the origin, as a maximum somewhere in a box."""
    best, name = rng.uniform(-3, 3, size), f"{cost.__name__} {size}"
    turn = stats.ortho_group.rvs(size, random_state=rng) if is_turned else np.eye(size)
    return Case(kind, name, lambda x: -cost(turn @ (x - best)), [(-5, 5)] * size)


def two_funnels(size, rng):
    """Lunacek's function: the wider funnel is the lower one."""
    signs, width = rng.choice([-1, 1], size), 1 - 1 / (2 * np.sqrt(size + 20) - 8.2)

    def log_likelihood(x):
        near, far = signs * x - 2.5, signs * x + np.sqrt(5.25 / width)
        return -min(near @ near, size + width * far @ far) - 10 * (size - np.cos(2 * np.pi * near).sum())

    return Case("funnels", f"two funnels {size}", log_likelihood, [(-5, 5)] * size)


def hills(size, rng, count=30):
    centres, widths = rng.uniform(-4, 4, (count, size)), 10 ** rng.uniform(-0.3, 0.3, (count, size))
    tops = np.append(0, -rng.uniform(0.5, 5, count - 1))
    function = lambda x: (tops - (((x - centres) / widths) ** 2).sum(axis=1)).max()  # noqa: E731
    return Case("funnels", f"{count} hills {size}", function, [(-5, 5)] * size)


def island(size, rng):
    centre = rng.uniform(-3, 3, size)
    function = lambda x: max(-1.0, -(x - centre) @ (x - centre) / (0.1 * size**2))  # noqa: E731
    return Case("plateaus", f"island {size}", function, [(-5, 5)] * size)


def on_bounds(cost, size, rng):
    """A third of the parameters are best on their upper bound, where the function still rises."""
    best, is_bound = rng.uniform(-3, 3, size), np.arange(size) % 3 == 0
    turn, bounds = stats.ortho_group.rvs(size, random_state=rng), [(-5, top) for top in np.where(is_bound, best, 5)]
    return Case(
        "on a bound", f"{cost.__name__} {size}", lambda x: is_bound @ (x - best) - cost(turn @ (x - best)), bounds
    )


def cut(cost, size, rng, outside):
    """Only a ball is possible, and the maximum is on its surface."""
    centre, out = rng.uniform(-1, 1, size), stats.uniform_direction.rvs(size, random_state=rng)
    radius = 1.5 * np.sqrt(size)
    best = centre + radius * out

    def log_likelihood(x):
        return out @ (x - best) - cost(x - best) if (x - centre) @ (x - centre) <= radius**2 else outside

    return Case("impossible regions", f"{cost.__name__} {size}, {outside}", log_likelihood, [(-5, 5)] * size)


def badly_scaled(cost, size, rng):
    """The units differ by 1e12, and some bounds are a thousand times too wide."""
    case, units, slack = moved("", cost, size, rng), 10 ** rng.uniform(-6, 6, size), 10 ** rng.uniform(0, 3, size)
    bounds = [(-5 * unit, 5 * unit * wider) for unit, wider in zip(units, slack, strict=True)]
    return Case("badly scaled", case.name, lambda x: case.log_likelihood(x / units), bounds)


def single_precision(cost, size, rng):
    case = moved("single precision", cost, size, rng)
    return case._replace(log_likelihood=lambda x: np.float32(case.log_likelihood(np.float32(x)) - 100), highest=-100)


def fitted(name, log_likelihood, bounds, truth):
    """The case whose highest value is taken to be that of the maximum next to the true parameters."""
    best = optimize.minimize(lambda x: -log_likelihood(x), truth, bounds=bounds, method="SLSQP", tol=1e-12)
    return Case("real likelihoods", name, log_likelihood, bounds, -best.fun)


def mixture(count, rng):
    means, deviations = 4 * np.arange(count) + rng.uniform(-1, 1, count), rng.uniform(0.4, 1, count)
    weights = rng.uniform(0.15, 1, count)
    labels = rng.choice(count, 150, p=weights / weights.sum())
    data = rng.normal(means[labels], deviations[labels])

    def log_likelihood(x):
        mean, deviation, weight = x.reshape(3, count, 1)
        densities = weight / deviation * np.exp(-(((data - mean) / deviation) ** 2) / 2)
        return np.log(densities.sum(axis=0) / weight.sum() + 1e-300).sum()

    bounds = [(-5, 4 * count + 1)] * count + [(0.3, 5)] * count + [(0.05, 1)] * count
    return fitted(f"mixture of {count}", log_likelihood, bounds, np.concatenate([means, deviations, weights]))


def sinusoids(count, rng):
    times = rng.uniform(0, 100, 80)
    truth = np.concatenate([rng.uniform(0.7, 2, count), rng.uniform(0.5, 9.5, count), rng.uniform(1, 5, count)])

    def wave(x):
        amplitude, frequency, phase = x.reshape(3, count)
        return amplitude @ np.sin(frequency[:, None] * times + phase[:, None])

    data = rng.normal(wave(truth), 0.5)
    bounds = [(0, 3)] * count + [(0.1, 10)] * count + [(0, 2 * np.pi)] * count
    return fitted(f"{count} sinusoids", lambda x: -2 * ((data - wave(x)) ** 2).sum(), bounds, truth)


def cases(seed):
    rng = np.random.default_rng(seed)
    for cost, size in ((weierstrass, 1), (weierstrass, 6), (levy, 12), (styblinski_tang, 30), (rastrigin, 20)):
        yield moved("separable, rugged", cost, size, rng, is_turned=False)
    for cost, size in ((rastrigin, 4), (rastrigin, 12), (levy, 8), (styblinski_tang, 6), (salomon, 3), (schaffer, 7)):
        yield moved("rotated, rugged", cost, size, rng)
    yield moved("rotated, rugged", weierstrass, 4, rng)
    for cost, size in ((ellipsoid, 8), (ellipsoid, 30), (rosenbrock, 4), (rosenbrock, 16), (sharp_ridge, 6)):
        yield moved("valleys", cost, size, rng)
    yield from (two_funnels(3, rng), two_funnels(8, rng), hills(3, rng), hills(8, rng))
    yield from (
        moved("plateaus", staircase, 3, rng),
        moved("plateaus", staircase, 10, rng),
        island(2, rng),
        island(5, rng),
    )
    yield from (on_bounds(ellipsoid, 7, rng), on_bounds(rastrigin, 4, rng))
    yield from (cut(rastrigin, 3, rng, -np.inf), cut(rosenbrock, 6, rng, np.nan))
    yield from (badly_scaled(rosenbrock, 5, rng), badly_scaled(rastrigin, 3, rng))
    yield from (single_precision(rosenbrock, 4, rng), single_precision(rastrigin, 3, rng))
    yield from (mixture(2, rng), mixture(4, rng), sinusoids(1, rng), sinusoids(2, rng), sinusoids(3, rng))


def many_maxima():
    """Functions with many global maxima, and how many."""
    terms = np.arange(1, 6)

    def shubert(x):
        return -(terms * np.cos(np.outer(x, terms + 1) + terms)).sum(axis=1).prod()

    def vincent(x):
        return np.sin(10 * np.log(x)).mean()

    for size, highest in ((2, 186.7309), (3, 2709.0935)):
        yield Case("many maxima", f"shubert {size}", shubert, [(-10, 10)] * size, highest), size * 3**size
        yield Case("many maxima", f"vincent {size}", vincent, [(0.25, 10)] * size, 1), 6**size
    yield Case("many maxima", "kinks 2", lambda x: -np.abs(np.sin(x)).sum(), [(-7, 7)] * 2), 25
