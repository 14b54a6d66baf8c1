"""Listing and reading any container. Each process keeps its last few open, so that it goes on where it stopped."""

import atexit
import hashlib
import os
import threading
from collections.abc import Generator, Iterator, Set
from contextlib import ExitStack, closing, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from infocons_dist.errors import InputError
from infocons_dist.files.containers.names import MemberName, kind_by_suffix
from infocons_dist.files.containers.reader import Content, Member, Reader, Span
from infocons_dist.files.locations import is_remote, named_errors
from infocons_dist.files.stamps import Stamp, stamp_of
from infocons_dist.files.streams import open_stream, size_of, store_faults_first
from infocons_dist.stopping import Unfinished

_READERS = {  # each is imported, with its library, only when it is needed
    "video": ("video", "VideoReader"),
    "zip": ("archives", "ZipReader"),
    "tar": ("archives", "TarReader"),
    "parquet": ("rows", "ParquetReader"),
    "tiff": ("stack", "StackReader"),
}
_END_BYTES = 1 << 15
_KEPT_OPEN = 8  # a scene may have a view in each of several videos


class _Open:
    """A reader with its stream."""

    def __init__(self, path: str, patience: float | None = None) -> None:
        module, name = _READERS[kind_by_suffix(path) or ""]
        kind: type[Reader] = getattr(import_module(f"{__package__}.{module}"), name)
        self._path, self._closing = path, ExitStack()
        self._stream = self._closing.enter_context(open_stream(path, kind.read_ahead, patience))
        self._reader = kind(self._stream, path, self._closing)

    def close(self) -> None:
        self._closing.close()

    @contextmanager
    def reader(self, patience: float | None = None) -> Iterator[Any]:
        """The reader, with whatever its library raises turned into an `InputError`."""
        self._reader.patience = patience
        with store_faults_first(self._stream, patience):
            try:
                yield self._reader
            except InputError:
                raise
            except MemoryError:
                raise InputError("there is too little memory to read it") from None
            except Exception as error:  # each library has its own errors for a damaged file
                cause = " ".join(str(getattr(error, "strerror", None) or error).split()) or type(error).__name__
                raise InputError(f"it is damaged: {cause}") from None


def spans_in(path: str, wanted: Set[str] | None = None) -> Generator[Span]:
    """The container's members, or those that are `wanted`, in its own order.

    A fault of the container comes last, as a member with no name; or as each wanted member that was not found.
    """
    missing, fault = set(wanted or ()), None
    try:
        with closing(_Open(path)) as container:
            with container.reader() as reader:
                spans = reader.spans()
            while wanted is None or missing:
                with container.reader():
                    span = next(spans, None)
                if span is None:
                    break
                if span := span if wanted is None else [member for member in span if member.name in missing]:
                    missing.difference_update(member.name for member in span)
                    yield span
    except Unfinished:
        raise
    except InputError as error:
        fault = _unnamed(error, path)
    if missing:
        yield [
            Member(name, content=fault or InputError("there is no such scene in the file")) for name in sorted(missing)
        ]
    elif fault and wanted is None:
        yield [Member("", content=fault)]


def has_members(path: str, or_faults: bool = True) -> bool:
    """Whether the container has a scene, or else a fault that a sweep should report."""
    if or_faults and kind_by_suffix(path) == "video":
        return True
    first = next(spans_in(path), None)
    return bool(first and (or_faults or first[0].name))


def fingerprint_of(path: str) -> str | None:
    """A hash of the file's two ends, by which it is known again after a move; None if it cannot be read."""
    try:
        with open_stream(path, _END_BYTES) as stream, named_errors(path):
            start = stream.read(_END_BYTES)
            stream.seek(max(0, size_of(stream) - _END_BYTES))
            return hashlib.sha256(start + stream.read(_END_BYTES)).hexdigest()[:16]
    except Unfinished:
        raise
    except InputError:
        return None


def is_stack(path: str) -> bool:
    """Whether a TIFF has several pictures. A damaged one is left to the reader of single images, to name the cause."""
    return _asked(path, lambda reader: reader.is_stack())


def names_other_files(path: str) -> bool:
    return kind_by_suffix(path) == "parquet" and _asked(path, lambda reader: reader.names_other_files)


def _asked(path: str, question: Any) -> bool:
    try:
        with closing(_Open(path)) as container, container.reader() as reader:
            return bool(question(reader))
    except Unfinished:
        raise
    except InputError:
        return False


class _Kept:
    """One version of a container, and as much of its listing as was needed to find members by name."""

    def __init__(self, path: str, patience: float | None) -> None:
        self.container, self._spans = _Open(path, patience), spans_in(path)
        self._members: dict[str, Member] = {}
        self._latest: dict[str, Member] = {}  # the last span, with any content that it carries

    def close(self) -> None:
        self._spans.close()
        self.container.close()

    def member(self, name: str) -> Member:
        while name not in self._members and (span := next(self._spans, None)):
            self._latest = {one.name: one for one in span}
            self._members |= {one.name: one._replace(content=None) if one.name else one for one in span}
        if name not in self._members:
            fault = self._members.get("")
            return Member(name, content=fault.content if fault else InputError("there is no such scene in the file"))
        return self._latest.get(name) or self._members[name]


_kept: dict[tuple[int, str, Stamp | None], _Kept] = {}  # by process too: after a fork, two would share a position
_guard = threading.RLock()


def read_member(path: str, stamp: Stamp | None, member: Member | str, patience: float | None = None) -> Content:
    """The content of a member, or of the one with that name, in the version of the container that has `stamp`.

    The message of an error does not name the scene. A fault of the store raises `Unfinished`.
    """
    if isinstance(member, str) or member.content is None:
        with _guard, _keeping(path, stamp, patience) as kept:
            member = kept.member(member) if isinstance(member, str) else member
            if member.content is None:
                with kept.container.reader(patience) as reader:
                    return reader.read(member.place)  # type: ignore[no-any-return]
    if isinstance(member.content, InputError):
        raise member.content
    return member.content


@contextmanager
def _keeping(path: str, stamp: Stamp | None, patience: float | None) -> Iterator[_Kept]:
    key = os.getpid(), path, stamp
    if not (kept := _kept.pop(key, None)):
        try:
            kept = _Kept(path, patience)
        except InputError as error:
            raise _unnamed(error, path) from None
        if stamp != stamp_of(path, patience):
            kept.close()
            raise InputError("the file has changed since it was listed")
    _kept[key] = kept
    close_containers(but=_KEPT_OPEN)
    try:
        yield kept
    except BaseException as error:
        if type(error) is not InputError or str(error).startswith(f"{path}: "):  # the fault is not the member's own
            _kept.pop(key).close()
        raise


@atexit.register  # later, the libraries are gone
def close_containers(but: int = 0) -> None:
    """Closes the containers that were kept open, except the last `but`."""
    with _guard:
        while len(_kept) > but:
            _kept.pop(next(iter(_kept))).close()


def content_of(scene: MemberName, patience: float | None = None) -> Content:
    """The content of a member of the container as it is now."""
    path = scene.container if is_remote(scene.container) else str(Path(scene.container).absolute())
    try:
        return read_member(path, stamp_of(path, patience), scene.member, patience)
    except InputError as error:
        raise type(error)(f"{scene}: {error}") from None


def contents_of(path: str, wanted: Set[str]) -> Iterator[tuple[str, Content]]:
    """The name and content of each wanted member that can be read."""
    stamp = stamp_of(path)
    for member in (member for span in spans_in(path, wanted) for member in span):
        with suppress(InputError):
            yield member.name, read_member(path, stamp, member)


def _unnamed(error: InputError, path: str) -> InputError:
    return type(error)(str(error).removeprefix(f"{path}: "))
