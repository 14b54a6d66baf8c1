"""OpenCV's fisheye lens, from projection to overlays. `cv2.fisheye` makes every scene."""

import cv2
import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

import infocons_dist as ic
from infocons_dist.solid import synthetic
from infocons_dist.solid.pose import composed, moved, pose_of

K, D = np.array([[330.0, 0, 481], [0, 326, 358], [0, 0, 1]]), np.array([-0.03, 0.02, -0.01, 0.001])
CAMERA = ic.Pinhole(K, D, (960, 720), fisheye=True)  # its corners look backwards


def through_opencv(points):
    return cv2.fisheye.projectPoints(points.reshape(1, -1, 3), np.zeros(3), np.zeros(3), K, D)[0][0]


def turned(degrees):
    return np.column_stack([Rotation.from_euler("y", degrees, degrees=True).as_matrix(), np.zeros(3)])


def photograph(solid, pose, degrees, rng):
    """The fisheye's image of a solid that has this `pose` in a pinhole camera turned aside by `degrees`."""
    pinhole = ic.Pinhole([[400, 0, 319.5], [0, 400, 239.5], [0, 0, 1]])
    image = synthetic.render(solid, pose, synthetic.backdrop(rng, scraps=30), rng, pinhole, noise=0)
    new = pinhole.matrix
    pixels = np.stack(np.meshgrid(np.arange(960.0), np.arange(720.0)), axis=-1).reshape(1, -1, 2)
    places = cv2.fisheye.undistortPoints(pixels, K, D, R=turned(-degrees)[:, :3].copy(), P=new).reshape(720, 960, 2)
    return cv2.remap(image, places.astype("f4"), None, cv2.INTER_LINEAR, borderValue=128) + rng.normal(0, 2, (720, 960))


def test_projection_is_opencvs_and_undistortion_undoes_it(rng):
    points = np.vstack([[0, 0, 1], rng.uniform([-5, -5, 1], [5, 5, 2], (200, 3))])
    assert CAMERA.project(points) == pytest.approx(through_opencv(points))
    assert CAMERA.undistort(through_opencv(points)) == pytest.approx(CAMERA.focal * points[:, :2] / points[:, 2:])
    assert np.isnan(CAMERA.undistort(np.zeros(2))).all()
    ideal = ic.Pinhole(np.eye(3), fisheye=True)
    assert ideal.project(np.array([1.0, 0, 1])) == pytest.approx([np.pi / 4, 0])


@pytest.mark.parametrize("degrees", [0, 35, 60])
def test_a_saved_finder_finds_and_outlines_a_block(tmp_path, blocks, rng, degrees):
    block = blocks[0]
    pose = synthetic.block_pose(block, rng)
    pose[:, 3] -= moved(block.centre, pose) - [0, 0, 200]
    truth, image = composed(turned(degrees), pose), photograph(block, pose, degrees, rng)
    ic.Finder([block], ic.RigidSpace(CAMERA, (150, 300))).save(tmp_path / "fisheye.finder")
    finder = ic.Finder.load(tmp_path / "fisheye.finder")
    (match,) = finder.find(image, max_matches=1)
    assert np.abs(moved(block.points, match.matrix - truth)).max() < 3
    corners = through_opencv(moved(block.points, truth))
    assert match.box == pytest.approx([*corners.min(axis=0), *corners.max(axis=0)], abs=1.5)
    edges = moved(block.edges, truth)
    along = through_opencv(edges[:, :1] + np.linspace(0, 1, 300)[:, None] * np.diff(edges, axis=1))
    assert cdist(np.concatenate(finder.overlay_lines(match.label, match.matrix)), along).min(axis=1).max() < 1.5


def test_the_covariance_holds_far_from_the_axis(rng):
    """Undistortion stretches the noise fourfold at 60 degrees, which the density must allow for."""
    cloud, squares = synthetic.cloud(20, rng), []
    finder = ic.Finder([cloud], ic.RigidSpace(CAMERA, (3, 6)))
    for _ in range(30):
        truth = composed(turned(60), synthetic.random_pose(cloud, rng, (3, 6), field=0.05))
        pixels = through_opencv(moved(cloud.points, truth)) + rng.normal(size=(20, 2))
        (match,) = finder.find(ic.Features(np.vstack([pixels, rng.uniform(0, [960, 720], (20, 2))])), max_matches=1)
        error = np.subtract(match.pose, pose_of(truth))[:3]
        squares.append(error @ np.linalg.solve(match.covariance[:3, :3], error))
    assert 2 < np.mean(squares) < 4.5  # three degrees of freedom
