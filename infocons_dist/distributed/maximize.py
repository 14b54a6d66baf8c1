"""The dataset of `Cluster.maximize`, with one row for each maximum."""

import time
from collections.abc import Callable

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.files.dataset import columns_of, ranked_rows, read_rows
from infocons_dist.files.locations import Location
from infocons_dist.files.run import Run
from infocons_dist.search.likelihood import LikelihoodProblem, Maximum

_SCENE = "log_likelihood"


def recorded(problem: LikelihoodProblem, solve: Callable[[], list[Maximum]], out: Location) -> list[Maximum]:
    """The maxima that the run in `out` holds, or else those that `solve` finds, which it holds from then on."""
    if taken := set(problem.names) & set(columns_of({"log_likelihood": "double"})):
        raise InputError(f"a parameter cannot be named {min(taken)!r}: the dataset has such a column")
    columns = columns_of(dict.fromkeys(("log_likelihood", *problem.names), "double"))
    with Run(out, problem.description, columns) as run:
        if rows := list(read_rows(out)):
            maxima = [Maximum(np.array([row[name] for name in problem.names]), row["log_likelihood"]) for row in rows]
            if not all(problem.agrees_with(maximum) for maximum in maxima):
                raise InputError(f"{out}: it holds the maxima of another log_likelihood; choose another folder")
            return maxima
        began = time.perf_counter()
        maxima = solve()
        answers = [
            dict(zip(problem.names, maximum.x.tolist(), strict=True), log_likelihood=maximum.log_likelihood)
            for maximum in maxima
        ]
        run.add(ranked_rows(_SCENE, answers, None, time.perf_counter() - began))
    return maxima
