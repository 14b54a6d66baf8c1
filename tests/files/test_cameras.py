"""Calibration files as real tools write them."""

import json

import cv2
import numpy as np
import pytest
import yaml

import infocons_dist as ic

K = np.array([[800.0, 0, 321.5], [0, 790, 238], [0, 0, 1]])
D = [-0.25, 0.08, 1e-05, -0.002]
FLAT, NAMED = K.ravel().tolist(), {"fx": 800, "fy": 790, "cx": 321.5, "cy": 238}
POINTS = np.array([[[0.3, 0.2, 1], [-0.4, 0.1, 1]]])
STANDARD = cv2.projectPoints(POINTS, np.zeros(3), np.zeros(3), K, np.array(D))[0][:, 0]
FISHEYE = cv2.fisheye.projectPoints(POINTS, np.zeros(3), np.zeros(3), K, np.array(D))[0][0]


def ros(model):
    return {
        "image_width": 640,
        "image_height": 480,
        "camera_name": "0_left",
        "camera_matrix": {"rows": 3, "cols": 3, "data": FLAT},
        "distortion_model": model,
        "distortion_coefficients": {"rows": 1, "cols": 4, "data": D},
        "projection_matrix": {"rows": 3, "cols": 4, "data": np.eye(3, 4).ravel().tolist()},
    }


def echo(model, case=str.upper, flow=None):
    info = {"header": {"stamp": {"sec": 5}, "frame_id": "7cam"}, "height": 480, "width": 640, "distortion_model": model}
    info |= {
        case("d"): D,
        case("k"): FLAT,
        case("p"): [1.0] * 12,
        "roi": {"height": 0, "width": 0, "do_rectify": False},
    }
    return (yaml.dump(info, default_flow_style=flow) + "---\n") * 2


def kalibr(model):
    lens = {"distortion_model": model, "distortion_coeffs": D}
    return {"camera_model": "pinhole", "intrinsics": [*NAMED.values()], "resolution": [640, 480], **lens}


def nerfstudio(model, names):
    frames = [{"file_path": f"{k}.png", "transform_matrix": (k * np.eye(4)).tolist()} for k in range(2)]
    corner = {"fl_x": 800, "fl_y": 790, "cx": 322, "cy": 238.5, "w": 640, "h": 480}
    return {"camera_model": model, **corner, **dict(zip(names.split(), D, strict=True)), "frames": frames}


def realsense(model):
    return {
        "width": 640,
        "height": 480,
        "fx": 800,
        "fy": 790,
        "ppx": 321.5,
        "ppy": 238,
        "model": model,
        "coeffs": [*D, 0],
    }


def colmap(model):
    return f"# Camera list\n1 {model} 640 480 800 790 322 238.5 {' '.join(map(str, D))}\n"


def orb_slam(model, names):
    entries = {"type": f'"{model}"', **NAMED, **dict(zip(names.split(), D, strict=True)), "width": 640, "height": 480}
    return "%YAML:1.0\nViewer.PointSize:2\n" + "".join(f"Camera.{name}: {value}\n" for name, value in entries.items())


def load(tmp_path, content):
    (tmp_path / "camera").write_text(content if isinstance(content, str) else json.dumps(content))
    return ic.load_camera(tmp_path / "camera")


FILES = {
    "ROS": (yaml.dump(ros("plumb_bob")), yaml.dump(ros("equidistant"))),
    "ROS 1 topic": (echo("plumb_bob"), echo("equidistant")),
    "ROS 2 topic": (echo("rational_polynomial", str.lower, False), echo("fisheye", str.lower, False)),
    "Kalibr": (yaml.dump({"cam0": kalibr("radtan")}), yaml.dump({"cam0": kalibr("equidistant")})),
    "nerfstudio": (nerfstudio("OPENCV", "k1 k2 p1 p2"), nerfstudio("OPENCV_FISHEYE", "k1 k2 k3 k4")),
    "RealSense": (realsense("distortion.brown_conrady"), realsense("Kannala Brandt4")),
    "RealSense's numbers": (realsense(4), realsense(5)),
    "COLMAP": (colmap("OPENCV"), colmap("OPENCV_FISHEYE")),
    "ORB-SLAM": (orb_slam("PinHole", "k1 k2 p1 p2"), orb_slam("KannalaBrandt8", "k1 k2 k3 k4")),
    "OpenCV's flag": tuple({"K": FLAT, "D": D, "size": [640, 480], "fisheye_model": flag} for flag in (0, 1)),
    "DepthAI": tuple(
        {"intrinsicMatrix": K.tolist(), "distortionCoeff": D + [0] * 10, "width": 640, "height": 480, "cameraType": k}
        for k in (0, 1)
    ),
    "Gyroflow": tuple({"img_size": [640, 480], name: {"K": FLAT, "D": D}} for name in ("params", "fisheye_params")),
    "a mode": tuple({"K": FLAT, "D": D, "DIM": [640, 480], "mode": mode} for mode in ("video", "fisheye")),
    "a type": tuple(
        {"K": FLAT, "D": D, "cols": 640, "rows": 480, key: model, "camera_model": "acA1920-40gc"}
        for key, model in [("distortion_model", "rectilinear"), ("calibration_type", "fisheye")]
    ),
    "nested": tuple(
        {"width": 640, "height": 480, "intrinsics": NAMED, "distortion": {"type": model, "coefficients": D}}
        for model in ("radial-tangential", "equidistant")
    ),
}


@pytest.mark.parametrize("tool", FILES)
def test_each_tools_standard_and_fisheye_lens(tmp_path, tool):
    for content, pixels in zip(FILES[tool], (STANDARD, FISHEYE), strict=True):
        camera = load(tmp_path, content)
        assert camera.project(POINTS[0]) == pytest.approx(pixels)
        assert camera.size == (640, 480)


@pytest.mark.parametrize(
    "lens",
    [
        *({name: D} for name in ("dist_coefs", "distortion_coeffs", "distCoef", "coeffs", "distortion_parameters")),
        {"rotation": {"matrix": np.eye(3).tolist()}, "D": D, "undistorted_matrix": FLAT},
        {"LENS_DISTORTION": [*D[:2], 0, *D[2:]]},
        {"lensmodel": "LENSMODEL_OPENCV", "distCoeffs": D},
        {"radial_distortion": D[:2], "tangential_distortion": D[2:]},
        {"lens": dict(zip(("k1", "k2", "p1", "p2"), D, strict=True)), "model": "acA1300", "working_distance": 3},
        {"D": D, "k1": D[0], "dist_std": [0.1] * 4, "board": {"width": 9, "height": 6}, "rvec": [1, 2, 3, 4]},
    ],
    ids=lambda lens: next(iter(lens)),
)
def test_spellings_of_distortion(tmp_path, lens):
    camera = load(tmp_path, {"camera_matrix": K.tolist(), **lens})
    assert camera.project(POINTS[0]) == pytest.approx(STANDARD) and camera.size is None


@pytest.mark.parametrize(
    "content",
    [
        NAMED | {"depth_scale": 0.1},
        {str(image): {"cam_K": FLAT, "cam_t_w2c": [image, 0, 0], "depth_scale": 1} for image in range(3)},
        {"intrinsic_matrix": K.T.ravel().tolist()},
        {"intrinsic": {"fx": 800, "fy": 790, "u0": 321.5, "v0": 238}},
        {"camera_intrinsic": K.tolist(), "rotation": [1, 0, 0, 0]},
        realsense("Inverse Brown Conrady") | {"coeffs": [0] * 5},
    ],
    ids=["BOP", "BOP's scene_camera", "Open3D", "Cityscapes", "nuScenes", "RealSense"],
)
def test_cameras_without_distortion(tmp_path, content):
    camera = load(tmp_path, content)
    assert camera.matrix.tolist() == K.tolist() and not camera.distortion.any()


def test_a_file_keeps_the_description_that_datasets_hold(tmp_path):
    """A dataset resumes only with an equal description, down to the number of zeros."""
    plain = {"matrix": K.tolist(), "distortion": [0.0] * 8, "size": None}
    assert load(tmp_path, {"K": FLAT, "rows": 6, "cols": 9, "resolution": "VGA"}).description == plain
    assert load(tmp_path, plain | {"distortion": []}).description == plain | {"distortion": []}


@pytest.mark.parametrize(
    ("binning", "roi", "size"),
    [
        ((0, 0), (0, 0, 0, 0), (640, 480)),
        ((1, 1), (0, 0, 640, 480), (640, 480)),
        ((2, 4), (0, 0, 0, 0), (320, 120)),
        ((0, 0), (100, 60, 401, 300), (401, 300)),
        ((2, 2), (100, 60, 401, 300), (200, 150)),
    ],
)
def test_ros_crops_and_then_bins(tmp_path, binning, roi, size):
    info = next(yaml.safe_load_all(echo("plumb_bob"))) | {"binning_x": binning[0], "binning_y": binning[1]}
    info["roi"] |= dict(zip(("x_offset", "y_offset", "width", "height"), roi, strict=True))
    camera = load(tmp_path, (yaml.dump(info) + "---\n") * 2)
    assert camera.project(POINTS[0]) == pytest.approx((STANDARD - roi[:2]) / np.maximum(binning, 1))
    assert camera.size == size


def test_kalibrs_chain_is_a_rig(tmp_path):
    step = np.eye(4) + np.eye(4, k=3)
    later = kalibr("equidistant") | {"T_cn_cnm1": step.tolist(), "cam_overlaps": [0]}
    rig = load(tmp_path, yaml.dump({"cam0": kalibr("radtan"), "cam1": later, "cam2": later}))
    assert rig.from_first[:, 0, 3].tolist() == [0, 1, 2]
    assert [camera.fisheye for camera in rig.cameras] == [False, True, True]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (NAMED | {"verzeichnung": D}, "verzeichnung could hold lens distortion"),
        (NAMED | {"optics": {"kappa": -0.1}}, "kappa could hold"),
        (NAMED | {"my_dist": "-0.2 0.1 0 0"}, "my_dist could hold"),
        (NAMED | {"dist": [0] * 5, "k1": -0.2}, "k1 could hold"),
        (NAMED | {"k1": 0.1, "p1": 0.1, "fisheye": True}, "only the coefficients k1"),
        (NAMED | {"alpha": 0.6, "beta": 1.1}, "alpha could hold"),
        (NAMED | {"r1": -0.2, "t1": 0.001}, "r1 could hold"),
        (NAMED | {"k1": 0.1, "k2": 0.1, "k3": 0.1, "k4": 0.1}, "fisheye or a standard lens"),
        ({"fx": 0.9, "fy": 1.2, "cx": 0.5, "cy": 0.5}, "fractions of the image"),
        (NAMED | {"fx": 8, "fy": 8}, "focal length, 8, is not in pixels"),
        (NAMED | {"binning_x": 0.5}, "whole numbers"),
        (NAMED | {"roi": {"x_offset": 9, "width": 0, "height": 0}}, "roi needs a width"),
        ({"focal_x": 1.1, "k1": -0.2, "k2": 0.1}, "names no camera"),
        ({"Name": "Other", "Params": [1] * 15}, "names no camera"),
        (NAMED | {"model": "FOV"}, "'FOV'"),
        (realsense("inverse_brown_conrady"), "inverse_brown_conrady"),
        (kalibr("radtan") | {"camera_model": "omni", "intrinsics": [1, 2, 3, 4, 5]}, "'omni'"),
        (colmap("THIN_PRISM_FISHEYE"), "THIN_PRISM_FISHEYE"),
        (colmap("PINHOLE"), "8 params"),
        (colmap("OPENCV") + colmap("OPENCV").replace("800", "801"), "several cameras"),
        ({"color": NAMED, "depth": NAMED | {"fx": 400}}, "several cameras"),
        (nerfstudio("OPENCV", "k1 k2 k3 k4"), "k4"),
        (yaml.dump({"K": K}), "pickled"),
        ("K: [1, 2", "not valid YAML"),
        (yaml.dump(NAMED) + "fx: 400", "fx twice"),
        ("camera: {fx: 800, fy: 790, cx: 321.5, cy: 238, cy: 0}", "cy twice"),
        (json.dumps(NAMED).replace("}", ', "fx": 400}'), "fx twice"),
        ("<opencv_storage><fx>800</fx><fx>400</fx></opencv_storage>", "fx twice"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_what_is_not_understood_is_refused(tmp_path, content, cause):
    with pytest.raises(ic.InputError, match=f"camera: .*{cause}"):
        load(tmp_path, content)


@pytest.mark.parametrize("text", [yaml.dump(NAMED) + "fx: 800.0", json.dumps(NAMED).replace("}", ', "fx": 800}')])
def test_a_key_may_be_repeated_with_its_value(tmp_path, text):
    assert load(tmp_path, text).matrix == pytest.approx(K)


@pytest.mark.parametrize("name", ["K", "IntrinsicMatrix"])
def test_matlab_counts_pixels_from_one(tmp_path, name):
    matrix = K + np.outer([1, 1, 0], [0, 0, 1])
    rest = {"RadialDistortion": D[:2], "TangentialDistortion": D[2:], "ImageSize": [480, 640]}
    camera = load(tmp_path, {name: (matrix if name == "K" else matrix.T).tolist(), **rest})
    assert camera.project(POINTS[0]) == pytest.approx(STANDARD) and camera.size == (640, 480)


@pytest.mark.parametrize("size", [[640, 480], [480, 640]])
@pytest.mark.parametrize("name", ["cameraResolution", "image_size", "resolution"])
def test_the_principal_point_tells_width_from_height(tmp_path, name, size):
    assert load(tmp_path, {"K": FLAT, name: size}).size == (640, 480)
