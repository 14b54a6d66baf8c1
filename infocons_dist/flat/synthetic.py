"""Drawn signs in cluttered scenes under known poses. Layout, rendering and noise are separate, seeded steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.flat.model.pose import FlatPose, matrix_of, pose_of
from infocons_dist.flat.model.space import AffineSpace

Signs = Mapping[str, NDArray[np.uint8]]  # RGBA pictures by label
Polygon = Sequence[tuple[float, float]]  # in a square from -1 to 1, y down
Layer = tuple[Polygon, tuple[int, int, int]]

SPACE = AffineSpace(scale=(0.6, 1.4))
_FINE = 8  # signs are drawn this much larger, then averaged
_RED, _BLUE, _GREEN, _YELLOW = (205, 30, 40), (20, 75, 170), (15, 125, 75), (250, 200, 30)
_WHITE, _BLACK = (245, 245, 245), (25, 25, 25)


class Placement(NamedTuple):
    label: str
    pose: FlatPose


def draw_signs(size: int = 64) -> dict[str, NDArray[np.uint8]]:
    """Eight RGBA signs, none of which looks the same when turned. Three pairs share their outline and colours."""
    disc, triangle, diamond = _regular(96, 0.97), [(0, -0.9), (0.98, 0.82), (-0.98, 0.82)], _regular(4, 0.98)
    square = _bar(-0.88, -0.88, 0.88, 0.88)
    blue_disc = [(disc, _WHITE), (_regular(96, 0.88), _BLUE)]
    red_ring = [(disc, _RED), (_regular(96, 0.74), _WHITE)]
    warning = [(triangle, _RED), ([(0, -0.52), (0.66, 0.63), (-0.66, 0.63)], _WHITE)]
    arrow = [(0.25, -0.62), (0.68, -0.22), (0.25, 0.18), (0.25, -0.08), (-0.17, -0.08), (-0.17, 0.62), (-0.45, 0.62)]
    arrow += [(-0.45, -0.36), (0.25, -0.36)]
    two = [(-0.34, -0.36), (-0.12, -0.54), (0.16, -0.54), (0.36, -0.36), (0.36, -0.12), (-0.04, 0.34), (0.38, 0.34)]
    two += [(0.38, 0.52), (-0.34, 0.52), (-0.34, 0.36), (0.16, -0.2), (0.08, -0.36), (-0.06, -0.36), (-0.22, -0.22)]
    seven = [(-0.38, -0.48), (0.38, -0.48), (0.38, -0.3), (0.02, 0.54), (-0.22, 0.54), (0.14, -0.28), (-0.38, -0.28)]
    bolt = [(0.1, -0.25), (-0.24, 0.25), (-0.02, 0.25), (-0.12, 0.58), (0.28, 0.08), (0.04, 0.08)]
    flag = [_bar(-0.36, -0.5, -0.22, 0.55), [(-0.22, -0.5), (0.5, -0.15), (-0.22, 0.15)]]
    house = [(0, -0.62), (0.64, -0.02), (0.44, -0.02), (0.44, 0.58), (-0.44, 0.58), (-0.44, -0.02), (-0.64, -0.02)]
    layers: dict[str, list[Layer]] = {
        "turn-right": [*blue_disc, (arrow, _WHITE)],
        "turn-left": [*blue_disc, ([(-x, y) for x, y in arrow], _WHITE)],
        "limit-2": [*red_ring, (two, _BLACK)],
        "limit-7": [*red_ring, (seven, _BLACK)],
        "voltage": [*warning, (bolt, _BLACK)],
        "caution": [*warning, (_bar(-0.08, -0.2, 0.08, 0.28), _BLACK), (_bar(-0.08, 0.38, 0.08, 0.54), _BLACK)],
        "flag": [(diamond, _BLACK), (_regular(4, 0.88), _YELLOW), *((part, _BLACK) for part in flag)],
        "shelter": [(square, _GREEN), (house, _WHITE), (_bar(0.02, 0.12, 0.28, 0.58), _GREEN)],
    }
    return {label: _paint(parts, size) for label, parts in layers.items()}


def make_scene(
    signs: Signs,
    seed: int,
    shape: tuple[int, int] = (480, 640),
    count: int = 4,
    space: AffineSpace = SPACE,
    noise: float = 3.0,
) -> tuple[NDArray[np.uint8], list[Placement]]:
    """An 8-bit RGB scene of `shape` (height, width), and the placements of the signs in it."""
    rng = np.random.default_rng(seed)
    placements = place(signs, count, shape, space, rng)
    picture = add_noise(render(clutter(shape, rng), signs, placements), noise, rng)
    return np.clip(np.rint(picture), 0, 255).astype(np.uint8), placements


def place(
    signs: Signs, count: int, shape: tuple[int, int], space: AffineSpace, rng: np.random.Generator
) -> list[Placement]:
    """Poses from `space`, inside the scene and apart. No class comes twice before all have come once."""
    placements: list[Placement] = []
    taken: list[tuple[NDArray[np.float64], float]] = []
    for label in np.resize(rng.permutation(list(signs)), count).tolist():
        sign = signs[label]
        linear = _random_linear(space, cv2.boundingRect((sign[..., 3] >= 128).astype(np.uint8))[2], rng)
        radius = float(np.linalg.norm(linear, 2)) * math.hypot(*sign.shape[:2]) / 2
        taken.append((_free_spot(radius, taken, shape, rng), radius))
        pose = pose_of(np.column_stack([linear, [0, 0]]), sign.shape)
        placements.append(Placement(label, pose._replace(x=float(taken[-1][0][0]), y=float(taken[-1][0][1]))))
    return placements


def box_of(sign: NDArray[np.uint8], pose: FlatPose) -> tuple[float, ...]:
    """Left, top, right and bottom of the sign's own pixels in the scene."""
    matrix = matrix_of(pose, sign.shape)
    centres = np.argwhere(sign[..., 3] >= 128)[:, ::-1] @ matrix[:, :2].T + matrix[:, 2]
    half_pixel = np.abs(matrix[:, :2]).sum(axis=1) / 2
    return (*(centres.min(axis=0) - half_pixel).tolist(), *(centres.max(axis=0) + half_pixel).tolist())


def clutter(shape: tuple[int, int], rng: np.random.Generator) -> NDArray[np.float32]:
    """A "dead leaves" RGB image in 0..255: overlapping shapes of all sizes, with a photograph's edges and spectrum."""
    height, width = shape
    canvas = np.full((height, width, 3), 128, np.uint8)
    count = height * width // 120
    radii = np.minimum(5 / np.sqrt(1 - rng.random(count)), max(shape) / 4)  # density 1 / r^3
    colours = np.clip(rng.uniform(45, 205, (count, 1)) + rng.normal(0, 17, (count, 3)), 0, 255)
    for centre, radius, colour in zip(rng.random((count, 2)) * (width, height), radii, colours, strict=True):
        corners = np.array(_regular(int(rng.choice([3, 4, 4, 24])), radius)) * (1.5, rng.uniform(0.3, 1.5))
        outline = corners @ _turn(rng.uniform(0, 2 * np.pi)) + centre
        cv2.fillPoly(canvas, [np.rint(outline * 16).astype(np.int32)], colour.tolist(), cv2.LINE_AA, shift=4)
    grain = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), 1.5)
    return np.asarray(canvas + 25 * grain[..., None], np.float32)


def render(background: NDArray[Any], signs: Signs, placements: Sequence[Placement]) -> NDArray[np.float32]:
    """The signs over a copy of an RGB background. Each pixel is the mean over its area, as a sensor's is."""
    scene = background.astype(np.float32)
    for label, pose in placements:
        _paste(scene, signs[label], matrix_of(pose, signs[label].shape))
    return scene


def add_noise(picture: NDArray[Any], sigma: float, rng: np.random.Generator) -> NDArray[np.float32]:
    """The picture plus white Gaussian noise, independent of the signal: the paper's camera."""
    return np.asarray(picture + sigma * rng.standard_normal(picture.shape, np.float32), np.float32)


def _regular(corners: int, radius: float) -> Polygon:
    return [(radius * math.cos(a), radius * math.sin(a)) for a in np.arange(corners) * 2 * math.pi / corners]


def _bar(left: float, top: float, right: float, bottom: float) -> Polygon:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _paint(layers: Sequence[Layer], size: int) -> NDArray[np.uint8]:
    side = size * _FINE
    canvas = np.full((side, side, 4), (*layers[0][1], 0), np.uint8)  # the rim's colour, so that no dark fringe forms
    for polygon, colour in layers:
        cv2.fillPoly(canvas, [np.rint((np.array(polygon) + 1) * side / 2 - 0.5).astype(np.int32)], (*colour, 255))
    return np.asarray(cv2.resize(canvas, (size, size), interpolation=cv2.INTER_AREA), np.uint8)


def _turn(angle: float) -> NDArray[np.float64]:
    return np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])


def _random_linear(space: AffineSpace, mask_width: int, rng: np.random.Generator) -> NDArray[np.float64]:
    scale = math.exp(rng.uniform(*np.log(space.scale_for(mask_width))))
    axes, stretch = _turn(rng.uniform(0, np.pi)), space.stretch ** (rng.random() / 2)
    turn = _turn(math.radians(rng.uniform(*space.rotation)))
    return np.asarray(scale * turn @ axes @ np.diag([stretch, 1 / stretch]) @ axes.T)


def _free_spot(
    radius: float, taken: Sequence[tuple[NDArray[np.float64], float]], shape: tuple[int, int], rng: np.random.Generator
) -> NDArray[np.float64]:
    room = np.array(shape[::-1]) - 1 - 2 * radius
    for spot in radius + rng.random((500 if room.min() >= 0 else 0, 2)) * room:
        if all(math.dist(spot, other) >= radius + reach for other, reach in taken):
            return np.asarray(spot)
    raise InputError(f"a scene of {shape[1]}x{shape[0]} has no room for {len(taken) + 1} signs of this size")


def _paste(scene: NDArray[np.float32], sign: NDArray[np.uint8], scene_from_sign: NDArray[np.float64]) -> None:
    height, width = sign.shape[:2]
    corners = scene_from_sign @ [[-1, width, width, -1], [-1, -1, height, height], [1, 1, 1, 1]]
    left, top = np.maximum(np.floor(corners.min(axis=1)), 0).astype(int)
    right, bottom = np.minimum(np.ceil(corners.max(axis=1)) + 1, scene.shape[1::-1]).astype(int)
    if right <= left or bottom <= top:
        return
    fine = max(4, math.ceil(2 / np.linalg.norm(scene_from_sign[:, :2], -2)))  # two samples or more a sign pixel
    fine_from_sign = fine * scene_from_sign
    fine_from_sign[:, 2] += (fine - 1) / 2 - fine * np.array([left, top])
    alpha = sign[..., 3:] / np.float32(255)
    premultiplied = np.concatenate([sign[..., :3] * alpha, alpha], axis=2)
    layer = cv2.warpAffine(premultiplied, fine_from_sign, (fine * (right - left), fine * (bottom - top)))
    layer = cv2.resize(layer, (right - left, bottom - top), interpolation=cv2.INTER_AREA)
    scene[top:bottom, left:right] = layer[..., :3] + (1 - layer[..., 3:]) * scene[top:bottom, left:right]
