"""The helpers of the Gauss-Newton kernel, each beside a plain NumPy twin."""

import numpy as np
import pytest
from numba import types
from scipy import ndimage

from infocons_dist.compiled.jit import kernel, reads, writes
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.index.template_level import level_of
from infocons_dist.flat.kernels.block_moments import ABOVE, AREA, BELOW, NOISE, NOISE_N, SS, ST, TT, N, S, T
from infocons_dist.flat.kernels.block_scores import MIN_UNEXPLAINED, TABLE, downweight_outliers, sum_blocks
from infocons_dist.flat.kernels.photometric_fit import (
    bandwidth,
    equivalent_noise,
    fit,
    forward_gradient,
    pose_gradient,
    subtract,
)
from infocons_dist.flat.kernels.pose_step import displacement_jacobians
from infocons_dist.flat.kernels.records import BANDS
from infocons_dist.flat.model.polar_pose import homographies_of
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.sampling.candidates import candidates_of
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.imaging.kernels.sample import GRID, WEIGHT, Grid, as_image, new_work
from tests.flat.scenery import SHIFTS, texture
from tests.flat.test_kernels import prepared_of
from tests.imaging.images import octaves

HEIGHT, WIDTH = 24, 44  # blocks of 6x11, some of which straddle two vectors at either width
V, U = np.indices((HEIGHT + 2, WIDTH + 2)) - np.array([HEIGHT + 1, WIDTH + 1])[:, None, None] / 2


@kernel(reads("f4"), types.int64, GRID, writes("f4", 2), writes("f8", 2))
def run_fit(planes, channels, grid, work, gradients):
    found = fit(planes, channels, grid, work)
    squared_bandwidth = bandwidth(work[0], grid, work)
    forward_gradient(planes, channels, found, grid, work, gradients[0])
    subtract(planes, channels, found, grid, work)
    pose_gradient(planes, channels, grid, work, gradients[1])
    return (
        found.score,
        found.gain,
        found.blur_coefficient,
        squared_bandwidth,
        equivalent_noise(channels, 1.0, grid, work),
    )


@kernel(reads("f4"), types.int64, GRID, writes("f4", 2), writes("f8", 3), types.float64)
def run_downweight(planes, channels, grid, work, table, ratio):
    sum_blocks(planes, channels, 0.0, grid, work, table)
    return downweight_outliers(1.0, ratio, grid, work, table)


class Case:
    """A level, and a noisy patch that shows it a little blurred and displaced, with uneven weights."""

    def __init__(self, channels):
        level = level_of(
            TemplateSampler(Template(texture(HEIGHT, WIDTH, channels=(channels,))), SHIFTS, channels), 1.0, BANDS
        )
        self.grid, rng = Grid(*level.header["grid"].tolist()), np.random.default_rng(0)
        layers = level.planes[:, : U.size].reshape(-1, *U.shape).astype(float)
        self.value, self.laplacian, self.along_u, self.along_v = (layers[k::4] for k in range(1, 5))
        self.weight = layers[0] * rng.uniform(0.5, 1, U.shape)
        moved = self.value + 0.1 * self.laplacian + 0.2 * self.along_u + 0.01 * U * self.along_v
        self.patch = 3 * moved + rng.normal(5, 0.3, moved.shape)
        self.planes = np.append(level.planes, np.zeros(MAX_LANES, np.float32))

    def arguments(self):
        work = np.zeros_like(new_work(self.grid))
        as_image(work, self.grid)[: len(self.patch)], as_image(work, self.grid)[WEIGHT] = self.patch, self.weight
        return self.planes, len(self.patch), self.grid, work


@pytest.fixture(params=[1, 3], ids=["grey", "colour"])
def case(request):
    return Case(request.param)


def centred(values, weight):
    return values - (values * weight).sum(axis=(-2, -1), keepdims=True) / weight.sum(axis=(-2, -1), keepdims=True)


def gradient_of(residual, along_u, along_v):
    outward = along_u * U + along_v * V
    columns = along_u, along_v, along_u * U, along_u * V, along_v * U, along_v * V, outward * U, outward * V
    return [(residual * column).sum() for column in columns]


@pytest.mark.parametrize("seed", range(3))
def test_the_jacobian_is_the_derivative_of_the_homography(seed):
    pose, found = np.random.default_rng(seed).uniform(-0.7, 0.7, (1, 8)) * [*[1] * 6, 0.01, 0.01], np.zeros((1, 8, 8))
    at, ahead, behind = (homographies_of(*np.split(pose + step * np.eye(8), [6], axis=1)) for step in (0, 1e-6, -1e-6))
    changes = np.linalg.inv(at) @ (ahead - behind) / 2e-6
    changes -= changes[:, 2:, 2:] * np.eye(3)  # a homography's scale is free
    displacement_jacobians(pose, found)
    expected = np.hstack([changes[:, :2, 2], changes[:, :2, :2].reshape(8, 4), -changes[:, 2, :2]])
    assert pytest.approx(expected, abs=1e-7) == found[0].T


def test_block_moments():
    scene, rng = texture(60, 70) // 2 + 40, np.random.default_rng(0)
    pyramids = prepared_of(scene[10:42, 10:58], SHIFTS).pyramids
    t, scene = scene[10:42, 10:58] * 1.0, (scene + rng.integers(-9, 10, scene.shape)).astype(np.uint8)
    s, candidate = scene[10:42, 10:58] * 1.0, candidates_of(np.array([[33.5, 25.5, 0, 0, 0, 0]]), 0)
    found = pyramids.moments(octaves(scene), candidate, 1, np.array([[t.std(), 0, 5]]))[0, 0]
    excess, noise, s, t = s - t, (s - t).var(), s - s.mean(), (t - t.mean()) / t.std()

    def sums(values):
        return values.reshape(8, 4, 8, 6).sum(axis=(1, 3))

    for row, values in {AREA: s**0, N: s**0, S: s, SS: s * s}.items():
        assert found[..., row] == pytest.approx(sums(values), rel=1e-4, abs=0.01)
    for row, values in {
        T: t,
        ST: s * t,
        TT: t * t,
        ABOVE: excess > 5,
        BELOW: excess < -5,
    }.items():  # t is blurred to fit
        assert np.corrcoef(found[..., row].ravel(), sums(values).ravel())[0, 1] > (0.9999 if row < ABOVE else 0.75)
    assert found[..., NOISE].sum() / found[..., NOISE_N].sum() == pytest.approx(noise, rel=0.05)


def test_the_fit_its_gradients_and_its_noise(case):
    gradients, weight = np.zeros((2, 8)), case.weight
    score, gain, blur, squared_bandwidth, noise = run_fit(*case.arguments(), gradients)
    patch, value, laplacian = (centred(each, weight) for each in (case.patch, case.value, case.laplacian))
    s, t, lap = ((each * np.sqrt(weight)).ravel() for each in (patch, value, laplacian))
    assert score == pytest.approx(s @ t / np.sqrt((s @ s) * (t @ t)), rel=1e-4)
    assert [gain, gain * blur] == pytest.approx(np.linalg.lstsq(np.column_stack([t, lap]), s)[0], rel=1e-3)

    pairs = [(weight * np.roll(weight, 1, axis), np.roll(patch[0], 1, axis)) for axis in (0, 1)]
    differences, energy = np.sum([[w * (patch[0] - b) ** 2, w * (patch[0] ** 2 + b**2)] for w, b in pairs], (0, 2, 3))
    assert squared_bandwidth == pytest.approx(differences / energy, rel=1e-4)

    model = value + blur * laplacian
    residual = (patch - gain * model) * weight
    assert gradients[1] == pytest.approx(gradient_of(residual, case.along_u, case.along_v), rel=1e-3, abs=0.05)
    reverse = (patch * (patch * model * weight).sum() / (s @ s) - model) * weight  # the level, fitted by the patch
    assert gradients[0] == pytest.approx(gradient_of(reverse, *np.gradient(patch, axis=(2, 1))), rel=1e-3, abs=0.05)

    terms = np.array([(residual * each).sum(axis=0).ravel() for each in (case.along_u, case.along_v)])
    terms = np.pad(terms, [(0, 0), (0, case.grid.end - case.grid.start - U.size)])
    for offset in (case.grid.width, 1) * 2:  # 5x5 sums on rows that are laid end to end
        terms = ndimage.correlate1d(terms, np.arange(4 * offset + 1) % offset == 0, mode="constant")
    assert noise == pytest.approx(np.square(terms).sum() / 85**2 * (1.1 + 600 / (weight.sum() + 100)), rel=1e-3)


def test_a_patch_that_is_flat_has_no_fit(case):
    case.patch[:] = 0
    assert run_fit(*case.arguments(), np.zeros((2, 8)))[:3] == (0, 0, 0)


def blocks_of(values):
    return values[..., 1:-1, 1:-1].reshape(-1, 4, HEIGHT // 4, 4, WIDTH // 4).swapaxes(2, 3)


@pytest.mark.parametrize("occluded", [False, True])
def test_robust_block_weights(case, occluded):
    case.patch[:, 4:13, 20:34] += occluded * np.random.default_rng(1).normal(0, 2, (9, 14))
    weight, ratio = blocks_of(case.weight), 4.0
    s, t = (centred(blocks_of(each), weight) for each in (case.patch, case.value))
    ss, st, tt = ((weight * product).sum(axis=(0, 3, 4)) for product in (s * s, s * t, t * t))
    explained = (1 - MIN_UNEXPLAINED) * np.maximum(st, 0) ** 2 / (ss * tt)
    variance = ss * (1 - explained) / (len(s) * weight.sum(axis=(0, 3, 4)))
    limit = ratio * np.quantile(variance.ravel(), 0.5, weights=tt.ravel(), method="inverted_cdf")
    *arguments, work = case.arguments()
    assert run_downweight(*arguments, work, np.empty(TABLE), ratio) == occluded
    expected = weight * np.minimum(limit / variance, 1)[..., None, None] ** 2
    assert blocks_of(as_image(work[WEIGHT], case.grid)) == pytest.approx(expected, rel=0.01)
