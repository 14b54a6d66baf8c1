"""Where a file is: on this machine, or on an object store. PyArrow is imported only when it is needed."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, urlencode

from infocons_dist.errors import InputError
from infocons_dist.files.outages import is_of_one_file, patiently
from infocons_dist.stopping import Unfinished

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

Location = str | os.PathLike[str]

SCHEMES = ("s3", "gs")
_ANONYMOUS = "anonymous@"
_WORTH_A_LISTING = 100  # files in one folder
REQUESTS_AT_ONCE = 16
# Keys are literal, as in `aws s3 cp`: only a final ?name=value holds PyArrow's options.
_URI = re.compile(r"([A-Za-z][A-Za-z0-9+]+)://(.*?)(\?\w+=.*)?", re.DOTALL)


class Uri(NamedTuple):
    scheme: str
    path: str  # bucket/key
    options: str
    user: str = ""  # "anonymous@", for a public bucket

    def __str__(self) -> str:
        return f"{self.scheme}://{self.user}{self.path}{self.options}"

    @property
    def bucket(self) -> "Uri":
        return self._replace(path=self.path.partition("/")[0])

    @property
    def endpoint(self) -> str:
        return dict(parse_qsl(self.options[1:])).get("endpoint_override", "")


@dataclass(frozen=True)
class SentFile:
    """A file as it is sent to a worker, or once it is read. Every reader takes it as a path, through `read_bytes`."""

    name: str  # as the user gave it, for messages
    path: str  # absolute, since a worker has another current directory
    stamp: str | None = None  # tells it from a later version, and from another node's file
    content: Any = None  # its bytes, a frame's pixels, or the InputError of reading it; None until then
    target: str | None = None  # where `path` led through links, on the machine that named it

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
    return uri._replace(path=uri.path.removeprefix(_ANONYMOUS), user=_ANONYMOUS * uri.path.startswith(_ANONYMOUS))


def bucket_of(location: Location) -> str | None:
    """The URI of the bucket that holds `location`; None for a local path."""
    return str(uri.bucket) if (uri := parse_uri(location)) else None


def locate(location: Location) -> tuple["FileSystem", str]:
    """The PyArrow file system that holds `location`, and the path in it."""
    from pyarrow.fs import LocalFileSystem

    if not (uri := parse_uri(location)):
        return LocalFileSystem(), Path(location).absolute().as_posix()
    settings = frozenset(item for item in os.environ.items() if item[0].startswith(("AWS_", "GOOGLE_")))
    with named_errors(location):
        return _store(uri.bucket, settings), uri.path


@lru_cache(maxsize=16)
def _store(bucket: Uri, settings: object) -> "FileSystem":
    """The bucket's file system. Connecting takes a round trip, so it is opened once for the same `settings`.

    Its own retries are cut short. They are silent and deaf to Ctrl-C, and `patiently` makes better ones.
    """
    from pyarrow import fs

    if bucket.scheme == "gs":
        options = {"retry_limit_seconds": "1"} | dict(parse_qsl(bucket.options[1:]))
        return fs.FileSystem.from_uri(str(bucket._replace(options=f"?{urlencode(options)}")))[0]
    (options,) = fs.FileSystem.from_uri(str(bucket._replace(user="")))[0].__reduce__()[1]  # a URI cannot set retries
    once = fs.AwsStandardS3RetryStrategy(max_attempts=1)
    return fs.S3FileSystem(**options | {"anonymous": bool(bucket.user), "retry_strategy": once})


def read_bytes(location: Location, patience: float | None = None) -> bytes:
    """The file's content. An outage of its store is waited out, for `patience` seconds if that is given."""
    if isinstance(location, SentFile) and location.content is not None:
        if isinstance(location.content, InputError):
            raise location.content
        if not isinstance(location.content, bytes):
            raise InputError(f"{location}: it is a picture inside a file, and not a file")
        return location.content
    return patiently(partial(_read, location), bucket_of(location), patience)


def read_scene_file(location: Location, patience: float | None = None) -> bytes:
    with store_faults_as_unfinished(location):
        return read_bytes(location, patience)


@contextmanager
def store_faults_as_unfinished(location: Location) -> Iterator[None]:
    """Raises `Unfinished` for a fault of the store, which says nothing about this file and is no scene's error."""
    try:
        yield
    except InputError as error:
        if is_remote(location) and not is_of_one_file(error):
            raise Unfinished(error) from None
        raise


def _read(location: Location) -> bytes:
    with named_errors(location):
        if not is_remote(location):
            return Path(location).read_bytes()
        return read_whole(*locate(location))


def read_whole(store: "FileSystem", path: str) -> bytes:
    """A file's content, in one download.

    A stream from S3 makes a request for each 256 KB. A seekable file from GCS holds the GIL while it connects.
    """
    is_google = store.type_name == "gcs"
    with store.open_input_stream(path, compression=None) if is_google else store.open_input_file(path) as file:
        return bytes(file.read())


def remote_statuses(uris: Sequence[str], patience: float | None = None) -> dict[str, "FileInfo | None"]:
    """The size and time of each object; None if it is missing or forbidden."""
    folders = defaultdict(list)
    for name in dict.fromkeys(uris):
        uri = parse_uri(name)
        assert uri
        folders[str(uri._replace(path=uri.path.rpartition("/")[0]))].append(name)
    groups = [(folder, names) for folder, names in folders.items() if len(names) >= _WORTH_A_LISTING]
    groups += [(name, [name]) for names in folders.values() if len(names) < _WORTH_A_LISTING for name in names]

    def ask(group: tuple[str, list[str]]) -> dict[str, "FileInfo | None"]:
        return patiently(partial(_statuses, *group), bucket_of(group[0]), patience)

    if len(groups) == 1:
        return ask(groups[0])
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
        return {name: status for some in pool.map(ask, groups) for name, status in some.items()}


def _statuses(place: str, names: Sequence[str]) -> dict[str, "FileInfo | None"]:
    """The statuses of one object, or of several in the folder `place`."""
    from pyarrow.fs import FileSelector

    try:
        with named_errors(place):
            store, path = locate(place)
            listed = store.get_file_info(FileSelector(path, allow_not_found=True) if len(names) > 1 else [path])
    except InputError as error:
        if not is_of_one_file(error):
            raise
        if len(names) > 1:  # reading may be allowed where listing is not
            return {name: _statuses(name, [name])[name] for name in names}
        listed = []
    files = {file.base_name: file for file in listed if file.is_file}
    return {name: files.get(name_of(name)) for name in names}


def name_of(location: Location) -> str:
    """The last part of the path, without an object store's options."""
    uri = parse_uri(location)
    return uri.path.rpartition("/")[2] if uri else Path(location).name


def full_path(location: str) -> str:
    """The path from the root or the bucket, without `..` and with its links."""
    return posixpath.normpath(uri.path if (uri := parse_uri(location)) else Path(location).absolute().as_posix())


def inside(folder: str, relative: str) -> str:
    """Where a path leads from `folder`, on this machine or on an object store."""
    uri = parse_uri(folder)
    path = posixpath.normpath(posixpath.join(uri.path if uri else Path(folder).as_posix(), relative))
    return str(uri._replace(path=path)) if uri else path


def beside(file: str, relative: str) -> str:
    return inside(file, f"../{relative}")


def listed_path(table: str, name: str) -> str:
    """Where a name in the file `table` leads. A relative one starts at that file's folder."""
    if is_remote(name):
        return str(parse_uri(name))
    if name.startswith("/") or (":" in name and PureWindowsPath(name).drive):
        return name
    uri = parse_uri(table)
    path = posixpath.normpath(posixpath.join(posixpath.dirname(uri.path if uri else table), name.replace("\\", "/")))
    return str(uri._replace(path=path)) if uri else path


def kind_of(location: str) -> str:
    """What is there: "File", "Directory" or "NotFound"."""
    return patiently(partial(_kind_of, location), bucket_of(location))


def _kind_of(location: str) -> str:
    with named_errors(location):
        if not is_remote(location):
            return "Directory" if Path(location).is_dir() else "File" if Path(location).exists() else "NotFound"
        store, path = locate(location)
        return str(store.get_file_info(path).type.name)


def names_in(folder: str) -> list[str]:
    """The names of the files and folders directly in `folder`."""
    return patiently(partial(_names_in, folder), bucket_of(folder))


def _names_in(folder: str) -> list[str]:
    with named_errors(folder):
        if not is_remote(folder):
            return [entry.name for entry in Path(folder).iterdir()]
        from pyarrow.fs import FileSelector

        store, path = locate(folder)
        return [entry.base_name for entry in store.get_file_info(FileSelector(path))]


@contextmanager
def named_errors(location: Location) -> Iterator[None]:
    """Turns a failure to reach `location` into one line that names it."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if not isinstance(error, OSError | ValueError) and not type(error).__module__.startswith("pyarrow"):
            raise
        raise InputError(f"{location}: {_cause(error)}") from error


def _cause(error: Exception) -> str:
    if "OAuth2 access token" in str(error):
        return "no valid Google credentials; set GOOGLE_APPLICATION_CREDENTIALS, or write gs://anonymous@BUCKET"
    number = getattr(error, "errno", None)
    return os.strerror(number) if number else " ".join(str(error).partition(" error_info=")[0].split())
