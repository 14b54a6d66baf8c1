"""What a search is, and the loop that carries one out."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")
Answer = TypeVar("Answer")
Answer_co = TypeVar("Answer_co", covariant=True)


class Problem(Protocol[Task, Result, Answer_co]):
    """The search for the maxima of a likelihood, in rounds of independent tasks.

    The first round's tasks are the cells. They partition the starting hypotheses into parts of similar cost, and each
    climbs to its own local maxima. Later rounds polish the survivors or draw further cells.

    `done` holds the results of each finished round, in the order of its tasks. Tasks and results are small and can be
    pickled. A problem is cheap to construct, and every process constructs its own: what tasks share about a scene is
    prepared when `run` first needs it.
    """

    def next_round(self, done: Sequence[Sequence[Result]]) -> Sequence[Task]:
        """The next tasks, or none when the search is over. They follow from the problem and `done` alone."""

    def run(self, task: Task) -> Result:
        """Carry out one task. Pure, and safe to call from several threads."""

    def decide(self, done: Sequence[Sequence[Result]]) -> Sequence[Answer_co]:
        """The distinct maxima that pass the threshold, best first."""


# Runs the problem's tasks somewhere and returns their results in the same order.
MapTasks = Callable[[Sequence[Any]], Sequence[Any]]


def solve(problem: Problem[Task, Result, Answer], map_tasks: MapTasks) -> list[Answer]:
    done: list[Sequence[Result]] = []
    while tasks := problem.next_round(done):
        done.append(map_tasks(tasks))
    return list(problem.decide(done))
