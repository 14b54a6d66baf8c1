"""TIFF: the samples in a page's tiles or strips."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

_WORTH_A_REQUEST = 1 << 16  # bytes between two tiles
_CODESTREAM = b"\xff\x4f\xff\x51"  # bare JPEG 2000, which does not name its colour space
_FULL_BYTES = bytes([7, 1, 1] * 3)  # its header's entry for three components of 8 bits, none subsampled


def samples_of(page: Any) -> NDArray[Any]:
    """All samples, as (height, width, bands)."""
    if not (_has_jpeg_planes(page) or _may_hold_ycbcr(page) or _has_lerc_masks(page)):
        return _interleaved(page.asarray(squeeze=False, maxworkers=1)[:, 0])
    rows, columns = range(page.imagelength), range(page.imagewidth)
    return bands_of(page, tiles_in(page, rows, columns), rows, columns)


def tiles_in(page: Any, rows: range, columns: range) -> list[tuple[bytes, int]]:
    """The bytes and the index of each stored tile or strip that a box touches. Neighbours are read in one request."""
    height, width = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)
    down, across = -(-page.imagelength // height), -(-page.imagewidth // width)
    touched = product(
        range(page.shaped[0]),  # planes
        range(rows.start // height, -(-rows.stop // height)),
        range(columns.start // width, -(-columns.stop // width)),
    )
    indices = [(plane * down + row) * across + column for plane, row, column in touched]
    offsets, counts, file = page.dataoffsets, page.databytecounts, page.parent.filehandle
    runs: list[list[int]] = []
    for index in sorted((index for index in indices if offsets[index] and counts[index]), key=offsets.__getitem__):
        if not runs or offsets[index] > offsets[runs[-1][-1]] + counts[runs[-1][-1]] + _WORTH_A_REQUEST:
            runs.append([])
        runs[-1].append(index)
    tiles = []
    for run in runs:
        file.seek(start := offsets[run[0]])
        data = file.read(max(offsets[index] + counts[index] for index in run) - start)
        tiles += [(data[offsets[index] - start : offsets[index] - start + counts[index]], index) for index in run]
    return tiles


def bands_of(page: Any, tiles: Iterable[tuple[bytes, int]], rows: range, columns: range) -> NDArray[Any]:
    """The samples (height, width, bands) in a box, from its `tiles_in`. A tile that is not stored has no data."""
    samples = np.full((page.shaped[0], len(rows), len(columns), page.shaped[-1]), page.nodata, page.dtype)
    for data, index in tiles:
        tile, (plane, _, top, left, _) = _decoded(page, data, index)
        top, left = top - rows.start, left - columns.start
        inside = tile[max(-top, 0) : len(rows) - top, max(-left, 0) : len(columns) - left]
        samples[plane, max(top, 0) :, max(left, 0) :][: inside.shape[0], : inside.shape[1]] = inside
    return _interleaved(samples)


def _decoded(page: Any, data: bytes, index: int) -> tuple[NDArray[Any], tuple[int, ...]]:
    """A tile's samples (height, width, bands), and its place as tifffile gives it."""
    import imagecodecs

    if _has_jpeg_planes(page):  # tifffile would ask for RGB from each grey plane
        return imagecodecs.jpeg8_decode(data, tables=page.jpegtables)[..., None], page.decode(None, index)[1]
    (tile,), place, _ = page.decode(data, index, jpegtables=page.jpegtables)
    if _may_hold_ycbcr(page) and data.startswith(_CODESTREAM) and data[42:51] == _FULL_BYTES:
        import cv2

        tile = cv2.cvtColor(tile[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)
    if _has_lerc_masks(page) and (masks := imagecodecs.lerc_decode(data, masks=True)[1]) is not None:
        tile = np.where(masks.reshape(-1, *tile.shape[:2]).all(axis=0)[..., None], tile, np.nan)
    return tile, place


def _has_jpeg_planes(page: Any) -> bool:
    return bool(page.compression == COMPRESSION.JPEG and page.shaped[0] > 1)


def _may_hold_ycbcr(page: Any) -> bool:
    """Whether its JPEG 2000 is Aperio's or libvips's, which call YCbCr RGB. Bio-Formats stores true RGB."""
    if page.compression == COMPRESSION.APERIO_JP2000_YCBC:
        return bool(page.parent.is_svs)
    is_rgb = page.photometric == PHOTOMETRIC.RGB
    return bool(page.compression == 33004 and is_rgb and not page.parent.pages.first.software)  # libvips names none


def _has_lerc_masks(page: Any) -> bool:
    """Whether NaN is stored as a mask beside the samples, which tifffile leaves out."""
    return bool(page.compression == COMPRESSION.LERC and page.dtype.kind == "f")


def _interleaved(samples: NDArray[Any]) -> NDArray[Any]:
    """The samples (planes, height, width, bands in a plane) as (height, width, bands)."""
    bands = np.moveaxis(samples, 0, -1).reshape(*samples.shape[1:3], -1)
    return np.asarray(bands, np.float32 if bands.dtype == np.float16 else None)
