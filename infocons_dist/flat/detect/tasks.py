"""What a thread or worker does at a time. It reads and prepares only the section of the scene that its task is in."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.files.raster import Raster
from infocons_dist.flat.detect.cells import cells_of, tiles_of
from infocons_dist.flat.detect.coarse_to_fine import search_cell
from infocons_dist.flat.detect.correlate_upright import correlate_upright
from infocons_dist.flat.detect.gate import Gate
from infocons_dist.flat.detect.places import Places, refine_places
from infocons_dist.flat.detect.sections import Sections, octaves_in
from infocons_dist.flat.detect.uncover import Uncovering, uncover
from infocons_dist.flat.detect.verify import Verified, verify
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates, joined, shifted
from infocons_dist.imaging.kernels.sample import Octaves
from infocons_dist.memo import Memo
from infocons_dist.search.threads import thread_count

UPRIGHT = -1  # in place of a scan's depth: the plain correlation
MAX_TASKS = 2048  # for one scan, or one for each section; beyond that, a task takes several cells
KEPT_VALUES = 100_000_000  # pixels times channels. A process keeps all sections prepared if they have no more.


class Proposing(NamedTuple):
    """Every n-th cell of one scan of a section."""

    depth: int
    first: int
    step: int
    gate: Gate


class Task(NamedTuple):
    locality: int  # the section's number
    work: Proposing | Places | Candidates  # the last are to be verified


class SceneWork:
    """Tasks and their results give positions in the whole scene."""

    def __init__(self, prepared: PreparedTemplates, scene: Raster, sections: Sections) -> None:
        self._prepared, self._scene, self.sections = prepared, scene, sections
        self._channels = 3 if prepared.are_neutral.any() and scene.has_colour else prepared.channels
        fits = len(sections) * sections.largest * self._channels <= KEPT_VALUES
        self._octaves, self._cells = Memo(None if fits else thread_count() + 1), Memo(256)

    def proposing(self, depths: Sequence[int], gate: Gate) -> list[Task]:
        """The tasks of these scans, section by section."""
        most, tasks = math.ceil(MAX_TASKS / len(self.sections)), []
        for number in range(len(self.sections)):
            counts = {depth: min(len(self._cells_in(number, depth)), most) for depth in depths}
            own = [Proposing(depth, first, count, gate) for depth, count in counts.items() for first in range(count)]
            # The scans' tasks are mixed, so that any run of them costs about the same.
            tasks += [Task(number, work) for work in sorted(own, key=lambda work: work.first / work.step)]
        return tasks

    def run(self, task: Task | Uncovering) -> Candidates | Verified:
        if isinstance(task, Uncovering):
            return uncover(self._prepared, self._scene, self._channels, task)
        (number, work), section = task, self.sections[task.locality]
        scene = self._octaves.get(number, partial(octaves_in, self._scene, section.pixels, self._channels))
        origin = np.array(section.origin)
        if isinstance(work, Proposing):
            return shifted(self._proposed(scene, number, work), origin)
        if isinstance(work, Places):
            places = work._replace(seeds=shifted(work.seeds, -origin))
            return shifted(refine_places(self._prepared, scene, places), origin)
        verified = verify(self._prepared, scene, self._channels, shifted(work, -origin))
        return verified._replace(candidates=shifted(verified.candidates, origin))

    def _proposed(self, scene: Octaves, number: int, work: Proposing) -> Candidates:
        search: Any = correlate_upright if work.depth == UPRIGHT else search_cell
        cells = self._cells_in(number, work.depth)[work.first :: work.step]
        return joined([search(self._prepared, scene, cell, work.gate) for cell in cells])

    def _cells_in(self, number: int, depth: int) -> Sequence[Any]:
        def listed() -> Sequence[Any]:
            if depth == UPRIGHT:
                return tiles_of(len(self._prepared.uprights), self.sections[number])
            return cells_of(self._prepared.scans[depth], depth, self.sections[number])

        return self._cells.get((number, depth), listed)
