"""The steps of the search of one scene, each of which is a pure function that any worker can run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Flags, Indices, composed
from infocons_dist.memo import Memo
from infocons_dist.search.region import Region
from infocons_dist.solid.appearance.prepared import Appearance
from infocons_dist.solid.appearance.render import MIN_DISTANCE
from infocons_dist.solid.appearance.view_table import unpacked_points
from infocons_dist.solid.geometry.camera import Rig
from infocons_dist.solid.geometry.directions import spiral
from infocons_dist.solid.geometry.vectors import norms, unit
from infocons_dist.solid.kernels.view_points import ROOT_AREA
from infocons_dist.solid.locate import candidates as local
from infocons_dist.solid.locate.candidates import Candidates
from infocons_dist.solid.locate.competition import Finalist, Sighting
from infocons_dist.solid.locate.matcher import EXACT_SCALE, Matcher
from infocons_dist.solid.locate.polish import Estimate, polished
from infocons_dist.solid.locate.scan import SCALE_STEP, Places, Scanner, Tile
from infocons_dist.solid.locate.weights import Fitted, Weights
from infocons_dist.solid.model.space import RigidSpace
from infocons_dist.solid.photo.frames import Frame, frames_of
from infocons_dist.solid.pose import inverted, moved, step_between

REGION_SLACK = 0.5  # radii by which a pose that is not final may lie outside the region
TRANSFER_STRETCHES = np.exp(np.linspace(-0.08, 0.08, 17))  # one view leaves the distance about so uncertain
TRANSFER_FALSE_ALARMS = 0.1  # how often clutter may pass for the object, where another view expects it
MAX_TRANSFER_TURN, MAX_TRANSFER_SHIFT = 0.25, 0.25  # radians and radii by which two views of one object may disagree
# Pixels. Up to this size, a smaller object has more places but less evidence, and clutter scores about the same.
MIN_PLACE = 200
_MAX_SCANNERS = 8  # that a process keeps, each with its fields at all scales


class Target(NamedTuple):
    """One mesh in one frame."""

    model: int
    frame: int


class Images(NamedTuple):
    """A scene's images, as `levels_of` gives them, and the distance that stands in for an orthographic camera's."""

    levels: Sequence[NDArray[np.uint8]]
    orthographic_distance: float


class SceneSearch:
    def __init__(
        self, meshes: Sequence[Appearance], space: RigidSpace, images: Images, region: Region | None, weights: Weights
    ) -> None:
        self.meshes, self.space, self.region, self.weights = meshes, space, region, weights
        self._images, self._memo, self._scanners = images, Memo(), Memo(_MAX_SCANNERS)

    @property
    def frames(self) -> list[Frame]:
        cameras, (images, distance) = enumerate(self.space.cameras), self._images
        return self._memo.get("frames", lambda: [f for k, c in cameras for f in frames_of(images[k], c, k, distance)])

    def from_first(self, target: Target) -> Doubles:
        """The motion from the first camera's frame to the target's, in the mesh's radii."""
        frame, rig = self.frames[target.frame], self.space.camera
        motion = rig.from_first[frame.camera] if isinstance(rig, Rig) else np.eye(3, 4)
        return np.asarray(frame.from_camera @ motion / [1, 1, 1, self.meshes[target.model].surface.radius])

    def in_first(self, target: Target, poses: Doubles) -> Doubles:
        return composed(inverted(self.from_first(target)), poses)

    def matcher(self, target: Target) -> Matcher:
        mesh, baseline = self.meshes[target.model], float(norms(self.from_first(target)[:, 3]))
        near = max(mesh.near - baseline, baseline - mesh.far, mesh.near / 2, MIN_DISTANCE)
        return Matcher(mesh, self.frames[target.frame].picture, self.weights, near, mesh.far + baseline)

    def fitted(self, target: Target) -> Fitted:
        return self.weights[self.matcher(target).kind]

    def scanner(self, target: Target) -> Scanner:
        return self._scanners.get(target, lambda: Scanner(self.matcher(target)))

    def may_hold(self, target: Target, centres: Doubles) -> Flags:
        """Which of these centres (..., 3) in the target's frame are its own, at a fit distance and in the region."""
        mesh, frame = self.meshes[target.model], self.frames[target.frame]
        in_first = moved(centres, inverted(self.from_first(target)))
        distances = norms(in_first)
        fits = (distances > mesh.near / SCALE_STEP) & (distances < mesh.far * SCALE_STEP)
        fits &= self._frame_facing(frame.camera, centres @ frame.from_camera) == target.frame
        if self.region:
            gaps = self._memo.get("region", self._distances_to_region)
            pixels = np.nan_to_num(self.space.cameras[0].project(mesh.surface.radius * in_first))
            columns, rows = np.moveaxis(np.rint(pixels).clip(0, np.array(gaps.shape[::-1]) - 1).astype(int), -1, 0)
            reach = REGION_SLACK + norms(mesh.solid.centre - mesh.surface.centre) / mesh.surface.radius
            fits &= gaps[rows, columns] <= reach * self.frames[0].picture.focal / distances
        return np.asarray(fits)

    def scan(self, target: Target, tile: Tile, most: int) -> Places:
        scanner = self.scanner(target)
        grid = scanner.positions_in(tile)
        return scanner.places(grid, self.may_hold(target, scanner.centres(grid)), most)

    def align(self, target: Target, positions: Indices, counts: Indices) -> Candidates:
        return local.refined(self.matcher(target), self.scanner(target).hypotheses(positions, counts))

    def restart(self, target: Target, poses: Doubles, restarts: int, turned: int, seed: int) -> Candidates:
        return local.restarted(self.matcher(target), poses, restarts, turned, seed)

    def climb(self, target: Target, poses: Doubles, angles: Sequence[float], seed: int) -> Candidates:
        return local.climbed(self.matcher(target), poses, angles, seed)

    def verify(self, target: Target, pose: Doubles) -> Finalist:
        """The pose judged on a rendering of its own, in its frame and in the other cameras that agree."""
        score, own = self._sighting(target, pose)
        sightings, pose = [own], self.in_first(target, own.pose)
        for camera in set(range(self.space.view_count)) - {own.camera}:
            if other := self._transferred(target, own.pose, camera):
                score += other[0]
                sightings.append(other[1])
        return Finalist(target.model, pose, score, tuple(sightings))

    def polish(self, target: Target, pose: Doubles, is_whole: bool) -> Estimate:
        return polished(self.matcher(target), pose, is_whole)

    def _sighting(self, target: Target, pose: Doubles) -> tuple[float, Sighting]:
        matcher, frame = self.matcher(target), self.frames[target.frame]
        view, trials = matcher.exact_view(pose), [pose[None]]
        for reach in (2, 1):
            trials.append(matcher.aligned(trials[-1], EXACT_SCALE, 2, reach, view))
        pose = trials[matcher.exact_terms(view, np.concatenate(trials))[:, -1].argmax()][0]
        score, _, gains, shown = matcher.compared(view, pose)
        points = np.vstack([unpacked_points(view.interiors[0]), unpacked_points(view.contours[0])])
        rays, count = unit(moved(points, pose)) @ frame.from_camera, view.interiors.shape[2]
        spacing = float(view.summaries[0, ROOT_AREA] / np.sqrt(count) / norms(pose[:, 3]))
        return score, Sighting(target.frame, frame.camera, pose, rays, gains, shown[:count], spacing)

    def _transferred(self, target: Target, pose: Doubles, camera: int) -> tuple[float, Sighting] | None:
        """What another camera adds to the score, and its sighting; None if it does not show the object there."""
        starts = self.in_first(target, np.array([pose * [1, 1, 1, stretch] for stretch in TRANSFER_STRETCHES]))
        first = next(k for k, frame in enumerate(self.frames) if frame.camera == camera)
        centre = moved(starts[len(starts) // 2, :, 3], self.from_first(Target(target.model, first)))
        there = Target(target.model, int(self._frame_facing(camera, centre @ self.frames[first].from_camera)))
        starts, matcher = composed(self.from_first(there), starts), self.matcher(there)
        if starts[:, 2, 3].min() < MIN_DISTANCE:
            return None
        score, sighting = self._sighting(there, local.refined(matcher, starts).best(1).poses[0])
        steps = np.array([step_between(start, sighting.pose) for start in starts])
        axes = self.meshes[target.model].free_axes @ sighting.pose[:, :3].T
        turn = norms(steps[0, 3:] - axes.T @ axes @ steps[0, 3:])
        gain = score - self.fitted(there).score_for(TRANSFER_FALSE_ALARMS, 1)
        shift = norms(np.cross(steps[:, :3], unit(sighting.pose[:, 3]))).min()
        return (gain, sighting) if turn < MAX_TRANSFER_TURN and shift < MAX_TRANSFER_SHIFT and gain > 0 else None

    def _frame_facing(self, camera: int, directions: Doubles) -> Any:
        """The index of that frame of a camera whose axis is nearest to each direction in the camera's own axes."""
        own = np.array([k for k, frame in enumerate(self.frames) if frame.camera == camera])
        return own[(directions @ np.array([self.frames[k].from_camera[2] for k in own]).T).argmax(axis=-1)]

    def _distances_to_region(self) -> NDArray[np.float32]:
        assert self.region
        height, width = self._images.levels[0].shape[:2]
        left, top, right, bottom = self.region.pixels_within((0, 0, width, height))
        pixels = np.stack(np.meshgrid(np.arange(left, right), np.arange(top, bottom)), axis=-1)
        inside, outside = self.region.contains(pixels.reshape(-1, 2).astype(float)), np.ones((height, width), np.uint8)
        outside[top:bottom, left:right] = ~inside.reshape(pixels.shape[:2]) if inside.any() else 0
        return np.asarray(cv2.distanceTransform(outside, cv2.DIST_L2, 3), np.float32)

    def share_searched(self) -> float:
        """The share of all viewpoints and positions that the space and the region leave."""
        return max(float(self.space.allows(spiral(200), 5.0).mean()) * self._area() / self._area(whole=True), 0.02)

    def _area(self, whole: bool = False) -> int:
        height, width = self._images.levels[0].shape[:2]
        return int(self.region.area_within((0, 0, width, height)) if self.region and not whole else width * height)

    def places_in_view(self, model: int) -> float:
        """How many places of the object's size, but at least MIN_PLACE, fit into the region, summed over scales."""
        sides = np.maximum(2 * self.scanner(Target(model, 0)).scales, MIN_PLACE)
        return max(float(np.maximum(self._area() / sides**2, 1).sum()), 1)

    def places_for(self, model: int) -> float:
        """The places in all views, for all classes."""
        return self.places_in_view(model) * self.space.view_count * len(self.meshes)
