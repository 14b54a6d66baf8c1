"""Properties of the flat search, on seeded cases."""

import math
import pickle

import cv2
import numpy as np
import pytest
from scipy.stats import chi2

import infocons_dist as ic
from infocons_dist.flat.detect.cells import cells_of
from infocons_dist.flat.detect.sections import Sections
from infocons_dist.flat.model.pose import FlatPose, matrix_of, pose_jacobians, pose_of
from infocons_dist.flat.synthetic import clutter, draw_signs, make_scene
from infocons_dist.imaging.scan import WINDOW
from infocons_dist.search.match import Query
from infocons_dist.search.threads import solve_here
from tests.flat.scenery import RIGID, SHIFTS, blobs, error, find, pasted, points, pose, texture
from tests.search.stages import first_stage

OBJECT = texture(56, 64, seed=1)
FINDER = ic.Finder([ic.Template(OBJECT)])
seeds = pytest.mark.parametrize("seed", range(6))


def random_pose(rng):
    scale = np.exp(rng.uniform(-0.5, 0.4))
    return pose(
        *rng.uniform(80, 120, 2), rng.uniform(-180, 180), *scale * rng.uniform(0.95, 1.05, 2), rng.uniform(-6, 6)
    )


def scene_with(where, seed):
    return pasted(clutter((200, 220), np.random.default_rng(seed)).mean(axis=2), OBJECT, where)


def columns(matches):
    return [(m.label, m.score, m.significance, m.matrix.tolist(), m.covariance.tolist(), m.margin) for m in matches]


@seeds
def test_pose_and_matrix_convert_both_ways(seed):
    where = random_pose(np.random.default_rng(seed))
    matrix = matrix_of(where, (30, 41))
    first, second = np.radians([where.rotation, where.rotation + where.skew])
    equation_2 = np.array([[np.cos(first), -np.sin(first)], [np.sin(second), np.cos(second)]])
    assert np.linalg.inv(matrix[:, :2]) == pytest.approx(equation_2 / [[where.scale_x], [where.scale_y]])
    assert pose_of(matrix, (30, 41)) == pytest.approx(where)


@seeds
def test_the_slopes_of_the_pose(seed):
    matrix = matrix_of(random_pose(np.random.default_rng(seed)), (1, 1))
    steps = 1e-6 * np.eye(6)[[0, 1, 3, 4]].reshape(4, 2, 3)
    differences = [np.subtract(pose_of(matrix + step, (1, 1)), pose_of(matrix - step, (1, 1))) / 2e-6 for step in steps]
    assert pose_jacobians(matrix[None, :, :2])[0] == pytest.approx(np.transpose(differences)[2:], abs=1e-5)


@seeds
def test_moving_turning_and_relighting_a_scene_moves_the_answer(seed):
    where = random_pose(np.random.default_rng(seed))
    scene = scene_with(where, seed)
    (match,) = FINDER.find(scene)
    assert error(match, where, OBJECT.shape) < 0.7
    changes = [
        (scene[7:, 3:], [[1, 0, -3], [0, 1, -7]]),
        (np.rot90(scene), [[0, 1, 0], [-1, 0, 219]]),
        (0.3 * scene + 100, [[1, 0, 0], [0, 1, 0]]),
    ]
    for changed, change in changes:
        expected = pose_of(change @ np.vstack([match.matrix, [0, 0, 1]]), OBJECT.shape)
        assert error(FINDER.find(changed)[0], expected, OBJECT.shape) < 0.2


def shadow(scene, where):
    return scene * (0.7 + 0.3 * np.tanh((points(*scene.shape)[..., 0] - where.x) / 10))


def occlusion(scene, where):
    beyond = (points(*scene.shape) > where[:2]).all(axis=2)
    return np.where(beyond, texture(*scene.shape, seed=9, blur=3), scene)


def blur(scene, _):
    return cv2.GaussianBlur(scene, (0, 0), 1.5)


def noise(scene, _):
    return scene + np.random.default_rng(0).normal(0, 25, scene.shape)


@pytest.mark.parametrize("damage", [shadow, occlusion, blur, noise])
def test_damage(damage):
    for seed in range(5):
        where = random_pose(np.random.default_rng(seed))
        (match,) = FINDER.find(damage(scene_with(where, seed), where))
        assert error(match, where, OBJECT.shape) < 1.5


def test_an_absent_object_is_not_reported():
    scenes = [clutter((200, 220), np.random.default_rng(seed)) for seed in range(15)]
    assert [match for scene in scenes for match in FINDER.find(scene)] == []
    assert all(FINDER.find(scene, max_matches=1, false_alarms=math.inf) for scene in scenes[:3])


def test_the_score_is_the_correlation_coefficient():
    scene = noise(texture(120, 120), None)
    template = texture(120, 120)[30:80, 40:90]
    (match,) = find(template, scene, SHIFTS)
    seen = cv2.getRectSubPix(scene.astype(np.float32), (50, 50), match.pose[:2])
    assert match.score == pytest.approx(np.corrcoef(seen.ravel(), template.ravel())[0, 1], abs=0.02)


@pytest.mark.parametrize("side", [28, 56])
def test_errors_reach_the_bound_and_the_covariance_holds_them(side):
    brightness, where, rng = blobs(side), pose(45.3, 44.8, 37, 1.1, 1.0, 4), np.random.default_rng(0)
    finder = ic.Finder([ic.Template(brightness(points(side, side)))], ic.AffineSpace((20, 50), (0.8, 1.3)))

    def drawn(values):
        return brightness(points(90, 90, matrix_of(FlatPose(*values), (side, side))))

    inside = (np.abs(points(90, 90, matrix_of(where, (side, side))) - (side - 1) / 2) <= side / 2).all(axis=2)
    slopes = [(drawn(where + step) - drawn(where - step)) / 2e-4 for step in 1e-4 * np.eye(6)]
    jacobian = np.stack([*slopes, drawn(where), np.ones((90, 90))], axis=-1)[inside]
    bound, mean = 3**2 * np.linalg.inv(jacobian.T @ jacobian)[:6, :6], drawn(where)
    matches = [finder.find(mean + rng.normal(0, 3, mean.shape), 1, math.inf)[0] for _ in range(150)]
    errors = np.array([match.pose for match in matches]) - where
    assert np.mean([e @ np.linalg.solve(bound, e) for e in errors]) / 6 < 1.15**2
    held = [e @ np.linalg.solve(m.covariance, e) < chi2.ppf(0.95, 6) for e, m in zip(errors, matches, strict=True)]
    assert 0.9 <= np.mean(held) < 1


def test_fixed_parameters_stay_fixed():
    (match,) = find(OBJECT, scene_with(pose(100, 100, 20, 1.02, 0.99), 0), RIGID)
    assert match.pose[3:] == pytest.approx((1, 1, 0), abs=1e-9)
    assert np.linalg.matrix_rank(match.covariance, 1e-12) == 3 and (np.diag(match.covariance) >= 0).all()


def test_cells_hold_every_position_once():
    banks = FINDER.problem(OBJECT, Query()).prepared.scans[0]
    windows = [part.window for cell in cells_of(banks, 0, Sections(1500, 900, None, 0)[0]) for part in cell]
    assert {window.stride for window in windows} == set(banks[0].strides.tolist())
    for stride in banks[0].strides.tolist():
        covered = np.zeros((math.ceil(900 / stride), math.ceil(1500 / stride)), int)
        for own in (window for window in windows if window.stride == stride):
            covered[own.top : own.top + own.height, own.left : own.left + own.width] += 1
        assert (covered == 1).all()


def test_a_copy_on_the_border_of_cells_is_one_match():
    finder = ic.Finder([ic.Template(OBJECT)], RIGID)
    stride = finder.problem(OBJECT, Query()).prepared.scans[0][0].strides[0]
    width, height = (int(1.5 * side * stride) for side in WINDOW)
    scene = pasted(texture(height, width), OBJECT, pose(width / 2, height / 2, 40))
    assert len(first_stage(finder.problem(scene, Query()))) >= 4
    assert len(finder.find(scene)) == 1


@pytest.fixture(scope="module")
def signs():
    drawn = draw_signs()
    scene, placements = make_scene(drawn, seed=3)
    return ic.Finder([ic.Template(pixels, label=label) for label, pixels in drawn.items()]), scene, placements


def test_classes_in_clutter(signs):
    finder, scene, placements = signs
    found = sorted((match.label, *match.pose[:2]) for match in finder.find(scene))
    assert found == [pytest.approx(each, abs=0.5) for each in sorted((p.label, *p.pose[:2]) for p in placements)]


def test_threads_and_actors_change_nothing(signs):
    finder, scene, _ = signs
    alone = columns(solve_here(finder.problem(scene, Query()), threads=1))
    assert columns(solve_here(pickle.loads(pickle.dumps(finder)).problem(scene, Query()), threads=3)) == alone
    for workers in (0, 1, 2):
        with ic.Cluster(workers=workers) as cluster:
            assert columns(cluster.find(finder, scene)) == alone


def test_priors_decide_between_twins():
    templates = [ic.Template(OBJECT, label=label) for label in "ab"]
    scene = scene_with(pose(100, 100, 20), 0)
    (match,) = ic.Finder(templates, RIGID, priors={"b": 20}).find(scene)
    assert (match.label, match.runner_up) == ("b", "a") and match.margin == pytest.approx(math.log(20), abs=2)


def test_a_simple_class_has_no_edge_over_one_that_contains_it():
    frame = np.pad(np.full((36, 36), 220), 8, constant_values=40)
    marked = frame.copy()
    marked[18:34, 22:28] = 40
    finder = ic.Finder([ic.Template(frame, label="frame"), ic.Template(marked, label="marked")])
    for label, pixels in [("frame", frame), ("marked", marked)]:
        (match,) = finder.find(noise(pasted(texture(140, 140), pixels, pose(70, 70, 15)), None))
        assert match.label == label
