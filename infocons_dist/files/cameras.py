"""Calibration files, as OpenCV and ROS write them or as plain JSON, to a camera's description."""

import re
from typing import Any

import numpy as np

from infocons_dist.errors import InputError, naming
from infocons_dist.files.features import parse_object
from infocons_dist.files.locations import Location
from infocons_dist.files.tables import read_text

# Names without case and punctuation. In a stereo file they end in 1 and 2.
_MATRIX = ("matrix", "cameramatrix", "k", "m", "mtx", "camk", "intrinsicmatrix")
_DISTORTION = ("distortion", "distortioncoefficients", "distcoeffs", "distcoeff", "d", "dist")
_COEFFICIENTS = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_MODELS = ("plumb_bob", "rational_polynomial")


def read_camera(path: Location) -> dict[str, Any]:
    """The arguments of a pinhole camera (with "matrix"), an orthographic one ("scale") or a rig ("cameras")."""
    text = read_text(path).strip()
    entries = parse_object(text, str(path)) if text.startswith(("{", "[")) else _opencv_entries(text, path)
    with naming(path):
        try:
            return _description(entries)
        except InputError:
            raise
        except (TypeError, ValueError, AttributeError):
            raise InputError("a camera's entries must be numbers, or rows of numbers of one length") from None


def _opencv_entries(text: str, path: Location) -> dict[str, Any]:
    import cv2

    def content(node: Any) -> Any:
        if node.isMap():
            return {key: content(node.getNode(key)) for key in node.keys()}  # noqa: SIM118
        if node.isSeq():  # the long ones are the calibration's own image points
            return [content(node.at(k)) for k in range(min(node.size(), 64))]
        return node.string() if node.isString() else node.real()

    text = text if text.startswith(("%YAML", "<")) else f"%YAML:1.0\n{text}"
    try:
        storage = cv2.FileStorage(text + "\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        return dict(content(storage.root()))
    except (cv2.error, SystemError, TypeError, ValueError, RecursionError):
        raise InputError(f"{path}: it is not a camera file: OpenCV's YAML or XML, or JSON") from None


def _description(entries: dict[str, Any]) -> dict[str, Any]:
    named = {re.sub(r"[\W_]", "", key).lower(): _unwrapped(value) for key, value in entries.items()}
    if "cameras" in named:
        return entries | {"cameras": [_description(camera) for camera in named["cameras"]]}
    if named.get("fisheyemodel") or named.get("distortionmodel", _MODELS[0]) not in _MODELS:
        raise InputError("only OpenCV's standard distortion model is supported; undistort fisheye images first")
    if pinhole := _pinhole(named):
        return pinhole
    if "scale" in named:
        return entries
    first, second = _pinhole(named, "1"), _pinhole(named, "2")
    if not (first and second):
        raise InputError("it names no camera: give camera_matrix, or fx, fy, cx and cy, or an orthographic scale")
    if not {"r", "t"} <= named.keys():
        raise InputError("a stereo calibration needs R and T, from the first camera to the second")
    motion = np.column_stack([np.reshape(named["r"], (3, 3)), np.ravel(named["t"])])
    return {"cameras": [first, second], "extrinsics": [np.eye(3, 4).tolist(), motion.tolist()]}


def _unwrapped(value: Any) -> Any:
    return value["data"] if isinstance(value, dict) and "data" in value else value


def _pinhole(named: dict[str, Any], number: str = "") -> dict[str, Any] | None:
    def first_of(names: tuple[str, ...]) -> Any:
        name = next((name + number for name in names if named.get(name + number) is not None), None)
        if name and not isinstance(named[name], list):
            raise InputError(f"{name} must be a list of numbers")
        return name and named[name]

    matrix, distortion = first_of(_MATRIX), first_of(_DISTORTION)
    if matrix is None and not number and {"fx", "fy", "cx", "cy"} <= named.keys():
        matrix = [named["fx"], named.get("skew", 0), named["cx"], 0, named["fy"], named["cy"], 0, 0, 1]
    if matrix is None:
        return None
    if np.size(matrix) != 9:
        raise InputError(f"the camera matrix must have 9 numbers, not {np.size(matrix)}")
    if distortion is None and not number:
        distortion = [named.get(name, 0) for name in _COEFFICIENTS]
    size = [named.get(f"image{side}", named.get(side)) for side in ("width", "height")]
    return {
        "matrix": np.reshape(matrix, (3, 3)).tolist(),
        "distortion": None if distortion is None else np.ravel(distortion).tolist(),
        "size": named.get("size") if None in size else size,
    }
