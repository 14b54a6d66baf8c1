"""Sampling, the band-pass filter and the gradient field, each beside a plain NumPy twin."""

import numpy as np
from scipy import ndimage

from infocons_dist.imaging.kernels.gradient_field import FIELD_PARAMS, SURROUND, UNIT, template_fields
from infocons_dist.imaging.kernels.sample import NOISE_FLOOR, FilterParams, as_image, new_work, warp_patches
from tests.imaging.images import GRID, UPRIGHT, each_image, field_of, octaves, planes_of

BAND = FilterParams(channels=1, blur=0.1, chroma=0.5, flatness=0.04)  # less blur than an image has, so none is added
INNER = (..., slice(1, -1), slice(1, -1))


def run(kernel, image, affines, params, per_channel=1):
    """The kernel's planes, and its weights."""
    work, channels = new_work(GRID), len(planes_of(image))
    out = np.empty((1, per_channel * channels + 1, work.shape[1]), np.float32)
    kernel(octaves(image), affines, params._replace(channels=channels), 1, GRID, work, out)
    return as_image(out[0, :-1], GRID), as_image(out[0, -1], GRID)


def box(values):
    return ndimage.correlate(values, np.ones((1,) * (values.ndim - 2) + (3, 3)), mode="constant")


def gradients_of(image):
    """The Sobel gradients, (channels, 2, height, width), and their energy, which is 0 on the grid's border."""
    planes = planes_of(image)[:, 10:48, 10:55]
    gradients = np.array([[ndimage.sobel(plane, axis) / 8 for axis in (1, 0)] for plane in planes])
    gradients[1:] *= FIELD_PARAMS.chroma
    return gradients, np.pad(np.square(gradients).sum(axis=(0, 1))[INNER], 1)


@each_image
def test_sampling_is_bilinear(image):
    affine = np.array([[[0.8, 0.5, 20.3], [-0.4, 0.9, 30.6]]])
    v, u = np.indices((38, 45)) - np.array([18.5, 22])[:, None, None]
    x, y = np.tensordot(affine[0], [u, v, 1 + 0 * u], 1)
    values, weights = run(warp_patches, image, affine, BAND._replace(blur=0.0))
    expected = [ndimage.map_coordinates(plane, [y, x], order=1, mode="nearest") for plane in planes_of(image)]
    np.testing.assert_allclose(values, expected, rtol=0, atol=0.01)
    assert not weights[x < -0.5].any() and weights[INNER][(x > 0.1)[INNER]].min() == 1


@each_image
def test_the_band(image):
    band, weights = run(warp_patches, image, UPRIGHT, BAND)
    pixels, local = planes_of(image)[:, 10:48, 10:55], np.maximum(box(weights), 1e-6)
    detail = pixels - box(pixels * weights) / local
    luminance, chroma = ((each**2 * weights).sum(axis=0) for each in (detail[:1], detail[1:]))

    def contrast(own, other):
        floor = BAND.flatness * (own + 0.1 * other).sum() / weights.sum() + NOISE_FLOOR
        return np.sqrt(box(own) / local + floor)

    expected = np.concatenate(
        [detail[:1] / contrast(luminance, chroma), BAND.chroma * detail[1:] / contrast(chroma, luminance)]
    )
    varies = bool(np.ptp(image))
    np.testing.assert_allclose(band * weights, varies * expected * weights, rtol=0, atol=1e-3 if varies else 0.02)


@each_image
def test_a_templates_gradient_field(image):
    gradients, energy = gradients_of(image)
    floor = FIELD_PARAMS.flatness * energy[INNER].mean() + NOISE_FLOOR
    expected = gradients.reshape(-1, 38, 45) / np.sqrt((energy + box(energy) / 9) / 2 + floor)
    found, weights = run(template_fields, image, UPRIGHT, FIELD_PARAMS, per_channel=2)
    np.testing.assert_allclose(found[INNER], expected[INNER], rtol=0, atol=1e-4)
    around = box(inside := np.pad(np.ones((36, 43)), 1)) / 9
    np.testing.assert_allclose(weights, inside * around * (around + 0.05) / 1.05, atol=1e-6)


@each_image
def test_a_scenes_gradient_field(image):
    gradients, energy = gradients_of(image)
    local, taps = box(energy) / 9, (np.arange(2 * SURROUND + 1) % SURROUND == 0) / 3
    floor = FIELD_PARAMS.flatness * ndimage.correlate(local, np.outer(taps, taps)) + NOISE_FLOOR
    difference = field_of(image)[1].transpose(0, 3, 1, 2) - UNIT * gradients / np.sqrt((energy + local) / 2 + floor)
    assert np.abs(difference[..., 6:-6, 6:-6]).max() < 1.01  # truncated to integers
    assert np.abs(difference[INNER]).mean() < 0.02 * UNIT  # near the border the surroundings are cut short
