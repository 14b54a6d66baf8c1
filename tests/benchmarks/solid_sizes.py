"""Time and memory as models and scenes grow, and what learning recovers."""

import resource

import numpy as np
from scipy.spatial.distance import cdist
from solid_scenes import BLOCKS, best_match, is_right, timed

import infocons_dist as ic
from infocons_dist.solid import synthetic
from infocons_dist.solid.synthetic import CAMERA, cloud, observe, random_pose

NEAR = (6, 13)
SHARP = ic.Pinhole([[6000, 0, 2000], [0, 6000, 1500], [0, 0, 1]])


def report(name, cases, camera=CAMERA, **options):
    rows = []
    for solid, truth, scene in cases:
        match, seconds = best_match(ic.Finder([solid], ic.RigidSpace(camera, NEAR, **options)), scene)
        rows.append((match is not None and is_right(solid, truth, match.matrix), seconds))
    right, seconds = np.sum(rows, axis=0)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"{name}: {right:.0f} of {len(rows)} in {seconds / len(rows):.3f} s, peak {peak:.0f} MB", flush=True)


def clouds(count, points, detected, clutter, rng, camera=CAMERA):
    for _ in range(count):
        truth = random_pose(solid := cloud(points, rng), rng, NEAR)
        yield solid, truth, observe(solid, truth, rng, camera, detected, clutter)


def thicket(rng):
    """1,000 short edges, of which 800 are seen among 4,200 others like them."""
    starts = cloud(1000, rng).points
    solid = ic.Solid(edges=np.stack([starts, rng.normal(starts, 0.1)], axis=1))
    truth, others = random_pose(solid, rng, NEAR, 0.02), rng.uniform([500, 0], [3500, 3000], (4200, 2))
    clutter = np.stack([others, rng.normal(others, 60)], axis=1)
    return solid, truth, ic.Features(None, np.vstack([observe(solid, truth, rng, SHARP, clutter=0).segments, clutter]))


def learning(rng):
    for points in (20, 50):
        solid = cloud(points, rng)
        poses = [random_pose(solid, rng, NEAR) for _ in range(100)]
        views = [(observe(solid, pose, rng, CAMERA, 0.7, round(0.7 * points)), pose) for pose in poses]
        learned, seconds = timed(ic.Solid.learn, views, CAMERA)
        found = (cdist(solid.points, learned.points).min(axis=1) < 0.05).sum()
        print(f"learning {points} points: {len(learned.points)} learned, {found} recovered, {seconds:.1f} s")
    for solid in BLOCKS:
        poses = [random_pose(solid, rng) for _ in range(100)]
        views = [(synthetic.render(solid, pose, synthetic.backdrop(rng), rng), pose) for pose in poses]
        learned, seconds = timed(ic.Solid.learn, views, CAMERA)
        gaps = [
            np.linalg.norm(learned.edges[:, None] - e, axis=3).max(axis=2) for e in (solid.edges, solid.edges[:, ::-1])
        ]
        found = (np.minimum(*gaps).min(axis=0) < 2).sum()
        print(f"learning {solid!r}: {learned!r}, {found} edges within 2 mm, {seconds:.1f} s", flush=True)


def main():
    rng = np.random.default_rng(100)
    report("warm-up", clouds(1, 20, 0.8, 10, rng))
    for points, detected, clutter in ((20, 0.8, 10), (50, 0.6, 45), (30, 0.6, 72), (100, 0.6, 90)):
        report(f"{points} points, {detected:.0%} seen, {clutter} others", clouds(40, points, detected, clutter, rng))
    report("200 points, 80% seen, 100 others", clouds(5, 200, 0.8, 100, rng, SHARP), SHARP)
    report("1,000 edges, 5,000 segments", [thicket(rng) for _ in range(3)], SHARP)
    report("1,000 points, 5,000 points", clouds(1, 1000, 0.8, 4200, rng, SHARP), SHARP, effort=0.1)
    learning(rng)


if __name__ == "__main__":
    main()
