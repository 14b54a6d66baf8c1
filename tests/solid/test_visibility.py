import numpy as np
import pytest

from infocons_dist.solid import synthetic
from infocons_dist.solid.geometry.vectors import lengths_of
from infocons_dist.solid.kernels.project import WEIGHT
from infocons_dist.solid.model.visibility import edges_in_sight, hidden, in_sight
from infocons_dist.solid.pose import moved
from infocons_dist.solid.scene.features import Features
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.density import Density
from infocons_dist.solid.scoring.prepared_model import centred, model_features_of
from infocons_dist.solid.synthetic import CAMERA
from tests.solid import naive


@pytest.mark.parametrize("spread", [[1, 1, 1], [1, 0, 1], [0, 0, 1]], ids=["volume", "one row", "one ray"])
def test_mark_occluded(spread, rng):
    points, triangles = rng.normal(size=(150, 3)) * spread, rng.normal(size=(8, 3, 3))
    triangles[0, 1] = triangles[0, 0]
    triangles[1] = [[-1, -1, 0], [2, -1, 0.3], [-1, 2, 0]]
    expected = [naive.hidden(point, np.array([0, 0, -1]), triangles) for point in points]
    assert hidden(points, triangles).tolist() == expected
    assert 0 < sum(expected) < len(points)


def test_a_cube_shows_three_faces_or_one(cube):
    oblique = naive.nudged(np.eye(3, 4), np.array([0, 0, 300, 0.5, 0.6, 0]))
    frontal = naive.nudged(np.eye(3, 4), np.array([-25, -25, 300, 0, 0, 0]))
    for pose, corners, edges in ((oblique, 7, 9), (frontal, 4, 4)):
        assert in_sight(moved(cube.points, pose), cube, pose).sum() == corners
        assert (lengths_of(edges_in_sight(cube, pose)) > 45).sum() == edges


def test_the_table_agrees_with_exact_sight_under_perspective(blocks, rng):
    solid, agreed = blocks[1], []
    model, seen = model_features_of(solid), View(Features([[0, 0]]), CAMERA, CAMERA.focal, (1.0,)).observed
    for _ in range(60):
        pose = synthetic.random_pose(solid, rng)
        weights = Density(model, seen, centred(pose, solid)).correspondences.projected[: len(solid.points), WEIGHT]
        agreed.append((weights > 0) == in_sight(moved(solid.points, pose), solid, pose))
    assert np.mean(agreed) > 0.97
