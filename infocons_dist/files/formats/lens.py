"""A lens's model and distortion coefficients, under the names that calibration tools give them."""

import re
from typing import Any

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.files.formats.entries import Entries, Entry
from infocons_dist.files.tables import plain_name

_ENDINGS = ("", "coefficients", "coeffs", "coeff", "coefs", "coef", "coefficient", "parameters", "params", "vector")
_LISTS = (
    *(start + ending for start in ("distortion", "dist") for ending in _ENDINGS),
    *("d", "coeffs", "coefs", "kc", "lensdistortion", "cameradistortion", "camd", "camdist", "camdistcoeffs"),
)
_STANDARD = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_RARE = ("s1", "s2", "s3", "s4", "taux", "tauy")

_MODEL_KEYS = re.compile(r"(dist(ortion)?|lens|projection)(model|type)|cameramodel|modeltype")
_LOOSE_MODEL_KEYS = re.compile(r".*(model|mode|type|kind|method)|modelname|projection|lens|calibration")  # or a product
_FISHEYE_FLAGS = ("fisheyemodel", "fisheye", "isfisheye", "usefisheye", "useopencvfisheye")
_STANDARD_MODELS = re.compile(
    r"(simple)?(pinhole|radial)|(full)?opencv\d*|plumbbob|rational(polynomial)?|radtan\d?|radialtangential|"
    r"brown(conrady)?|perspective|rectified|rectilinear|standard|none"
)
_FISHEYE_MODELS = re.compile(r"(opencv|simple|(simple)?radial)?fisheye|equi(distant)?|kannalabrandt\d?|kb4")
_REALSENSE_MODELS = ("none", "modifiedbrownconrady", "inversebrownconrady", "ftheta", "brownconrady", "kannalabrandt4")
_DEPTHAI_MODELS = ("perspective", "fisheye", "equirectangular", "radialdivision")
_OTHER_MODELS = re.compile(
    r".*(fisheye|brown|theta|omni|ucm|sphere|spherical|division|equi(?!p|v)|prism|scaramuzza|stereographic).*|fov|ds|mei"
)

_LENS_KEYS = re.compile(r"(?<!un)dist(?!ance)|coef|radial|tangential|prism|kappa|fisheye|^(kc|xi|omega)$")
_OTHER_COEFFICIENTS = re.compile(r"alpha|beta|lambda|[abcrt]\d")  # beside known distortion, they mean other things
_NOT_LENS_KEYS = re.compile(r"std|deviation|sigma|error|covar|fix|zero|flag|model|type|name|file|path")
_POSE_KEYS = re.compile(
    r"rot|quat|orient|pose|trans|extrins|proj|roi|rect|crop|box|plane|vec|colou?r|^[pqrt]\d?$|^cam[rt]"
)


def lens_of(entries: Entries, number: str = "") -> dict[str, Any]:
    """The "distortion" of a pinhole camera, and "fisheye" if it is one. In a stereo file, names end in `number`."""
    coefficients = _listed(entries, number)
    if coefficients is None and not number:
        coefficients = _named(entries)
    if not _has_fisheye(entries, coefficients):
        return {"distortion": coefficients}
    if not (number or entries.first(_LISTS)) and coefficients:  # from OpenCV's standard order
        coefficients = [coefficients[k] for k in (0, 1, 4, 5, 2, 3, *range(6, len(coefficients)))]
    if coefficients and any(coefficients[4:]):
        raise InputError("a fisheye lens has only the coefficients k1, k2, k3 and k4, but it gives more")
    return {"distortion": coefficients and coefficients[:4], "fisheye": True}


def _has_fisheye(entries: Entries, coefficients: list[float] | None) -> bool:
    """Whether a flag or a model says so or, if there is neither, the name of a mapping around the lens."""
    flag = entries.value(*_FISHEYE_FLAGS)
    if any([flag not in (None, 0), *(_is_fisheye(entry, coefficients) for entry in entries.all)]):
        return True
    models = (plain_name(str(entry.value)) for entry in entries.all if _LOOSE_MODEL_KEYS.fullmatch(entry.name))
    if flag is not None or any(map(_STANDARD_MODELS.fullmatch, models)):
        return False
    lens = [entry for entry in entries.all if entry.name in (*_LISTS, *_STANDARD) and any(_numbers_in(entry.value))]
    if any("fisheye" in key.lower() for entry in lens for key in entry.folder):
        return True
    if {entry.name for entry in lens} >= {"k4"} and not {"p1", "p2", "k5", "k6"} & {one.name for one in entries.all}:
        raise InputError("k1 to k4 alone could be of a fisheye or a standard lens; add fisheye: true, or false")
    return False


def check_no_lens_data_is_left(entries: Entries, cameras: list[dict[str, Any]]) -> None:
    """Raises InputError if an entry that was not read could describe the lens of one of these `cameras`."""
    known = [camera["distortion"] or [] for camera in cameras]
    for entry in entries.unread:
        numbers = _numbers_in(entry.value)
        if not any(numbers) or _NOT_LENS_KEYS.search(entry.name):
            continue
        is_coefficient = len(numbers) == 1 and re.fullmatch(r"[kpsd]\d|tau[xy]", entry.name)
        has_their_shape = len(numbers) in (4, 5, 8, 12, 14) and not _POSE_KEYS.search(entry.name)
        is_suspect = _LENS_KEYS.search(entry.name) or entry.name == "d" or is_coefficient
        is_repeat = any(set(numbers) <= {0, *coefficients} for coefficients in known)
        is_unknown_list = has_their_shape and isinstance(entry.value, list) and not all(map(any, known))
        is_unknown_number = len(numbers) == 1 and _OTHER_COEFFICIENTS.fullmatch(entry.name) and not any(map(any, known))
        if (is_suspect or is_unknown_list or is_unknown_number) and not is_repeat:
            raise InputError(
                f"{entry.key} could hold lens distortion, but is not understood; "
                "give OpenCV's coefficients as distortion_coefficients alone, or remove it"
            )


def _listed(entries: Entries, number: str) -> list[float] | None:
    if not (entry := entries.first(name + number for name in _LISTS)):
        return None
    if not isinstance(entry.value, list):
        raise InputError(f"{entry.key} must be a list of numbers")
    coefficients = np.ravel(entry.value).astype(float)
    is_android = entry.key == "LENS_DISTORTION" and len(coefficients) == 5  # k1, k2, k3, p1, p2
    return list((coefficients[[0, 1, 3, 4, 2]] if is_android else coefficients).tolist())


def _named(entries: Entries) -> list[float]:
    """The coefficients that have a name each, or come as a radial and a tangential list, in OpenCV's order."""
    given = {name: entries.value(name, default=0) for name in _STANDARD + _RARE}
    for letter, kind in (("k", "radial"), ("p", "tangential")):
        values = entries.value(kind, f"{kind}distortion", f"distortion{kind}", default=[])
        given |= {f"{letter}{k}": value for k, value in enumerate(np.ravel(values).tolist(), 1)}
    if len(given) > len(_STANDARD + _RARE):
        raise InputError("OpenCV's lens has at most 6 radial and 2 tangential coefficients")
    coefficients = [0.0 if np.size(value) > 1 else float(value) for value in given.values()]  # P1 may be a matrix
    return coefficients if any(coefficients[len(_STANDARD) :]) else coefficients[: len(_STANDARD)]


def _is_fisheye(entry: Entry, coefficients: list[float] | None) -> bool:
    """Whether the entry names OpenCV's fisheye model. Raises InputError if it names a model that OpenCV lacks."""
    is_product = entry.name == "cameramodel" and re.search(r"\d{3}", str(entry.value))  # such as acA1920 or D435
    is_about_lens = _MODEL_KEYS.fullmatch(entry.name) and not is_product
    if not _LOOSE_MODEL_KEYS.fullmatch(entry.name):
        return False
    model = re.sub(r"^((rs2)?distortion|cameramodel(id)?|lensmodel)", "", plain_name(str(entry.value)))
    if entry.name == "model" and entry.value in range(len(_REALSENSE_MODELS)):
        model = _REALSENSE_MODELS[int(entry.value)]
    if entry.key == "cameraType" and entry.value in range(len(_DEPTHAI_MODELS)):
        model = _DEPTHAI_MODELS[int(entry.value)]
    if _FISHEYE_MODELS.fullmatch(model):
        return True
    is_ideal = model in _REALSENSE_MODELS[1:3] and not any(coefficients or [])
    if not (is_ideal or _STANDARD_MODELS.fullmatch(model)) and (is_about_lens or _OTHER_MODELS.fullmatch(model)):
        raise InputError(
            f"{entry.key} is {entry.value!r}, but only OpenCV's standard and fisheye lens models are supported; "
            "calibrate with one of those, or undistort the images first"
        )
    return False


def _numbers_in(value: Any) -> list[float]:
    if isinstance(value, list):
        return [number for part in value for number in _numbers_in(part)]
    if isinstance(value, str):
        return list(map(float, re.findall(r"-?\d+\.\d+", value)))
    return [] if isinstance(value, bool | dict | None) else [value]
