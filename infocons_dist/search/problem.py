"""What a search is: named stages of independent tasks, which any number of threads or workers may share."""

from collections.abc import Callable, Hashable, Sequence
from itertools import groupby
from typing import Any, Protocol

# Takes a stage's name and its tasks. Returns `problem.run(task)` for each, in their order, wherever they were run.
RunStage = Callable[[str, Sequence[Any]], Sequence[Any]]


class Problem[Answer](Protocol):
    """The search for the maxima of a likelihood.

    The first stage's tasks are the cells. They partition the starting hypotheses into parts of similar cost, and each
    is searched for its own local maxima. Later stages refine the survivors or search further cells.

    Tasks and results are small and can be pickled. A problem is cheap to construct, and every process constructs its
    own: what tasks share about a scene is prepared when `run` first needs it. Tasks that share only a part of that
    name it in an attribute `locality`, and stand together in their stage. Few workers then get any one locality.
    """

    def search(self, run_stage: RunStage) -> Sequence[Answer]:
        """The distinct maxima that pass the threshold, best first.

        It runs on the driver. The tasks of a stage follow from the problem and the earlier results alone.
        """

    def run(self, task: Any) -> Any:
        """The result of one task. Pure, and safe to call from several threads."""


def localities_of(tasks: Sequence[Any]) -> list[tuple[Hashable, int]]:
    """The locality and the length of each run of tasks that have the same. It is None for those that name none."""
    return [(key, len(list(run))) for key, run in groupby(getattr(task, "locality", None) for task in tasks)]
