"""What the benchmarks of solids share: rendered views of the four blocks, the clock, and what counts as right."""

import argparse
import math
import time
from itertools import count
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from infocons_dist.solid import synthetic

BLOCKS = synthetic.blocks()

cv2.setNumThreads(1)


def options(description, views):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--views", type=int, default=views)
    parser.add_argument("--seed", type=int, default=100)
    parser.add_argument("--backgrounds", type=Path, help="a folder of photographs, in place of drawn clutter")
    return parser.parse_args()


def backgrounds(folder, rng):
    photos = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in sorted(folder.iterdir())] if folder else []
    photos = [cv2.resize(photo, synthetic.SIZE, interpolation=cv2.INTER_AREA) for photo in photos if photo is not None]
    for number in count():
        yield photos[number // len(BLOCKS) % len(photos)] if folder else synthetic.backdrop(rng)


def block_views(arguments):
    """The blocks in turn: each one's pose, and its image."""
    rng = np.random.default_rng(arguments.seed)
    for number, background in zip(range(arguments.views), backgrounds(arguments.backgrounds, rng), strict=False):
        solid = BLOCKS[number % len(BLOCKS)]
        matrix = synthetic.block_pose(solid, rng)
        yield solid, matrix, synthetic.render(solid, matrix, background, rng)


def timed(call, *arguments):
    start = time.process_time()
    return call(*arguments), time.process_time() - start


def best_match(finder, scene):
    """Whatever its significance, or None; and the processor time."""
    matches, seconds = timed(finder.find, scene, 1, math.inf)
    return next(iter(matches), None), seconds


def is_right(solid, truth, found):
    """Within 0.1 rad, and 5 % of the distance."""
    centre = [*solid.centre, 1]
    turn = Rotation.from_matrix(truth[:, :3].T @ found[:, :3]).magnitude()
    return turn < 0.1 and np.linalg.norm((found - truth) @ centre) < 0.05 * np.linalg.norm(truth @ centre)
