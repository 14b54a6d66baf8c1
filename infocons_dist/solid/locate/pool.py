"""What is left to try for one mesh in one frame: the places that the scan found, and the candidates reached so far."""

from collections.abc import Sequence

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.solid.appearance.view_table import unpacked_points
from infocons_dist.solid.geometry.vectors import unit
from infocons_dist.solid.locate.candidates import Candidates, joined, leaders
from infocons_dist.solid.locate.competition import MAX_SHARED, Claim
from infocons_dist.solid.locate.fusion import prior_penalties
from infocons_dist.solid.locate.scan import Places
from infocons_dist.solid.locate.scene_search import SceneSearch, Target

PLACES = 700  # that are open at a time, at an effort of 1
FIRST_COUNT, COUNT_EXPONENT = (
    150,
    0.42,
)  # the hypotheses at the best place, and the power of the rank by which they fall
CLUTTER_RANKS = slice(3, 10)  # of the distinct places; the first few may hold objects
_PROBES = 16  # points by which a candidate is tested against the objects found


class Pool:
    """Whatever lies on an object that has been found leaves the pool, which makes room for further places."""

    def __init__(self, search: SceneSearch, target: Target, cells: Sequence[Places], most: int) -> None:
        self._search, self._target, self._most, self._mesh = search, target, most, search.meshes[target.model]
        order = np.argsort(-np.concatenate([np.empty(0), *(cell.priorities for cell in cells)]), kind="stable")
        self._positions = np.concatenate([np.empty((0, 3), np.int64), *(cell.positions for cell in cells)])[order]
        self._tried, self._candidates = np.zeros(len(order), bool), joined([])
        self._claims: list[Claim] = []
        self._given: set[tuple[int, bytes]] = set()

    def next_places(self) -> tuple[Indices, Indices]:
        """The open places that have not been tried, by scale, and the number of hypotheses for each."""
        ranks = np.flatnonzero(~self._tried[: self._most])
        ranks = ranks[np.argsort(self._positions[ranks, 0], kind="stable")]
        self._tried[ranks] = True
        counts = FIRST_COUNT * (1 + ranks * PLACES / self._most) ** -COUNT_EXPONENT
        return self._positions[ranks], np.ceil(counts).astype(np.int64)

    def add(self, found: Sequence[Candidates]) -> None:
        poses, scores = joined(found)
        scores = scores - prior_penalties(self._search.in_first(self._target, poses), self._mesh, self._search.space)
        kept = np.isfinite(scores) & self._search.may_hold(self._target, poses[..., 3])
        new = Candidates(poses, scores).at(kept)
        self._candidates = joined([self._candidates, new.at(self._are_free(new.poses, self._claims))])

    def new_leaders(self, stage: int, count: int, at_a_place: int, apart: float) -> Doubles:
        """The poses of the `leaders` that this stage has not had in an earlier round."""
        poses = self._candidates.poses[leaders(self._candidates, self._mesh.symmetries, count, at_a_place, apart)]
        keys = [(stage, pose.tobytes()) for pose in poses]
        is_new = np.array([key not in self._given for key in keys], bool)
        self._given.update(keys)
        return np.asarray(poses[is_new])

    def clutter_level(self) -> float | None:
        """How well the scene's clutter passes for this mesh: the mean score at the `CLUTTER_RANKS`, if any."""
        # Asking for more leaders than are used looks further down, past the many candidates at the best place.
        best = leaders(self._candidates, np.eye(3)[None], 2 * CLUTTER_RANKS.stop, 1, 0.15)[CLUTTER_RANKS]
        return float(self._candidates.scores[best].mean()) if len(best) else None

    def remove(self, claims: Sequence[Claim]) -> None:
        """Drops the places and candidates that lie on these objects."""
        self._claims += claims
        self._candidates = self._candidates.at(self._are_free(self._candidates.poses, claims))
        if len(self._positions):
            centres = self._search.scanner(self._target).centres(self._positions)
            free = ~self._held(centres, claims)
            self._positions, self._tried = self._positions[free], self._tried[free]

    def _are_free(self, poses: Doubles, claims: Sequence[Claim]) -> Flags:
        if not claims:
            return np.ones(len(poses), bool)
        views, directions = self._mesh.views, unit(np.einsum("ni,nij->nj", poses[..., 3], poses[..., :3]))
        nearest = views.lookup[*((directions + 1) * len(views.lookup) / 2).astype(int).clip(0, len(views.lookup) - 1).T]
        step = views.interiors.shape[2] // _PROBES
        points = unpacked_points(views.interiors[nearest, :2, step // 2 :: step].swapaxes(0, 1).reshape(2, -1))
        placed = points.reshape(len(poses), _PROBES, 3) @ poses[..., :3].mT + poses[:, None, :, 3]
        return np.asarray(self._held(placed, claims).mean(axis=1) <= MAX_SHARED)

    def _held(self, points: Doubles, claims: Sequence[Claim]) -> Flags:
        frame = self._search.frames[self._target.frame]
        rays = unit(points) @ frame.from_camera
        return np.asarray(np.any([claim.holds(frame.camera, rays) for claim in claims], axis=0))
