"""A job to be timed: one search, or a sweep."""

import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from infocons_dist.distributed.cluster import Cluster
from infocons_dist.distributed.runtime.jobs import FinderLike
from infocons_dist.errors import InputError
from infocons_dist.files.dataset import Outcome, Row, rows_of
from infocons_dist.files.scene_refs import opened, scene_ref
from infocons_dist.search.match import Query
from infocons_dist.search.problem import Problem
from infocons_dist.search.threads import solve_here


@dataclass(frozen=True)
class Workload:
    """One search if there is one scene, and otherwise a sweep. Only a sweep's time includes reading and writing."""

    finder: FinderLike
    scenes: Sequence[Any]  # as `Cluster.sweep` takes them
    query: Query

    @property
    def is_sweep(self) -> bool:
        return len(self.scenes) > 1

    @cached_property
    def only_scene(self) -> Any:
        return self.finder.read(opened(self.scenes[0]))

    def problem(self, scene: Any) -> Problem[Any]:
        return self.finder.problem(self.finder.read(opened(scene)) if self.is_sweep else self.only_scene, self.query)

    def warm_up(self) -> None:
        solve_here(self.problem(self.scenes[0]), threads=1)

    def alone(self) -> list[Outcome]:
        return [Outcome(scene_ref(scene).name, solve_here(self.problem(scene), threads=1)) for scene in self.scenes]

    def spread(self, cluster: Cluster) -> list[Outcome]:
        """The outcomes when the cluster's workers share the job."""
        if not self.is_sweep:
            matches = cluster.run_search(self.finder, self.only_scene, self.query)
            return [Outcome(scene_ref(self.scenes[0]).name, matches)]
        outcomes: list[Outcome] = []
        with tempfile.TemporaryDirectory() as out:
            cluster.run_sweep(self.finder, self.scenes, self.query, out, on_scene=outcomes.append, progress=False)
        if errors := [outcome.error for outcome in outcomes if outcome.error]:
            raise InputError(errors[0])
        return outcomes

    def findings(self, outcomes: Sequence[Outcome]) -> list[Row]:
        """The outcomes as sorted rows without times. On like processors they are equal for any number of workers."""
        ordered = sorted(outcomes, key=lambda outcome: outcome.scene)
        return [row for one in ordered for row in rows_of(Outcome(one.scene, one.matches), self.finder.pose_fields)]
