"""Calibration files to a camera's description. Whatever could describe the lens is read or refused, never dropped."""

from collections.abc import Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np

from infocons_dist.errors import InputError, naming
from infocons_dist.files.formats.calibration import parse_calibration
from infocons_dist.files.formats.entries import Entries, Entry
from infocons_dist.files.formats.lens import check_no_lens_data_is_left, lens_of
from infocons_dist.files.locations import Location
from infocons_dist.files.tables import plain_name, read_text

Description = dict[str, Any]

# Names without case and punctuation. In a stereo file they end in 1 and 2, or in left and right.
_MATRIX = ("matrix", "cameramatrix", "k", "m", "mtx", "camk", "intrinsicmatrix")
_SIZES = ("resolution", "cameraresolution", "imagesize", "imgsize", "framesize", "dim", "imageshape")
_COLMAP_MODEL = ("cameramodel", "model", "modelname")
_COLMAP_PARAMETERS = {
    "simplepinhole": "flx cx cy",
    "pinhole": "flx fly cx cy",
    "simpleradial": "flx cx cy k1",
    "radial": "flx cx cy k1 k2",
    "opencv": "flx fly cx cy k1 k2 p1 p2",
    "fullopencv": "flx fly cx cy k1 k2 p1 p2 k3 k4 k5 k6",
    "simplefisheye": "flx cx cy",
    "fisheye": "flx fly cx cy",
    "simpleradialfisheye": "flx cx cy k1",
    "radialfisheye": "flx cx cy k1 k2",
    "opencvfisheye": "flx fly cx cy k1 k2 k3 k4",
}


def read_camera(path: Location) -> Description:
    """The arguments of a pinhole camera (with "matrix"), an orthographic one ("scale") or a rig ("cameras")."""
    text = read_text(path)
    with naming(path):
        try:
            return _description(parse_calibration(text))
        except InputError:
            raise
        except TypeError, ValueError, AttributeError, RecursionError:
            raise InputError("a camera's entries must be numbers, or rows of numbers of one length") from None


def _description(content: dict[str, Any]) -> Description:
    if "cameras" in content:
        return content | {"cameras": list(map(_description, content["cameras"]))}
    if "cam0" in content and "cam1" in content:
        return _chain([content[name] for name in takewhile(content.__contains__, map("cam{}".format, count()))])
    entries = Entries(content)
    if pinhole := _pinhole(entries):
        check_no_lens_data_is_left(entries, [pinhole])
        return pinhole
    if stereo := _stereo(entries, "12") or _stereo(entries, ("left", "right")) or _stereo(entries, "lr"):
        return stereo
    if "scale" in content:
        return content
    raise InputError("it names no camera: give camera_matrix, or fx, fy, cx and cy, or an orthographic scale")


def _chain(cameras: list[dict[str, Any]]) -> Description:
    """The rig in Kalibr's chain, where each camera has its motion from the one before."""
    extrinsics = [np.eye(4)]
    for camera in cameras[1:]:
        if "T_cn_cnm1" not in camera:
            raise InputError("each camera after cam0 needs T_cn_cnm1, from the camera before it")
        extrinsics.append(np.reshape(Entries(camera).value("tcncnm1"), (4, 4)) @ extrinsics[-1])
    return {"cameras": list(map(_description, cameras)), "extrinsics": [matrix.tolist() for matrix in extrinsics]}


def _stereo(entries: Entries, numbers: Sequence[str]) -> Description | None:
    first, second = (_pinhole(entries, number) for number in numbers)
    if not (first and second):
        return None
    rotation, translation = entries.value("r"), entries.value("t")
    if rotation is None or translation is None:
        raise InputError("a stereo calibration needs R and T, from the first camera to the second")
    check_no_lens_data_is_left(entries, [first, second])
    motion = np.column_stack([np.reshape(rotation, (3, 3)), np.ravel(translation)])
    return {"cameras": [first, second], "extrinsics": [np.eye(3, 4).tolist(), motion.tolist()]}


def _pinhole(entries: Entries, number: str = "") -> Description | None:
    entry = entries.first(name + number for name in _MATRIX)
    if entry and (not number or isinstance(entry.value, list)):  # k1 may be a coefficient
        matrix, size = _from_matlab(entries, entry) or (_matrix_in(entry), None)
    elif number:
        return None
    elif entry := entries.first(["fx"]):
        fy, cx, cy = entries.value("fy"), entries.value("cx", "ppx", "u0"), entries.value("cy", "ppy", "v0")
        matrix, size = _matrix_of(entry.value, fy, cx, cy, entries.value("skew", default=0)), None
    elif entry := entries.first(["flx"]):
        matrix, size = _from_corner(entries), [entries.value(side) for side in "wh"]
    elif entry := entries.first(["intrinsics", "intrinsic", "cameraintrinsics", "cameraintrinsic"]):
        lens_of(entries)  # another model has more intrinsics, and its name is the better message
        matrix = _matrix_of(*entry.value) if np.shape(entry.value) == (4,) else _matrix_in(entry)
        size = entries.value("resolution")
    elif entries.first(_COLMAP_MODEL) and (entry := entries.first(["params"])):
        return _colmap(entries, entry)
    else:
        return None
    near = entries.around(entry)
    if 0 < matrix[0][2] < 1 and 0 < matrix[1][2] < 1 and matrix[0][0] < 10:
        raise InputError("its fx, fy, cx and cy are fractions of the image; give them in pixels")
    if 0 < 10 * matrix[0][0] < matrix[0][2]:  # a view of over 168 degrees; a fisheye's fx is far longer than that
        raise InputError(f"its focal length, {matrix[0][0]:g}, is not in pixels as cx is; divide it by a pixel's size")
    matrix, size = _as_captured(entries, matrix, _size(near, size) or _likely_size(near, matrix))
    return {"matrix": matrix, "size": size, **lens_of(entries, number)}


def _as_captured(entries: Entries, matrix: list[list[float]], size: Any) -> tuple[list[list[float]], Any]:
    """The matrix and image size after ROS's region of interest and binning, as its image_geometry applies them.

    A CameraInfo gives the calibration and the region in the whole sensor's pixels. Zeros mean that neither is used.
    """
    binning = [entries.value(f"binning{axis}") or 1 for axis in "xy"]
    offset = entries.first(["xoffset"])
    region = entries.around(offset) if offset and offset.folder[-1:] == ("roi",) else {}
    corner, sides = [region.get(f"{axis}offset", 0) for axis in "xy"], [region.get("width"), region.get("height")]
    if not all(step >= 1 and step % 1 == 0 for step in binning) or (any([*corner, *sides]) and not all(sides)):
        raise InputError("binning_x and binning_y must be whole numbers, and a roi needs a width and a height")
    if binning == [1, 1] and not all(sides):
        return matrix, size
    captured = np.array(matrix, float)
    captured[:2, 2] -= corner
    captured[:2] /= np.reshape(binning, (2, 1))
    size = sides if all(sides) else size
    return captured.tolist(), size and [side // step for side, step in zip(size, binning, strict=True)]


def _from_matlab(entries: Entries, entry: Entry) -> tuple[list[list[float]], Any] | None:
    """The matrix and image size if the file is MATLAB's, which counts pixels from 1 and gives the height first."""
    matrix, keys = np.array(_matrix_in(entry), float), {one.key for one in entries.all}
    is_transposed = entry.key == "IntrinsicMatrix" and not matrix[:2, 2].any()
    if not (
        is_transposed or (entry.key == "K" and "ImageSize" in keys and keys & {"PrincipalPoint", "RadialDistortion"})
    ):
        return None
    matrix = matrix.T if is_transposed else matrix
    matrix[:2, 2] -= 1
    return matrix.tolist(), entries.value("imagesize", default=[])[::-1]


def _matrix_in(entry: Entry) -> list[list[float]]:
    if not isinstance(entry.value, list):
        raise InputError(f"{entry.key} must be a list of numbers")
    if np.size(entry.value) != 9:
        raise InputError(f"the camera matrix must have 9 numbers, not {np.size(entry.value)}")
    matrix = np.reshape(entry.value, (3, 3))
    is_open3d = entry.key == "intrinsic_matrix" and len(entry.value) == 9 and not matrix[:2, 2].any()  # by columns
    return list((matrix.T if is_open3d else matrix).tolist())


def _matrix_of(fx: float, fy: float, cx: float, cy: float, skew: float = 0) -> list[list[float]]:
    if None in (fy, cx, cy):
        raise InputError("it needs all of fx, fy, cx and cy")
    return [[fx, skew, cx], [0, fy, cy], [0, 0, 1]]


def _from_corner(entries: Entries) -> list[list[float]]:
    """The camera matrix of nerfstudio or COLMAP, for which the first pixel's centre is (0.5, 0.5)."""
    fx, lens = entries.value("flx"), lens_of(entries)
    if entries.value("k4") and not lens.get("fisheye") and entries.value("k6") is None:
        raise InputError("nerfstudio's k4 is a term in r^8, which OpenCV's lens model lacks")
    cx, cy = (entries.value(name) - 0.5 for name in ("cx", "cy"))
    return _matrix_of(fx, entries.value("fly", default=fx), cx, cy)


def _colmap(entries: Entries, parameters: Entry) -> Description | None:
    model = entries.value(*_COLMAP_MODEL)
    named = {"camera_model": model, "w": entries.value("width"), "h": entries.value("height")}
    lens_of(Entries(named))
    names = _COLMAP_PARAMETERS.get(plain_name(str(model)), "").split()
    if len(names) != len(parameters.value):
        raise InputError(f"its {len(parameters.value)} params are not those of COLMAP's model {model}")
    return _pinhole(Entries(named | dict(zip(names, parameters.value, strict=True))))


def _size(near: dict[str, Any], otherwise: list[Any] | None) -> Any:
    sides = [near.get(f"image{side}", near.get(side)) for side in ("width", "height")]
    return next((size for size in (sides, otherwise) if size and None not in size), near.get("size"))


def _likely_size(near: dict[str, Any], matrix: list[list[float]]) -> list[float] | None:
    """The size under another name, if the principal point is near its middle.

    That tells it from a chessboard's size, and tells the width from the height.
    """
    given = [*map(near.get, _SIZES), [near.get("cols"), near.get("rows")], [near.get("w"), near.get("h")]]
    pairs = [pair for pair in given if isinstance(pair, list) and [type(one) in (int, float) for one in pair] == [1, 1]]
    sizes = [size for pair in pairs if min(pair) > 0 for size in (pair, pair[::-1])]

    def offset(size: list[float]) -> float:
        return max(abs(row[2] / side - 0.5) for row, side in zip(matrix[:2], size, strict=True))

    return min((size for size in sizes if offset(size) < 0.1), key=offset, default=None)
