"""Coarse alignment, the Fisher information and the scores, each beside a plain NumPy twin."""

import numpy as np
import pytest
from scipy import ndimage

import infocons_dist as ic
from infocons_dist.compiled.simd_float import MAX_LANES
from infocons_dist.flat.detect.coarse_to_fine import SCORE_ONLY
from infocons_dist.flat.index.template_level import level_of
from infocons_dist.flat.kernels.coarse_align import RESPONSE, coarse_align
from infocons_dist.flat.kernels.records import BANDS
from infocons_dist.flat.model.polar_pose import affines_of, poses_of
from infocons_dist.flat.sampling.candidates import candidates_of
from infocons_dist.flat.sampling.template_sampler import TemplateSampler
from infocons_dist.search.match import Query
from tests.flat.scenery import SHIFTS, texture
from tests.imaging.images import GRID, IMAGES, field_of, octaves


def prepared_of(template, space):
    return ic.Finder([ic.Template(template)], space).problem(template, Query()).prepared


@pytest.mark.parametrize("name", ["texture", "colour"])
def test_a_coarse_alignment_step(name):
    bank = prepared_of(texture(14, 14, blur=1, channels=IMAGES[name].shape[2:]), ic.AffineSpace()).scans[0][0]
    field, pairs = field_of(IMAGES[name])
    affines = np.array([[1, 0.2, 20], [-0.1, 0.9, 19]]) + np.random.default_rng(0).normal(0, 0.05, (40, 2, 3))
    states = np.zeros((RESPONSE + 1, 40 + MAX_LANES), np.float32)
    states[:RESPONSE, :40], out, descent = affines.reshape(40, 6).T, states.copy(), bank.descent
    coarse_align(field, GRID, descent, bank.descent_ends, np.zeros(40, np.int64), 1, states, out)
    for affine, state in zip(affines, out.T, strict=False):
        at = [descent["channel"], *(affine @ [descent["u"], descent["v"], np.ones(len(descent))])[::-1]]
        x, y = affine[:, :2].T @ [ndimage.map_coordinates(pairs[..., k] * 1.0, at, order=1) for k in (0, 1)]
        sums, size = x @ descent["x"] + y @ descent["y"], np.sqrt((x * x + y * y) @ descent["weight"] + 1)
        p = sums[:6] * np.sign(sums[6]) / max(abs(sums[6]), size / 2)
        moved = affine @ [[1 - p[2], -p[3], -p[0]], [-p[4], 1 - p[5], -p[1]], [0, 0, 1]]
        assert state == pytest.approx([*moved.ravel(), sums[7] / size], abs=1e-3)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_information_is_the_jacobians_with_gain_blur_and_offsets_unknown(channels):
    level = level_of(TemplateSampler(ic.Template(texture(30, 41, channels=(channels,))), SHIFTS, channels), 1.0, BANDS)
    planes = level.planes[:, : 32 * 43].astype(float)
    weight, (value, laplacian, x, y) = np.tile(planes[0], channels), (planes[k::4] for k in range(1, 5))
    offsets = np.eye(channels)[..., None] * np.ones(32 * 43)
    v, u = np.indices((32, 43)).reshape(2, -1) - [[15.5], [21]]
    by_pose = [x, y, x * u, x * v, y * u, y * v, (x * u + y * v) * u, (x * u + y * v) * v]
    jacobian = np.array([*by_pose, value, laplacian, *offsets]).reshape(10 + channels, -1)
    expected = np.linalg.inv(np.linalg.inv((jacobian * weight) @ jacobian.T)[:8, :8])
    sizes = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert level.header["information"] / sizes == pytest.approx(expected / sizes, abs=1e-4)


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
