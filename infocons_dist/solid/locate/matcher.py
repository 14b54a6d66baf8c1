"""One mesh against one picture: poses refined and scored, each at the resolution that suits it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Floats, Indices
from infocons_dist.compiled.jit import frozen
from infocons_dist.solid.appearance.prepared import Appearance, as_views
from infocons_dist.solid.appearance.render import Rendering
from infocons_dist.solid.appearance.view_table import Counts, occluders, view_table
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.kernels.align_contours import ROWS, align_contours
from infocons_dist.solid.kernels.compare import LIGHT, LIGHT_TERMS, SAMPLE_ROWS, Scratch
from infocons_dist.solid.kernels.verify import IF_HIDDEN, IF_SHOWN, SHOWN, TERMS, Account, Verifier, verify
from infocons_dist.solid.kernels.view_points import Level, Views
from infocons_dist.solid.locate.weights import Weights, kind_of
from infocons_dist.solid.photo.picture import Picture
from infocons_dist.solid.pose import rotations_facing

EXACT = Counts(256, 256, 1024)
EXACT_SCALE = 64.0  # pixels to a radius, if the picture has as many
DISTANCE_SLACK = 1.05
_OCCLUDERS = occluders()


class Comparison(NamedTuple):
    """How a view at one pose compares with the picture. Points are the interior ones, then those on contours."""

    score: float
    terms: Doubles  # the mean of each, then the size
    gains: Floats  # what each point adds to the score
    shown: Flags  # the points that are in the picture, and not hidden


class Matcher:
    """Poses are those of the mesh's `Surface`, in the picture's frame."""

    def __init__(self, appearance: Appearance, picture: Picture, weights: Weights, near: float, far: float) -> None:
        self.appearance, self.picture, self.near, self.far = appearance, picture, near, far
        self.kind = kind_of(appearance.histogram is not None, picture.has_colour)
        self._weights = weights[self.kind]
        slack = min(far / near, DISTANCE_SLACK)
        self.bounds = near / slack, far * slack  # of a refined pose's distance

    def level(self, index: int) -> Level:
        return self.picture.level(index, self.appearance.histogram)

    def aligned(self, poses: Doubles, scale: float, passes: int, reach: int = 3, views: Views | None = None) -> Doubles:
        """The poses after some passes of the contour refiner, with about `scale` pixels to a radius."""
        views, aligned = frozen(views or self.appearance.views), np.empty_like(poses)
        rows, system = np.empty((ROWS, views.contours.shape[2]), np.float32), np.empty((6, 7))
        for level, members in self._by_level(poses, scale):
            own = poses[members]
            align_contours(views, level, own, passes, reach, *self.bounds, rows, system)
            aligned[members] = own
        return aligned

    def scores(self, poses: Doubles, views: Views | None = None) -> Doubles:
        """The log odds of each pose, by the nearest stored view, or the nearest of `views`."""
        return self._verified(views or self.appearance.views, self._weights.stored, poses, 1)[0][:, -1]

    def terms(self, poses: Doubles) -> Doubles:
        """For each pose, the mean of each term, the size and the score, by the nearest stored view."""
        return self._verified(self.appearance.views, self._weights.stored, poses, 1)[0]

    def exact_view(self, pose: Doubles, scale: float = EXACT_SCALE, counts: Counts = EXACT) -> Views:
        """The mesh drawn as this pose shows it, at the resolution of the level that has about `scale`."""
        shrinking = 2 ** (int(self.picture.level_for(pose[2, 3], scale)) / 2)
        scale = float(np.clip(self.picture.focal / max(pose[2, 3], 0.5) / shrinking, 6, 1.5 * scale))
        rotation = rotations_facing((pose[:, 3] @ pose[:, :3])[None])[0]
        rendering = Rendering(self.appearance.surface, rotation, float(norms(pose[:, 3])), scale)
        return as_views(view_table(rendering, counts), counts.silhouette, scale)

    def exact_terms(self, view: Views, poses: Doubles) -> Doubles:
        """As `terms`, by an `exact_view` of a pose near these."""
        return self._verified(view, self._weights.exact, poses, 2)[0]

    def compared(self, view: Views, pose: Doubles) -> Comparison:
        results, account = self._verified(view, self._weights.exact, pose[None], 2)
        shown = account.points[SHOWN] > 0
        gains = np.where(shown, account.points[IF_SHOWN], account.points[IF_HIDDEN])
        return Comparison(float(results[0, -1]), results[0, :-1], gains, shown)

    def _verified(self, views: Views, weights: Doubles, poses: Doubles, rounds: int) -> tuple[Doubles, Account]:
        points, (parts, hiding) = views.interiors.shape[2] + views.contours.shape[2], _OCCLUDERS.shape
        samples, terms, gains = (np.empty((rows, points), np.float32) for rows in (SAMPLE_ROWS, len(TERMS), 3))
        scratch = Scratch(samples, terms, np.empty(LIGHT + LIGHT_TERMS), np.empty((LIGHT_TERMS, LIGHT_TERMS + 1)))
        account = Account(gains, np.empty(parts), np.empty((1, hiding), np.float32), np.empty(len(TERMS)))
        results, colour = np.empty((len(poses), len(TERMS) + 2)), float(self.kind == "colour")
        for level, members in self._by_level(poses, views.scale):
            verifier = frozen(Verifier(weights, _OCCLUDERS, colour, rounds, self.picture.focal / level.fx))
            own = results[members]
            verify(frozen(views), level, verifier, poses[members], own, scratch, account)
            results[members] = own
        return results, account

    def _by_level(self, poses: Doubles, scale: float) -> Iterator[tuple[Level, Indices]]:
        indices = self.picture.level_for(poses[:, 2, 3], scale)
        for index in np.flatnonzero(np.bincount(indices)).tolist():
            yield self.level(index), np.flatnonzero(indices == index)
