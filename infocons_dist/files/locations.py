"""Where a file is: on this machine, or on an object store. PyArrow is imported only when it is needed."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from infocons_dist.errors import InputError

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

Location = str | os.PathLike[str]

SCHEMES = ("s3", "gs")
# Keys are literal, as in `aws s3 cp`: only a final ?name=value holds PyArrow's options.
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://(.*?)(\?\w+=.*)?", re.DOTALL)


class Uri(NamedTuple):
    scheme: str
    path: str  # bucket/key
    options: str

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}{self.options}"


@dataclass(frozen=True)
class SentFile:
    """A local file of the driver's as a worker gets it. Every reader takes it as a path, through `read_bytes`."""

    name: str  # as the user gave it, for messages
    path: str  # absolute, since a worker has another current directory
    stamp: tuple[int, ...] | None = None  # if it is to be read from the disk: tells it from another node's file
    content: bytes | InputError | None = None  # otherwise: its bytes, or why the driver could not read them

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.name


def is_remote(location: Location) -> bool:
    return _URI.fullmatch(os.fspath(location)) is not None


def parse_uri(location: Location) -> Uri | None:
    """The parts of an object store's URI; None for a local path."""
    if not (parts := _URI.fullmatch(os.fspath(location))):
        return None
    uri = Uri(parts[1].lower(), parts[2].rstrip("/"), parts[3] or "")
    if re.match(r"[^/]*:.*@", uri.path):  # a scene's name goes into the results
        raise InputError(f"a {uri.scheme}:// address holds a password; give credentials in the environment")
    if uri.scheme not in SCHEMES:
        raise InputError(f"{location}: only local paths, s3:// and gs:// are supported")
    return uri


def locate(location: Location) -> tuple["FileSystem", str]:
    """The PyArrow file system that holds `location`, and the path in it."""
    from pyarrow.fs import LocalFileSystem

    if not (uri := parse_uri(location)):
        return LocalFileSystem(), Path(location).absolute().as_posix()
    settings = frozenset(item for item in os.environ.items() if item[0].startswith(("AWS_", "GOOGLE_")))
    with named_errors(location):
        return _store(str(uri._replace(path=uri.path.partition("/")[0])), settings), uri.path


@lru_cache(maxsize=16)
def _store(bucket: str, settings: object) -> "FileSystem":
    """The bucket's file system. Connecting takes a round trip, so it is opened once for the same `settings`."""
    from pyarrow.fs import FileSystem

    return FileSystem.from_uri(bucket)[0]


def read_bytes(location: Location) -> bytes:
    if isinstance(location, SentFile) and location.content is not None:
        if isinstance(location.content, InputError):
            raise location.content
        return location.content
    with named_errors(location):
        if not is_remote(location):
            return Path(location).read_bytes()
        store, path = locate(location)
        with store.open_input_stream(path, compression=None) as stream:
            return bytes(stream.read())


def name_of(location: Location) -> str:
    """The last part of the path, without an object store's options."""
    uri = parse_uri(location)
    return uri.path.rpartition("/")[2] if uri else Path(location).name


@contextmanager
def named_errors(location: Location) -> Iterator[None]:
    """Turns a failure to reach `location` into one line that names it."""
    try:
        yield
    except InputError:
        raise
    except (OSError, ValueError) as error:
        number = getattr(error, "errno", None)
        cause = os.strerror(number) if number else " ".join(str(error).split())
        raise InputError(f"{location}: {cause}") from error
