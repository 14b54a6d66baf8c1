"""Time and memory of `infocons find` on tiled TIFFs of growing size, and whether it finds each sign once.

A mosaic repeats one cluttered scene with four signs, whose sides are no multiple of a tile's or a section's.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from scipy.spatial import KDTree

from infocons_dist.flat import synthetic

SIDE, TILE = 1225, 512


def write_mosaic(path, scene, repeats):
    corners = range(0, side := repeats * SIDE, TILE)
    padded = np.pad(scene, [(0, TILE), (0, TILE), (0, 0)], "wrap")
    tiles = (padded[top % SIDE :, left % SIDE :][:TILE, :TILE] for top in corners for left in corners)
    tifffile.imwrite(path, tiles, shape=(side, side, 3), dtype="u1", tile=(TILE, TILE), compression="jpeg")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, nargs="+", default=[5, 10, 20], help="of the scene, across and down")
    parser.add_argument("options", nargs="*", help="for infocons find, after --")
    arguments = parser.parse_args()
    label, sign = next(iter(synthetic.draw_signs().items()))
    scene, placements = synthetic.make_scene({label: sign}, 0, (SIDE, SIDE), count=4)
    print("| Megapixels | Signs | Found | Other matches | Seconds | Peak MB |\n|---|---|---|---|---|---|")
    for repeats in arguments.repeats:
        with tempfile.TemporaryDirectory() as name:
            Image.fromarray(sign).save(model := Path(name, "sign.png"))
            write_mosaic(mosaic := Path(name, "mosaic.tif"), scene, repeats)
            command = ["find", mosaic, "--model", model, "--json", "--draw", Path(name, "drawn"), *arguments.options]
            began = time.perf_counter()
            with subprocess.Popen([sys.executable, "-m", "infocons_dist", *command], stdout=subprocess.PIPE) as process:
                found = [(row["x"], row["y"]) for row in map(json.loads, process.stdout)]
                peak = os.wait4(process.pid, 0)[2].ru_maxrss / 1024
            seconds = time.perf_counter() - began
        shifts = SIDE * np.indices((repeats, repeats)).reshape(2, -1, 1).T
        truth = (shifts.reshape(-1, 1, 2) + [pose[:2] for _, pose in placements]).reshape(-1, 2)
        right = np.count_nonzero(KDTree(found).query(truth)[0] < 1)
        cells = [(repeats * SIDE) ** 2 / 1e6, len(truth), right, len(found) - right, seconds, peak]
        print("| " + " | ".join(f"{cell:,.0f}" for cell in cells) + " |", flush=True)


if __name__ == "__main__":
    main()
