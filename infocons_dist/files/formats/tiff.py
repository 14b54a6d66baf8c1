"""TIFF: which page is the picture, and what its samples mean."""

import logging
from collections.abc import Iterable
from itertools import takewhile
from typing import Any, BinaryIO

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from infocons_dist.errors import InputError
from infocons_dist.files.formats.tiff_tiles import samples_of

LARGEST_READ_WHOLE = 1 << 24  # pixels of a tiled page
_GDAL_NODATA = 42113
_SAME_PICTURE = 0.8  # the least correlation of a thumbnail with its picture

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # its remarks on metadata name no file


def open_tiff(stream: BinaryIO) -> Any:
    return tifffile.TiffFile(stream, name="image")


def page_at(file: Any, offset: int, index: Any) -> Any:
    file.filehandle.seek(offset)
    return tifffile.TiffPage(file, index)


def pages_of(file: Any) -> list[Any]:
    """The pages, the largest first, without those that are marked as a mask, a thumbnail or an overview."""
    if not file.pages:  # the directory of pages often comes last
        raise InputError("the image is damaged: it is cut off")
    pages = [page for page in file.pages if not (page.is_reduced or page.is_mask)] or [file.pages.first]
    if any(map(is_cut_off, pages)):
        raise InputError("the image is damaged: it is cut off")
    return sorted(pages, key=lambda page: -page.imagewidth * page.imagelength)


def count_pictures(file: Any, pages: list[Any]) -> int:
    """The number of pages and slices that are not a smaller copy of the first."""
    listed = 1 + sum(not _is_thumbnail(page, pages[0]) for page in pages[1:])
    return int(max(listed, count_slices(file), pages[0].imagedepth))


def count_slices(file: Any) -> int:
    """The number of pictures that ImageJ or tifffile has described, which may all lie in the first page."""
    return int(file.series[0].size // file.pages.first.size) if file.is_imagej or file.is_shaped else 1


def may_be_thumbnail(page: Any, main: Any) -> bool:
    return bool(2 * page.imagewidth <= main.imagewidth + 1 and 2 * page.imagelength <= main.imagelength + 1)


def has_plain_samples(page: Any) -> bool:
    """Whether the samples are palette indices, or grey or RGB levels of 8 bits or more; not bits or inks."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        return True
    if page.photometric in (PHOTOMETRIC.CFA, PHOTOMETRIC.LINEAR_RAW):
        raise InputError("it holds a camera's raw data; develop it, and save it as TIFF or PNG")
    if page.photometric in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB, PHOTOMETRIC.ITULAB) and page.is_tiled:
        raise InputError("its colours are in CIELAB; save it as RGB")
    is_plain = page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.RGB)
    return bool(is_plain and np.min(page.bitspersample) >= 8 and page.compression != tifffile.COMPRESSION.OJPEG)


def is_read_by_tiles(page: Any) -> bool:
    """Whether the page is large, and stored so that any box of it can be read alone."""
    return bool(page.imagewidth * page.imagelength > LARGEST_READ_WHOLE and _has_plain_tiles(page))


def _has_plain_tiles(page: Any) -> bool:
    if not page.is_tiled or page.imagedepth > 1 or page.tags.valueof("Orientation", 1) != 1:
        return False
    is_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression == tifffile.COMPRESSION.JPEG  # decoded to RGB
    is_bilevel = page.bitspersample == 1 and page.photometric in (PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.MINISBLACK)
    return bool(is_jpeg or is_bilevel or has_plain_samples(page))


def levels_under(page: Any) -> list[Any]:
    """The tiled pages that show the same picture smaller: those nested in it, or else those that follow it."""
    following = takewhile(lambda other: other.is_mask or other.imagewidth < page.imagewidth, _pages_after(page))
    return [
        level
        for level in page.pages or following
        if _has_plain_tiles(level) and not level.is_mask and _has_shape_of(level, page)
    ]


def _has_shape_of(small: Any, page: Any) -> bool:
    """Whether it is the page at some scale, to within two of its own pixels."""
    cross = small.imagelength * page.imagewidth - small.imagewidth * page.imagelength
    return bool(abs(cross) <= 2 * max(page.imagewidth, page.imagelength))


def _pages_after(page: Any) -> Iterable[Any]:
    return (page.parent.pages.get(index) for index in range(page.index + 1, len(page.parent.pages)))


def mask_of(page: Any, following: Iterable[Any]) -> Any:
    """The page that says which of the picture's pixels exist, as GDAL writes it after the picture; or None."""
    own = takewhile(lambda other: other.is_reduced or other.is_mask, following)
    size = page.imagewidth, page.imagelength
    return next((other for other in own if other.is_mask and (other.imagewidth, other.imagelength) == size), None)


def with_mask(pixels: NDArray[Any], mask: NDArray[Any]) -> NDArray[Any]:
    """The picture, transparent where `mask` is 0."""
    if mask.all():
        return pixels
    layers = np.atleast_3d(pixels)
    colour, alpha = (layers, _opaque(layers)) if layers.shape[2] % 2 else (layers[..., :-1], layers[..., -1])
    return np.dstack([colour, np.where(mask, alpha, 0).astype(layers.dtype)])


def mask_in(page: Any) -> NDArray[Any]:
    if is_cut_off(page):
        raise InputError("the image is damaged: its mask is cut off")
    return np.asarray(samples_of(page).any(axis=2))


def is_cut_off(page: Any) -> bool:
    return bool(max(np.add(page.dataoffsets, page.databytecounts), default=0) > page.parent.filehandle.size)


def picture_in(page: Any) -> NDArray[Any]:
    """The colour and alpha of a page with plain samples."""
    return picture_of(page, samples_of(page))


def picture_of(page: Any, bands: NDArray[Any]) -> NDArray[Any]:
    """The colour and alpha that samples of a page stand for. Of further bands, only one marked as alpha is kept."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        return _through_palette(page, bands)
    if bands.dtype == bool:
        bands = bands * np.uint8(255)
    if bands.dtype.kind not in "uif":
        raise InputError(f"its samples are {bands.dtype}, not real numbers")
    named = 3 if page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else 1
    extras = page.extrasamples or [EXTRASAMPLE.UNASSALPHA] * (bands.shape[2] == named + 1)  # as OpenCV writes alpha
    alphas = [k for k, kind in enumerate(extras, bands.shape[2] - len(extras)) if kind != EXTRASAMPLE.UNSPECIFIED]
    colour = bands[..., : 3 if min(alphas, default=bands.shape[2]) >= 3 else 1]  # GDAL marks deep RGB as grey bands
    alpha, missing = bands[..., alphas[:1]], _is_missing(page, colour)
    if alphas and EXTRASAMPLE.ASSOCALPHA in extras:
        colour = _not_premultiplied(colour, alpha)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        colour = -colour if colour.dtype.kind == "f" else ~colour
    if missing.any():
        alpha = np.where(missing, 0, alpha if alphas else _opaque(colour)).astype(colour.dtype)
    pixels = np.concatenate([colour, alpha], axis=2) if alpha.size else colour
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def _through_palette(page: Any, bands: NDArray[Any]) -> NDArray[Any]:
    """The 8-bit colour and alpha of palette indices. A palette should hold 16-bit levels, but some hold 8-bit ones."""
    palette = (page.colormap >> (8 if page.colormap.max() > 255 else 0)).astype(np.uint8).T
    colour, missing = palette[bands[..., 0].astype(np.uint16)], _is_missing(page, bands[..., :1])
    has_alpha = bands.shape[2] > 1 and EXTRASAMPLE.UNSPECIFIED not in page.extrasamples[:1]
    if not (has_alpha or missing.any()):
        return np.asarray(colour)
    alpha = bands[..., 1:2] * (255 / (2**page.bitspersample - 1)) if has_alpha else 255
    return np.dstack([colour, np.where(missing, 0, alpha).astype(np.uint8)])


def _is_missing(page: Any, colour: NDArray[Any]) -> NDArray[np.bool_]:
    """A mask (h, w, 1) of the pixels that have GDAL's value for no data in every band."""
    try:
        value = float(page.tags.valueof(_GDAL_NODATA, "none"))
    except ValueError:
        return np.zeros(1, bool)
    slack = 1e-5 if abs(value) > 1e30 else 0  # the least float is often written with six digits
    with np.errstate(all="ignore"):
        same = np.isclose(colour, value, slack, 0, equal_nan=True) if colour.dtype.kind == "f" else colour == value
    return np.asarray(same.all(axis=2, keepdims=True))


def _opaque(pixels: NDArray[Any]) -> float:
    return 1 if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).max


def _not_premultiplied(colour: NDArray[Any], alpha: NDArray[Any]) -> NDArray[Any]:
    straight = colour * (_opaque(alpha) / np.where(alpha > 0, alpha, np.inf))
    return np.asarray(straight if colour.dtype.kind == "f" else straight.round().clip(0, _opaque(alpha)), colour.dtype)


def _is_thumbnail(page: Any, main: Any) -> bool:
    """Whether `page` is `main` at half its size or less. Many writers do not mark their thumbnails."""
    import cv2

    if not may_be_thumbnail(page, main):
        return False
    if is_read_by_tiles(main):  # too large to compare
        return _has_shape_of(page, main)
    small, large = (samples_of(one)[..., :3].mean(axis=2, dtype=np.float32) for one in (page, main))
    shrunk = cv2.resize(large, small.shape[::-1], interpolation=cv2.INTER_AREA)
    return bool(np.corrcoef(small.ravel(), shrunk.ravel())[0, 1] > _SAME_PICTURE)
