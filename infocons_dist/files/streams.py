"""A file to seek in, on a disk or on an object store."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from infocons_dist.files.locations import bucket_of, is_remote, locate, named_errors, store_faults_as_unfinished
from infocons_dist.files.outages import patiently


class RemoteFile(io.RawIOBase):
    """An object that is read by ranges. Each request waits out an outage, for `patience` seconds if that is given."""

    def __init__(self, uri: str, patience: float | None) -> None:
        self.patience = patience
        self.failure: BaseException | None = None
        self._uri, self._position = uri, 0
        self._file = self._ask(self._open)
        self._size = int(self._ask(self._file.size))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("a position before the start of the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = min(len(buffer), self._size - self._position)
        data = self._ask(partial(self._file.read_at, count, self._position)) if count > 0 else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        return self.read(max(0, self._size - self._position)) or b""

    def _open(self) -> Any:
        store, path = locate(self._uri)
        return store.open_input_file(path)

    def _ask[Result](self, request: Callable[[], Result]) -> Result:
        def attempt() -> Result:
            with named_errors(self._uri):
                return request()

        if self.failure:
            raise self.failure
        try:
            with store_faults_as_unfinished(self._uri):
                return patiently(attempt, bucket_of(self._uri), self.patience)
        except BaseException as error:
            self.failure = error
            raise


def open_stream(path: str, read_ahead: int, patience: float | None = None) -> BinaryIO:
    if is_remote(path):
        return io.BufferedReader(RemoteFile(path, patience), read_ahead)
    with named_errors(path):
        return Path(path).open("rb")


def size_of(stream: BinaryIO) -> int:
    position, size = stream.tell(), stream.seek(0, io.SEEK_END)
    stream.seek(position)
    return size


@contextmanager
def store_faults_first(stream: BinaryIO, patience: float | None = None) -> Iterator[None]:
    """Raises what the store did wrong, in place of what a parser made of that: damage, or the end of the file."""
    remote = raw if isinstance(raw := getattr(stream, "raw", None), RemoteFile) else None
    if remote:
        remote.patience = patience
    try:
        yield
    finally:
        if remote and remote.failure:
            raise remote.failure
