"""Several searches of one scene, for different classes, as one."""

from collections.abc import Sequence
from typing import Any

from infocons_dist.search.match import Match
from infocons_dist.search.problem import Problem, RunStage


class UnionProblem:
    """The matches of all `problems`, the most significant first, and at most `most` of them."""

    def __init__(self, problems: Sequence[Problem[Match]], most: int | None) -> None:
        self._problems, self._most = problems, most

    def search(self, run_stage: RunStage) -> list[Match]:
        def stages_of(index: int) -> RunStage:
            return lambda name, tasks: run_stage(name, [(index, task) for task in tasks])

        matches = [match for k, problem in enumerate(self._problems) for match in problem.search(stages_of(k))]
        return sorted(matches, key=lambda match: -match.significance)[: self._most]

    def run(self, task: tuple[int, Any]) -> Any:
        return self._problems[task[0]].run(task[1])
