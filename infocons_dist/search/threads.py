"""Solving a problem in this process. Kernels release the GIL, so threads are enough."""

import os
from concurrent.futures import ThreadPoolExecutor

from infocons_dist.search.problem import Answer, Problem, Result, Task, solve


def thread_count() -> int:
    """`OMP_NUM_THREADS`, or else the cores that this process may use."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdigit() and int(wanted) > 0:
        return int(wanted)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def solve_here(problem: Problem[Task, Result, Answer], threads: int | None = None) -> list[Answer]:
    threads = threads or thread_count()
    if threads == 1:
        return solve(problem, lambda tasks: [problem.run(task) for task in tasks])
    with ThreadPoolExecutor(threads) as pool:
        return solve(problem, lambda tasks: list(pool.map(problem.run, tasks)))
