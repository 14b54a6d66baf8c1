"""What `Cluster.maximize` does around the search: it shows progress, and keeps a checkpoint and a dataset."""

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

import numpy as np

from infocons_dist.errors import InputError, naming
from infocons_dist.files.dataset import columns_of, list_parts, ranked_rows, read_rows
from infocons_dist.files.locations import Location
from infocons_dist.files.run import Run
from infocons_dist.files.store import Store
from infocons_dist.search.likelihood import checkpoint
from infocons_dist.search.likelihood.function import Function, Maxima, Maximum
from infocons_dist.search.likelihood.problem import PROBES, LikelihoodProblem

log = logging.getLogger(__name__)

_SCENE = "log_likelihood"
_CHECKPOINT = "search.json"

Solve = Callable[[], list[Maximum]]


def maximize(problem: LikelihoodProblem, solve: Solve, out: Location | None, progress: bool) -> Maxima:
    """The maxima that `solve` finds for the problem. With `out`, it goes on from what that folder holds."""
    if out is None:
        return _searched(problem, solve, progress, save=lambda: None)
    names, store = problem.function.names, Store(out)
    if taken := set(names) & set(columns_of({"log_likelihood": "double"})):
        raise InputError(f"a parameter cannot be named {min(taken)!r}: the dataset has such a column")
    with Run(out, problem.description, columns_of(dict.fromkeys(("log_likelihood", *names), "double"))) as run:

        def save() -> None:
            run.check()
            store.patiently(store.commit, _CHECKPOINT, checkpoint.encoded(problem.state))

        stored = [Maximum(np.array([row[name] for name in names]), row["log_likelihood"]) for row in read_rows(out)]
        has_checkpoint = _resume(problem, store)
        _check_function(problem.function, (problem.maxima or stored)[: min(PROBES, problem.budget - PROBES)], out)
        if stored and not has_checkpoint:
            log.warning("%s: no search can go on from its maxima; choose another folder to look for higher ones", out)
            return Maxima(stored, evaluations=0, is_settled=False)
        began = time.perf_counter()
        maxima = _searched(problem, solve, progress, save)
        if _rows(maxima, names) != _rows(stored, names):
            _drop_rows(store)
            run.add(ranked_rows(_SCENE, _rows(maxima, names), None, time.perf_counter() - began))
    return maxima


def _searched(problem: LikelihoodProblem, solve: Solve, progress: bool, save: Callable[[], None]) -> Maxima:
    with _status_line() if progress else nullcontext(lambda _: None) as show:

        def on_stage() -> None:
            save()
            show(_status(problem))

        problem.on_stage = on_stage
        show(_status(problem))
        maxima = Maxima(solve(), problem.state.evaluations, problem.is_settled)
    if not maxima.is_settled:
        message = (
            "the budget of %s evaluations ended before the best value (%.10g) settled; a larger one may find a higher"
        )
        log.warning(message, f"{problem.budget:,}", maxima[0].log_likelihood)
    return maxima


def _resume(problem: LikelihoodProblem, store: Store) -> bool:
    """Gives the problem the state of the folder's checkpoint. Returns whether there is one."""
    if not store.patiently(store.has, _CHECKPOINT):
        return False
    data = store.patiently(store.read, _CHECKPOINT)
    with naming(f"{store.location} ({_CHECKPOINT})"):
        problem.state = checkpoint.decoded(data, problem.function.size)
    return True


def _check_function(function: Function, maxima: Sequence[Maximum], out: Location) -> None:
    for maximum in maxima:
        if not math.isclose(function.value(maximum.x.copy()), maximum.log_likelihood, rel_tol=1e-9, abs_tol=1e-9):
            raise InputError(f"{out}: it holds the maxima of another log_likelihood; choose another folder")


def _rows(maxima: Sequence[Maximum], names: Sequence[str]) -> list[dict[str, float]]:
    return [dict(zip(names, one.x.tolist(), strict=True), log_likelihood=one.log_likelihood) for one in maxima]


def _drop_rows(store: Store) -> None:
    """Deletes the rows that a smaller budget gave. If the process is killed now, the checkpoint has the new ones."""
    for part in store.patiently(list_parts, store):
        if store.patiently(store.read_table, part, ["rank"]).num_rows:
            store.patiently(store.delete, part)


def _status(problem: LikelihoodProblem) -> str:
    state = problem.state
    text = f"round {len(state.rounds) + 1}: {state.evaluations:,} of at most {problem.budget:,} evaluations"
    return text + f", best {state.best:.10g}" * bool(state.peaks)


@contextmanager
def _status_line() -> Iterator[Callable[[str], object]]:
    """Shows one changing line in a notebook or on a terminal, and otherwise logs each."""
    from rich.console import Console
    from rich.live import Live

    console = Console(stderr=True, highlight=False)
    if console.is_jupyter:
        from IPython.display import display

        output = display({"text/plain": ""}, raw=True, display_id=True)
        yield lambda text: output and output.update({"text/plain": text}, raw=True)
    elif sys.stderr.isatty():
        with Live(console=console, transient=True, auto_refresh=False, redirect_stdout=sys.stdout.isatty()) as line:
            yield lambda text: line.update(text, refresh=True)
    else:
        yield log.info
