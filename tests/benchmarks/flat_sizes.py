"""Time and memory against the size of a scene, and time against classes: `python tests/benchmarks/flat_sizes.py`."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import resource

import cv2
import numpy as np
from flat_cases import SPACE, cpu_time, draw_case, photos

import infocons_dist as ic
from infocons_dist.flat.synthetic import draw_signs


def mosaic(across, down):
    """Colour photographs, each flipped at random; only the last tile is the second photograph."""
    rng, tiles = np.random.default_rng(0), photos(cv2.IMREAD_COLOR_RGB)
    chosen = [tiles[rng.integers(2, len(tiles))][:: rng.choice([1, -1])] for _ in range(across * down - 1)] + [tiles[1]]
    return np.vstack([np.hstack(chosen[at : at + across]) for at in range(0, len(chosen), across)])


def scenes():
    finder = ic.Finder([ic.Template(photos()[1][100:180, 260:340])])
    print("| Megapixels | Seconds | Error, px | Peak memory, MB |\n|--:|--:|--:|--:|")
    for across, down in [(1, 1), (3, 2), (6, 11)]:
        scene = mosaic(across, down)
        matches, seconds = cpu_time(finder.find, scene)
        error = np.hypot(*(np.array(matches[0].pose[:2]) - (640 * across - 340.5, 480 * down - 340.5)))
        memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"| {scene.size / 3e6:.1f} | {seconds:.2f} | {error:.3f} | {memory:.0f} |", flush=True)


def classes():
    rng, signs = np.random.default_rng(0), [ic.Template(pixels, label=label) for label, pixels in draw_signs().items()]
    patches = [ic.Template(cv2.resize(draw_case(rng).template, (64, 64)), label=str(k)) for k in range(50)]
    print("\n| Classes | Preparing, s | Search, s |\n|---|--:|--:|")
    for name, templates in [("signs", signs[:1]), ("signs", signs), *(("patches", patches[:n]) for n in (1, 10, 50))]:
        finder, preparing = cpu_time(ic.Finder, templates, SPACE)
        print(
            f"| {len(templates)} {name} | {preparing:.2f} | {cpu_time(finder.find, mosaic(1, 1))[1]:.2f} |", flush=True
        )


if __name__ == "__main__":
    cv2.setNumThreads(1)
    scenes()
    classes()
