"""False alarms where the object is absent: `python tests/benchmarks/flat_calibration.py`."""

import cv2
import numpy as np
from flat_cases import RIGID, SPACE, draw_case, photos

import infocons_dist as ic
from infocons_dist.flat.synthetic import draw_signs

SHIFTS = ic.AffineSpace(rotation=(0, 0), scale=(1, 1), stretch=1)
SIGNS = [ic.Template(pixels, label=label) for label, pixels in draw_signs().items()]
THRESHOLDS = (1, 0.1, 0.01)


def patch(rng):
    case = draw_case(rng)
    return ic.Template(case.template), photos()[(case.photo + rng.integers(1, len(photos()))) % len(photos())]


def small_patch(rng):
    template, scene = patch(rng)
    return ic.Template(cv2.resize(template.pixels, (20, 20), interpolation=cv2.INTER_AREA)), scene


def patch_in_blurred_scene(rng):
    template, scene = patch(rng)
    return template, cv2.GaussianBlur(scene, (0, 0), 2.5)


def sign(rng):
    return SIGNS[rng.integers(len(SIGNS))], photos(cv2.IMREAD_COLOR_RGB)[rng.integers(len(photos()))]


def silhouette(rng):
    mask = cv2.fillPoly(np.zeros((48, 48), np.uint8), list(rng.integers(2, 46, (3, 4, 2))), 255, cv2.LINE_AA)
    return ic.Template(0 * mask, mask), photos()[rng.integers(len(photos()))]


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print(
        "| Template | Space | Scenes |",
        *(f"At {threshold} |" for threshold in THRESHOLDS),
        "\n|---|---|--:|--:|--:|--:|",
    )
    for draw, name, space, count in [
        (patch, "affine", SPACE, 150),
        (patch, "rigid", RIGID, 300),
        (patch, "shifts", SHIFTS, 300),
        (small_patch, "rigid", RIGID, 100),
        (patch_in_blurred_scene, "rigid", RIGID, 200),
        (sign, "affine", SPACE, 40),
        (silhouette, "rigid", RIGID, 200),
    ]:
        cases = (draw(rng) for _ in range(count))
        found = np.array([m.significance for t, s in cases for m in ic.Finder([t], space).find(s, false_alarms=1)])
        rates = (f"{np.sum(found >= -np.log10(threshold)) / count:.3f} |" for threshold in THRESHOLDS)
        print(f"| {draw.__name__.replace('_', ' ')} | {name} | {count} |", *rates, flush=True)
