"""Matches drawn over their scene."""

import io
import posixpath
import re
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from infocons_dist.files.images import read_image
from infocons_dist.files.locations import Location, parse_uri
from infocons_dist.files.outputs import make_folder, write_new
from infocons_dist.files.pixels import as_array, split_alpha
from infocons_dist.files.scenes import FEATURES
from infocons_dist.report.text import printable
from infocons_dist.search.match import Match
from infocons_dist.search.threads import thread_count

if TYPE_CHECKING:
    from infocons_dist.finder import Finder, Scene
    from infocons_dist.solid.scene.features import Features

Colour = tuple[int, int, int]

_INK, _SHADOW, _FEATURE = (60, 255, 90), (0, 0, 0), (210, 210, 210)
_OVERLAY = re.compile(r"\.found(-\d+)?\.(jpg|png)$")
_SUBPIXEL_BITS = 4
_LONGEST_JPEG_SIDE = 65_500
_LONGEST_FEATURE_PICTURE = 8192
_MAX_PENDING = 32
_FAR = 1e8  # pixels; more would overflow with the subpixel bits


class Mark(NamedTuple):
    """What is drawn of a match. A row of a dataset holds as much."""

    label: str
    matrix: NDArray[np.float64]
    significance: float


def draw_matches(finder: "Finder", scene: "Scene", matches: Iterable[Match | Mark]) -> NDArray[np.uint8]:
    """An 8-bit RGB copy of the scene with each match's label, significance and outline or wireframe.

    A flat object gets a tick at its top. Of several views, the first is drawn.
    """
    canvas = _displayable(finder.read(scene)) if finder.kind == "flat" else _first_view(scene)
    size = max(1.0, min(canvas.shape[:2]) / 700)
    captions = []
    for match in matches:
        lines = _flat_lines(finder, match) if finder.kind == "flat" else finder.outline(match.label, match.matrix)
        for colour, width in ((_SHADOW, 3 * size), (_INK, 1.4 * size)):
            _trace(canvas, lines, colour, width)
        captions += [(f"{printable(match.label)} ({match.significance:.1f})", np.vstack(lines))] if len(lines) else []
    return _captioned(canvas, captions, _font(round(13 * size)))


class Overlays:
    """A folder with one picture a scene. It mirrors the scenes' own folders: day/a.png gives day/a.png.found.jpg.

    Threads draw them, so that a sweep's workers do not wait for the driver.
    """

    def __init__(self, folder: Location, finder: "Finder", scenes: Iterable[str]) -> None:
        self._folder, self._finder = make_folder(folder), finder
        self._shared = posixpath.commonpath([posixpath.dirname(_full_path(scene)) for scene in scenes])
        self._threads = ThreadPoolExecutor(thread_count())
        self._pending: deque[Future[Path]] = deque()

    def has(self, scene: str) -> bool:
        return any(self._path(scene, suffix).exists() for suffix in (".jpg", ".png"))

    def add(self, scene: str, matches: Iterable[Match | Mark]) -> None:
        self._pending.append(self._threads.submit(self._write, scene, matches))
        self._wait(until=_MAX_PENDING)

    def finish(self) -> None:
        self._wait(until=0)

    def _wait(self, until: int) -> None:
        while len(self._pending) > until:
            self._pending.popleft().result()

    def _write(self, scene: str, matches: Iterable[Match | Mark]) -> Path:
        picture = draw_matches(self._finder, scene, matches)
        return save_picture(picture, self._path(scene, ".png" if max(picture.shape) > _LONGEST_JPEG_SIDE else ".jpg"))

    def _path(self, scene: str, suffix: str) -> Path:
        return self._folder / f"{posixpath.relpath(_full_path(scene), self._shared)}.found{suffix}"


def is_overlay(scene: str, folder: Location) -> bool:
    """Whether an earlier run drew this file into `folder`."""
    return bool(_OVERLAY.search(scene)) and Path(scene).resolve().is_relative_to(Path(folder).resolve())


def save_picture(picture: NDArray[np.uint8], path: Path) -> Path:
    """As PNG or JPEG, by the suffix, under the next free name."""
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, "PNG" if path.suffix == ".png" else "JPEG", quality=92, subsampling=0)
    return write_new(path, buffer.getvalue())


def _full_path(scene: str) -> str:
    uri = parse_uri(scene)
    return posixpath.normpath("/" + (uri.path if uri else Path(scene).absolute().as_posix()).lstrip("/"))


def _trace(canvas: NDArray[np.uint8], lines: Iterable[NDArray[np.float64]], colour: Colour, width: float) -> None:
    fixed = [np.rint(np.clip(line, -_FAR, _FAR) * 2**_SUBPIXEL_BITS).astype(np.int32) for line in lines]
    cv2.polylines(canvas, fixed, True, colour, round(width), cv2.LINE_AA, _SUBPIXEL_BITS)


def _flat_lines(finder: "Finder", match: Match | Mark) -> list[NDArray[np.float64]]:
    outline = [_without_stairs(contour) for contour in finder.outline(match.label, match.matrix)]
    return [*outline, _tick(np.vstack(finder.outline(match.label, np.eye(2, 3))), match.matrix)]


def _first_view(scene: "Scene") -> NDArray[np.uint8]:
    from infocons_dist.solid.scene.features import Features

    view = scene[0] if isinstance(scene, list | tuple) else scene
    if isinstance(view, str | PathLike):
        view = Features.load(view) if FEATURES.has(str(view)) else read_image(view)
    return _feature_picture(view) if isinstance(view, Features) else _displayable(as_array(view))


def _feature_picture(features: "Features") -> NDArray[np.uint8]:
    reach = np.vstack([features.points, features.segments.reshape(-1, 2)]).max(axis=0, initial=0) + 20
    width, height = np.clip(features.size or reach, 1, _LONGEST_FEATURE_PICTURE).astype(int)
    canvas = np.zeros((height, width, 3), np.uint8)
    _trace(canvas, features.segments, _FEATURE, 1)
    _trace(canvas, np.stack([features.points] * 2, axis=1), _FEATURE, 3)
    return canvas


def _displayable(scene: NDArray[Any]) -> NDArray[np.uint8]:
    """Anything but 8 bits is stretched over its own range."""
    colour = split_alpha(scene)[0]
    if colour.dtype != np.uint8:
        finite = np.isfinite(colour)
        low, high = (float(colour[finite].min()), float(colour[finite].max())) if finite.any() else (0.0, 0.0)
        colour = np.where(finite, (colour - low) * (255 / (high - low or 1)) + 0.5, 0).astype(np.uint8)
    return np.array(np.broadcast_to(colour, (*colour.shape[:2], 3)), order="C")


def _without_stairs(contour: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(cv2.approxPolyDP(contour.astype(np.float32), 0.6, True)[:, 0], np.float64)


def _tick(own_outline: NDArray[np.float64], scene_from_template: NDArray[np.float64]) -> NDArray[np.float64]:
    (left, top), (right, bottom) = own_outline.min(axis=0), own_outline.max(axis=0)
    ends = [((left + right) / 2, y, 1) for y in (top, top - 0.15 * (bottom - top))]
    return np.asarray(ends @ scene_from_template.T)


def _captioned(
    canvas: NDArray[np.uint8], captions: list[tuple[str, NDArray[np.float64]]], font: ImageFont.FreeTypeFont
) -> NDArray[np.uint8]:
    image = Image.fromarray(canvas)
    pen = ImageDraw.Draw(image)
    objects = [(*points.min(axis=0), *points.max(axis=0)) for _, points in captions]
    taken = list(objects)
    for (text, _), (left, top, right, bottom) in zip(captions, objects, strict=True):
        width, height = font.getlength(text) + 6, font.size + 5
        x = max(0, min((left + right - width) / 2, image.width - width))
        places = [(x, top - height - 3), (x, bottom + 3), (right + 3, top), (left - width - 3, top)]
        boxes = [(x, y, x + width, y + height) for x, y in places]
        fallback = (x, max(0, top), x + width, max(0, top) + height)
        taken.append(next((box for box in boxes if _is_free(box, taken, image.size)), fallback))
        pen.rectangle(taken[-1], fill=_SHADOW)
        pen.text((taken[-1][0] + 3, taken[-1][1] + 1), text, fill=_INK, font=font)
    return np.array(image)


def _is_free(box: tuple[float, ...], taken: Iterable[tuple[float, ...]], size: tuple[int, int]) -> bool:
    left, top, right, bottom = box
    inside = left >= 0 and top >= 0 and right <= size[0] and bottom <= size[1]
    return inside and not any(left < r and other < right and top < b and t < bottom for other, t, r, b in taken)


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's DejaVu Sans, found without importing it. Pillow's own font has little beyond ASCII."""
    spec = find_spec("matplotlib")
    assert spec and spec.origin
    return ImageFont.truetype(Path(spec.origin).parent / "mpl-data/fonts/ttf/DejaVuSans.ttf", size)
