"""Matches drawn over their scene."""

import io
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageDraw, ImageFont

from infocons_dist.files.outputs import write_new
from infocons_dist.files.pixels import split_alpha
from infocons_dist.files.raster import as_raster
from infocons_dist.imaging.drawing import draw_polygons
from infocons_dist.report.text import printable
from infocons_dist.search.match import Match

if TYPE_CHECKING:
    from infocons_dist.finder import Finder, SceneLike

_INK, _SHADOW = (60, 255, 90), (0, 0, 0)


class Mark(NamedTuple):
    """What is drawn of a match. A row of a dataset holds as much."""

    label: str
    matrix: ArrayLike
    significance: float
    homography: ArrayLike | None = None


def draw_matches(
    finder: "Finder", scene: "SceneLike", matches: Iterable[Match | Mark], camera: Any = None
) -> NDArray[np.uint8]:
    """An 8-bit RGB copy of the scene with each match's label, significance and outline or wireframe.

    A flat object gets a tick at its top. Of several views, the first is drawn. `camera` is the one that was
    given to `find`, if any. A large tiled TIFF is reduced to 16 megapixels.
    """
    canvas = _displayable((image := as_raster(finder.overlay_image(scene))).overview())
    zoom = np.divide(canvas.shape[1::-1], image.shape[::-1])
    size = max(1.0, min(canvas.shape[:2]) / 700 * zoom.min() ** 0.5)
    captions = []
    for match in matches:
        matrix = match.matrix if match.homography is None else match.homography
        lines = [(line + 0.5) * zoom - 0.5 for line in finder.overlay_lines(match.label, matrix, camera)]
        for colour, width in ((_SHADOW, 3 * size), (_INK, 1.4 * size)):
            draw_polygons(canvas, lines, colour, width)
        captions += [(f"{printable(match.label)} ({match.significance:.1f})", np.vstack(lines))] if len(lines) else []
    return _captioned(canvas, captions, _font(round(13 * size)))


def save_picture(picture: NDArray[np.uint8], path: Path) -> Path:
    """Writes PNG or JPEG, by the suffix, under the next free name. Returns that name."""
    return write_new(path, encoded(picture, "PNG" if path.suffix == ".png" else "JPEG"))


def encoded(picture: NDArray[np.uint8], kind: str) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(picture).save(buffer, kind, quality=92, subsampling=0)
    return buffer.getvalue()


def _displayable(scene: NDArray[Any]) -> NDArray[np.uint8]:
    """The scene as 8-bit RGB. Any other depth is stretched over its own range."""
    colour = split_alpha(scene)[0]
    if colour.dtype != np.uint8:
        finite = np.isfinite(colour)
        low, high = (float(colour[finite].min()), float(colour[finite].max())) if finite.any() else (0.0, 0.0)
        colour = np.where(finite, (colour - low) * (255 / (high - low or 1)) + 0.5, 0).astype(np.uint8)
    return np.array(np.broadcast_to(colour, (*colour.shape[:2], 3)), order="C")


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
