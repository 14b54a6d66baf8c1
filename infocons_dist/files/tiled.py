"""A large tiled TIFF, of which only the tiles that are asked for are read: a slide, a mosaic, a wafer map."""

import copy
import hashlib
import io
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, BinaryIO, NamedTuple, Self

from numpy.typing import NDArray

from infocons_dist.errors import InputError, naming
from infocons_dist.files.decoding import (
    TIFF_SIGNATURES,
    check_single,
    check_size,
    decode_image,
    decoding_errors,
    names_other_format,
)
from infocons_dist.files.locations import is_remote, name_of, read_scene_file
from infocons_dist.files.raster import Raster, Slices
from infocons_dist.files.stamps import Stamp, local_stamp, size_in, stamp_of
from infocons_dist.files.streams import open_stream, store_faults_first

SMALL_FILE = 8 << 20  # bytes; it is read in one request, whatever it holds
LARGEST_SENT = 2 << 30  # bytes
_READ_AHEAD = 1 << 16


class NotOnThisDisk(InputError):
    """This machine lacks the file, or has another version of it."""


class _Open(NamedTuple):
    stream: BinaryIO
    page: Any
    mask: Any  # a page, or None


class TiledImage(Raster):
    """One page of a TIFF. `file` is its content, or its full path or URI with the `stamp` that it has now."""

    largest_overview = 1 << 24

    def __init__(self, name: str, file: str | bytes, stamp: Stamp | None, page: Any, mask: Any) -> None:
        self._name, self._file, self._stamp, self._lock = name, file, stamp, threading.Lock()
        self.shape = page.imagelength, page.imagewidth
        self._places = [(one.offset, one.treeindex) for one in (page, mask) if one is not None]
        # A hash of all its bytes would take as long as a search, so a file that was written again counts as changed.
        written = (stamp or "").split(":")[:2]
        self.digest = hashlib.sha256(repr((written, self._places, page.databytecounts)).encode()).hexdigest()[:32]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_lock", "_open")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    @property
    def nbytes(self) -> int:
        """The size of the content that it carries."""
        return len(self._file) if isinstance(self._file, bytes) else 0

    def __getitem__(self, box: Slices) -> NDArray[Any]:
        from infocons_dist.files.formats import tiff, tiff_tiles

        rows, columns = (range(*span.indices(side)) for span, side in zip(box, self.shape, strict=True))
        with naming(self._name):
            check_size(len(columns), len(rows))
        with self._reading() as (_, page, mask):
            stored = [tiff_tiles.tiles_in(one, rows, columns) for one in (page, mask) if one is not None]
        with naming(self._name), decoding_errors():  # other threads may read meanwhile
            pixels = tiff.picture_of(page, tiff_tiles.bands_of(page, stored[0], rows, columns))
            if mask is None:
                return pixels
            return tiff.with_mask(pixels, tiff_tiles.bands_of(mask, stored[1], rows, columns).any(axis=2))

    def reduced(self, height: int, width: int) -> NDArray[Any]:
        """The colours at this size, from the smallest level of the file's pyramid that is large enough."""
        from infocons_dist.files.formats import tiff

        with self._reading() as (_, page, _):
            levels = [level for level in tiff.levels_under(page) if level.imagewidth >= width]
        if not levels:
            return super().reduced(height, width)
        level = min(levels, key=lambda level: level.imagewidth)
        return Raster.reduced(TiledImage(self._name, self._file, self._stamp, level, None), height, width)

    def with_content(self) -> Self:
        """The same image with its file's bytes, for a worker that cannot read the file."""
        if isinstance(self._file, bytes):
            return self
        self._check_unchanged()
        if self._stamp and size_in(self._stamp) > LARGEST_SENT:
            raise InputError(
                f"{self._name}: a worker cannot read it, and it is too large to send; "
                "put it on a disk or an object store that all nodes can read"
            )
        sent = copy.copy(self)
        sent._file = read_scene_file(self._file)
        return sent

    @contextmanager
    def _reading(self) -> Iterator[_Open]:
        with self._lock:
            self._check_unchanged()
            with _named_faults(self._name, self._open.stream):
                yield self._open

    @cached_property
    def _open(self) -> _Open:
        from infocons_dist.files.formats import tiff

        weakref.finalize(self, (stream := _stream_of(self._file, None)).close)
        with _named_faults(self._name, stream):
            file = tiff.open_tiff(stream)
            page, mask = [*(tiff.page_at(file, *place) for place in self._places), None][:2]
        return _Open(stream, page, mask)

    def _check_unchanged(self) -> None:
        if isinstance(self._file, str) and not is_remote(self._file) and local_stamp(self._file) != self._stamp:
            raise NotOnThisDisk(f"{self._name}: the file changed while it was being read")


def picture_in(content: Any, name: str) -> NDArray[Any] | TiledImage:
    """The picture in a file's content: decoded, unless it is large and tiled."""
    is_tiff = isinstance(content, bytes) and content.startswith(TIFF_SIGNATURES)
    return (is_tiff and _tiled_image(name, content, None, None)) or decode_image(content, name)


def tiled_file(name: str, path: str, patience: float | None = None) -> TiledImage | None:
    """The large tiled image in a file, from its header; None if the file is to be read whole.

    Any other TIFF that is over the limit is refused.
    """
    stamp = None if names_other_format(name_of(path)) else stamp_of(path, patience)
    return _tiled_image(name, path, stamp, patience) if stamp and size_in(stamp) > SMALL_FILE else None


def _tiled_image(name: str, file: str | bytes, stamp: Stamp | None, patience: float | None) -> TiledImage | None:
    with _stream_of(file, patience) as stream, _named_faults(name, stream, patience):
        if stream.read(4) not in TIFF_SIGNATURES:
            return None
        from infocons_dist.files.formats import tiff

        stream.seek(0)
        page = (pages := tiff.pages_of(opened := tiff.open_tiff(stream)))[0]
        if not tiff.is_read_by_tiles(page):
            check_size(page.imagewidth, page.imagelength)
            return None
        check_single(tiff.count_pictures(opened, pages))
        return TiledImage(name, file, stamp, page, tiff.mask_of(page, opened.pages[page.index + 1 :]))


def _stream_of(file: str | bytes, patience: float | None) -> BinaryIO:
    return io.BytesIO(file) if isinstance(file, bytes) else open_stream(file, _READ_AHEAD, patience)


@contextmanager
def _named_faults(name: str, stream: BinaryIO, patience: float | None = None) -> Iterator[None]:
    with store_faults_first(stream, patience), naming(name), decoding_errors():
        yield
