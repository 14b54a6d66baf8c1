"""A job to be timed: one search, or a sweep."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from infocons_dist.distributed.cluster import Cluster
from infocons_dist.distributed.runtime.jobs import Finds
from infocons_dist.errors import InputError
from infocons_dist.files.dataset import Outcome, Row, rows_of
from infocons_dist.files.scenes import Source, files_of
from infocons_dist.search.match import Query
from infocons_dist.search.problem import Problem
from infocons_dist.search.threads import solve_here


@dataclass(frozen=True)
class Workload:
    """One scene makes one search, timed without reading its file. A sweep's time holds all reading and writing."""

    finder: Finds
    scenes: Sequence[Source]
    query: Query

    @property
    def is_sweep(self) -> bool:
        return len(self.scenes) > 1

    @cached_property
    def only_scene(self) -> Any:
        return self.finder.read(self.scenes[0])

    def problem(self, scene: Source) -> Problem[Any]:
        return self.finder.problem(self.finder.read(scene) if self.is_sweep else self.only_scene, self.query)

    def warm_up(self) -> None:
        solve_here(self.problem(self.scenes[0]), threads=1)

    def alone(self) -> list[Outcome]:
        return [Outcome(files_of(scene)[0], solve_here(self.problem(scene), threads=1)) for scene in self.scenes]

    def spread(self, cluster: Cluster) -> list[Outcome]:
        most, false_alarms = self.query.max_matches, self.query.false_alarms
        if not self.is_sweep:
            return [
                Outcome(files_of(self.scenes[0])[0], cluster.find(self.finder, self.only_scene, most, false_alarms))
            ]
        outcomes: list[Outcome] = []
        with tempfile.TemporaryDirectory() as out:
            cluster.sweep(self.finder, self.scenes, out, most, false_alarms, on_scene=outcomes.append, progress=False)
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            raise InputError(errors[0])
        return outcomes

    def findings(self, outcomes: Sequence[Outcome]) -> list[Row]:
        """In a form that is equal, bit for bit, for any number of workers."""
        ordered = sorted(outcomes, key=lambda outcome: outcome.scene)
        return [row | {"seconds": None} for one in ordered for row in rows_of(one, self.finder.pose_fields)]
