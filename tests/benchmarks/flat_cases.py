"""Flat objects with known poses, in the photographs that come with scikit-image (`pip install '.[benchmarks]'`)."""

import time
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import cv2
import numpy as np

import infocons_dist as ic
from infocons_dist.flat.model.polar_pose import affines_of

SPACE = ic.AffineSpace(stretch=1.6)
RIGID = ic.AffineSpace(scale=(1, 1), stretch=1)
SIZE = (640, 480)
NAMES = (
    "astronaut.png",
    "camera.png",
    "chelsea.png",
    "coffee.png",
    "coins.png",
    "grass.png",
    "gravel.png",
    "ihc.png",
    "motorcycle_left.png",
    "rocket.jpg",
)


class Case(NamedTuple):
    template: np.ndarray
    scene: np.ndarray
    matrix: np.ndarray
    photo: int

    def miss(self, matrix):
        """The mean distance of the corners from their true places, in pixels."""
        height, width = self.template.shape
        corners = np.array([[0, width, width, 0], [0, 0, height, height], [1, 1, 1, 1]])
        return np.inf if matrix is None else np.linalg.norm((matrix - self.matrix) @ corners, axis=0).mean()

    @property
    def side(self):
        return np.sqrt(self.template.size * np.linalg.det(self.matrix[:, :2]))


@cache
def photos(flags=cv2.IMREAD_GRAYSCALE):
    read = (cv2.imread(str(files("skimage.data") / name), flags) for name in NAMES)
    return [cv2.resize(photo, SIZE, interpolation=cv2.INTER_CUBIC) for photo in read]


def cpu_time(call, *arguments):
    began = time.process_time()
    return call(*arguments), time.process_time() - began


def draw_case(rng, space=SPACE, damage=None):
    """A textured patch of a photograph under a pose from `space`. The scene is dimmer than it, and has noise."""
    while True:
        photo, size = rng.integers(len(NAMES)), rng.integers(48, 129, 2)
        stretch = np.sinh(np.log(space.stretch) / 2) * np.sqrt(rng.random()) * np.exp(2j * np.pi * rng.random())
        angle, log_scale = np.radians(rng.uniform(*space.rotation)), rng.uniform(*np.log(space.scale))
        matrix = affines_of(np.array([[*rng.uniform(0, SIZE), angle, log_scale, stretch.real, stretch.imag]]))[0]
        reach = np.abs(matrix[:, :2]) @ size / 2
        if (matrix[:, 2] < reach).any() or (matrix[:, 2] + reach > SIZE).any():
            continue
        matrix[:, 2] -= matrix[:, :2] @ (size - 1) / 2
        source = cv2.GaussianBlur(photos()[photo], (0, 0), max(0.5 * np.sqrt(max(np.exp(2 * log_scale) - 1, 0)), 0.01))
        template = cv2.warpAffine(source, matrix, size.tolist(), flags=cv2.WARP_INVERSE_MAP | cv2.INTER_CUBIC)
        if _is_textured(template):
            case = Case(template, 0.75 * photos()[photo] + 10 + rng.normal(0, 4, SIZE[::-1]), matrix, photo)
            return case._replace(scene=_bytes(damage(case, rng) if damage else case.scene))


def _is_textured(template):
    """Each half, both ways, has slopes in all directions."""
    slopes = np.dstack(np.gradient(cv2.GaussianBlur(template.astype(float), (0, 0), 1.5)))
    halves = [half.reshape(-1, 2) for axis in (0, 1) for half in np.array_split(slopes, 2, axis)]
    return min(np.linalg.eigvalsh(half.T @ half / len(half))[0] for half in halves) > 1


def _bytes(scene):
    return np.rint(scene).clip(0, 255).astype(np.uint8)


def _across(case):
    """Each scene pixel's place in the template, from 0 to 1 each way."""
    inverse = cv2.invertAffineTransform(case.matrix)
    return (np.dstack(np.indices(case.scene.shape)[::-1]) @ inverse[:, :2].T + inverse[:, 2]) / case.template.shape[
        ::-1
    ]


def noise(case, rng):
    return case.scene + rng.normal(0, 20, case.scene.shape)


def blur(case, _):
    return cv2.GaussianBlur(case.scene, (0, 0), 2)


def jpeg(case, _):
    return cv2.imdecode(cv2.imencode(".jpg", _bytes(case.scene), (cv2.IMWRITE_JPEG_QUALITY, 15))[1], 0)


def shadow(case, _):
    return case.scene * np.interp(_across(case).sum(axis=2), (0.8, 1.2), (1, 0.45))


def occlusion(case, rng):
    """Another photograph covers one end: 30 % of the object."""
    at, cover = _across(case), photos()[(case.photo + rng.integers(1, len(NAMES))) % len(NAMES)]
    return np.where((np.abs(at - (0, 0.5)) < (0.3, 0.7)).all(axis=2), cover, case.scene)


def background(case, rng):
    """All around the object is another photograph."""
    other = photos()[(case.photo + rng.integers(1, len(NAMES))) % len(NAMES)]
    return np.where((np.abs(_across(case) - 0.495) < 0.51).all(axis=2), case.scene, other)


DAMAGES = (noise, blur, jpeg, shadow, occlusion, background)
