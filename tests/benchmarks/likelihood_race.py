"""`Cluster.maximize` beside SciPy's global optimisers, which restart until they have had as many evaluations.

python tests/benchmarks/likelihood_race.py [SEED]
"""

import logging
import sys
import time
from collections import defaultdict
from contextlib import suppress

import numpy as np
from likelihood_cases import cases, many_maxima
from scipy.optimize import differential_evolution, dual_annealing

import infocons_dist as ic

TOLERANCE = 1e-3
PEERS = (dual_annealing, differential_evolution)


class Over(Exception):
    pass


def peer_solves(peer, case, evaluations, rng):
    calls, best = 0, -np.inf

    def cost(x):
        nonlocal calls, best
        if calls == evaluations or best > case.highest - TOLERANCE:
            raise Over
        height = float(case.log_likelihood(x))
        calls, best = calls + 1, max(best, height)
        return -height if np.isfinite(height) else 1e10

    with suppress(Over):
        while True:
            peer(cost, case.bounds, rng=rng)
    return best > case.highest - TOLERANCE


def race(cluster, seed):
    rows, rng = defaultdict(list), np.random.default_rng(seed)
    for case in cases(seed):
        maxima = cluster.maximize(case.log_likelihood, case.bounds, progress=False)
        solved = [maxima[0].log_likelihood > case.highest - TOLERANCE]
        solved += [peer_solves(peer, case, maxima.evaluations, rng) for peer in PEERS]
        for kind in (case.kind, "all"):
            rows[kind].append([*solved, maxima.evaluations / len(case.bounds)])
        print(
            f"{case.kind}: {case.name}", *map(int, rows["all"][-1]), "unsettled" * (not maxima.is_settled), flush=True
        )
    print("\n| Kind | Functions | `maximize` | `dual_annealing` | `differential_evolution` | Evaluations a parameter |")
    for kind in sorted(rows, key="all".__eq__):
        *solved, evaluations = np.sum(rows[kind], axis=0)
        count = len(rows[kind])
        print(f"| {kind.capitalize()}", count, *map(int, solved), f"{round(evaluations / count, -2):,.0f} |", sep=" | ")


def equal_maxima(cluster):
    for case, count in many_maxima():
        maxima = cluster.maximize(case.log_likelihood, case.bounds, progress=False)
        print(f"{case.name}: {sum(one.log_likelihood > case.highest - TOLERANCE for one in maxima)} of {count} maxima")


def overhead(cluster):
    def rugged(x):
        return np.cos(6 * x).sum() - x @ x

    for size in (2, 10):
        began = time.process_time()
        evaluations = cluster.maximize(rugged, [(-4, 5)] * size, progress=False).evaluations
        searched = time.process_time()
        list(map(rugged, np.ones((evaluations, size))))
        own = (searched - began) - (time.process_time() - searched)
        print(f"{size} parameters: {1e6 * own / evaluations:.0f} microseconds an evaluation, beside the function's own")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    with ic.Cluster(workers=0) as cluster:
        race(cluster, int(sys.argv[1]) if len(sys.argv) > 1 else 0)
        equal_maxima(cluster)
        overhead(cluster)
