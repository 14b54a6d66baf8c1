import numpy as np
import pytest
from scipy.spatial.distance import cdist

from infocons_dist.solid import synthetic
from infocons_dist.solid.model.visibility import in_sight
from infocons_dist.solid.pose import moved
from infocons_dist.solid.scene.extract import corners_of, merged_collinear, segment
from tests.solid import naive

POSE = naive.nudged(np.eye(3, 4), np.array([-30, -10, 300, 0.5, 0.6, 0.2]))


@pytest.fixture(scope="module")
def image(cube):
    return synthetic.render(cube, POSE, np.full((480, 640), 10, np.uint8), np.random.default_rng(1), noise=1)


def test_corners_are_found_without_bias(cube, image):
    corners = moved(cube.points, POSE)
    truth, found = synthetic.CAMERA.project(corners[in_sight(corners, cube, POSE)]), segment(image).points
    misses = found[cdist(truth, found).argmin(axis=1)] - truth
    assert np.abs(misses).max() < 0.5
    assert np.abs(misses.mean(axis=0)).max() < 0.08


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image / 255,
        lambda image: 1e6 + image / 1e3,
        lambda image: image.astype(np.uint16) * 16,
        lambda image: np.dstack([image] * 3 + [np.full_like(image, 255)]),
        lambda image: np.asfortranarray(image),
        lambda image: np.dstack([image, np.full_like(image, 255)]),
        lambda image: image[..., None],
    ],
)
def test_the_pixel_type_does_not_matter(image, convert):
    assert segment(convert(image)).points == pytest.approx(segment(image).points, abs=0.05)


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (np.s_[7, 9], 65535),
        (np.s_[:60:9, ::31], 4095),
        (np.s_[5:9, 5:9], 65535),
        (np.s_[:, 600], 65535),
        (np.s_[:40], -9999),
        (np.s_[:40], -3.4e38),
    ],
    ids=["hot pixel", "many", "glint", "column", "no data", "least float"],
)
def test_outliers_take_no_corner_away(image, where, value):
    spoiled = image.astype(np.float32)
    spoiled[where] = value
    assert cdist(segment(image).points, segment(spoiled).points).min(axis=1).max() < 0.5


def test_a_small_object_on_a_plain_background_keeps_its_inner_edges(rng):
    image = rng.normal(20, 1, (600, 800))
    image[100:130, 100:120] += 150
    image[100:130, 120:140] += 200
    image[0, 0] = 4095
    assert np.abs(segment(image).segments[..., 0] - 119.5).max(axis=1).min() < 0.3


def test_what_alpha_hides_gives_no_segment_and_its_outline_does(rng):
    colour, alpha = synthetic.backdrop(rng), np.zeros((480, 640), np.uint8)
    colour[100:200, 300:450], alpha[100:200, 300:450] = 0, 255
    found = segment(np.dstack([colour, alpha]))
    assert len(found.segments) == 4
    assert sorted(found.points.round(1).tolist()) == [[x, y] for x in (299.5, 449.5) for y in (99.5, 199.5)]


@pytest.mark.parametrize("pixels", [np.zeros((50, 60)), np.full((50, 60), np.nan), np.ones((1, 1)), np.eye(2, 500) > 0])
def test_an_image_of_nothing_has_no_features(pixels):
    assert len(segment(pixels, ordered=True)) == 0


def test_contour_order_walks_round_each_shape():
    image = np.zeros((200, 300))
    image[20:80, 30:110] = image[110:180, 190:255] = 1
    found = segment(image, ordered=True)
    for places in (found.points, found.segments.mean(axis=1)):
        assert len(places) == 8
        assert np.count_nonzero(np.diff(places[:, 0] > 150)) == 1
    assert (np.abs(np.diff(found.points[:4], axis=0)).min(axis=1) < 1).all()  # never across a diagonal


def test_fragments_are_merged_only_along_one_line():
    pieces = np.array([[[0, 0], [30, 0]], [[70, 0.5], [38, 0]], [[76, 0], [110, 0]], [[115, 9], [160, 9]]], float)
    assert {tuple(np.sort(ends[:, 0])) for ends in merged_collinear(pieces)} == {(0, 70), (38, 110), (0, 110)}


def test_long_arms_make_the_more_salient_corner():
    arms = np.array([[[1, 0], [12, 0]], [[0, 1], [0, 12]], [[202, 0], [290, 0]], [[200, 3], [200, 80]]], float)
    assert corners_of(arms).points.tolist() == [[200, 0], [0, 0]]
