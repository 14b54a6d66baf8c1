import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.flat.family import FlatFamily
from infocons_dist.report.overlay import Mark

QUARTER_TURN = np.array([[0.0, 2, 60], [-2, 0, 120]])  # the template's top edge lands on x = 59


@pytest.fixture(scope="module")
def finder():
    return ic.Finder([ic.Template(np.random.default_rng(0).random((20, 30)), label="é")])


def test_outline_tick_and_caption_are_where_the_match_is(finder):
    scene = np.full((160, 200, 3), 90, np.uint8)
    drawn = ic.draw_matches(finder, scene, [Mark("é", QUARTER_TURN, 7.0)])
    green = drawn[..., 1] > drawn[..., 0].astype(int) + 80
    assert green[65:118, [59, 99]].all() and green[[61, 121], 62:97].all()
    assert green[91, 54:58].all() and not green[91, 102:].any()
    assert green[38:58].any()
    assert (drawn[66:117, 64:95] == 90).all() and (scene == 90).all()


@pytest.mark.parametrize("dtype", [np.uint16, np.float32])
def test_deep_scenes_are_stretched(finder, dtype):
    scene = np.array([[1000, 1100, 1255]], dtype)
    assert ic.draw_matches(finder, scene, []).tolist() == [[[0] * 3, [100] * 3, [255] * 3]]


def test_missing_pixels_are_black(finder):
    assert ic.draw_matches(finder, np.array([[np.nan, 1, 2]]), [])[0, :, 0].tolist() == [0, 0, 255]


def test_the_family_draws_the_homography_in_place_of_the_matrix(finder, monkeypatch):
    asked, homography = [], np.vstack([QUARTER_TURN, [1e-3, 0, 1]])
    monkeypatch.setattr(FlatFamily, "overlay_lines", lambda self, model, matrix: asked.append(matrix.tolist()) or [])
    ic.draw_matches(finder, np.zeros((9, 9)), [Mark("é", QUARTER_TURN, 7.0, homography.ravel().tolist())])
    assert asked == [homography.tolist()]
