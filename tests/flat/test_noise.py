import numpy as np
import pytest

from infocons_dist.errors import InputError
from infocons_dist.flat.analysis.camera_noise import measure_noise

STILL = np.linspace(30, 220, 300 * 300).reshape(300, 300)


def noise(frames, kind="standard_normal"):
    return getattr(np.random.default_rng(frames), kind)(size=(frames, *STILL.shape))


@pytest.mark.parametrize("frames", [3, 12])
@pytest.mark.parametrize(
    ("kind", "sigma", "skew", "kurtosis"),
    [("standard_normal", 1, 0, 3), ("uniform", 12**-0.5, 0, 1.8), ("exponential", 1, 2, 9)],
)
def test_moments_have_no_bias_even_from_three_frames(frames, kind, sigma, skew, kurtosis):
    measured = measure_noise(list(STILL + 2 * noise(frames, kind)))
    assert measured.sigma == pytest.approx(2 * sigma, rel=0.01)
    assert measured.skew == pytest.approx(skew, abs=0.06)
    assert measured.kurtosis == pytest.approx(kurtosis, rel=0.05)
    assert measured.correlation == pytest.approx({"across": 0, "down": 0, "time": 0}, abs=0.01)
    assert measured.warnings == ([] if kind == "standard_normal" else ["it is not Gaussian"])


@pytest.mark.parametrize(("axis", "way"), [(2, "across"), (1, "down"), (0, "time")])
def test_correlation(axis, way):
    white = noise(41)
    measured = measure_noise(list(STILL + (white + np.roll(white, 1, axis))[1:]))
    assert measured.correlation == pytest.approx({"across": 0, "down": 0, "time": 0} | {way: 0.5}, abs=0.02)
    assert "correlated" in measured.warnings[0]


def test_shot_noise_depends_on_brightness():
    measured = measure_noise(list(np.random.default_rng(0).poisson(STILL, (5, *STILL.shape))))
    levels, sigmas = np.transpose(measured.by_brightness)
    np.testing.assert_allclose(sigmas, np.sqrt(levels), rtol=0.03)
    assert measured.warnings == ["it depends on brightness"]


def test_clipped_pixels_are_left_out():
    frames = np.rint(STILL + 3 * noise(4)).astype(np.uint8)
    frames[:, :150] = 255
    measured = measure_noise(list(frames))
    assert (measured.sigma, measured.left_out) == pytest.approx((3, 0.5), rel=0.02)


@pytest.mark.parametrize(
    ("frames", "cause"),
    [([STILL] * 2, "3 or more"), ([STILL] * 3, "no noise"), ([STILL, STILL, STILL[1:]], "number 3 has shape")],
)
def test_bad_frames(frames, cause):
    with pytest.raises(InputError, match=cause):
        measure_noise(frames)
