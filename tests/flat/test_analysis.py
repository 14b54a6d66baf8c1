import json
import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import least_squares

from infocons_dist.errors import InputError
from infocons_dist.flat.analysis.report import analyze, rank
from infocons_dist.flat.model.pose import FlatPose, matrix_of
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.synthetic import draw_signs

SIDE = 97
CENTRED = FlatPose(48, 48, 0, 1, 1, 0)
UNEVEN = [(100, -9, -4, 3.0), (60, 7, -8, 2.5), (80, 3, 9, 4.0), (40, 11, 4, 2.5)]  # height, x, y, deviation


def blobs(parts, pose=CENTRED):
    """Drawn from the formula under `pose`, so that no interpolation enters."""
    inverse = cv2.invertAffineTransform(matrix_of(pose, (SIDE, SIDE)))
    x, y = np.tensordot(inverse, [*np.indices((SIDE, SIDE))[::-1], np.ones((SIDE, SIDE))], 1) - 48
    return sum(height * np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * s**2)) for height, a, b, s in parts)


def analysis_of(pixels, noise=2.0, **template):
    return analyze(Template(pixels, **template), noise)


def texture(side, seed=0):
    return 128 + 200 * cv2.GaussianBlur(np.random.default_rng(seed).standard_normal((side, side)), (0, 0), 1.5)


def disc():
    return np.clip(20 - np.hypot(*(np.indices((48, 48)) - 23.5)), 0, 1) * 200


def test_gaussian_blob_against_its_closed_forms():
    height, s, noise = 100, 5, 2
    analysis = analysis_of(blobs([(height, 0, 0, s)]), noise)
    position = analysis.position
    assert position.energy == pytest.approx(math.pi * height**2 * s**2)
    np.testing.assert_allclose(position.fisher, np.eye(2) * math.pi * height**2 / (2 * noise**2), rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(position.bandwidth, np.eye(2) / (2 * s**2), rtol=1e-3, atol=1e-9)
    assert position.bounds["x"] == pytest.approx(noise / height * math.sqrt(2 / math.pi), rel=1e-3)
    assert position.coherence_scales["y"] == pytest.approx(math.sqrt(2) * s, rel=1e-3)
    assert position.coherence_volume == pytest.approx(2 * s**2, rel=1e-3)
    assert position.complexity == pytest.approx(SIDE**2 / (2 * s**2), rel=1e-3)
    np.testing.assert_allclose(analysis.contraction.bandwidth, np.array([[3, 1], [1, 3]]) / 4, rtol=1e-3)
    assert analysis.contraction.complexity == pytest.approx(math.sqrt(0.5), rel=1e-3)


def test_gaussian_blobs_edges_hold_what_the_formula_says():
    """With u = r^2 / s^2, the squared gradient is u exp(-u), and the information within u is 1 - (1 + u) exp(-u)."""
    u = np.linspace(0, 20, 200_001)
    on_edge = u[u * np.exp(-u) >= 0.25**2 / math.e][[0, -1]]
    outside = (1 + on_edge) * np.exp(-on_edge)
    assert analysis_of(blobs([(100, 0, 0, 10)])).edges.information == pytest.approx(outside[0] - outside[1], abs=0.003)


def test_gaussian_blobs_full_matrix_is_singular():
    total = analysis_of(blobs([(100, 0, 0, 5)])).total
    assert total.undetermined == ("rotation",)
    assert (total.bounds["rotation"], total.coherence_volume) == (math.inf, math.inf)
    assert (total.recognisability, total.complexity) == (0, 0)
    assert total.bounds["x"] == pytest.approx(0.02 * math.sqrt(2 / math.pi), rel=1e-3)


def test_an_elliptical_blob_is_singular_though_not_round():
    analysis = analysis_of(blobs([(100, 0, 0, 5)], CENTRED._replace(scale_x=1.5)))
    assert analysis.total.undetermined == ("rotation", "skew")
    assert analysis.rotation.complexity > 0


def test_uneven_blobs_against_differences_of_the_formula():
    steps = np.eye(6) * 1e-4
    slopes = [blobs(UNEVEN, FlatPose(*(CENTRED + d))) - blobs(UNEVEN, FlatPose(*(CENTRED - d))) for d in steps]
    jacobian = np.reshape(slopes, (6, -1)) / 2e-4
    fisher, total = jacobian @ jacobian.T / 2**2, analysis_of(blobs(UNEVEN)).total
    size = np.sqrt(np.outer(np.diag(fisher), np.diag(fisher)))
    np.testing.assert_allclose(total.fisher / size, fisher / size, atol=2e-3)
    np.testing.assert_allclose(list(total.bounds.values()), np.sqrt(np.diag(np.linalg.inv(fisher))), rtol=2e-3)
    in_radians = np.linalg.det(fisher) * math.degrees(1) ** 4
    eq_22 = SIDE**2 * 2 * math.pi**2 * (2**2 / np.sum(blobs(UNEVEN) ** 2)) ** 3 * math.sqrt(in_radians)
    assert total.complexity == pytest.approx(eq_22, rel=0.01)
    assert total.recognisability == pytest.approx(np.linalg.det(fisher), rel=0.02)


def test_least_squares_with_unknown_gain_and_offset_reaches_the_bound_in_clutter():
    def model(unknowns):
        return (unknowns[6] * blobs(UNEVEN, FlatPose(*unknowns[:6])) + unknowns[7]).ravel()

    true = np.array([*CENTRED, 1, 0])
    fit = least_squares(lambda unknowns: model(unknowns) - model(true), true + 0.01, jac="3-point")
    expected = 2 * np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))[:6]
    np.testing.assert_allclose(list(analysis_of(blobs(UNEVEN)).in_clutter.bounds.values()), expected, rtol=3e-3)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.floats(-180, 180), st.floats(0.8, 1.3), st.floats(0.8, 1.3), st.floats(-20, 20), st.floats(0.1, 30))
def test_complexity_is_invariant_under_affine_maps_and_noise(rotation, scale_x, scale_y, skew, noise):
    def masked(pose, noise):
        return analysis_of(blobs(UNEVEN, pose), noise, mask=np.clip(blobs([(20, 0, 0, 9)], pose) - 0.1, 0, 1))

    upright, warped = masked(CENTRED, 2), masked(FlatPose(50.3, 46.6, rotation, scale_x, scale_y, skew), noise)
    assert warped.total.complexity == pytest.approx(upright.total.complexity, rel=0.02)
    assert warped.position.complexity == pytest.approx(upright.position.complexity, rel=0.01)


def test_rigid_motion_keeps_energy_and_coherence_but_turns_the_position_bound():
    stretched = blobs(UNEVEN, CENTRED._replace(scale_x=1.4))
    own, turned = analysis_of(stretched), analysis_of(blobs(UNEVEN, CENTRED._replace(scale_x=1.4, rotation=70)))
    assert turned.total.energy == pytest.approx(own.total.energy)
    assert turned.position.coherence_volume == pytest.approx(own.position.coherence_volume, rel=1e-3)
    assert turned.rotation.coherence_volume == pytest.approx(own.rotation.coherence_volume, rel=1e-3)
    assert turned.position.bounds["x"] < 0.85 * own.position.bounds["x"]


def test_noise_scales_bounds_and_recognisability_only():
    quiet, loud = (analysis_of(blobs(UNEVEN), noise).total for noise in (1, 3))
    assert loud.bounds["skew"] == pytest.approx(3 * quiet.bounds["skew"])
    assert loud.recognisability == pytest.approx(quiet.recognisability / 3**12)
    assert loud.coherence_scales == pytest.approx(quiet.coherence_scales)


def test_an_outline_informs_on_black_but_not_in_clutter():
    faint = analysis_of(200 + texture(48) / 50, mask=disc() > 100)
    assert faint.in_clutter.bounds["x"] > 20 * faint.total.bounds["x"]


def test_ranking():
    shapes = {"disc": disc(), "fine": texture(48), "coarse": cv2.resize(texture(16), (48, 48))}
    ranked = rank(analysis_of(pixels, label=label) for label, pixels in shapes.items())
    assert [one.template.label for one in ranked] == ["fine", "coarse", "disc"]


@pytest.mark.parametrize(
    ("pixels", "warning"),
    [
        (disc(), "leaves rotation undetermined"),
        (np.pad(disc(), [(0, 12), (20, 0)]), "leaves rotation undetermined"),
        (np.pad(np.full((20, 20), 200), 8), "turned by 90 degrees"),
        (np.tile(np.sin(np.arange(40) / 2), (40, 1)), "leaves y, scale_y, skew undetermined"),
        (np.tile(texture(12), (5, 5)), "pattern repeats"),
        (np.add.outer(np.arange(10), np.arange(10) ** 2), "so simple that clutter scores"),
        (200 + texture(16) / 100, "position is uncertain"),
    ],
)
def test_poor_templates_are_named(pixels, warning):
    analysis = analysis_of(pixels)
    assert any(warning in text for text in analysis.warnings), analysis.warnings
    assert json.loads(json.dumps(analysis.as_dict(), allow_nan=False))["warnings"] == analysis.warnings


def test_a_template_too_plain_for_the_default_threshold_is_warned_of():
    corner = cv2.GaussianBlur(np.pad(np.full((7, 7), 200, np.uint8), ((0, 7), (0, 7))), (0, 0), 1)
    assert any("default threshold" in warning for warning in analysis_of(corner).warnings)


def test_good_templates_have_no_warning():
    icon = np.zeros((64, 64, 4), np.uint8)
    icon[..., 3] = draw_signs()["limit-7"][..., 0] < 100
    assert [analysis_of(pixels).warnings for pixels in (texture(48), draw_signs()["voltage"], icon)] == [[], [], []]


def test_a_long_thin_template_determines_its_whole_pose():
    assert analysis_of(np.random.default_rng(0).random((5, 900))).in_clutter.undetermined == ()


def test_width_resamples_the_object():
    own, doubled = (analyze(Template(blobs(UNEVEN)), 2, width).total for width in (None, 2 * SIDE))
    assert doubled.area == 4 * own.area
    assert doubled.bounds["scale_x"] == pytest.approx(own.bounds["scale_x"] / 2, rel=0.04)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"noise": 0}, "noise"), ({"noise": math.nan}, "noise"), ({"width": -3}, "width"), ({"width": 1e6}, "megapixels")],
)
def test_bad_options(options, cause):
    with pytest.raises(InputError, match=cause):
        analyze(Template(texture(20)), **options)
