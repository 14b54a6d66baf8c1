"""The search of one scene for flat objects, as stages of tasks."""

import threading
from typing import Any

from numpy.typing import NDArray

from infocons_dist.files.pixels import has_colour, split_alpha
from infocons_dist.flat.detect.coarse_to_fine import search_cell
from infocons_dist.flat.detect.correlate_upright import Correlating, correlate_upright
from infocons_dist.flat.detect.decide import Decision
from infocons_dist.flat.detect.frame import Frame, octaves_from
from infocons_dist.flat.detect.matches import matches_of
from infocons_dist.flat.detect.places import Places, refine_places
from infocons_dist.flat.detect.stages import Scanning, Stages
from infocons_dist.flat.detect.uncover import Uncovering, uncover
from infocons_dist.flat.detect.verify import Verified, verify
from infocons_dist.flat.index.limits import check_scene
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.search.match import Match, Query
from infocons_dist.search.problem import RunStage


class FlatProblem:
    def __init__(self, prepared: PreparedTemplates, scene: NDArray[Any], query: Query) -> None:
        self.prepared, self._query = prepared, query
        height, width = split_alpha(scene)[0].shape[:2]
        check_scene(width, height, prepared.templates, prepared.space)
        self._frame = Frame(width, height, query.region, prepared.reach)
        self._pixels = scene[self._frame.pixels]
        self.trials = prepared.trials_in(self._frame.region_area)
        self._channels = 3 if prepared.are_neutral.any() and has_colour(self._pixels) else prepared.channels
        self._lock = threading.Lock()
        self._octaves: Octaves | None = None

    def search(self, run_stage: RunStage) -> list[Match]:
        return matches_of(self.prepared, self.detect(run_stage), self._frame.origin)

    def detect(self, run_stage: RunStage) -> Decision:
        """The verdicts on all that was verified."""
        return Stages(self.prepared, self._frame, self._query, run_stage).run()

    def run(self, task: Correlating | Scanning | Places | Uncovering | Candidates) -> Candidates | Verified:
        if isinstance(task, Correlating):
            return correlate_upright(self.prepared, self._scene(), *task)
        if isinstance(task, Scanning):
            return search_cell(self.prepared, self._scene(), task.cell, task.gate)
        if isinstance(task, Places):
            return refine_places(self.prepared, self._scene(), task)
        if isinstance(task, Uncovering):
            return uncover(self.prepared, self._pixels, self._channels, task)
        return verify(self.prepared, self._scene(), self._channels, task)

    def _scene(self) -> Octaves:
        with self._lock:
            if self._octaves is None:
                self._octaves = octaves_from(self._pixels, self._channels)
            return self._octaves
