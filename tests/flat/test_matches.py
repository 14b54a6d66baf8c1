"""What a match says beyond its affine pose, and the options that narrow a search."""

import math

import cv2
import numpy as np
import pytest
from PIL import Image

import infocons_dist as ic
from infocons_dist.flat.detect.cells import cells_of, tiles_of
from infocons_dist.flat.detect.sections import Sections
from infocons_dist.flat.model.polar_pose import mapped
from infocons_dist.search.match import Query
from tests.flat.manmade import noisy, paste
from tests.flat.scenery import texture

LID = texture(110, 140, seed=3)
CORNERS = np.array([(0, 0), (139, 0), (139, 109), (0, 109)], np.float32)
FINDER = ic.Finder([ic.Template(LID)], ic.AffineSpace(scale=(0.7, 1.5), stretch=1.6))


def seen_under(homography, seed=0):
    scene = texture(300, 400, seed=seed + 20)
    cv2.warpPerspective(LID, homography, (400, 300), scene, cv2.INTER_CUBIC, cv2.BORDER_TRANSPARENT)
    return noisy(scene, 3, np.random.default_rng(seed))


def shifted(x, y):
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


@pytest.mark.parametrize("narrowing", [1.5, 6, 20])
def test_a_tilted_plane_gets_its_homography(narrowing):
    corners = np.float32([(120 + narrowing, 90), (270 - narrowing, 100), (275, 200), (110, 195)])
    (match,) = FINDER.find(seen_under(cv2.getPerspectiveTransform(CORNERS, corners)))
    assert mapped(CORNERS, match.homography) == pytest.approx(corners, abs=0.2)
    assert match.box == pytest.approx([*corners.min(axis=0), *corners.max(axis=0)], abs=1.2)
    near_centre = np.array([(69.5, 54.5), (69.6, 54.5), (69.5, 54.6)])
    assert mapped(near_centre, match.matrix) == pytest.approx(mapped(near_centre, match.homography), abs=1e-4)
    assert mapped(CORNERS, match.homography) == pytest.approx(
        FINDER.outline("object", match.homography)[0][[0, 3, 2, 1]], abs=1.5
    )


@pytest.mark.parametrize("seed", range(4))
def test_an_affine_view_stays_affine(seed):
    (match,) = FINDER.find(seen_under(np.array([[1.1, 0.2, 100.3], [-0.1, 0.9, 90 + seed], [0, 0, 1]]), seed))
    assert match.homography.tolist() == [*match.matrix.tolist(), [0, 0, 1]]
    assert (match.visible, match.misfit) == (1, pytest.approx(1, abs=0.4))


def test_the_final_fit_leaves_a_range_but_not_a_fixed_parameter():
    true = cv2.getRotationMatrix2D((0, 0), 6.5, 1.13) + np.outer((100, 100), (0, 0, 1))
    scene = seen_under(np.vstack([true, [0, 0, 1]]))
    (free,) = ic.Finder([ic.Template(LID)], ic.AffineSpace(rotation=(-5, 5), scale=(0.9, 1.1), stretch=1)).find(scene)
    assert free.pose[2:] == pytest.approx((6.5, 1.13, 1.13, 0), abs=0.02)
    space = ic.AffineSpace(rotation=(5.5, 5.5), scale=(0.9, 1.1), stretch=1)
    (fixed,) = ic.Finder([ic.Template(LID)], space).find(scene)
    assert (fixed.pose.rotation, fixed.pose.skew) == pytest.approx((5.5, 0), abs=1e-6)
    assert fixed.misfit > 2 * free.misfit
    assert fixed.deviations["x"] > 3 * free.deviations["x"]


def test_visible_is_what_is_in_the_frame_and_not_hidden():
    scene = seen_under(shifted(100, 100))
    assert FINDER.find(scene[:, 135:])[0].visible == pytest.approx(0.75, abs=0.03)
    scene[100:155, 100:170] = texture(55, 70, seed=9)
    (match,) = FINDER.find(scene)
    assert (match.visible, *match.pose[:2]) == pytest.approx((0.75, 169.5, 154.5), abs=0.08)
    assert match.misfit > 3


@pytest.mark.parametrize(
    "dtype, top, value", [("f4", 1, -9999), ("f4", 1, 3e38), ("f8", 1e-3, -1e300), ("u2", 1023, 65535)]
)
@pytest.mark.parametrize("where", [np.s_[5, 5], np.s_[:40], np.s_[:, 260:]], ids=["pixel", "strip", "third"])
def test_a_marker_value_elsewhere_changes_nothing(dtype, top, value, where):
    scene = (seen_under(shifted(100.3, 100.6)) * (top / 255)).astype(dtype)
    (before,) = FINDER.find(scene)
    scene[where] = value
    (after,) = FINDER.find(scene)
    assert (*after.pose, after.score) == pytest.approx((*before.pose, before.score), abs=0.005)


@pytest.mark.parametrize("side, offset", [(14, 0), (31, 0.3), (90, -2.2)])
def test_a_round_mark_has_no_rotation(side, offset):
    centre, fine = round(8 * (side / 2 + offset)), np.full((8 * side, 8 * side), 220, np.uint8)
    cv2.circle(cv2.circle(fine, (centre, centre), 3 * side, 40, -1), (centre, centre), side, 220, -1)
    mark, scene = cv2.resize(fine, (side, side), interpolation=cv2.INTER_AREA), np.full((150, 150), 220, np.uint8)
    paste(scene, mark, 30, 40)
    rng = np.random.default_rng(0)
    (match,) = ic.Finder([ic.Template(noisy(mark, 2, rng))]).find(noisy(scene, 2, rng))
    assert "rotation" in match.undetermined


@pytest.mark.parametrize("turns", range(4))
def test_a_small_dot_decides_a_large_square_s_turn(turns):
    chip, scene = np.full((260, 260), 190, np.uint8), np.full((340, 340), 190, np.uint8)
    chip[30:230, 30:230] = 40
    cv2.circle(chip, (60, 60), 3, 100, -1)
    paste(scene, np.rot90(chip, turns), 33, 47)
    (match,) = ic.Finder([ic.Template(chip)]).find(noisy(scene, 2, np.random.default_rng(0)))
    assert (math.remainder(match.pose.rotation - 90 * turns, 360), match.symmetry_order) == (
        pytest.approx(0, abs=0.1),
        1,
    )


@pytest.fixture(scope="module")
def three():
    scene = texture(700, 900, seed=5)
    for (left, top), deviation in zip([(20, 30), (401, 333), (700, 560)], (1, 12, 25), strict=True):
        paste(scene, noisy(LID, deviation, np.random.default_rng(0)), left, top)
    return scene, FINDER.find(scene)


def test_a_least_score_comes_before_the_count(three):
    scene, matches = three
    assert len(matches) == 3
    floor = (matches[1].score + matches[2].score) / 2
    assert [match.pose for match in FINDER.find(scene, min_score=floor)] == [match.pose for match in matches[:2]]
    assert FINDER.find(scene, max_matches=1, false_alarms=math.inf, min_score=1.0) == []


def test_a_region_keeps_the_matches_centred_in_it_and_saves_work(three):
    scene, matches = three
    mask = np.zeros(scene.shape, bool)
    mask[380:395, 465:480] = mask[100:110, 800:810] = True
    for region in ((465, 380, 480, 395), mask):
        (match,) = FINDER.find(scene, max_matches=1, region=region)
        assert (*match.pose, *match.box) == pytest.approx((*matches[1].pose, *matches[1].box), abs=0.02)
    assert FINDER.find(scene, region=(472, 380, 480, 395)) == FINDER.find(scene, region=0 * mask) == []

    def positions(region):
        prepared = FINDER.problem(scene, query := Query.of(region=region)).prepared
        section = Sections(*scene.shape[::-1], query.region, prepared.reach)[0]
        windows = [each.window for cell in cells_of(prepared.scans[0], 0, section) for each in cell]
        tiles = tiles_of(len(prepared.uprights), section)
        return sum(each.width * each.height for each in windows) + sum(np.prod(t.box[2:] - t.box[:2]) for t in tiles)

    assert positions((465, 380, 480, 395)) < positions(None) / 50
    assert (
        FINDER.problem(scene, Query.of(region=(0, 0, 449.5, 699.5))).trials == FINDER.problem(scene, Query()).trials / 2
    )


def test_a_template_is_cut_from_a_reference_image(tmp_path):
    Image.fromarray(LID).save(tmp_path / "lid.png")
    for box in ((10, 20, 50, 70), (9.5, 19.5, 49.5, 69.5)):
        assert ic.Template.load(tmp_path / "lid.png", box=box).pixels[..., 0].tolist() == LID[20:70, 10:50].tolist()
    for box, cause in [
        ((10, 20, 5, 70), "empty"),
        ((100, 0, 150, 40), "140x110"),
        ((0, 0, 9), "four"),
        ((0, 0, 3, 3), "small"),
    ]:
        with pytest.raises(ic.InputError, match=rf"lid\.png.*{cause}"):
            ic.Template.load(tmp_path / "lid.png", box=box)


@pytest.mark.parametrize("in_colour", [False, True])
def test_the_residual_shows_a_defect_and_nothing_else(in_colour):
    part = np.dstack([LID, texture(110, 140, seed=4), LID[::-1]]) if in_colour else LID
    scratched = part.astype(float)
    scratched[30:36, 90:120] += 60
    matrix = cv2.getRotationMatrix2D((0, 0), 25, 1.2) + np.outer((80.4, 130.7), (0, 0, 1))
    scene = (
        0.6 * cv2.warpAffine(scratched, matrix, (400, 300), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT) + 30
    )
    finder = ic.Finder([ic.Template(part)])
    (match,) = finder.find(scene, region=(175, 145, 190, 160))
    residual = finder.residual(scene, match)
    assert residual.shape == part.shape
    assert residual[32:34, 92:118].mean() == pytest.approx(60, abs=5)
    residual[27:39, 87:123] = 0
    assert np.abs(residual).max() < 8
    assert not finder.residual(scene[:, :150], match)[:, 70:].any()
