"""References to containers and to the scenes in them. A container is listed only as far as its scenes are asked for."""

import logging
from collections.abc import Hashable, Iterable, Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from infocons_dist.errors import InputError
from infocons_dist.files.containers import reading
from infocons_dist.files.containers.names import MemberName, is_container, kind_by_suffix, split_name
from infocons_dist.files.containers.reader import Member
from infocons_dist.files.dataset import as_text
from infocons_dist.files.locations import REQUESTS_AT_ONCE, is_remote
from infocons_dist.files.scene_refs import FileScene, SceneRef, Source, digest_of, scene_ref, sendable, stamps_of
from infocons_dist.files.stamps import Stamp, local_stamp, stamp_of
from infocons_dist.files.tiled import picture_in
from infocons_dist.stopping import Unfinished

log = logging.getLogger(__name__)

_FRAME_SECONDS = 0.002  # the order of magnitude of decoding one; it only decides whether a last span is shared


class Version(NamedTuple):
    """A container as it was when it was listed."""

    name: str
    full_name: str
    path: str  # without links
    stamp: Stamp | None  # None if it could not be read
    fingerprint: str | None


@dataclass(frozen=True, slots=True)
class MemberScene(SceneRef):
    """A scene in a container, with its place there."""

    container: Version
    member: Member

    @property
    def name(self) -> str:
        return str(MemberName(self.container.name, self.member.name))

    @property
    def path(self) -> str:
        return as_text(str(MemberName(self.container.path, self.member.name)))

    @property
    def full_name(self) -> str:
        return as_text(str(MemberName(self.container.full_name, self.member.name)))

    @property
    def identity(self) -> Hashable:
        return scene_ref(self.container.full_name).identity, self.member.name

    @property
    def files(self) -> tuple[str, ...]:
        return (self.container.full_name,)

    @property
    def source(self) -> Source:
        content, container = self.member.content, self.container
        own = None if content is None or isinstance(content, InputError) else digest_of(content)
        digest = " ".join(filter(None, (container.fingerprint, own))) or None
        return Source(container.path, container.stamp, digest, self.member.name)

    @property
    def listed_source(self) -> Source:
        return self.source

    @property
    def is_read_in_order(self) -> bool:
        return self.member.content is None

    @property
    def skip_seconds(self) -> float:
        return _FRAME_SECONDS if self.is_read_in_order and kind_by_suffix(self.container.full_name) == "video" else 0.0

    def in_full(self) -> "MemberScene":
        return replace(self, container=self.container._replace(name=self.container.full_name))

    def loaded(self, patience: float | None = None) -> "MemberScene":
        if self.member.content is not None:
            return self
        content: Any
        try:
            content = reading.read_member(self.container.full_name, self.container.stamp, self.member, patience)
        except Unfinished:
            raise
        except InputError as error:
            content = InputError(str(error))
        return MemberScene(self.container, self.member._replace(content=content))

    def with_content(self) -> "MemberScene":
        return MemberScene(self.container, self.member._replace(content=sendable(self.loaded().member.content)))

    def open(self) -> Any:
        content = self.loaded().member.content
        if isinstance(content, InputError) or content is None:
            raise InputError(f"{self.name}: {content}")
        return picture_in(content, self.name)

    def for_worker(self, with_content: bool) -> "MemberScene":
        return self.with_content() if with_content and not is_remote(self.container.full_name) else self

    @property
    def is_readable_here(self) -> bool:
        file = self.container.full_name
        return self.member.content is not None or is_remote(file) or self.container.stamp == local_stamp(file)

    @property
    def nbytes(self) -> int:
        return self.member.nbytes


@dataclass(frozen=True)
class Container:
    """A container that is to be swept: whole, or `only` some members."""

    name: str  # what its scenes' names begin with
    file: SceneRef
    only: Set[str] | None = None

    def version(self) -> Version:
        full_name = self.file.in_full().name
        stamp = stamp_of(full_name)  # first: if the file changes in between, the next run finds it out of date
        fingerprint = reading.fingerprint_of(full_name) if stamp else None
        return Version(self.name, full_name, self.file.path, fingerprint and stamp, fingerprint)

    def spans(self) -> Iterator[list[MemberScene]]:
        """Its scenes, a few at a time. A fault of the container itself is a last scene, which has its name."""
        version, is_empty = self.version(), True
        for span in reading.spans_in(version.full_name, self.only):
            is_empty = False
            yield [MemberScene(version, member) for member in span]
        if is_empty:
            log.warning("%s holds no images, and is passed over", self.name)


Given = SceneRef | Container


def gathered(scenes: Sequence[SceneRef], single: Set[tuple[str, Stamp | None]] = frozenset()) -> list[Given]:
    """The scenes, with a `Container` in the place of each container, and of the first of its members that are named.

    `single` has the path and stamp of files that are known to hold one picture, and need not be opened.
    """
    stacks = _stacks_among(scenes, single)
    given: list[Given] = []
    containers: dict[Hashable, tuple[int, set[str]]] = {}  # where each stands, and the members named; "" for all
    for scene in scenes:
        if not (parts := _parts_of(scene, stacks)):
            given.append(scene)
            continue
        file = scene_ref(parts.container)
        place, members = containers.setdefault(file.identity, (len(given), set()))
        given += [Container(file.key, file, members)] * (place == len(given))
        members.add(as_text(parts.member))
    return [replace(one, only=None) if isinstance(one, Container) and "" in (one.only or ()) else one for one in given]


def expanded(scenes: Iterable[Any]) -> list[Any]:
    """The scenes, with the names of its members in the place of each container's name."""
    scenes = list(scenes)
    stacks = _stacks_among([scene_ref(one) for one in scenes if isinstance(one, str) and kind_by_suffix(one) == "tiff"])

    def names_in(scene: Any) -> list[Any]:
        if not (isinstance(scene, str) and (is_container(scene) or scene in stacks)):
            return [scene]
        return [str(MemberName(scene, member.name)) for span in reading.spans_in(scene) for member in span]

    return [name for scene in scenes for name in names_in(scene)]


def _is_one_file(scene: SceneRef) -> bool:
    return isinstance(scene, FileScene) and len(scene.views) == 1


def _parts_of(scene: SceneRef, stacks: Set[str]) -> MemberName | None:
    if not _is_one_file(scene):
        return None
    name = scene.name
    return split_name(name) or (MemberName(name, "") if is_container(name) or name in stacks else None)


def _stacks_among(scenes: Sequence[SceneRef], single: Set[tuple[str, Stamp | None]] = frozenset()) -> set[str]:
    tiffs = [scene for scene in scenes if _is_one_file(scene) and kind_by_suffix(scene.name) == "tiff"]
    if single:
        tiffs = [one for one, stamp in zip(tiffs, stamps_of(tiffs), strict=True) if (one.path, stamp) not in single]
    remote = [scene.name for scene in tiffs if is_remote(scene.name)]
    stacks = {scene.name for scene in tiffs if not is_remote(scene.name) and reading.is_stack(scene.name)}
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        return stacks | {
            name for name, is_stack in zip(remote, pool.map(reading.is_stack, remote), strict=True) if is_stack
        }
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
