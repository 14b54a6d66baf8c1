import numpy as np
import pytest

from infocons_dist.flat import synthetic
from infocons_dist.flat.analysis import surfaces
from infocons_dist.flat.analysis.surfaces import ObjectImage
from infocons_dist.flat.model.pose import FlatPose
from infocons_dist.flat.model.template import Template

SIGNS = synthetic.draw_signs(48)


def gaussian(sx, sy):
    y, x = np.indices((65, 65)) - 32
    return ObjectImage.of(Template(np.exp(-(x**2) / (2 * sx**2) - y**2 / (2 * sy**2))))


def peak_of(surface):
    row, column = np.unravel_index(surface.values.argmax(), surface.values.shape)
    return surface.x[column], surface.y[row]


def test_position_autocorrelation_of_a_gaussian():
    values, x, y = surfaces.position_autocorrelation(gaussian(3, 5))
    np.testing.assert_allclose(values, np.exp(-(x**2) / 36 - y[:, None] ** 2 / 100), atol=1e-3)


def test_contraction_autocorrelation_of_a_gaussian():
    values, x, y = surfaces.contraction_autocorrelation(gaussian(5, 5))
    np.testing.assert_allclose(values, np.sqrt(np.outer(2 * y / (1 + y**2), 2 * x / (1 + x**2))), atol=3e-3)


def test_rotation_autocorrelation_of_a_gaussian():
    values, angles, _ = surfaces.rotation_autocorrelation(gaussian(4, 8))
    expected = (1 + (np.sin(np.radians(angles)) * (4 / 8 - 8 / 4) / 2) ** 2) ** -0.5
    np.testing.assert_allclose(values[0], expected, atol=3e-3)


def test_weighted_filter_is_the_correlation_coefficient():
    rng = np.random.default_rng(0)
    scene, pattern, inside = 1e4 + rng.random((20, 24, 1)), rng.random((7, 9, 1)), rng.random((7, 9)) > 0.3
    scene[:, 14:] = 1e4
    values = surfaces.weighted_filter(scene, ObjectImage(pattern * inside[..., None], inside * 1.0, False))
    for top, left in np.ndindex(14, 10):
        window = scene[top : top + 7, left : left + 9, 0]
        assert values[top + 3, left + 4] == pytest.approx(np.corrcoef(window[inside], pattern[inside, 0])[0, 1])
    assert not values[:, 18:].any()


@pytest.mark.parametrize("grey", [False, True])
def test_a_bright_patch_misleads_the_matched_filter_but_not_the_weighted(grey):
    pose = FlatPose(50.5, 70.5, 90, 1, 1, 0)
    background = synthetic.clutter((140, 200), np.random.default_rng(0))
    scene = 0.5 * synthetic.render(background, SIGNS, [synthetic.Placement("limit-2", pose)])
    scene[30:110, 120:190] = 255
    scene = scene @ [0.299, 0.587, 0.114] if grey else scene
    matched, weighted, own = surfaces.ambiguity(Template(SIGNS["limit-2"]), scene, pose)
    assert peak_of(weighted) == pose[:2] and weighted.values.max() > 0.97
    assert peak_of(matched)[0] > 120
    assert peak_of(own) == (0, 0)
    near_peak = weighted.values[weighted.y == pose.y, np.flatnonzero(abs(weighted.x - pose.x) <= 1)]
    np.testing.assert_allclose(near_peak, own.values[own.y == 0, np.flatnonzero(abs(own.x) <= 1)], atol=0.08)
