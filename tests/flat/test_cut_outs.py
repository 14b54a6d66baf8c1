"""Templates with a mask: when the outline counts, and when only the inside does."""

import cv2
import numpy as np
import pytest

import infocons_dist as ic
from tests.flat.manmade import label, noisy, paste


def bolt(length):
    picture = np.zeros((24, length, 2), np.uint8)
    picture[1:23, :10], picture[6:18, 10:] = (190, 255), (170, 255)
    picture[6:18, -26::3, 0] = 110
    return picture


@pytest.mark.parametrize("ground", [50, 250])
def test_grey_bolts_are_found_by_their_outlines(ground):
    bolts, scene, truth = {"long": bolt(64), "short": bolt(44)}, np.full((110, 400), float(ground)), []
    for k, name in enumerate(["long", "short"] * 2):
        centre = np.subtract(bolts[name].shape[1::-1], 1) / 2
        matrix = cv2.getRotationMatrix2D(centre, 25 + 80 * k, 1)
        matrix[:, 2] += (50 + 100 * k, 55) - centre
        grey, alpha = cv2.warpAffine(bolts[name].astype(np.float32), matrix, scene.shape[::-1]).transpose(2, 0, 1)
        scene = scene * (1 - alpha / 255) + grey
        truth.append((name, 50 + 100 * k))
    templates = [ic.Template(each[..., 0], each[..., 1], name) for name, each in bolts.items()]
    matches = ic.Finder(templates).find(noisy(cv2.GaussianBlur(scene, (0, 0), 0.8), 3, np.random.default_rng(0)))
    assert sorted((match.label, round(match.pose.x, -1)) for match in matches) == sorted(truth)


def test_a_mask_that_hides_a_field_is_no_outline():
    dialog, mask = label("Saved at 10:42", 150, 60, ink=150), np.ones((60, 150))
    mask[12:48, 85:140] = 0
    scene = np.full((120, 240), 235, np.uint8)
    wanted = paste(scene, dialog, 40, 30)
    (match,) = ic.Finder([ic.Template(dialog, mask)]).find(scene)
    assert match.pose[:2] == pytest.approx(wanted, abs=0.05)
