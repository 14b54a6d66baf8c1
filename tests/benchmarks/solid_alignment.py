"""The pose of a known object in one view: the likelihood search against geometric alignment.

Alignment has no stop rule of its own. It is given, afterwards, the score to stop at and the budget that make it fastest
on these very scenes. Its refits are not timed.
"""

import itertools
import time

import cv2
import numpy as np
from scipy.spatial.distance import cdist
from solid_p3p import ORIENTATIONS, align, draw_triples
from solid_scenes import BLOCKS, best_match, block_views, is_right, options, timed

import infocons_dist as ic
from infocons_dist.solid import synthetic
from infocons_dist.solid.geometry.vectors import unit
from infocons_dist.solid.pose import moved
from infocons_dist.solid.scene.extract import segment
from infocons_dist.solid.scoring.prepared_model import model_features_of, uncentred

CAMERA = synthetic.CAMERA
BATCH, LONGEST = 4096, 1.5  # samples; seconds for one scene
CLOUD_DISTANCE = (6.0, 13.0)


class Alignment:
    def __init__(self, solid, distance):
        self.solid, self.model, self.bounds = solid, model_features_of(solid), np.divide(distance, solid.radius)
        self.corners = np.ascontiguousarray(self.model.ends[: len(solid.points), 0])
        triples = np.array(list(itertools.permutations(range(len(self.corners)), 3)))
        a, b, c = self.corners[triples.T]
        self.triples = triples[np.linalg.norm(np.cross(b - a, c - a), axis=1) > 0.15]  # slivers fix no pose

    def trace(self, features, tolerance):
        """Each improvement: its time, its score, and its pose after a refit."""
        start, lines = time.process_time(), len(features.segments) > 0
        rays = unit(np.insert(CAMERA.undistort(features.points), 2, CAMERA.focal, axis=1))
        hits, tables = self._hits(features, tolerance), self._sampling_tables(features)
        used = slice(len(self.corners), None) if lines else slice(None)
        ends, visibility = self.model.ends[used], np.ascontiguousarray(self.model.visibility[:, used])
        score, pose, triples, found = 0.0, np.eye(3, 4), np.empty((BATCH, 6), int), []
        while time.process_time() - start < LONGEST:
            draw_triples(*tables, self.triples, 8, triples)
            verifier = (ends, visibility, 4 if lines else 1, CAMERA.matrix, hits)
            better = align(triples, rays, self.corners, self.bounds, *verifier, score, pose)
            if better > score:
                score = better
                found.append((time.process_time() - start, score, uncentred(pose, self.solid)))
        return [(seconds, score, self._refitted(matrix, features.points)) for seconds, score, matrix in found]

    def _sampling_tables(self, features):
        """Salient points are drawn more often, and a triple fits into the object's image."""
        gaps, weights = cdist(features.points, features.points), features.saliences
        near = (gaps > 0.3 * CAMERA.focal / self.bounds[1]) & (gaps < 1.5 * CAMERA.focal / self.bounds[0])
        shares = (np.arange(1024) + 0.5) / 1024
        sums = np.cumsum(np.vstack([weights * (near.sum(axis=1) > 2), weights * near]), axis=1)
        tables = np.array([np.searchsorted(row, shares * row[-1]) for row in sums])
        return tables[0], tables[1:]

    @staticmethod
    def _hits(features, tolerance):
        hits = np.zeros(synthetic.SIZE[::-1], np.uint16)
        if not len(features.segments):
            for point in features.points:
                cv2.circle(hits, (16 * point).round().astype(int), 16 * tolerance, 1, -1, shift=4)
            return hits
        dx, dy = np.diff(features.segments, axis=1)[:, 0].T
        bins, ends = np.arctan2(dy, dx) / np.pi * ORIENTATIONS, (16 * features.segments).round().astype(np.int32)
        for turn in range(ORIENTATIONS):
            along = np.abs((bins - turn - 0.5 + ORIENTATIONS / 2) % ORIENTATIONS - ORIENTATIONS / 2) < 0.8
            hits |= cv2.polylines(np.zeros_like(hits), list(ends[along]), False, 1 << turn, tolerance, shift=4)
        return hits

    def _refitted(self, matrix, points):
        for _ in range(3):
            gaps = cdist(CAMERA.project(moved(self.solid.points, matrix)), points)
            if (near := gaps.min(axis=1) < 3).sum() < 4:
                break
            pairs = self.solid.points[near], points[gaps.argmin(axis=1)[near]]
            start = cv2.Rodrigues(matrix[:, :3])[0], matrix[:, 3:].copy()
            turn, shift = cv2.solvePnPRefineLM(*pairs, CAMERA.matrix, None, *start)
            matrix = np.column_stack([cv2.Rodrigues(turn)[0], shift])
        return matrix


def outcome(trace, enough, budget):
    """Whether alignment is right, and its time, if it stops at the score `enough` or after `budget` seconds."""
    right = False
    for seconds, score, is_good in trace:
        if seconds > budget:
            break
        right = is_good
        if score >= enough:
            return right, seconds
    return right, budget


def report(name, ours, traces, preparation):
    right, seconds = np.mean(ours, axis=0)
    print(f"{name}: likelihood {right:.1%} in {1000 * seconds:.0f} ms")
    levels = np.percentile([score for trace in traces for _, score, _ in trace], np.linspace(30, 100, 71))
    rules = itertools.product(levels, np.geomspace(0.005, LONGEST, 25))
    results = np.array([np.mean([outcome(trace, *rule) for trace in traces], axis=0) for rule in rules])
    for wanted in sorted({0.8, 0.9, 0.95, min(right, results[:, 0].max())}):
        if len(able := results[results[:, 0] >= wanted - 1e-9]):
            reached, least = able[able[:, 1].argmin()]
            print(f"  alignment {reached:.1%} in {1000 * (least + preparation):.0f} ms", flush=True)


def compare(name, cases, distance, tolerance):
    ours, traces, preparation, prepared = [], [], [], {}
    for solid, truth, scene in cases:
        if solid not in prepared:
            prepared[solid] = (
                ic.Finder([solid], ic.RigidSpace(CAMERA, distance, features="lines" if len(solid.edges) else "auto")),
                Alignment(solid, distance),
            )
        finder, rival = prepared[solid]
        features, segmenting = (scene, 0) if isinstance(scene, ic.Features) else timed(segment, scene)
        if not ours:  # compiles both
            best_match(finder, scene), rival.trace(features, tolerance)
        match, seconds = best_match(finder, scene)
        ours.append((match is not None and is_right(solid, truth, match.matrix), seconds))
        traces.append([(*step, is_right(solid, truth, matrix)) for *step, matrix in rival.trace(features, tolerance)])
        preparation.append(segmenting)
    report(name, ours, traces, np.mean(preparation))


def cloud_views(arguments):
    """30 points, of which 18 are seen among 27 others."""
    rng = np.random.default_rng(arguments.seed)
    for _ in range(arguments.views):
        solid = synthetic.cloud(30, rng)
        truth = synthetic.random_pose(solid, rng, CLOUD_DISTANCE)
        yield solid, truth, synthetic.observe(solid, truth, rng, detected=0.6, clutter=27)


if __name__ == "__main__":
    arguments = options(__doc__, views=98)
    compare(f"{len(BLOCKS)} blocks in images", block_views(arguments), synthetic.DISTANCE, tolerance=3)
    compare("clouds of points", cloud_views(arguments), CLOUD_DISTANCE, tolerance=3)
