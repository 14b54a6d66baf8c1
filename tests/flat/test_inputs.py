"""Templates and scenes as users bring them, under default settings."""

import math

import numpy as np
import pytest
from PIL import Image

import infocons_dist as ic
from infocons_dist.flat.index.limits import check_templates
from infocons_dist.flat.model.pose import matrix_of
from tests.flat.scenery import RIGID, SHIFTS, blobs, disc, error, find, pasted, points, pose, texture

SCENE = texture(150, 200)
CROP = SCENE[40:88, 70:126]
CROP_POSE = pose(97.5, 63.5)
OBJECT = texture(48, 48, seed=1)


@pytest.mark.parametrize("space", [ic.AffineSpace(), RIGID, SHIFTS])
def test_an_exact_crop(space):
    (match,) = find(CROP, SCENE, space)
    assert match.score == pytest.approx(1, abs=1e-4) and error(match, CROP_POSE, CROP.shape) < 0.01
    assert 5 < match.significance < math.inf and np.isfinite(match.covariance).all()
    assert match.box == pytest.approx((69.5, 39.5, 125.5, 87.5), abs=0.02)
    assert (match.undetermined, match.symmetry_order, match.runner_up) == ((), 1, None)


def test_a_constant_half_holds_no_match():
    scene = SCENE.copy()
    scene[:, 100:] = 77
    matches = find(SCENE[20:60, 20:60], scene, ic.AffineSpace(), disc(40, 19), false_alarms=math.inf)
    assert matches[0].pose[:2] == pytest.approx((39.5, 39.5), abs=0.02)
    assert all(-1 <= match.score <= 1 and match.box[0] < 100 for match in matches)


@pytest.mark.parametrize("scene", [np.zeros((90, 90), np.uint8), np.full((90, 90, 3), 0.3), np.full((90, 90), np.nan)])
def test_an_empty_scene_holds_no_match(scene):
    assert find(CROP, scene, false_alarms=math.inf) == []


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        (np.full((20, 20), 9), "constant"),
        (np.dstack([CROP] * 3 + [0 * CROP]), "hides every pixel"),
        (SCENE[:3, :3], "too small at 3x3"),
        (np.zeros((20, 20, 7)), "shape"),
        (CROP.astype(complex), "real numbers"),
    ],
)
def test_a_useless_template_is_refused(pixels, cause):
    with pytest.raises(ic.InputError, match=f"'logo'.*{cause}"):
        ic.Template(pixels, label="logo")


@pytest.mark.parametrize("colour", [20, 235])
def test_an_icon_of_one_colour_is_found_by_its_outline(colour):
    alpha = np.zeros((40, 40))
    alpha[4:36, 4:14] = alpha[26:36, 4:30] = alpha[4:10, 14:20] = 1
    where = pose(80.3, 70.6, 25, 1.3)
    scene = pasted(texture(150, 200, blur=4) // 2 + 64, np.full((40, 40), colour), where, alpha)
    (match,) = find(np.dstack([0 * alpha] * 3 + [255 * alpha]).astype(np.uint8), scene, ic.AffineSpace())
    assert error(match, where, alpha.shape) < 1 and match.score > 0.8


@pytest.mark.parametrize(
    "convert",
    [
        lambda a: 1e7 + a / 1e3,
        lambda a: a.astype(np.uint16) * 16,
        lambda a: np.float32(a / 255),
        lambda a: a * -1e-9 * -1,
    ],
)
def test_the_range_of_the_values_changes_nothing(convert):
    for template, scene in [(convert(CROP), convert(SCENE)), (CROP, convert(SCENE)), (convert(CROP), SCENE)]:
        (match,) = find(template, scene)
        assert error(match, CROP_POSE, CROP.shape) < 0.02 and 0.999 < match.score <= 1


@pytest.mark.parametrize("rows", [0, 3])
@pytest.mark.parametrize("space", [ic.AffineSpace(), SHIFTS])
def test_a_template_as_large_as_the_scene(rows, space):
    (match,) = find(SCENE[rows:], SCENE, space)
    assert match.matrix == pytest.approx(np.array([[1, 0, 0], [0, 1, rows]]), abs=0.02)


def test_a_template_that_cannot_fit_is_named():
    with pytest.raises(ic.InputError, match=r"cannot fit in the 56x48 scene.*swapped"):
        find(SCENE, CROP, ic.AffineSpace())


@pytest.mark.parametrize("centre", [(12, 70), (187, 70), (90, 12), (90, 137)])
def test_an_object_partly_out_of_the_frame(centre):
    where = pose(*centre, 10)
    (match,) = find(OBJECT, pasted(SCENE, OBJECT, where), ic.AffineSpace())
    assert error(match, where, OBJECT.shape) < 0.5


@pytest.mark.parametrize("gap", [np.s_[60:68], np.s_[:, 90:100], np.s_[::7, ::5]])
def test_missing_pixels_across_an_object(gap):
    scene = SCENE.astype(float)
    scene[gap] = np.nan
    (match,) = find(CROP, scene)
    assert error(match, CROP_POSE, CROP.shape) < 0.1 and match.score > 0.98


def test_touching_copies_are_two_matches():
    scene = SCENE.copy()
    scene[30:78, 40:88] = scene[30:78, 88:136] = OBJECT
    assert sorted(round(match.pose.x, 1) for match in find(OBJECT, scene, ic.AffineSpace())) == [63.5, 111.5]


def test_a_crowd_of_copies_is_found_whole():
    tile = texture(20, 24, seed=2, blur=1.2)
    assert len(find(tile, np.tile(tile, (15, 20)))) == 300


@pytest.mark.parametrize("hue", [0, 1, 2])
def test_classes_that_differ_only_in_hue(hue):
    tints = np.array([[1, 0.4, 0.4], [0.4, 0.705, 0.4], [0.4, 0.4, 1]])
    templates = [ic.Template(OBJECT[..., None] * tint, label=str(k)) for k, tint in enumerate(tints)]
    scene = pasted(texture(150, 200, channels=(3,)), OBJECT[..., None] * tints[hue], pose(90, 70, 30))
    (match,) = ic.Finder(templates, RIGID).find(scene)
    assert match.label == str(hue) and match.runner_up not in (None, match.label) and match.margin > 3


def test_a_pattern_of_colour_alone():
    stripes = (OBJECT[..., None] - 128.0) * [1, -0.299 / 0.587, 0] + 128  # of constant luminance
    where = pose(90, 70, 30)
    (match,) = find(stripes, pasted(texture(150, 200, channels=(3,)), stripes, where))
    assert error(match, where, OBJECT.shape) < 0.3
    assert find(stripes, SCENE) == []


def test_grey_and_colour_are_matched_in_grey():
    colour = texture(150, 200, channels=(3,))
    grey = colour @ [0.299, 0.587, 0.114]
    for template, scene in [(grey[40:88, 70:126], colour), (colour[40:88, 70:126], grey)]:
        (match,) = find(template, scene)
        assert error(match, CROP_POSE, CROP.shape) < 0.05 and match.score > 0.99


def test_a_negative_needs_either_polarity():
    assert find(CROP, 255 - SCENE, ic.AffineSpace()) == []
    for scene, score in [(255 - SCENE, -1), (SCENE, 1)]:
        (match,) = find(CROP, scene, ic.AffineSpace(polarity="either"))
        assert match.score == pytest.approx(score, abs=1e-3) and error(match, CROP_POSE, CROP.shape) < 0.02


def plain(pixels, where):
    return pasted(texture(150, 200) // 16 + 32, pixels, where)


@pytest.mark.parametrize("space", [ic.AffineSpace(), RIGID])
def test_a_disc_leaves_its_rotation_open(space):
    pixels = 40 + 180 * disc(48, 16)
    (match,) = find(pixels, plain(pixels, pose(90.4, 70.7, 33)), space)
    assert match.pose[:2] == pytest.approx((90.4, 70.7), abs=0.1)
    assert match.undetermined == ("rotation",) and match.deviations["rotation"] is None
    assert match.covariance[2, 2] > 90**2 and match.deviations["x"] < 0.2


@pytest.mark.parametrize(
    ("rotation", "order", "found"), [((-180, 180), 4, 20), ((0, 180), 2, 110), ((100, 120), 1, 110)]
)
def test_a_square_has_four_poses(rotation, order, found):
    pixels = np.pad(np.full((28, 28), 220), 10, constant_values=40)
    (match,) = find(pixels, plain(pixels, pose(90, 70, 110)), ic.AffineSpace(rotation))
    assert (match.symmetry_order, match.undetermined) == (order, ())
    assert match.pose.rotation == pytest.approx(found, abs=0.5)


def test_a_small_notch_breaks_a_symmetry():
    pixels = 40 + 180 * disc(80, 32)
    pixels[37:43, 64:] = 40
    (match,) = find(pixels, plain(pixels, pose(90, 70, -140)))
    assert (match.symmetry_order, match.undetermined) == (1, ())
    assert match.pose.rotation == pytest.approx(-140, abs=1)


def test_a_straight_edge_leaves_its_place_along_itself_open():
    scene = 128 + 80 * np.tanh((points(150, 200)[..., 0] - 100) / 2)
    match = find(scene[:40, 80:120], scene, SHIFTS, false_alarms=math.inf)[0]
    assert match.undetermined == ("y",) and match.pose.x == pytest.approx(99.5, abs=0.02)


def test_rot90_is_plus_ninety_degrees():
    shape = np.full((40, 40), 30, np.uint8)
    shape[6:34, 6:14] = shape[26:34, 6:26] = 220
    (match,) = find(shape, np.pad(np.rot90(shape), 40, constant_values=30), ic.AffineSpace())
    assert match.pose == pytest.approx((59.5, 59.5, 90, 1, 1, 0), abs=0.05)


@pytest.mark.parametrize("side", [40, 41])
def test_sub_pixel_shifts_have_no_bias(side):
    brightness = blobs(side)
    finder = ic.Finder([ic.Template(brightness(points(side, side)))])
    for shift in np.arange(10) / 10:
        where = pose(50 + shift, 48 - shift)
        found = finder.find(brightness(points(100, 100, matrix_of(where, (side, side)))), max_matches=1)[0].pose
        assert found[:2] == pytest.approx(where[:2], abs=0.01) and found[3:5] == pytest.approx((1, 1), abs=1e-3)


@pytest.mark.parametrize("rotation", [173, 186])
def test_a_range_across_the_seam(rotation):
    where = pose(90, 70, rotation)
    (match,) = find(OBJECT, pasted(SCENE, OBJECT, where), ic.AffineSpace(rotation=(170, 190)))
    assert error(match, where, OBJECT.shape) < 0.3


@pytest.mark.parametrize(
    "bounds",
    [
        {"scale": (2, 1)},
        {"scale": (-1, 1)},
        {"stretch": 0.5},
        {"stretch": 9},
        {"rotation": (0, math.nan)},
        {"width": 5},
    ],
)
def test_impossible_bounds_are_named(bounds):
    with pytest.raises(ic.InputError, match=next(iter(bounds))):
        ic.AffineSpace(**bounds)


def test_what_is_past_a_limit_is_named():
    template = ic.Template(CROP)
    with pytest.raises(ic.InputError, match="pixels across at its largest"):
        ic.Finder([template], ic.AffineSpace(scale=(0.01, 0.05)))
    large = [ic.Template(np.tile(CROP, (20, 18)))] * 104
    with pytest.raises(ic.InputError, match="101 million values"):
        check_templates(large, ic.AffineSpace())
    with pytest.raises(ic.InputError, match="150 megapixels of the scene at once"):
        ic.Finder([template], ic.AffineSpace(scale=(50, 60))).find(np.broadcast_to(np.uint8(0), (20_000, 20_000)))


def test_a_vast_range_of_scales_is_cut_to_what_can_be_seen():
    (match,) = find(CROP, SCENE, ic.AffineSpace(rotation=(0, 0), scale=(1e-6, 1e6)))
    assert error(match, CROP_POSE, CROP.shape) < 0.02


@pytest.mark.parametrize("shape", [(6, 6), (8, 8), (6, 90), (90, 6)])
def test_tiny_and_thin_templates(shape):
    scene = texture(120, 120, blur=0.8)
    match = find(scene[20 : 20 + shape[0], 20 : 20 + shape[1]], scene, SHIFTS, false_alarms=math.inf)[0]
    assert match.matrix[:, 2] == pytest.approx([20, 20], abs=0.05)


def test_a_strip_wider_than_32767_pixels():
    strip = texture(60, 40_000)
    (match,) = find(strip[5:53, 39_000:39_048], strip)
    assert match.pose[:3] == pytest.approx((39_023.5, 28.5, 0), abs=0.02)


def test_views_and_pillow_images_are_taken_as_they_are():
    frozen = SCENE.copy()
    frozen.flags.writeable = False
    spread = np.repeat(SCENE, 2, axis=1)
    for scene in (frozen, spread[:, ::2], np.asfortranarray(SCENE), Image.fromarray(SCENE)):
        (match,) = find(Image.fromarray(CROP), scene)
        assert error(match, CROP_POSE, CROP.shape) < 0.01 and np.array_equal(scene, SCENE)
