"""Solving a problem in this process. Kernels release the GIL, so threads are enough."""

import os
from concurrent.futures import ThreadPoolExecutor

from infocons_dist.search.problem import Answer, Problem


def thread_count() -> int:
    """`OMP_NUM_THREADS`, or else the cores that this process may use."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdigit() and int(wanted) > 0:
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def solve_here(problem: Problem[Answer], threads: int | None = None) -> list[Answer]:
    """The problem's answers, found in this process on so many threads; by default on `thread_count()`."""
    threads = threads or thread_count()
    if threads == 1:
        return list(problem.search(lambda _, tasks: [problem.run(task) for task in tasks]))
    with ThreadPoolExecutor(threads) as pool:
        return list(problem.search(lambda _, tasks: list(pool.map(problem.run, tasks))))
