"""The kernels of the search by appearance, against plain NumPy."""

import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.solid import synthetic
from infocons_dist.solid.appearance.prepared import appearance_of
from infocons_dist.solid.appearance.render import drawn, sampled
from infocons_dist.solid.appearance.view_table import occluders, unpacked_rows
from infocons_dist.solid.kernels.verify import TERMS, WHOLE_TERMS
from infocons_dist.solid.kernels.view_points import UNIT
from infocons_dist.solid.locate.candidates import jittered
from infocons_dist.solid.locate.fusion import of_surface
from infocons_dist.solid.locate.matcher import EXACT, Matcher
from infocons_dist.solid.locate.weights import fitted_weights
from infocons_dist.solid.photo.picture import Picture
from infocons_dist.solid.pose import moved
from infocons_dist.solid.synthetic import CAMERA, DISTANCE


def test_the_rasteriser_gives_each_pixel_its_nearest_triangle(rng):
    corners, triangles = rng.uniform(-5, 35, (30, 3)), np.arange(30, dtype=np.int32).reshape(10, 3)
    pixels = np.dstack([*np.meshgrid(np.arange(30), np.arange(20)), np.ones((20, 30))])
    shares = np.array([pixels @ np.linalg.inv(np.c_[one[:, :2], np.ones(3)]) for one in corners[triangles]])
    nearness = np.where((shares >= 0).all(axis=3), np.einsum("tyxc,tc->tyx", shares, corners[triangles, 2]), -np.inf)
    expected = np.where(np.isfinite(nearness).any(axis=0), nearness.argmax(axis=0), -1)
    assert (drawn(corners, triangles, (20, 30))[1] == expected).all()


def matcher_and_pose(block, rng, hidden=False):
    truth = synthetic.block_pose(block, rng)
    image = synthetic.render(block, truth, np.full((480, 640), 10, np.uint8), rng)
    if hidden:
        image[:, round(CAMERA.project(moved(block.centre, truth))[0]) + 10 :] = 250
    mesh = appearance_of(block, ic.RigidSpace(CAMERA, DISTANCE), DISTANCE, {})
    picture = Picture(image, CAMERA.matrix[[0, 1, 0, 1], [0, 1, 2, 2]])
    return Matcher(mesh, picture, fitted_weights(), mesh.near, mesh.far), of_surface(truth, mesh)


def test_the_refiner_brings_rough_poses_home(blocks, rng):
    matcher, truth = matcher_and_pose(blocks[0], rng)
    rough = jittered(np.array([truth] * 40), 0.15, rng)
    refined = matcher.aligned(matcher.aligned(rough, 19, 4), 36, 4)
    before, after = (np.median(np.abs(poses - truth)[..., :3].max(axis=(1, 2))) for poses in (rough, refined))
    assert after < 0.03 < before / 3


def test_the_score_is_the_sum_over_what_is_not_hidden(blocks, rng):
    matcher, pose = matcher_and_pose(blocks[0], rng, hidden=True)
    view = matcher.exact_view(pose)
    score, (*means, size), gains, shown = matcher.compared(view, pose)
    weights = np.array([1 - size, size]) @ fitted_weights()["grey"].exact
    assert score == pytest.approx(weights @ means)
    assert gains.sum() == pytest.approx((weights * means)[: -len(WHOLE_TERMS)].sum(), abs=1e-3)

    contour, level = (
        unpacked_rows(view.contours[0]),
        matcher.level(int(matcher.picture.level_for(pose[2, 3], view.scale))),
    )
    parts = np.rint(contour[:, 3] / UNIT).astype(int)
    assert 0.2 < shown.mean() < 0.9 and (~shown[EXACT.interior :] == occluders()[parts].T).all(axis=1).any()

    points, normals = moved(contour[:, :3], pose), contour[:, 4:7] @ pose[:2, :3].T
    pixels = points[:, :2] / points[:, 2:] * level[1:3] + level[3:]
    c, s = sampled(level.pixels.view(np.int16)[..., :2] * np.float32(UNIT), pixels).T
    angles = 2 * np.arctan2(normals[:, 1], normals[:, 0])
    along = ((c * np.cos(angles) + s * np.sin(angles)) * shown[EXACT.interior :])[: EXACT.silhouette]
    assert means[list(TERMS).index("outline's orientation")] == pytest.approx(along.mean(), abs=0.005)
