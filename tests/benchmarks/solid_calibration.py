"""Whether covariances and significances mean what they say. Optional argument: a folder of photographs."""

import math
import sys
from pathlib import Path

import numpy as np
from scipy.stats import chi2
from solid_scenes import BLOCKS, backgrounds

import infocons_dist as ic
from infocons_dist.solid.pose import pose_of
from infocons_dist.solid.synthetic import CAMERA, DISTANCE, cloud, observe, random_pose

SPACE = ic.RigidSpace(CAMERA, (6, 13))


def coverage(points, detected, clutter, rng, trials=400):
    inside = []
    for _ in range(trials):
        solid = cloud(points, rng)
        truth = random_pose(solid, rng, SPACE.distance)
        match = ic.Finder([solid], SPACE).find(observe(solid, truth, rng, CAMERA, detected, clutter), 1, math.inf)[0]
        miss = np.subtract(match.pose, pose_of(truth))
        inside.append(miss @ np.linalg.solve(match.covariance, miss) < chi2.ppf(0.95, 6))
    print(f"{points} points, {detected:.0%} seen, {clutter} of clutter: the 95 % region holds {np.mean(inside):.1%}")


def false_alarms(name, finder, scenes):
    found = [[match.significance for match in finder.find(scene, false_alarms=1)] for scene in scenes]
    counts = [int((np.concatenate(found) >= level).sum()) for level in (0, 1, 2)]
    print(f"{name}, {len(found)} scenes: false matches at 1, 0.1 and 0.01 alarms a scene: {counts}", flush=True)


def main(photos):
    rng = np.random.default_rng(100)
    coverage(20, 0.8, 10, rng)
    coverage(30, 0.6, 27, rng)
    for points, clutter in ((8, 40), (25, 40)):
        scenes = [ic.Features(rng.uniform(100, 300, (clutter, 2))) for _ in range(200)]
        false_alarms(f"{points} points in {clutter} of clutter", ic.Finder([cloud(points, rng)], SPACE), scenes)
    finder = ic.Finder(BLOCKS, ic.RigidSpace(CAMERA, DISTANCE, features="lines"))
    drawn = backgrounds(None, rng)
    false_alarms("the blocks in drawn clutter", finder, [next(drawn) for _ in range(60)])
    if photos:
        shots = backgrounds(photos, rng)
        scenes = [next(shots) for _ in range(len(BLOCKS) * len(list(photos.iterdir())))][:: len(BLOCKS)]
        false_alarms("the blocks in photographs", finder, [*scenes, *(scene[::-1] for scene in scenes)])


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else None)
