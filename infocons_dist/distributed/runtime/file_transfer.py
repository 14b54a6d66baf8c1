"""How a file of the driver's reaches a worker: by its path where the disk is shared, and as its bytes where not."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, TypeVar

from infocons_dist.errors import InputError
from infocons_dist.files.locations import is_remote, read_bytes

Content = TypeVar("Content")


class _File(NamedTuple):
    name: str
    path: str  # a worker has another current directory
    stamp: tuple[int, ...] | None = None  # another node may have another file at that path
    content: bytes | InputError | None = None


class Parcel(NamedTuple):
    files: tuple[_File, ...]

    @property
    def nbytes(self) -> int:
        return sum(len(file.content) for file in self.files if isinstance(file.content, bytes))

    @property
    def is_complete_here(self) -> bool:
        return all(file.stamp is None or file.stamp == _stamp(file.path) for file in self.files)

    def open(self, read: Callable[[list[str]], Content]) -> Content:
        """`read` gets a path for each file. Its complaints call the files by the driver's names."""
        with ExitStack() as stack:
            paths = [_path_here(file, stack) for file in self.files]
            try:
                return read(paths)
            except InputError as error:
                message = str(error)
                for path, file in zip(paths, self.files, strict=True):
                    message = message.replace(path, file.name)
                raise InputError(message) from None


def pack(names: Sequence[str], with_content: bool) -> Parcel:
    return Parcel(tuple(_packed(name, with_content) for name in names))


def _packed(name: str, with_content: bool) -> _File:
    if is_remote(name):
        return _File(name, name)
    path = str(Path(name).absolute())
    if not with_content and (stamp := _stamp(path)):
        return _File(name, path, stamp)
    try:
        return _File(name, path, content=read_bytes(name))
    except InputError as error:
        return _File(name, path, content=error)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _path_here(file: _File, stack: ExitStack) -> str:
    """Bytes become a file again, since only the model family knows what kinds it reads."""
    if isinstance(file.content, InputError):
        raise file.content
    if file.content is None:
        return file.path
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), Path(file.name).name)
    copy.write_bytes(file.content)
    return str(copy)
