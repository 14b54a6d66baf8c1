"""References to scenes. Sweeps, workers and overlays handle these, and never ask how a scene is stored."""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from infocons_dist.errors import InputError
from infocons_dist.files.dataset import as_text
from infocons_dist.files.locations import SentFile, is_remote, parse_uri, read_bytes


class SceneRef(ABC):
    """A stored scene that can read itself. It is small, and can be pickled and compared."""

    __slots__ = ()

    @property
    @abstractmethod
    def name(self) -> str:
        """What results and messages call the scene."""

    @property
    def key(self) -> str:
        """The scene's identity in a sweep and in its dataset: references with one key are one scene."""
        return as_text(self.name)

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
    """A scene with one file for each view. It has the name of the first."""

    views: tuple[str | SentFile, ...]

    @property
    def name(self) -> str:
        return str(self.views[0])

    def open(self) -> Any:
        return self.views if len(self.views) > 1 else self.views[0]

    def for_worker(self, with_content: bool) -> "FileScene":
        return FileScene(tuple(_sent(str(view), with_content) for view in self.views))

    @property
    def is_readable_here(self) -> bool:
        return all(file.stamp is None or file.stamp == _stamp(file.path) for file in self._sent_files)

    @property
    def nbytes(self) -> int:
        return sum(len(file.content) for file in self._sent_files if isinstance(file.content, bytes))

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


def _checked(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a sweep takes paths or URIs, not {type(path).__name__}; `find` takes an array")
    parse_uri(path)  # refuses an address with a password before it can reach the dataset
    return os.fspath(path)


def _sent(name: str, with_content: bool) -> str | SentFile:
    if is_remote(name):
        return name
    path = str(Path(name).absolute())
    if not with_content and (stamp := _stamp(path)):
        return SentFile(name, path, stamp)
    try:
        return SentFile(name, path, content=read_bytes(name))
    except InputError as error:
        return SentFile(name, path, content=error)


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns
