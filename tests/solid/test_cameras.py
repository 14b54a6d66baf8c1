import json

import cv2
import numpy as np
import pytest

import infocons_dist as ic
from tests.solid import naive

K = np.array([[800.0, 0, 321.5], [0, 790, 238], [0, 0, 1]])
DISTORTION = np.array([-0.25, 0.08, 0.001, -0.002, 0.01])
SECOND = naive.nudged(np.eye(3, 4), np.array([-0.1, 0, 0.01, 0, 0.2, 0]))
PINHOLE = ic.Pinhole(K, DISTORTION, (640, 480))


def stored(path, **entries):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in entries.items():
        storage.write(name, value)
    storage.release()
    return path


def test_projection_is_opencvs_and_straightening_undoes_it(rng):
    points = rng.uniform([-0.4, -0.3, 1], [0.4, 0.3, 2], (50, 3))
    assert PINHOLE.project(points) == pytest.approx(
        cv2.projectPoints(points, 0 * K[0], 0 * K[0], K, DISTORTION)[0][:, 0]
    )
    skewed = ic.Pinhole(K + np.array([[0, 30, 0], [0, 0, 0], [0, 0, 0]]), DISTORTION)
    assert skewed.project(np.array([0, 0.01, 1])) == pytest.approx([321.8, 245.9], abs=1e-3)
    assert skewed.undistort(skewed.project(points)) == pytest.approx(skewed.focal * points[:, :2] / points[:, 2:])


@pytest.mark.parametrize("suffix", ["yml", "xml", "json"])
def test_opencvs_files(tmp_path, suffix):
    entries = {"image_width": 640, "image_height": 480, "camera_matrix": K, "distortion_coefficients": DISTORTION[None]}
    path = stored(tmp_path / f"one.{suffix}", calibration_time="Mon", image_points=np.ones((99, 54, 2)), **entries)
    assert ic.load_camera(path).description == PINHOLE.description
    pair = {"M1": K, "D1": DISTORTION, "M2": 1.0 * K, "D2": 0 * DISTORTION, "R": SECOND[:, :3], "T": SECOND[:, 3:]}
    rig = ic.load_camera(stored(tmp_path / f"two.{suffix}", **pair))
    assert rig.from_first[1] == pytest.approx(SECOND)
    assert [camera.distortion.any() for camera in rig.cameras] == [True, False]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(PINHOLE.description),
        json.dumps({"K": K.ravel().tolist(), "dist_coeffs": [DISTORTION.tolist()], "width": 640, "height": 480}),
        '\ufeff{"fx": 800, "fy": 790, "cx": 321.5, "cy": 238, "k1": -0.25, "k2": 0.08,\r\n'
        '"p1": 0.001, "p2": -0.002, "k3": 0.01}',
        f"camera_name: left\r\ncamera_matrix:\r\n  rows: 3\r\n  cols: 3\r\n  data: {K.ravel().tolist()}\r\n"
        f"distortion_model: plumb_bob\r\ndistortion_coefficients:\r\n  rows: 1\r\n  data: {DISTORTION.tolist()}\r\n",
    ],
    ids=["own", "flat", "named", "ros"],
)
def test_other_spellings(tmp_path, text):
    (tmp_path / "camera").write_bytes(text.encode())
    point = np.array([0.3, 0.2, 1])
    assert ic.load_camera(tmp_path / "camera").project(point) == pytest.approx(PINHOLE.project(point))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no camera|not a camera file"),
        ("{", "not valid JSON"),
        ("[1, 2]", "one JSON object"),
        ("<opencv_storage><camera_matrix>", "not a camera file"),
        ('{"name": "left"}', "names no camera"),
        ('{"K": [1, 2, 3]}', "9 numbers"),
        ('{"K": [[1, 2, 3], [1]]}', "must be numbers"),
        ('{"K": [800, 0, 0, 0, 800, 0, 320, 240, 1]}', r"must be \[\[fx"),
        ('{"fx": "wide", "fy": 1, "cx": 1, "cy": 1}', "must be numbers"),
        ('{"fx": NaN, "fy": 1, "cx": 1, "cy": 1}', "finite"),
        ('{"fx": 1, "fy": 1, "cx": 1, "cy": 1, "dist": [1, 2, 3]}', "4, 5, 8"),
        ('{"fx": 1, "fy": 1, "cx": 1, "cy": 1, "dist": "-0.2 0.1 0 0"}', "dist must be a list"),
        ('{"fx": 1, "fy": 1, "cx": 1, "cy": 1, "distortion_model": "fov"}', "lens models"),
        ('{"scale": 2, "center": [0, 0]}', "center"),
        ('{"cameras": [{"scale": 2}], "extrinsics": []}', "pinhole"),
        ('{"cameras": [{"fx": 1, "fy": 1, "cx": 1, "cy": 1}]}', "extrinsics"),
    ],
)
def test_a_bad_camera_file_is_named(tmp_path, text, cause):
    (tmp_path / "camera.txt").write_text(text)
    with pytest.raises(ic.InputError, match=rf"camera\.txt: .*({cause})"):
        ic.load_camera(tmp_path / "camera.txt")


@pytest.mark.parametrize(
    "space",
    [
        ic.RigidSpace(PINHOLE, (1, 2), 0.5, "lines", "dependent", ic.PosePrior(SECOND, angle=0.2), 3),
        ic.RigidSpace(ic.Orthographic(20, (3, 4), (64, 48))),
        ic.RigidSpace(ic.Rig([PINHOLE] * 2, [SECOND.round(5), np.eye(4)], 0.01, 0.002), (1, 1)),
    ],
    ids=["pinhole", "orthographic", "rig"],
)
def test_a_space_survives_as_json(space):
    assert ic.RigidSpace.from_description(json.loads(json.dumps(space.description))).description == space.description


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: ic.Pinhole(K, DISTORTION, fisheye=True), "4 coefficients"),
        (lambda: ic.RigidSpace(K, (1, 2)), "must be a Pinhole"),
        (lambda: ic.RigidSpace(PINHOLE), "distance is needed"),
        (lambda: ic.RigidSpace(PINHOLE, (2, 1)), "lower bound first"),
        (lambda: ic.RigidSpace(PINHOLE, (0, 1)), "above 0"),
        (lambda: ic.RigidSpace(ic.Orthographic(1), (1, 2)), "does not see distance"),
        (lambda: ic.RigidSpace(PINHOLE, (1, 2), features="corners"), "auto, points, lines"),
        (lambda: ic.RigidSpace(PINHOLE, (1, 2), effort=1e6), "at most 100"),
        (lambda: ic.RigidSpace.from_description({"distance": [1, 2]}), "not the description"),
        (lambda: ic.Rig([PINHOLE], [np.diag([1, 1, -1, 1])]), "mirrors"),
        (lambda: ic.Rig([PINHOLE] * 2, [np.eye(4)]), "as many extrinsics"),
    ],
)
def test_bad_options_are_refused(make, cause):
    with pytest.raises(ic.InputError, match=cause):
        make()
