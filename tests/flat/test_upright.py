"""The search by plain correlation, and what the upright pose and the scene's own copies decide."""

import cv2
import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.index.upright import ENDS
from infocons_dist.flat.kernels.sampled_correlation import sampled_correlation
from infocons_dist.search.match import Query
from tests.flat import manmade
from tests.flat.manmade import label, paste
from tests.flat.scenery import texture

RIGID = ic.AffineSpace(scale=(1, 1), stretch=1)


def uprights_of(template, space):
    return ic.Finder([ic.Template(template)], space).problem(np.zeros((200, 200)), Query()).prepared.uprights


@pytest.mark.parametrize("negatives", [False, True])
def test_the_kernel_gives_the_weighted_correlation_of_its_taps(negatives):
    scene = np.pad(texture(50, 60), ((0, 0), (0, 2 * MAX_LANES))).astype(np.float32)
    upright = uprights_of(scene[9:29, 7:33] * (-1 if negatives else 1), RIGID)[0]
    taps, out = upright.taps[ENDS[-2] :], np.zeros((30, MAX_LANES), np.float32)
    sampled_correlation(scene, upright.taps, ENDS, np.full(3, -1.0), negatives, out)
    for row, column in np.random.default_rng(0).integers(0, 30, (20, 2)):
        spread = np.cov(scene[row + taps["row"], column + taps["column"]], taps["value"], aweights=taps["weight"])
        assert out[row, column] == pytest.approx(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1]), abs=1e-4)
    out[:] = 0
    assert sampled_correlation(scene, upright.taps, ENDS, upright.floors(0.97), negatives, out) == 1
    assert out[9, 7] == pytest.approx(-1 if negatives else 1, abs=1e-4)


@pytest.mark.parametrize(
    "space, angles",
    [
        (RIGID, [-180, -90, 0, 90]),
        (ic.AffineSpace(rotation=(170, 280)), [180, 270]),
        (ic.AffineSpace(rotation=(30, 30), scale=(1.25, 1.25)), [30]),
        (ic.AffineSpace(rotation=(10, 80)), []),
        (ic.AffineSpace(scale=(1.2, 2)), []),
    ],
)
def test_upright_poses_lie_in_the_space(space, angles):
    assert sorted(np.degrees(each.pose[2]) for each in uprights_of(texture(20, 31), space)) == pytest.approx(angles)


@pytest.mark.parametrize("turns", range(4))
def test_hairlines_are_placed_exactly_at_each_right_angle(turns):
    symbol, scene = np.full((41, 30), 255, np.uint8), np.full((120, 1100), 255, np.uint8)
    symbol[5, 3:25] = symbol[5:36, 9] = symbol[20, 9:18] = 0
    wanted = [paste(scene, np.rot90(symbol, turns), left, 33) for left in (40, 535)]  # the second is on a tile's seam
    matches = ic.Finder([ic.Template(symbol)], RIGID).find(scene)
    assert np.array(sorted(match.pose[:2] for match in matches)) == pytest.approx(np.array(wanted), abs=0.01)
    assert [round(match.pose.rotation) % 360 for match in matches] == [90 * turns] * 2


def test_a_corner_of_a_window_with_little_in_it_is_found():
    scene = np.tile(np.linspace(225, 250, 160)[:, None], 260).astype(np.uint8)
    scene[62], scene[63] = 160, 255
    paste(scene, label("Edit   Help", 70, 16, ground=232), 60, 36)
    (match,) = ic.Finder([ic.Template(scene[42:119, 87:189])], RIGID).find(scene)
    assert match.pose[:3] == pytest.approx((137.5, 80, 0), abs=0.01)


def test_of_two_classes_that_are_each_other_turned_the_upright_one_is_named():
    up = cv2.fillPoly(np.full((26, 26), 240, np.uint8), [np.array([(13, 4), (22, 21), (4, 21)])], 40, cv2.LINE_AA)
    pictures, scene = {"up": up, "down": up[::-1, ::-1]}, np.full((60, 300), 240, np.uint8)
    truth = [(name, paste(scene, pictures[name], 10 + 36 * k, 17)[0]) for k, name in enumerate(["up", "down"] * 4)]
    finder = ic.Finder([ic.Template(picture, label=name) for name, picture in pictures.items()], RIGID)
    matches = finder.find(manmade.noisy(scene, 3, np.random.default_rng(0)))
    assert sorted((match.label, round(2 * match.pose.x) / 2) for match in matches) == sorted(truth)


def test_round_letters_are_not_taken_for_the_rings_beside_them():
    ring, scene = cv2.circle(np.full((80, 80), 235, np.uint8), (40, 40), 29, 90, 7), np.full((170, 230), 235, np.uint8)
    ring, truth = cv2.resize(ring, (20, 20), interpolation=cv2.INTER_AREA), []
    for k, words in enumerate(["Download Options", "Good Books", "Colour Zoom", "Proxy Root Mode", "Odd Logo"]):
        paste(scene, label(words, 180, 26, 19), 40, 8 + 31 * k)
        truth.append(paste(scene, ring, 12, 11 + 31 * k))
    assert sorted(np.round(match.pose[:2], 1).tolist() for match in ic.Finder([ic.Template(ring)]).find(scene)) == [
        list(each) for each in truth
    ]


def test_a_mask_takes_part_in_the_symmetry():
    face = cv2.circle(np.full((38, 38), 240, np.uint8), (76, 76), 16, 20, -1, cv2.LINE_AA, shift=2)
    mask = np.pad(np.ones((36, 36)), 1)
    mask[[1, 1, -2, -2], [1, -2, 1, -2]] = 0
    scene = np.full((100, 100), 70, np.uint8)
    paste(scene, face, 31, 31)
    scene = cv2.warpAffine(scene, cv2.getRotationMatrix2D((49.5, 49.5), 35, 1), (100, 100), borderValue=70)
    (match,) = ic.Finder([ic.Template(face, mask)], RIGID).find(scene)
    assert (*match.pose[:2], match.score) == pytest.approx((49.5, 49.5, 1), abs=0.3)
