"""TIFF files with several pictures."""

import copy
import struct
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

from PIL import Image

from infocons_dist.errors import InputError
from infocons_dist.files.containers.reader import Content, Member, Reader, Span, in_spans
from infocons_dist.files.decoding import check_size, decode_page, decoding_errors
from infocons_dist.files.formats import tiff
from infocons_dist.files.stamps import stamp_of
from infocons_dist.files.tiled import TiledImage


class StackReader(Reader):
    """A place is a page's offset and index, and the number of a slice.

    ImageJ gives a stack of over 4 GB one page, whose samples are followed by those of the other slices.
    """

    read_ahead = 1 << 16  # pages lie far apart
    _is_cut_off = False

    @cached_property
    def _file(self) -> Any:
        return self._closing.enter_context(tiff.open_tiff(self._stream))

    @cached_property
    def _in_pillow(self) -> Image.Image:
        return Image.open(self._stream, formats=["TIFF"])

    def is_stack(self) -> bool:
        """Whether the file has more than one picture. It is decoded only if a page may be a thumbnail."""
        first, *others = islice(self._pictures(), 2)
        if not others:
            return self._slices(first) > 1 or (self._is_cut_off and (self._file.is_imagej or self._file.is_shaped))
        if not (tiff.may_be_thumbnail(others[0], first) or tiff.may_be_thumbnail(first, others[0])):
            return True
        pages = tiff.pages_of(self._file)
        if not tiff.is_read_by_tiles(pages[0]):
            check_size(pages[0].imagewidth, pages[0].imagelength)
        return tiff.count_pictures(self._file, pages) > 1

    def spans(self) -> Iterator[Span]:
        return in_spans(Member(str(number), place) for number, place in enumerate(self._places()))

    def read(self, place: tuple[int, int, int]) -> Content:
        with decoding_errors():
            page, _ = self._page_at(*place[:2])
            mask = tiff.mask_of(page, islice(self._pages(*place[:2]), 1, None))
            if place[2]:
                page = copy.copy(page)
                page.dataoffsets = tuple(offset + place[2] * page.nbytes for offset in page.dataoffsets)
            if tiff.is_cut_off(page):
                raise InputError("the image is damaged: it is cut off")
            if tiff.is_read_by_tiles(page) and not place[2]:
                return TiledImage(self._path, self._path, stamp_of(self._path, self.patience), page, mask)
            check_size(page.imagewidth, page.imagelength)
            if page.imagedepth > 1:
                raise InputError("it is a volume in one page; save it with a page for each slice")
            return decode_page(page, mask, lambda: self._in_pillow)

    def _places(self) -> Iterator[tuple[int, int, int]]:
        count = 0
        for count, page in enumerate(self._pictures(), 1):  # noqa: B007
            yield page.offset, page.index, 0
        if count == 1:
            yield from ((page.offset, page.index, number) for number in range(1, self._slices(page)))
        if self._is_cut_off:
            raise InputError(f"it is cut off or damaged after page {count - 1}")

    def _slices(self, page: Any) -> int:
        return tiff.count_slices(self._file) if page.is_contiguous and page.imagedepth == 1 else 1

    def _pictures(self) -> Iterator[Any]:
        return (page for page in self._pages(self._file.pages.first.offset, 0) if not (page.is_reduced or page.is_mask))

    def _pages(self, offset: int, index: int) -> Iterator[Any]:
        """The pages from this one on. tifffile's own list starts at the first, and takes a cut for the end."""
        seen = set()
        while offset:
            try:
                if offset in seen:
                    raise ValueError("the pages form a circle")
                seen.add(offset)
                page, offset = self._page_at(offset, index)
            except ValueError, struct.error, OSError:
                self._is_cut_off = True
                return
            yield page
            index += 1

    def _page_at(self, offset: int, index: int) -> tuple[Any, int]:
        """The page, and the offset of the next."""
        if offset not in self._recent:
            file, form = self._file.filehandle, self._file.tiff
            file.seek(offset)
            (tags,) = struct.unpack(form.tagnoformat, file.read(form.tagnosize))
            file.seek(offset + form.tagnosize + tags * form.tagsize)
            (following,) = struct.unpack(form.offsetformat, file.read(form.offsetsize))
            self._recent = dict([*self._recent.items()][-1:])
            self._recent[offset] = tiff.page_at(self._file, offset, index), following
        return self._recent[offset]

    @cached_property
    def _recent(self) -> dict[int, tuple[Any, int]]:
        """The last two pages. Looking for a picture's mask parses the next picture."""
        return {}
