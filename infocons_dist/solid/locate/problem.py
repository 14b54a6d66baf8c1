"""The search of one scene's images for meshes, by their appearance.

| Stage   | A task |
|---------|--------|
| cells   | scans a tile of positions, at one scale, for one mesh |
| align   | refines and scores the best templates at some of the places found |
| restart | does the same from around the best candidates, and from their turns about the mesh's axes |
| climb   | searches at random on the score |
| verify  | draws the mesh at one pose, and compares that with every camera's image |
| polish  | fits a reported pose to the edges, to a fraction of a pixel |

The stages from align to verify are a round. The objects that a round finds leave the pools, and rounds go on until one
finds no more. So a pool's size does not limit how many objects are found.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from infocons_dist.arrays import Doubles
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import RunStage
from infocons_dist.solid.locate.competition import Claim, Finalist
from infocons_dist.solid.locate.pool import PLACES, Pool
from infocons_dist.solid.locate.proposals import Proposals, credited, starts_for
from infocons_dist.solid.locate.ranking import OBJECT_FALSE_ALARMS, Ranking
from infocons_dist.solid.locate.scene_search import SceneSearch, Target

PLACES_PER_TASK, POSES_PER_TASK = 100, 32
# Each stage's step and how many of the leading candidates it takes; then the step's own arguments.
LOCAL_STAGES: Sequence[tuple[Any, ...]] = (
    ("restart", 64, 12, 4),
    ("climb", 48, (7, 6, 5)),
    ("restart", 24, 20, 10),
    ("restart", 16, 24, 4),
    ("climb", 16, (5, 4, 3, 2.5, 2, 1.5, 1.2, 1)),
)
VERIFIED = 10
AT_A_PLACE = 0.5  # the share of the leaders that one place may have
RESTART_APART, VERIFY_APART = 0.25, 0.1  # radians between leaders
RESERVE = 4  # times as many places as are open are kept from each cell
STOP_FALSE_ALARMS = 0.5  # a pose that segments proposed spares the scan only if it is likelier an object than chance


class Task(NamedTuple):
    step: str  # a method of SceneSearch
    target: Target
    arguments: tuple[Any, ...]


class AppearanceProblem:
    """`proposals` is a quicker search for some of the meshes. If it is for all and finds enough, there is no scan."""

    def __init__(self, search: SceneSearch, log_priors: Doubles, query: Query, proposals: Proposals | None) -> None:
        self._search, self._log_priors, self._query, self._proposals = search, log_priors, query, proposals
        self.levels: dict[Target, float] = {}  # of clutter, for each target scanned

    def search(self, run_stage: RunStage) -> list[Match]:
        starts = starts_for(self._search, self._proposals, run_stage)
        verified = run_stage("verify", [Task("verify", start.target, (start.pose,)) for start in starts])
        finalists = credited(self._search, starts, verified)
        if not (self._proposals and self._proposals.cover_all and self._has_enough(self._ranking(finalists))):
            finalists += self._from_scan(run_stage, finalists)
        ranking = self._ranking(finalists)
        verdicts = ranking.candidates_for(self._query)
        winners = [finalists[verdict.winner] for verdict in verdicts]
        tasks = [
            Task("polish", Target(one.model, seen.frame), (seen.pose, bool(seen.shown.all())))
            for one in winners
            for seen in one.sightings
        ]
        estimates = iter(run_stage("polish", tasks))
        matches = [
            ranking.match(verdict, [next(estimates) for _ in winner.sightings])
            for verdict, winner in zip(verdicts, winners, strict=True)
        ]
        return [match for match in matches if ranking.is_in_region(match)][: self._query.max_matches]

    def run(self, task: Any) -> Any:
        if isinstance(task, Task):
            return getattr(self._search, task.step)(task.target, *task.arguments)
        assert self._proposals
        return self._proposals.problem.run(task)

    def _from_scan(self, run_stage: RunStage, earlier: Sequence[Finalist]) -> list[Finalist]:
        pools, found, claimed = self._pools(run_stage), list[Finalist](), set[int]()
        while True:
            found += self._round(run_stage, pools)
            # Objects that are still in a pool raise its level, so the lowest is the clutter's.
            for target, pool in pools.items():
                if (level := pool.clutter_level()) is not None:
                    self.levels[target] = min(level, self.levels.get(target, math.inf))
            ranking = self._ranking(finalists := [*earlier, *found])
            new = [k for k in ranking.objects(OBJECT_FALSE_ALARMS) if k not in claimed]
            if not new and self._query.max_matches and not self._has_enough(ranking, math.inf):
                new = [k for k in ranking.objects(self._query.false_alarms, self._query.min_score) if k not in claimed]
            if not new or self._has_enough(ranking, OBJECT_FALSE_ALARMS):
                return found
            claimed.update(new)
            claims = [Claim(finalists[k]) for k in new]
            for pool in pools.values():
                pool.remove(claims)

    def _pools(self, run_stage: RunStage) -> dict[Target, Pool]:
        search = self._search
        targets = [Target(*pair) for pair in itertools.product(range(len(search.meshes)), range(len(search.frames)))]
        most = math.ceil(PLACES * search.space.effort * math.sqrt(search.share_searched()))
        cells = [Task("scan", one, (tile, RESERVE * most)) for one in targets for tile in search.scanner(one).tiles()]
        places = _by_target(run_stage, "cells", cells)
        return {target: Pool(search, target, places.get(target, []), most) for target in targets}

    def _round(self, run_stage: RunStage, pools: dict[Target, Pool]) -> Sequence[Finalist]:
        def extend(step: str, arguments: Callable[[Pool], Iterable[tuple[Any, ...]]]) -> None:
            tasks = [Task(step, target, each) for target, pool in pools.items() for each in arguments(pool)]
            for target, found in _by_target(run_stage, step, tasks).items():
                pools[target].add(found)

        extend("align", lambda pool: zip(*(_split(part, PLACES_PER_TASK) for part in pool.next_places()), strict=True))
        for number, (step, *_) in enumerate(LOCAL_STAGES):
            extend(step, partial(self._arguments, number))
        tasks = [
            Task("verify", target, (pose,))
            for target, pool in pools.items()
            for pose in self._leaders(pool, len(LOCAL_STAGES), VERIFIED, VERIFY_APART)
        ]
        return run_stage("verify", tasks)

    def _arguments(self, number: int, pool: Pool) -> list[tuple[Any, ...]]:
        """Those of the tasks of one of the `LOCAL_STAGES`."""
        _, count, *options = LOCAL_STAGES[number]
        groups = _split(self._leaders(pool, number, count, RESTART_APART), POSES_PER_TASK)
        return [(poses, *options, len(LOCAL_STAGES) * k + number) for k, poses in enumerate(groups)]

    def _leaders(self, pool: Pool, stage: int, count: int, apart: float) -> Doubles:
        count = math.ceil(count * self._search.space.effort**0.5)
        return pool.new_leaders(stage, count, math.ceil(AT_A_PLACE * count), apart)

    def _ranking(self, finalists: Sequence[Finalist]) -> Ranking:
        return Ranking(finalists, self._search, self._log_priors, self.levels)

    def _has_enough(self, ranking: Ranking, false_alarms: float = STOP_FALSE_ALARMS) -> bool:
        most = self._query.max_matches
        return most is not None and ranking.count_wanted(self._query, false_alarms) >= most


def _split(rows: Any, size: int) -> list[Any]:
    return [rows[at : at + size] for at in range(0, len(rows), size)]


def _by_target(run_stage: RunStage, stage: str, tasks: Sequence[Task]) -> dict[Target, list[Any]]:
    results: dict[Target, list[Any]] = {}
    for task, result in zip(tasks, run_stage(stage, tasks), strict=True):
        results.setdefault(task.target, []).append(result)
    return results
