"""The search of one scene for flat objects, as stages of tasks."""

from typing import Any

from infocons_dist.files.raster import Raster
from infocons_dist.flat.detect.decide import Decision
from infocons_dist.flat.detect.matches import matches_of
from infocons_dist.flat.detect.sections import Sections
from infocons_dist.flat.detect.stages import Stages
from infocons_dist.flat.detect.tasks import SceneWork
from infocons_dist.flat.index.limits import check_scene
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import RunStage


class FlatProblem:
    def __init__(self, prepared: PreparedTemplates, scene: Raster, query: Query) -> None:
        self.prepared, self._query = prepared, query
        height, width = scene.shape
        check_scene(width, height, prepared.templates, prepared.space)
        self._work = SceneWork(prepared, scene, Sections(width, height, query.region, prepared.reach))
        self.trials = prepared.trials_in(self._work.sections.region_area)

    def search(self, run_stage: RunStage) -> list[Match]:
        return matches_of(self.prepared, self.detect(run_stage))

    def detect(self, run_stage: RunStage) -> Decision:
        """The verdicts on all that was verified."""
        return Stages(self.prepared, self._work, self._query, run_stage).run()

    def run(self, task: Any) -> Any:
        return self._work.run(task)
