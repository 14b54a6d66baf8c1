"""A least score and a region choose among the objects before they are counted."""

import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.solid.pose import moved
from infocons_dist.solid.synthetic import CAMERA, cloud
from tests.solid.naive import nudged


@pytest.fixture(scope="module")
def search():
    """A finder, a scene with a whole object on the left and most of one on the right, and the latter's centre."""
    solid = ic.Solid(cloud(20, np.random.default_rng(0)).points + np.array([2, -1, 3]))
    places = [nudged(np.eye(3, 4), np.array([x, 0, 9, 0.5, x, 0.2])) for x in (-1.8, 1.8)]
    left, right = (CAMERA.project(moved(solid.points - solid.centre, place)) for place in places)
    scene = ic.Features(np.vstack([left, right[:15]]))
    return ic.Finder([solid], ic.RigidSpace(CAMERA, (6, 13))), scene, CAMERA.project(places[1][None, :, 3])[0]


def test_a_region_holds_the_projected_centre(search):
    finder, scene, centre = search
    _, weaker = finder.find(scene)
    mask = np.zeros(CAMERA.size[::-1], bool)
    mask[tuple(np.rint(centre[::-1]).astype(int))] = True
    for region in ((*(centre - 1), *(centre + 1)), mask):
        (match,) = finder.find(scene, max_matches=1, region=region)
        assert match.box == pytest.approx(weaker.box, abs=0.5)
    with pytest.raises(ic.InputError, match="mask is"):
        finder.find(scene, region=mask[1:])


def test_a_least_score(search):
    finder, scene, _ = search
    better, weaker = finder.find(scene)
    (match,) = ic.Cluster(0).find(finder, scene, false_alarms=np.inf, min_score=weaker.score + 1)
    assert match.score == pytest.approx(better.score)


def test_solids_have_no_residual(search):
    finder, scene, _ = search
    with pytest.raises(ic.InputError, match="solid models have no residual"):
        finder.residual(scene, finder.find(scene, 1)[0])
    assert finder.searched_sizes().endswith("pixels across, at distances of 6 to 13")


def test_a_scene_may_bring_its_own_camera(search):
    finder, scene, _ = search
    zoomed = ic.Pinhole(np.diag([2, 2, 1]) @ CAMERA.matrix, size=(1280, 960))
    larger = ic.Features(2 * scene.points, size=zoomed.size)
    for find in (finder.find, lambda *given, **options: ic.Cluster(0).find(finder, *given, **options)):
        assert find(larger, 1, camera=zoomed)[0].matrix == pytest.approx(finder.find(scene, 1)[0].matrix, abs=0.01)
    for camera, cause in ((None, "calibrated at 640x480"), (CAMERA.matrix, "must be a Pinhole")):
        with pytest.raises(ic.InputError, match=cause):
            finder.find(larger, camera=camera)
