"""Meshes found in images by their appearance."""

import logging
import math
import pickle

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import infocons_dist as ic
from infocons_dist.memo import Memo
from infocons_dist.search.match import Query
from infocons_dist.search.threads import solve_here
from infocons_dist.solid import synthetic
from infocons_dist.solid.geometry.vectors import norms, unit
from infocons_dist.solid.pose import composed, moved
from infocons_dist.solid.synthetic import CAMERA, DISTANCE
from tests.solid.naive import is_at, nudged

QUICK = {"effort": 0.25}
MISSED = pytest.mark.xfail(strict=True, reason="With a quarter hidden, the knob is under the default threshold")
THRESHOLDS = [pytest.param({}, id="default", marks=MISSED), pytest.param({"false_alarms": 0.2}, id="loose")]


@pytest.fixture(scope="module")
def knob():
    return synthetic.knob()


@pytest.fixture(scope="module")
def finder(knob):
    return ic.Finder([knob], ic.RigidSpace(CAMERA, DISTANCE, **QUICK))


def at(x, y, z, turn=(2.0, 0.5, 0.2)):
    return nudged(np.eye(3, 4), np.array([x, y, z, *turn]))


def photograph(solid, poses, rng, camera=CAMERA):
    image = synthetic.backdrop(rng, scraps=60)
    for pose in poses:
        image = synthetic.render(solid, pose, image, rng, camera, noise=1)
    return image


@pytest.fixture(scope="module")
def scene(knob):
    """Two knobs, of which a plain sheet hides a side of the second."""
    poses, rng = [at(-80, 0, 400), at(90, 20, 420, (1.2, -0.9, 0))], np.random.default_rng(0)
    image = photograph(knob, poses, rng)
    x, y = CAMERA.project(moved(knob.centre, poses[1])).astype(int)
    image[y - 90 : y + 90, x + 18 : x + 120] = 235
    return image, poses


def exactly(matches):
    return [(m.score, m.significance, m.visible, m.matrix.tolist(), m.covariance.tolist()) for m in matches]


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_curved_parts_are_found_with_what_hides_them_and_outlined(knob, finder, scene, threshold):
    image, poses = scene
    matches = sorted(finder.find(image, **threshold), key=lambda match: match.pose.tx)
    assert [is_at(match, knob, pose, 0.04) for match, pose in zip(matches, poses, strict=True)] == [True, True]
    assert matches[0].visible > 0.95 and 0.5 < matches[1].visible < 0.9
    assert matches[0].symmetry_order == 1 and matches[0].undetermined
    pixels, (outline,) = CAMERA.project(moved(knob.faces, poses[0])), finder.outline("knob", poses[0])
    box = [*pixels.min(axis=(0, 1)), *pixels.max(axis=(0, 1))]
    assert matches[0].box == pytest.approx(box, abs=1)
    assert [*outline.min(axis=0), *outline.max(axis=0)] == pytest.approx(box, abs=0.5)


def test_clutter_and_blank_images_hold_nothing(finder, rng):
    for image in (synthetic.backdrop(rng), np.zeros((480, 640)), np.full((480, 640, 3), [9, 80, 200], np.uint8)):
        assert finder.find(image) == []
    assert finder.find(np.eye(3), camera=ic.Pinhole(CAMERA.matrix)) == []


@pytest.mark.parametrize("threshold", THRESHOLDS)
def test_a_region_chooses_the_weaker(knob, finder, scene, threshold):
    image, poses = scene
    centre = CAMERA.project(moved(knob.centre, poses[1]))
    (match,) = finder.find(image, 1, region=(*(centre - 3), *(centre + 3)), **threshold)
    assert is_at(match, knob, poses[1])


def test_threads_and_a_saved_finder_give_the_same(finder, scene, tmp_path, caplog, monkeypatch):
    expected = exactly(finder.find(scene[0], 1))
    finder.save(tmp_path / "saved")
    monkeypatch.setattr("infocons_dist.solid.appearance.prepared._LATEST", Memo())
    with caplog.at_level(logging.INFO, "infocons_dist"):
        again = pickle.loads(pickle.dumps(ic.Finder.load(tmp_path / "saved")))
    assert "Preparing" not in caplog.text
    assert exactly(solve_here(again.problem(again.read(scene[0]), Query(1)), threads=3)) == expected != []


def test_damaged_views_are_refused(knob, finder):
    prepared = dict(finder._family.prepared)
    prepared["0/lookup"] = prepared["0/lookup"] + np.int16(5000)
    with pytest.raises(ic.InputError, match="damaged"):
        ic.Finder([knob], finder.space, prepared=prepared)


def test_a_second_view_fixes_the_depth_or_stands_in_for_the_first(knob, finder, rng):
    second, truth = at(-200, 0, 55, (0, 0.5, 0)), at(0, 0, 400)
    images = [photograph(knob, [pose], rng) for pose in (truth, composed(second, truth))]
    both = ic.Finder([knob], ic.RigidSpace(ic.Rig([CAMERA] * 2, [np.eye(3, 4), second], 0), DISTANCE, **QUICK))
    (alone,), (joint,) = finder.find(images[0], 1), both.find(images, 1)
    assert norms(moved(knob.centre, joint.matrix - truth)) < 0.5 and joint.significance > alone.significance
    assert joint.covariance[2, 2] < alone.covariance[2, 2]
    (match,) = both.find([synthetic.backdrop(rng), images[1]], 1)
    assert is_at(match, knob, truth) and match.visible == 0


def test_colour_tells_equal_shapes_apart_within_bounded_viewpoints(knob, rng):
    colours = {"red": (220, 50, 40), "blue": (50, 70, 220)}
    solids = [ic.Solid(faces=knob.faces, colours=[rgb] * len(knob.faces), label=name) for name, rgb in colours.items()]
    finder = ic.Finder(solids, ic.RigidSpace(CAMERA, DISTANCE, up=(0, 0, 1), elevation=(20, 40), **QUICK))

    def blue_knob(pose):
        shades = synthetic.render(knob, pose, np.zeros((480, 640), np.uint8), rng, noise=0)[..., None]
        return np.where(shades > 0, shades / 240 * colours["blue"], synthetic.backdrop(rng)[..., None] * [1, 0.9, 0.8])

    (match,) = finder.find(blue_knob(truth := at(0, 0, 400, (2.1, 0, 0))))
    assert is_at(match, solids[1], truth)
    for match in finder.find(blue_knob(at(0, 0, 400, (0.7, 0, 0))), false_alarms=math.inf):
        assert 15 < np.degrees(np.arcsin(-unit(moved(knob.centre, match.matrix)) @ match.matrix[:, 2])) < 45


def test_an_orthographic_camera(knob, rng):
    far, truth = ic.Pinhole([[2e5, 0, 320], [0, 2e5, 240], [0, 0, 1]]), at(30, -20, 1e5)
    finder = ic.Finder([knob], ic.RigidSpace(ic.Orthographic(2, (320, 240)), **QUICK))
    (match,) = finder.find(photograph(knob, [truth], rng, far), 1)
    assert match.matrix[:2, 3] == pytest.approx(truth[:2, 3], abs=0.5) and "tz" in match.undetermined
    assert match.matrix[:, 2] == pytest.approx(truth[:, 2], abs=0.02)


def test_a_prior_fixes_what_symmetry_leaves_open(knob, scene):
    image, (truth, _) = scene
    space = ic.RigidSpace(CAMERA, DISTANCE, prior=ic.PosePrior(truth, angle=0.05, position=10), **QUICK)
    (match,) = ic.Finder([knob], space).find(image, 1)
    assert Rotation.from_matrix(match.matrix[:, :3].T @ truth[:, :3]).magnitude() < 0.03 and not match.undetermined


def test_a_mesh_and_a_wire_model_in_one_finder(knob, blocks, rng):
    wires, poses = ic.Solid(edges=blocks[1].edges, label="wires"), [at(-80, 0, 400), at(40, 30, 380, (0.5, -0.6, 0.2))]
    image = synthetic.render(blocks[1], poses[1], photograph(knob, poses[:1], rng) // 2, rng)
    matches = ic.Finder([knob, wires], ic.RigidSpace(CAMERA, DISTANCE, **QUICK)).find(image, 2, math.inf)
    mesh, wire = sorted(matches, key=lambda match: match.label)
    assert is_at(mesh, knob, poses[0]) and is_at(wire, wires, poses[1])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"elevation": (0, 30)}, "needs up"),
        ({"up": (0, 0, 0)}, "a direction"),
        ({"up": (0, 0, 1), "elevation": (40, 10)}, "run upwards"),
        ({"features": "lines"}, "found only in images"),
    ],
)
def test_what_cannot_be_searched_is_refused(knob, options, cause):
    with pytest.raises(ic.InputError, match=cause):
        ic.Finder([knob], ic.RigidSpace(CAMERA, DISTANCE, **options))
