"""Zip and tar files. A member's name is only text here: nothing is unpacked to a disk, and no link is followed."""

import bz2
import gzip
import logging
import lzma
import tarfile
import zipfile
from collections.abc import Iterator
from compression import zstd
from contextlib import suppress
from functools import cached_property
from typing import Any

from infocons_dist.errors import InputError
from infocons_dist.files.containers.names import plain_member
from infocons_dist.files.containers.reader import Member, Reader, Span, in_spans
from infocons_dist.files.dataset import as_text
from infocons_dist.files.decoding import LARGEST_IMAGE, has_image_suffix
from infocons_dist.files.locations import is_remote
from infocons_dist.files.outputs import is_overlay
from infocons_dist.files.streams import size_of
from infocons_dist.files.tally import Tally

log = logging.getLogger(__name__)

_LARGEST_MEMBER = 16 * LARGEST_IMAGE  # bytes: four channels of floats
_LARGEST_CARRIED = 256 << 20
_DECOMPRESSORS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip,
    b"BZh91AY": bz2,
    b"\xfd7zXZ\0": lzma,
    b"\x28\xb5\x2f\xfd": zstd,
} | {b"BZh%d1AY" % level: bz2 for level in range(1, 9)}


class _Names:
    """Names the images of one archive. The second of a name gets #2 after it, and so on."""

    def __init__(self) -> None:
        self._seen = Tally()

    def of(self, path: str) -> str | None:
        """None for a file that a folder would pass over too."""
        name = plain_member(as_text(path))
        hidden = (part == "__MACOSX" or (part[:1] == "." and part not in (".", "..")) for part in name.split("/"))
        if not has_image_suffix(name) or any(hidden) or is_overlay(name):
            return None
        return name if (count := self._seen.add(name)) == 1 else f"{name}#{count}"


class ZipReader(Reader):
    """A place is the number of an entry in the directory."""

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        try:
            return self._closing.enter_context(zipfile.ZipFile(self._stream))
        except zipfile.BadZipFile:
            raise InputError("it is not a zip file, or is cut off before its directory") from None

    def spans(self) -> Iterator[Span]:
        names = _Names()
        named = ((names.of(_zip_name(entry)), number) for number, entry in enumerate(self._zip.infolist()))
        return in_spans(Member(name, number) for name, number in named if name)

    def read(self, place: int) -> bytes:
        entry = self._zip.infolist()[place]
        if entry.flag_bits & 1:
            raise InputError("it is encrypted")
        _check_size(entry.file_size)
        with self._zip.open(entry) as member:
            return member.read(entry.file_size + 1)


def _zip_name(entry: zipfile.ZipInfo) -> str:
    """The entry's path. macOS and Info-ZIP write UTF-8 without saying so, and old Windows tools write backslashes."""
    name = entry.filename.replace("\\", "/")
    with suppress(UnicodeError):
        return name if entry.flag_bits & 0x800 else name.encode("cp437").decode()
    return name


class TarReader(Reader):
    """A place is a member's header.

    A tar file has no directory, so listing passes through it. Where that unpacks or downloads the members too, they
    carry their content, and nobody reads it again.
    """

    read_ahead = 4 << 20

    @cached_property
    def _tar(self) -> Any:
        start = self._stream.read(8)
        self._stream.seek(0)
        module = next((module for magic, module in _DECOMPRESSORS.items() if start.startswith(magic)), None)
        plain = self._closing.enter_context(module.open(self._stream)) if module else self._stream
        try:
            return self._closing.enter_context(tarfile.TarFile(fileobj=plain, encoding="utf-8"))
        except tarfile.ReadError:
            raise InputError("it is not a tar file, or is cut off at its start") from None

    def spans(self) -> Iterator[Span]:
        return in_spans(self._members())

    def read(self, place: Any) -> bytes:
        offset, size, sparse = place
        _check_size(size)
        header = tarfile.TarInfo()
        header.offset_data, header.size, header.sparse = offset, size, sparse
        return bytes(self._tar.extractfile(header).read(size))

    def _members(self) -> Iterator[Member]:
        names, links, last = _Names(), [], "its start"
        size = size_of(self._stream) if self._tar.fileobj is self._stream else None
        carried = _LARGEST_CARRIED if size is None else self.read_ahead if is_remote(self._path) else -1
        try:
            for header in self._headers():
                if size is not None and not header.sparse and header.offset_data + header.size > size:
                    raise EOFError
                if (header.isfile() or header.issym() or header.islnk()) and (name := names.of(header.name)):
                    if not header.isfile():
                        links.append(name)
                        continue
                    place = header.offset_data, header.size, header.sparse
                    yield Member(name, place, self.read(place) if header.size <= carried else None)
                    last = name
        except EOFError, tarfile.ReadError:
            raise InputError(f"it is cut off after {last}") from None
        if links:
            log.warning("%s: passed over links: %d, such as %s", self._path, len(links), links[0])

    def _headers(self) -> Iterator[tarfile.TarInfo]:
        """Every header. `TarFile.next` would keep them all, and take damage or a cut for the end of the archive."""
        tar, has_ended, damaged = self._tar, not self._tar.members, None
        yield from tar.members
        while True:
            tar.fileobj.seek(offset := tar.offset)
            try:
                header = tarfile.TarInfo.fromtarfile(tar)
            except tarfile.EmptyHeaderError, tarfile.TruncatedHeaderError:  # type: ignore[attr-defined]
                break
            except tarfile.HeaderError as error:
                is_end = isinstance(error, tarfile.EOFHeaderError)  # type: ignore[attr-defined]
                damaged = damaged or (None if is_end or has_ended else offset)
                has_ended = has_ended or is_end
                tar.offset = offset + tarfile.BLOCKSIZE  # as GNU tar does, look for the next; archives may be joined
            else:
                if header.size < 0:
                    raise InputError(f"the header at byte {offset:,} is damaged")
                has_ended = False
                yield header
        if damaged:
            raise InputError(f"the header at byte {damaged:,} is damaged, so a member is missing")
        if not has_ended:
            raise EOFError


def _check_size(size: int) -> None:
    if size > _LARGEST_MEMBER:
        raise InputError(f"at {size / 1e9:.1f} GB it is larger than any image within the limit")
