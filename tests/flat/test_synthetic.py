import itertools
import math

import cv2
import numpy as np
import pytest

from infocons_dist.errors import InputError
from infocons_dist.flat.model.pose import FlatPose, matrix_of
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.flat.synthetic import Placement, add_noise, draw_signs, make_scene, place, render

SIGNS = draw_signs()


def rendered(label, **pose):
    upright = FlatPose(47.5, 47.5, 0, 1, 1, 0)
    return render(np.zeros((96, 96, 3)), SIGNS, [Placement(label, upright._replace(**pose))])


def test_a_seed_gives_one_scene():
    first, again, other = (make_scene(SIGNS, seed, (240, 320), 2) for seed in (1, 1, 2))
    assert np.array_equal(first[0], again[0]) and first[1] == again[1]
    assert not np.array_equal(first[0], other[0])


def test_no_sign_looks_like_another_or_like_itself_turned():
    turned = [(label, angle, rendered(label, rotation=angle)) for label in SIGNS for angle in range(0, 360, 30)]
    for label, _, upright in turned[::12]:
        others = [picture for other, angle, picture in turned if (other, angle) != (label, 0)]
        assert min((np.abs(picture - upright).max(axis=2) > 100).sum() for picture in others) > 40, label


@pytest.mark.parametrize("scale", [0.15, 0.6, 1.05])
def test_rendering_keeps_area_and_centroid(scale):
    """Point sampling would lose both, the more the smaller the sign."""
    sign = SIGNS["voltage"]
    own = cv2.moments(sign[..., 0] * (sign[..., 3] / 255))
    for shift in np.arange(0, 1, 0.25):
        pose = FlatPose(47 + shift, 48 - shift, 33, scale, scale * 0.9, 8)
        matrix, seen = matrix_of(pose, sign.shape), cv2.moments(rendered("voltage", **pose._asdict())[..., 0])
        assert seen["m00"] == pytest.approx(own["m00"] * np.linalg.det(matrix[:, :2]), rel=0.003)
        centroid = matrix @ [own["m10"], own["m01"], own["m00"]] / own["m00"]
        np.testing.assert_allclose(np.array([seen["m10"], seen["m01"]]) / seen["m00"], centroid, atol=0.02)


def test_rotation_is_counter_clockwise():
    np.testing.assert_allclose(rendered("flag", rotation=90), np.rot90(rendered("flag")), atol=0.1)


def test_signs_may_leave_the_frame():
    np.testing.assert_allclose(rendered("flag", x=-0.5)[:, :48], rendered("flag")[:, 48:], atol=0.1)
    assert not rendered("flag", x=-100).any()


def test_placements_lie_in_the_space_and_apart():
    space = AffineSpace(rotation=(10, 40), scale=(0.5, 0.7), stretch=1.2)
    placements = place(SIGNS, 16, (600, 800), space, np.random.default_rng(0))
    assert {label for label, _ in placements[:8]} == set(SIGNS)
    for _, pose in placements:
        left, (long, short), right = np.linalg.svd(matrix_of(pose, (64, 64))[:, :2])
        cos, sin = (left @ right)[0]
        assert 10 <= math.degrees(math.atan2(sin, cos)) <= 40
        assert 0.5 <= math.sqrt(long * short) <= 0.7 and long / short <= 1.2
    assert min(math.dist(a.pose[:2], b.pose[:2]) for a, b in itertools.combinations(placements, 2)) > 45


def test_a_full_scene_is_refused():
    with pytest.raises(InputError, match="no room"):
        make_scene(SIGNS, 0, (130, 130), count=6)


def test_noise_has_the_given_deviation():
    assert add_noise(np.full((200, 200), 9), 3, np.random.default_rng(0)).std() == pytest.approx(3, rel=0.02)
