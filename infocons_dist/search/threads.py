"""Solving a problem in this process. Kernels release the GIL, so threads are enough."""

import math
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

from infocons_dist.search.problem import Problem, localities_of


def thread_count() -> int:
    """`OMP_NUM_THREADS`, or else the cores that this process may use, within its container's quota."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    if wanted.isdigit() and int(wanted) > 0:
        return int(wanted)
    return math.ceil(min(os.process_cpu_count() or 1, cpu_quota()))


@cache
def cpu_quota(root: Path = Path("/")) -> float:
    """How many CPUs' time Linux grants: the least over this process's control group and those above it."""
    quotas = []
    for controllers, group in re.findall(r"(?m)^\d+:(.*?):/(.*)$", _text(root / "proc/self/cgroup")):
        if controllers and "cpu" not in controllers.split(","):
            continue
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")  # version 1, or version 2
        for folder in (mount / above for above in (Path(group), *Path(group).parents)):
            words = " ".join(_text(folder / f"cpu.{name}") for name in ("max", "cfs_quota_us", "cfs_period_us")).split()
            if len(words) == 2 and words[0].isdigit():  # no limit is "max" or -1
                quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=math.inf)


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


def solve_here[Answer](problem: Problem[Answer], threads: int | None = None) -> list[Answer]:
    """The problem's answers, found in this process on so many threads; by default on `thread_count()`."""
    threads = threads or thread_count()
    if threads == 1:
        return list(problem.search(lambda _, tasks: [problem.run(task) for task in tasks]))
    with ThreadPoolExecutor(threads) as pool:

        def run_stage(_: str, tasks: Sequence[Any]) -> list[Any]:
            if len(tasks) == 1:
                return [problem.run(tasks[0])]
            order = _interleaved(tasks, threads)
            results = dict(zip(order, pool.map(problem.run, [tasks[index] for index in order]), strict=True))
            return [results[index] for index in range(len(tasks))]

        return list(problem.search(run_stage))


def _interleaved(tasks: Sequence[Any], threads: int) -> list[int]:
    """The tasks' indices, taken in turn from as many localities as there are threads, which each prepare one."""
    turns = [(run // threads, rank) for run, (_, count) in enumerate(localities_of(tasks)) for rank in range(count)]
    return sorted(range(len(tasks)), key=turns.__getitem__)
