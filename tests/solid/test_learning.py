import numpy as np
import pytest
from scipy.spatial.distance import cdist

import infocons_dist as ic
from infocons_dist.solid import synthetic
from infocons_dist.solid.pose import moved
from infocons_dist.solid.synthetic import CAMERA, cloud, observe, random_pose
from tests.solid.naive import is_at

NEAR = (6, 13)


@pytest.mark.parametrize("camera", [CAMERA, ic.Orthographic(80, (320, 240))], ids=["pinhole", "parallel"])
def test_the_points_and_their_number(camera, rng):
    solid = ic.Solid(cloud(18, rng).points + np.array([500, 0, -90]))
    poses = [random_pose(solid, rng, NEAR) for _ in range(40)]
    learned = ic.Solid.learn([(observe(solid, pose, rng, camera, 0.7, 15), pose) for pose in poses], camera, "part")
    assert repr(learned) == "Solid('part', 18 points, 0 edges, 0 faces)"
    assert cdist(solid.points, learned.points).min(axis=1).max() < 0.02


def test_weights_covariances_and_transitions(rng):
    means, rates = cloud(8, rng).points, np.linspace(0.4, 0.95, 8)
    spreads, examples = np.full((8, 3), 1e-3), []
    spreads[7, 0] = 0.04
    for _ in range(200):
        pose = random_pose(ic.Solid(means), rng, (7, 9))
        pixels = CAMERA.project(moved(rng.normal(means, spreads), pose))[rng.random(8) < rates]
        examples.append((ic.Features(np.vstack([rng.normal(pixels), rng.uniform(0, 480, (15, 2))])), pose))
    learned = ic.Solid.learn(examples, CAMERA)
    own = cdist(means, learned.points).argmin(axis=1)
    assert len(learned.points) == 8
    assert learned.weights[own] == pytest.approx(rates, abs=0.1)
    assert np.sqrt(np.diag(learned.covariances[own[7]])) == pytest.approx(spreads[7], abs=0.008)
    assert learned.covariances[own[:7]].max() < 0.008**2
    assert np.diag(learned.transitions[np.ix_(own, own)], 1)[2:] == pytest.approx(rates[3:], abs=0.12)


def test_edges_from_cluttered_images_find_the_object_again(blocks, rng):
    solid = blocks[2]
    poses = [synthetic.block_pose(solid, rng) for _ in range(41)]
    images = [synthetic.render(solid, pose, synthetic.backdrop(rng, scraps=40), rng) for pose in poses]
    learned = ic.Solid.learn(zip(images[1:], poses[1:], strict=True), CAMERA, solid.label)
    gaps = np.minimum(
        *(np.abs(learned.edges[:, None] - e).max(axis=(2, 3)) for e in (solid.edges, solid.edges[:, ::-1]))
    )
    assert (len(learned.points), len(learned.edges)) == (10, 15)
    assert gaps.min(axis=0).max() < 1.5
    for assignment in ("independent", "dependent"):
        finder = ic.Finder([learned], ic.RigidSpace(CAMERA, synthetic.DISTANCE, assignment=assignment))
        assert is_at(finder.find(images[0], 1)[0], solid, poses[0])


def test_views_that_teach_nothing_are_refused(rng):
    solid = cloud(15, rng)
    poses = [random_pose(solid, rng, NEAR) for _ in range(12)]
    views = [observe(solid, pose, rng) for pose in poses]
    for examples, cause in [
        (list(zip(views, poses[::-1], strict=True)), "too few features recur"),
        ([(views[0], poses[0])] * 9, "too few features recur"),
        ([(ic.Features(), pose) for pose in poses], "too few features recur"),
        ([(views[0], poses[0])], "5 to 5,000 views, not 1"),
        ([(view, 2 * np.eye(3, 4)) for view in views], "view 0: the pose must be"),
        (views, "view 0: it must be a pair"),
    ]:
        with pytest.raises(ic.InputError, match=f"learning 'part': .*{cause}"):
            ic.Solid.learn(examples, CAMERA, "part")
