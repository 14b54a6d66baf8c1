"""Each kernel beside a slow, obvious twin."""

import numpy as np
import pytest
from scipy import ndimage

import infocons_dist as ic
from infocons_dist.compiled.jit import frozen
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.detect.coarse_to_fine import SCORE_ONLY
from infocons_dist.flat.index.template_level import level_of
from infocons_dist.flat.kernels.coarse_align import RESPONSE, coarse_align
from infocons_dist.flat.kernels.gauss_newton import BANDS
from infocons_dist.flat.model.polar_pose import affines_of, poses_of
from infocons_dist.flat.sampling.candidates import candidates_of
from infocons_dist.flat.sampling.template_sampler import BAND, TemplateSampler
from infocons_dist.imaging.kernels.correlate import SHIFT, TAGS, scan
from infocons_dist.imaging.kernels.gradient_field import FIELD_PARAMS, UNIT, scene_field, template_fields
from infocons_dist.imaging.kernels.sample import as_image, grid_of, new_work, warp_patches
from infocons_dist.imaging.pyramid import octaves_of
from infocons_dist.search.match import Query
from tests.flat.scenery import SHIFTS, texture

IMAGES = {
    "texture": texture(60, 70),
    "flat": np.full((60, 70), 200, np.uint8),
    "extreme": 255 * np.random.default_rng(0).integers(0, 2, (60, 70), np.uint8),
}
each_image = pytest.mark.parametrize("image", IMAGES.values(), ids=IMAGES)
GRID = grid_of(45, 38)
UPRIGHT = np.array([[[1, 0, 32.0], [0, 1, 28.5]]])  # the grid's samples are the image's pixels from (10, 10) on


def octaves(image):
    return octaves_of(image[..., None], None, 1)


def run(kernel, image, affines, params, planes):
    work = new_work(GRID)
    out = np.empty((1, planes, work.shape[1]), np.float32)
    kernel(octaves(image), affines, params, GRID, work, out)
    return as_image(out[0], GRID)


def box(values):
    return ndimage.correlate(values, np.ones((3, 3)), mode="constant")


def field_of(image):
    work, field = new_work(GRID), np.empty((1, new_work(GRID).shape[1]), np.int32)
    scene_field(octaves(image), UPRIGHT[0], FIELD_PARAMS, GRID, work, new_work(GRID), field)
    return field, np.ascontiguousarray(as_image(field[0], GRID)).view(np.int16).reshape(38, 45, 2).astype(np.int64)


def prepared_of(template, space):
    return ic.Finder([ic.Template(template)], space).problem(template, Query()).prepared


@each_image
def test_sampling_is_bilinear(image):
    affine = np.array([[[0.8, 0.5, 20.3], [-0.4, 0.9, 30.6]]])
    v, u = np.indices((38, 45)) - np.array([18.5, 22])[:, None, None]
    x, y = np.tensordot(affine[0], [u, v, 1 + 0 * u], 1)
    values, weights = run(warp_patches, image, affine, BAND._replace(blur=0.0), 2)
    assert values == pytest.approx(ndimage.map_coordinates(image * 1.0, [y, x], order=1, mode="nearest"), abs=0.01)
    assert not weights[x < -0.5].any() and weights[1:-1, 1:-1][(x > 0.1)[1:-1, 1:-1]].min() == 1


@each_image
def test_the_band(image):
    band, weights = run(warp_patches, image, UPRIGHT, BAND._replace(blur=0.1), 2)
    pixels, local = image[10:48, 10:55] * 1.0, np.maximum(box(weights), 1e-6)
    detail = pixels - box(pixels * weights) / local
    energy = detail**2 * weights
    least = BAND.flatness * energy.sum() / weights.sum() + octaves(image).noise_floor
    expected = detail / np.sqrt(box(energy) / local + least) if np.ptp(image) else 0 * detail
    assert (band * weights) == pytest.approx(expected * weights, abs=1e-3 if np.ptp(image) else 0.02)


@each_image
def test_the_edge_field(image):
    pixels = image[10:48, 10:55] * 1.0
    gradients = np.array([ndimage.sobel(pixels, axis) / 8 for axis in (1, 0)])
    energy = np.pad(np.square(gradients).sum(axis=0)[1:-1, 1:-1], 1)
    expected = gradients / np.sqrt(
        (energy + box(energy) / 9) / 2 + FIELD_PARAMS.flatness * energy[1:-1, 1:-1].mean() + 1e-9
    )
    found = run(template_fields, image, UPRIGHT, FIELD_PARAMS, 3)
    assert found[:2, 1:-1, 1:-1] == pytest.approx(expected[:, 1:-1, 1:-1], abs=5e-3)
    # A scene's differs only in what it takes for flat.
    assert np.abs(field_of(image)[1].transpose(2, 0, 1) / UNIT - expected)[:, 1:-1, 1:-1].mean() < 0.02


def unblocked(blocks):
    return np.ascontiguousarray(blocks.transpose(0, 2, 1)).view(np.int16).reshape(4 * len(blocks), -1).astype(np.int64)


@each_image
@pytest.mark.parametrize("space", [ic.AffineSpace(scale=(1, 1)), ic.AffineSpace((-40, 40), (1, 1), polarity="either")])
def test_the_scan(image, space):
    bank = prepared_of(texture(14, 14, seed=1, blur=1), space).scans[0][0]
    filters, margin, (field, pairs) = bank.filters, int(np.abs(bank.filters.taps[:, 1:]).max()) + 1, field_of(image)
    best, peaks = new_work(GRID, 1 + filters.half_turns).view(np.int32), np.empty(38 * 45, np.int64)
    lanes = np.empty((4, (len(filters.taps) + 4) * MAX_LANES), np.int32)
    peaks = peaks[: scan(frozen(filters), GRID, margin, field, lanes, best, peaks)]
    ahead, behind = (
        np.concatenate([np.roll(pairs, way * tap[1:], (0, 1)) for tap in filters.taps], 2) for way in (-1, 1)
    )
    even = ((ahead + behind) @ unblocked(filters.even_basis).T >> SHIFT) @ unblocked(filters.even_replicas).T
    odd = ((ahead - behind) @ unblocked(filters.odd_basis).T >> SHIFT) @ unblocked(filters.odd_replicas).T
    expected = []
    for turned, responses in enumerate([odd + even, odd - even][: len(best)]):
        responses = np.abs(responses) if filters.negatives else responses
        top = (responses // TAGS * TAGS + 2 * np.arange(responses.shape[2]) + turned).max(axis=2)
        is_peak = (top == ndimage.maximum_filter(top, 3)) & (top > TAGS)
        inner = np.pad(is_peak[margin:-margin, margin:-margin], margin)
        expected += ((top[inner] << 32) + np.flatnonzero(inner)).tolist()
    assert sorted(peaks.tolist()) == sorted(expected) and bool(expected) == bool(np.ptp(image))


def test_a_settling_step():
    bank, (field, pairs) = (
        prepared_of(texture(14, 14, blur=1), ic.AffineSpace()).scans[0][0],
        field_of(IMAGES["texture"]),
    )
    affines = np.array([[1, 0.2, 20], [-0.1, 0.9, 19]]) + np.random.default_rng(0).normal(0, 0.05, (40, 2, 3))
    states = np.zeros((RESPONSE + 1, 40 + MAX_LANES), np.float32)
    states[:RESPONSE, :40], out, descent = affines.reshape(40, 6).T, states.copy(), bank.descent
    coarse_align(field, GRID, descent, bank.descent_ends, np.zeros(40, np.int64), 1, states, out)
    for affine, state in zip(affines, out.T, strict=False):
        at = affine @ [descent["u"], descent["v"], np.ones(len(descent))]
        x, y = affine[:, :2].T @ [ndimage.map_coordinates(pairs[..., k] * 1.0, at[::-1], order=1) for k in (0, 1)]
        sums, size = x @ descent["x"] + y @ descent["y"], np.sqrt((x * x + y * y) @ descent["weight"] + 1)
        p = sums[:6] * np.sign(sums[6]) / max(abs(sums[6]), size / 2)
        moved = affine @ [[1 - p[2], -p[3], -p[0]], [-p[4], 1 - p[5], -p[1]], [0, 0, 1]]
        assert state == pytest.approx([*moved.ravel(), sums[7] / size], abs=1e-3)


def test_the_information_is_the_jacobians_with_gain_blur_coefficient_and_offset_unknown():
    level = level_of(TemplateSampler(ic.Template(texture(30, 41)), SHIFTS, 1), 1.0, BANDS)
    weight, value, laplacian, x, y = level.planes[:, : 32 * 43].astype(float)
    v, u = np.indices((32, 43)).reshape(2, -1) - [[15.5], [21]]
    jacobian = np.array([x, y, x * u, x * v, y * u, y * v, value, laplacian, 1 + 0 * u])
    expected = np.linalg.inv(np.linalg.inv((jacobian * weight) @ jacobian.T)[:6, :6])
    assert level.header["information"] == pytest.approx(expected, rel=1e-3, abs=0.05)


@pytest.mark.parametrize("name", ["texture", "extreme"])
def test_score_and_unit_llr(name):
    template = IMAGES[name][10:42, 10:58]
    scene = IMAGES[name] * 1.0
    scene[10:18, 10:22] = 255 - scene[10:18, 10:22]  # one of the sixteen blocks
    pyramids, found = prepared_of(template, SHIFTS).pyramids, candidates_of(np.array([[33.5, 25.5, 0, 0, 0, 0]]), 0)
    pyramids.refine(octaves(scene.astype(np.uint8)), found, pyramids.unfiltered_levels(found), SCORE_ONLY)
    assert found["score"][0] == pytest.approx(
        np.corrcoef(template.ravel(), scene[10:42, 10:58].ravel())[0, 1], abs=1e-4
    )
    whole, blocks, chroma = found["unit_llr"][0, BANDS]
    s, t = (each.reshape(4, 8, 4, 12).swapaxes(1, 2).reshape(16, 96) for each in (scene[10:42, 10:58], template * 1.0))
    s, t = s - s.mean(axis=1, keepdims=True), t - t.mean(axis=1, keepdims=True)
    cornerness = np.sqrt(pyramids.levels[pyramids.unfiltered_levels(found)[0]]["cornerness"])[:, None]
    s, t = s * cornerness, t * cornerness
    energies = np.square(t).sum(axis=1)
    assert whole == pytest.approx(-0.5 * np.log(1 - 0.998 * np.corrcoef(s.ravel(), t.ravel())[0, 1] ** 2), abs=0.01)
    assert blocks == pytest.approx(-0.5 * np.log(1 - 0.998 * 0.97) * (1 - energies[0] / energies.sum()), abs=0.02)
    assert chroma == 0


def test_the_searchs_poses_are_a_polar_decomposition():
    poses = np.random.default_rng(0).uniform(-0.7, 0.7, (20, 6))
    linears = affines_of(poses)[..., :2]
    long, short = np.linalg.svd(linears, compute_uv=False).T
    assert poses_of(affines_of(poses)) == pytest.approx(poses)
    assert np.log(long * short) / 2 == pytest.approx(poses[:, 3])
    assert np.sinh(np.log(long / short) / 2) == pytest.approx(np.hypot(poses[:, 4], poses[:, 5]))
