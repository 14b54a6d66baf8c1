"""Projection, the EM step and the row sum, each against plain NumPy."""

import numba
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import infocons_dist as ic
from infocons_dist.compiled.jit import frozen
from infocons_dist.solid import synthetic
from infocons_dist.solid.geometry.vectors import unit
from infocons_dist.solid.kernels import em_step, project
from infocons_dist.solid.kernels.add_rows import ANCHORS, add_rows
from infocons_dist.solid.model.visibility import _directions
from infocons_dist.solid.pose import moved
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.density import Density, growing_correspondences
from infocons_dist.solid.scoring.prepared_model import centred, model_features_of
from infocons_dist.solid.synthetic import CAMERA
from tests.solid import naive

POSE = naive.nudged(np.eye(3, 4), np.array([0.5, -0.3, 8, 0.2, 0.3, 0.1]))


def pixels(points, pose):
    in_camera = moved(points, pose)
    return CAMERA.focal * in_camera[..., :2] / in_camera[..., 2:]


def points_and_edges(rng):
    return ic.Solid(synthetic.cloud(20, rng).points, synthetic.cloud(40, rng).points.reshape(-1, 2, 3))


def observed_case(rng):
    solid = points_and_edges(rng)
    seen = View(synthetic.observe(solid, POSE, rng), CAMERA, CAMERA.focal, (1.0,)).observed
    return frozen(model_features_of(solid)), seen, centred(POSE, solid)


def naive_jacobians(model, density, pose):
    """(correspondences, 4, 6), by central differences of the projected ends."""
    ends = model.ends[density.model_indices]
    by_step = naive.slopes(lambda step: pixels(ends, naive.nudged(pose, step)), 6)
    return density.correspondences.rows[..., 1:] @ by_step.reshape(-1, 4, 6)


def test_project(rng):
    model, frame, shortest = model_features_of(points_and_edges(rng)), np.array([-10.0, -90, 110, 20]), 30.0
    runs = np.sort(rng.integers(0, project.EDGE_SAMPLES + 1, (len(model.ends), 2)), axis=1)
    runs[::2] = 0, project.EDGE_SAMPLES
    model = model._replace(visibility=np.tile(runs.astype(np.uint8), (6 * project.CUBE_SIDE**2, 1, 1)))
    projected = np.zeros((len(model.ends), project.COLUMNS))
    call = numba.njit(lambda *arguments: project.project(*arguments))  # only compiled code can call a kernel helper
    call(model, POSE, CAMERA.focal, frame, shortest, projected)

    fractions = (runs[:, :1] + np.linspace(0, 1, 5000) * np.diff(runs)) / project.EDGE_SAMPLES
    samples = pixels(model.ends[:, :1] + fractions[..., None] * np.diff(model.ends, axis=1), POSE)
    inside = ((samples >= frame[:2]) & (samples <= frame[2:])).all(axis=2) & (np.diff(runs) > 0)
    for k, (row, ends) in enumerate(zip(projected, pixels(model.ends, POSE), strict=True)):
        visible, weight = samples[k, inside[k]], 0.0
        if len(visible):
            assert row[:6].reshape(2, 3) == pytest.approx(np.column_stack([ends, moved(model.ends[k], POSE)[:, 2]]))
            tips = ends[0] + row[[project.VISIBLE_FROM, project.VISIBLE_TO], None] * (ends[1] - ends[0])
            assert tips == pytest.approx(visible[[0, -1]], abs=0.05)
            fade = np.clip(np.linalg.norm(visible[-1] - visible[0]) / shortest - 0.75, 0, 1)
            weight = model.weights[k] * (1 if k < model.points else fade)
        assert row[project.WEIGHT] == pytest.approx(weight, abs=0.005)
    assert (inside.any(axis=1) & ~inside.all(axis=1)).any()
    assert 5 < np.count_nonzero(projected[:, project.WEIGHT]) < 35


def test_the_visibility_table_is_looked_up_in_the_order_it_is_built(rng):
    lookup, directions = numba.njit(lambda x, y, z: project.direction_index(x, y, z)), _directions()
    assert [lookup(*direction) for direction in directions] == list(range(len(directions)))
    for ray in rng.normal(size=(100, 3)):
        assert directions[lookup(*ray)] @ unit(ray) > np.cos(1.5 / project.CUBE_SIDE)


def test_pose_jacobians(rng):
    model, seen, pose = observed_case(rng)
    density = Density(model, seen, pose)
    jacobians = np.zeros((len(density.features), 4, 6))
    em_step.pose_jacobians(density.correspondences, model.points, pose, seen.focal, jacobians)
    assert jacobians == pytest.approx(naive_jacobians(model, density, pose), abs=1e-5)
    assert 10 < (density.model_indices < model.points).sum() < len(jacobians) - 10


@pytest.mark.parametrize("bounds", [(5.0, 20.0), (7.0, 7.0)], ids=["free distance", "fixed distance"])
def test_one_em_step(bounds, rng):
    (model, seen, truth), blur = observed_case(rng), 3.0
    start = naive.nudged(truth, np.array([0.01, -0.02, 0.1, 0.02, -0.01, 0.02]))
    poses, scores = start[None].copy(), np.empty(1)
    options = em_step.EmOptions(1, blur, *bounds)
    scratch = em_step.EmScratch(np.zeros(len(seen.ends)), np.empty((7, 8)))
    correspondences = next(growing_correspondences(model, seen))
    em_step.refine_poses(model, seen, options, np.array([blur]), poses, scores, correspondences, scratch)

    density, distance = Density(model, seen, start, blur=blur), np.linalg.norm(start[:, 3])
    jacobians = naive_jacobians(model, density, start)
    weights = np.where(density.responsibilities > 0.02, density.responsibilities, 0)
    ray, scale = np.append(start[:, 3] / distance, [0, 0, 0]), em_step.STEP_SCALE
    depth_scale = min(scale * distance / 2, bounds[1] - bounds[0] + 1e-4)
    damping = (np.eye(6) - np.outer(ray, ray)) / scale**2 + np.outer(ray, ray) / depth_scale**2
    step = np.linalg.solve(
        damping + np.einsum("k,kri,krj->ij", weights, jacobians, jacobians),
        np.einsum("k,kri,kr->i", weights, jacobians, density.correspondences.rows[..., 0]),
    )
    cayley, centre = Rotation.from_quat([*step[3:] / 2, 1]).as_matrix(), start[:, 3] + step[:3]
    expected = np.column_stack([cayley @ start[:, :3], unit(centre) * np.clip(np.linalg.norm(centre), *bounds)])
    assert poses[0] == pytest.approx(expected, abs=1e-6)
    assert np.linalg.norm(step[3:]) > 0.01
    assert scores[0] == pytest.approx(density.score)
    assert not scratch.totals.any()


def test_add_rows(rng):
    summed = numba.njit(lambda table, rows, start, bars, sums: add_rows(table, rows, start, bars, sums))
    table = rng.integers(0, 256, (50, ANCHORS), np.uint8)
    for count in (0, 1, 100):
        rows, sums = rng.integers(0, 50, count, np.int32), np.empty(ANCHORS, np.int16)
        expected = table[rows].sum(axis=0, dtype=int) - 300
        bars = (expected + rng.integers(-1, 2, ANCHORS)).astype(np.int16)
        mask = summed(table, rows, -300, bars, sums)
        assert sums.tolist() == expected.tolist()
        assert [bool(mask >> k & 1) for k in range(ANCHORS)] == (expected > bars).tolist()
