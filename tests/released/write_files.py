"""Writes the files of one release: `python write_files.py FOLDER`, with that release of infocons-dist installed.

The files in 0.1.0/ are what that version wrote. Never write them again with a later one.
"""

import json
import math
import os
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import infocons_dist as ic
from infocons_dist.flat import synthetic as flat
from infocons_dist.solid import synthetic as solid

SIGNS = dict(list(flat.draw_signs(40).items())[:2])
SHAPE = (150, 200)


def write_flat():
    finder = ic.Finder([ic.Template(sign, label=label) for label, sign in SIGNS.items()], flat.SPACE, {min(SIGNS): 2})
    finder.save("flat.finder")
    for seed in range(3):
        Image.fromarray(flat.make_scene(SIGNS, seed, SHAPE, count=1)[0]).save(f"scenes/{seed}.jpg", quality=90)
    with ic.Cluster(workers=0) as cluster:
        cluster.sweep(finder, ["scenes/0.jpg", "scenes/1.jpg", "scenes/missing.jpg"], "run", max_matches=3)
    record = json.loads(Path("run/run.json").read_text()) | {"began_in": "/data"}  # not this machine's path
    Path("run/run.json").write_text(json.dumps(record, indent=2) + "\n")
    drawn = (flat.make_scene(SIGNS, seed, SHAPE, count=1) for seed in range(10, 50))
    learned = finder.learn(
        [(pixels, [(label, flat.box_of(SIGNS[label], pose)) for label, pose in placed]) for pixels, placed in drawn]
    )
    assert learned.learned, "too few scenes to learn the clutter"
    learned.save("learned.finder")


def write_solid():
    random, distance = np.random.default_rng(0), (6.0, 12.0)
    cloud = solid.cloud(16, random)
    ic.Finder([cloud], ic.RigidSpace(solid.CAMERA, distance)).save("solid.finder")
    seen = solid.observe(cloud, solid.random_pose(cloud, random, distance), random, detected=1.0, clutter=5)
    np.savetxt("scenes/cloud.txt", seen.points, "%.3f")


def write_expected():
    """Records what this release reads from each saved finder, and the best match that it finds with it."""
    expected = {}
    for name, scene in (("flat", "scenes/2.jpg"), ("learned", "scenes/2.jpg"), ("solid", "scenes/cloud.txt")):
        finder = ic.Finder.load(f"{name}.finder")
        best = finder.find(scene, 1, math.inf)[0]
        assert best.significance > 2
        expected[name] = {"description": finder.description, "scene": scene, "label": best.label, "box": best.box}
    Path("expected.json").write_text(json.dumps(expected, indent=2) + "\n")


if __name__ == "__main__":
    Path(sys.argv[1], "scenes").mkdir(parents=True)
    os.chdir(sys.argv[1])
    write_flat()
    write_solid()
    write_expected()
