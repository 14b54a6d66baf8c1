"""The helpers of the Gauss-Newton kernel, each beside a plain NumPy twin."""

import numpy as np
import pytest
from numba import types
from scipy import ndimage

from infocons_dist.compiled.jit import kernel, reads, writes
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.index.template_level import level_of
from infocons_dist.flat.kernels.block_scores import MIN_UNEXPLAINED, TABLE, downweight_outliers, sum_blocks
from infocons_dist.flat.kernels.gauss_newton import BANDS, pose_jacobian
from infocons_dist.flat.kernels.photometric_fit import (
    bandwidth,
    equivalent_noise,
    fit,
    forward_gradient,
    pose_gradient,
    subtract,
)
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.imaging.kernels.sample import GRID, WEIGHT, Grid, as_image, new_work
from tests.flat.scenery import SHIFTS, texture

HEIGHT, WIDTH = 24, 44  # blocks of 6x11, some of which straddle two vectors at either width
V, U = np.indices((HEIGHT + 2, WIDTH + 2)) - np.array([HEIGHT + 1, WIDTH + 1])[:, None, None] / 2


@kernel(reads("f8"), writes("f8", 2), reads("f8"), types.float64)
def run_pose_jacobian(pose, out, linear, spacing):
    pose_jacobian(pose, (linear[0], linear[1], linear[2], linear[3]), spacing, out)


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
    return [
        (residual * column).sum() for column in (along_u, along_v, along_u * U, along_u * V, along_v * U, along_v * V)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_the_pose_jacobian_is_the_derivative_of_the_affine_map(seed):
    pose, spacing, found = np.random.default_rng(seed).uniform(-0.7, 0.7, 6), 2.5, np.zeros((6, 6))
    linear = affines_of(pose[None])[0, :, :2]
    changes = np.linalg.inv(linear) @ (affines_of(pose + 1e-6 * np.eye(6)) - affines_of(pose - 1e-6 * np.eye(6))) / 2e-6
    run_pose_jacobian(pose, found, linear.ravel(), spacing)
    assert pytest.approx(np.hstack([changes[..., 2] / spacing, changes[..., :2].reshape(6, 4)]), abs=1e-7) == found.T


def test_the_fit_its_gradients_and_its_noise(case):
    gradients, weight = np.zeros((2, 6)), case.weight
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
    assert run_fit(*case.arguments(), np.zeros((2, 6)))[:3] == (0, 0, 0)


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
