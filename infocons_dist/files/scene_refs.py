"""References to scenes, and what tells one scene from another.

Sweeps, workers and overlays handle these, and never ask how a scene is stored.
"""

import hashlib
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from infocons_dist.errors import InputError
from infocons_dist.files.containers.names import file_of, split_name
from infocons_dist.files.containers.reader import Content, nbytes_of
from infocons_dist.files.containers.reading import content_of
from infocons_dist.files.dataset import as_text
from infocons_dist.files.locations import SentFile, is_remote, parse_uri, read_scene_file
from infocons_dist.files.stamps import Stamp, local_stamp, remote_stamps, stamp_of
from infocons_dist.files.tiled import TiledImage, tiled_file
from infocons_dist.search.match import Query
from infocons_dist.stopping import Unfinished

log = logging.getLogger(__name__)


class Source(NamedTuple):
    """Where a scene was read, and what was there. The fields are columns of the dataset."""

    path: str
    stamp: Stamp | None  # None if it could not be read
    digest: str | None  # of its bytes; for a member, the container's fingerprint comes first
    member: str | None = None  # its name in the container at `path`

    @staticmethod
    def sizes_and_times(stamp: Stamp | None) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """The files' sizes, and their times of writing in nanoseconds."""
        files = [file.split(":") for file in (stamp or "").split()]
        return tuple(int(file[0]) for file in files), tuple(int(file[1]) for file in files)

    @staticmethod
    def last_change(stamp: Stamp) -> int:
        """When one of the files was last written, replaced or renamed, in nanoseconds."""
        return max(int(time) for file in stamp.split() for time in file.split(":")[1:])


class SceneRef(ABC):
    """A stored scene that can read itself. It can be pickled and compared, and is small until it is loaded."""

    __slots__ = ()

    @property
    @abstractmethod
    def name(self) -> str:
        """What results and messages call the scene."""

    @property
    def key(self) -> str:
        """The name as a dataset holds it."""
        return as_text(self.name)

    @property
    @abstractmethod
    def path(self) -> str:
        """A name that leads to the scene from any folder and through no link, as a dataset holds it."""

    @property
    @abstractmethod
    def full_name(self) -> str:
        """The name from the root, with its links. It costs less than `path`."""

    @property
    @abstractmethod
    def identity(self) -> Hashable:
        """What is equal for all references to one scene, however they are spelled or linked. It is not for storing."""

    @property
    @abstractmethod
    def files(self) -> tuple[str, ...]:
        """The paths or URIs of the files that hold it."""

    @property
    @abstractmethod
    def source(self) -> Source:
        """What `loaded` read."""

    @property
    def listed_source(self) -> Source:
        """What is known of it without reading it."""
        return Source(self.path, stamps_of([self])[0], None)

    @property
    def is_read_in_order(self) -> bool:
        """Whether it costs less to read in the process that has read the scene before it."""
        return False

    @property
    def skip_seconds(self) -> float:
        """Roughly what it costs to pass over such a scene, on the way to a later one of its span."""
        return 0.0

    @property
    def camera(self) -> Any:
        """The camera that took it, if it has one of its own."""
        return None

    @abstractmethod
    def in_full(self) -> "SceneRef":
        """The same scene, with `full_name` for its name."""

    @abstractmethod
    def loaded(self, patience: float | None = None) -> "SceneRef":
        """The same scene with its bytes, or with the reason why that file cannot be read.

        A fault of the store raises `Unfinished`; an outage does so only after `patience` seconds.
        """

    @abstractmethod
    def with_content(self) -> "SceneRef":
        """As `loaded`, and with the bytes of a tiled image too: all that a worker needs if it can read no file."""

    @abstractmethod
    def open(self) -> Any:
        """The scene as `Family.read` takes it: a path or an array, or a tuple with one for each view."""

    @abstractmethod
    def for_worker(self, with_content: bool) -> "SceneRef":
        """The same scene for another process. `with_content` includes the bytes that only this machine can read."""

    @property
    @abstractmethod
    def is_readable_here(self) -> bool:
        """Whether this process would read the same data as the one that called `for_worker`."""

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """The size of the content that it carries."""


@dataclass(frozen=True, slots=True)
class FileScene(SceneRef):
    """A scene with one file for each view. It is known by the first. A view may also be a container's member."""

    views: tuple[str | SentFile, ...]

    @property
    def name(self) -> str:
        return str(self.views[0])

    @property
    def path(self) -> str:
        return as_text(_target(self.views[0]))

    @property
    def full_name(self) -> str:
        return as_text(_absolute(self.views[0]))

    @property
    def identity(self) -> Hashable:
        return _identity(os.fspath(self.views[0]))

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(file_of(os.fspath(view)) for view in self.views)

    @property
    def source(self) -> Source:
        contents = [file.content for file in self._sent_files if _is_content(file.content)]
        if len(contents) < len(self.views):
            return Source(self.path, None, None)
        digest = " ".join(map(digest_of, contents))
        return Source(self.path, _joined([file.stamp for file in self._sent_files]), digest)

    def in_full(self) -> "FileScene":
        return type(self)(tuple(map(_absolute, self.views)))

    def loaded(self, patience: float | None = None) -> "FileScene":
        return type(self)(tuple(_loaded(view, patience) for view in self.views))

    def with_content(self) -> "FileScene":
        return type(self)(tuple(map(_with_content, self.views)))

    def open(self) -> Any:
        return self.views if len(self.views) > 1 else self.views[0]

    def for_worker(self, with_content: bool) -> "FileScene":
        return type(self)(tuple(_sent(str(view), with_content) for view in self.views))

    @property
    def is_readable_here(self) -> bool:
        unread = (file for file in self._sent_files if file.content is None)
        return all(file.stamp == local_stamp(file_of(file.path)) for file in unread)

    @property
    def nbytes(self) -> int:
        return sum(nbytes_of(file.content) for file in self._sent_files)

    @property
    def _sent_files(self) -> list[SentFile]:
        return [view for view in self.views if isinstance(view, SentFile)]


def scene_ref(scene: Any) -> SceneRef:
    """The reference for a path or URI, or for a tuple of them with one for each view. Nothing is read."""
    if isinstance(scene, SceneRef):
        return scene
    return FileScene(tuple(map(_checked, scene if isinstance(scene, tuple | list) and scene else [scene])))


def opened(scene: Any) -> Any:
    """`scene.open()` for a reference; any other scene as it is."""
    return scene.open() if isinstance(scene, SceneRef) else scene


def query_for(scene: Any, query: Query) -> Query:
    """The query with the scene's own camera, unless it names one."""
    return replace(query, camera=scene.camera) if isinstance(scene, SceneRef) and query.camera is None else query


class _Distinct(list[SceneRef]):
    """What `distinct` has returned, and need not ask the disk about again."""


def distinct(scenes: Iterable[Any]) -> list[SceneRef]:
    """A reference to each scene, under the first name that it was given."""
    if isinstance(scenes, _Distinct):
        return scenes
    firsts: dict[Hashable, SceneRef] = {}
    aliases = []
    for scene in map(scene_ref, scenes):
        if (first := firsts.setdefault(scene.identity, scene)) != scene:
            if list(map(_identity, first.files)) != list(map(_identity, scene.files)):
                raise InputError(f"{scene.key}: a scene is known by its first view, and two have this one")
            aliases.append((scene.name, first.name))
    if aliases:
        others = f", as are {len(aliases) - 1:,} more with a second name" if len(aliases) > 1 else ""
        log.warning("%s is the same file as %s, and is searched once%s", *aliases[0], others)
    return _Distinct(firsts.values())


def stamps_of(scenes: Sequence[SceneRef]) -> list[Stamp | None]:
    """Each scene's stamp as it is now; None if one of its files is missing or forbidden. No file is read."""
    remote = remote_stamps([file for scene in scenes for file in scene.files if is_remote(file)])
    return [_joined([remote[one] if one in remote else local_stamp(one) for one in scene.files]) for scene in scenes]


def digest_of(content: Content) -> str:
    """The first half of the SHA-256 of a file's bytes, or of a frame's shape and pixels."""
    if isinstance(content, TiledImage):
        return content.digest
    digest = hashlib.sha256(b"" if isinstance(content, bytes) else f"{content.dtype}{content.shape}".encode())
    digest.update(content if isinstance(content, bytes) else content.data)
    return digest.hexdigest()[:32]


def sendable(content: Any) -> Any:
    """The content so that it needs no file, or the `InputError` that says why it cannot be sent."""
    try:
        return content.with_content() if isinstance(content, TiledImage) else content
    except Unfinished:
        raise
    except InputError as error:
        return error


def _is_content(content: object) -> bool:
    return not (content is None or isinstance(content, InputError))


def _checked(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a sweep takes paths or URIs, not {type(path).__name__}; `find` takes an array")
    parse_uri(path)  # refuses an address with a password before it can reach the dataset
    return os.fspath(path)


def _absolute(file: str | SentFile) -> str:
    """The path from the root. Links and `..` stay, since together they may lead anywhere."""
    if is_remote(name := os.fspath(file)):
        return name
    if parts := split_name(name):
        return str(parts._replace(container=_absolute(parts.container)))
    return str(Path(name).absolute()) if ".." in name else os.path.abspath(name)  # noqa: PTH100 (it is faster)


def _target(file: str | SentFile) -> str:
    """The path without links, which still leads to the file when a link is pointed elsewhere."""
    if isinstance(file, SentFile) and file.target:
        return file.target
    if parts := split_name(name := os.fspath(file)):
        return str(parts._replace(container=_target(parts.container)))
    return name if is_remote(name) or "\0" in name else os.path.realpath(name)


def _identity(file: str) -> Hashable:
    if parts := split_name(file):
        return _identity(parts.container), parts.member
    if uri := parse_uri(file):
        return uri.scheme, uri.endpoint, uri.path
    try:
        status = os.stat(file)  # noqa: PTH116 (a Path costs more than the call)
    except OSError:
        return os.path.realpath(file)
    except ValueError:
        return file
    # Not every network or FUSE file system numbers its files, or gives each its own number.
    return (
        (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns) if status.st_ino else os.path.realpath(file)
    )


def _sent(name: str, with_content: bool) -> str | SentFile:
    if is_remote(name):
        return name
    stamp = None if with_content else local_stamp(file_of(name))
    return SentFile(name, _absolute(name), stamp, target=_target(name)) if stamp else _with_content(name)


def _with_content(file: str | SentFile) -> SentFile:
    file = _loaded(file, None)
    return replace(file, content=sendable(file.content))


def _loaded(file: str | SentFile, patience: float | None) -> SentFile:
    if isinstance(file, SentFile) and file.content is not None:
        return file
    name, path, target = str(file), _absolute(file), _target(file)
    try:
        # The stamp comes first: if the file changes in between, the next run finds it out of date.
        stamp = stamp_of(file_of(path), patience)
        if parts := split_name(path):
            content = content_of(parts, patience)
        else:
            content = tiled_file(name, path, patience) or read_scene_file(file, patience)
        return SentFile(name, path, stamp, content, target)
    except Unfinished:
        raise
    except InputError as error:
        return SentFile(name, path, content=error, target=target)


def _joined(stamps: Sequence[Stamp | None]) -> Stamp | None:
    return " ".join(map(str, stamps)) if all(stamps) else None
