"""Which scenes of containers a dataset holds already. A member is done for as long as its own content is unchanged.

There may be millions, so the driver keeps only a hash of each name, and goes through the rows a part at a time.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from infocons_dist.files.containers.names import MemberName, plain_member
from infocons_dist.files.containers.reading import names_other_files
from infocons_dist.files.dataset import Row, container_of
from infocons_dist.files.member_refs import Container, MemberScene, Version
from infocons_dist.files.resuming import moved_with_dataset
from infocons_dist.files.scene_refs import SceneRef, Source, scene_ref, stamps_of
from infocons_dist.files.tally import Tally


def _code(member: str) -> int:
    return hash(plain_member(member))


@dataclass(eq=False)
class Held:
    """What a dataset holds of one container."""

    name: str
    sources: set[Source] = field(default_factory=set)  # of the whole file; several only after an interrupted update
    parts: set[str] = field(default_factory=set)
    _codes: "array[int]" = field(default_factory=lambda: array("q"))
    _failed: "array[int]" = field(default_factory=lambda: array("q"))

    def add(self, part: str, status: str, source: Source) -> None:
        """Notes one scene."""
        self.sources.add(Source(source.path, source.stamp, source.digest and source.digest.partition(" ")[0]))
        self.parts.add(part)
        for codes in (self._codes, self._failed)[: 1 + (status == "error")]:
            codes.append(_code(source.member or ""))

    @cached_property
    def codes(self) -> NDArray[np.int64]:
        return np.sort(self._codes)

    @property
    def has_repeats(self) -> bool:
        return bool((np.diff(self.codes) == 0).any())

    def counts(self, only: Set[str] | None = None) -> tuple[int, int]:
        """How many of these members it holds, or of all, and how many of them have failed."""
        if only is None:
            return len(self._codes), len(self._failed)
        wanted = list(map(_code, only))
        return int(np.isin(self.codes, wanted).sum()), int(np.isin(self._failed, wanted).sum())

    def lacking(self, span: Sequence[MemberScene]) -> list[MemberScene]:
        wanted = np.array([_code(scene.member.name) for scene in span], np.int64)
        is_held = self.codes[np.searchsorted(self.codes, wanted) % len(self.codes)] == wanted
        return [scene for scene, held in zip(span, is_held, strict=True) if not held]


def spans_to_do(container: Container, held: Held | None) -> Iterator[list[MemberScene]]:
    """The container's scenes that have no rows. One that cannot be read for now keeps those that it has."""
    if held and container.only is not None and held.counts(container.only)[0] == len(container.only):
        return
    for span in container.spans():
        if held and not span[0].container.stamp:
            return
        if span := held.lacking(span) if held else span:
            yield span


class Revision:
    """How the rows of members must change for a run of `containers`, which get their names in the dataset here.

    `files` are the run's other scenes by name, and `folders` where the dataset has been, the present last.
    """

    def __init__(
        self,
        containers: Sequence[Container],
        files: Mapping[str, SceneRef],
        held: Mapping[str, Held],
        taken: Iterable[str] = (),
        folders: Sequence[str] = (),
        retry_failed: bool = False,
    ) -> None:
        self.containers: list[Container] = []
        self.parts: set[str] = set()  # those that may change
        self.replaced: Counter[str] = Counter()  # the scenes whose rows went, for each container that has changed
        self._held, self._retry_failed = held, retry_failed
        self._given: dict[str, Container] = {}  # these and the next are by the names that the rows have now
        self._versions: dict[str, Version] = {}
        self._renamed: dict[str, str] = {}
        self._dropped = _now_single(held.values(), files)
        self._present, self._unread = Tally(), Tally()
        owned = _owned(containers, [one for one in held.values() if one.name not in self._dropped], folders)
        names = {*taken, *files, *held} - self._dropped
        for container, stamp, own in zip(containers, stamps_of([one.file for one in containers]), owned, strict=True):
            self.containers.append(container := replace(container, name=self._name_for(container, own, names)))
            names.add(container.name)
            if own:
                self._compare(container, stamp, own)
        self.parts.update(*(held[name].parts for name in (*self._dropped, *self._renamed)))

    def changes(self, row: Row) -> Row | None:
        """New values for the row of a member; None if it goes."""
        name, member = container_of(row), row["member"]
        if name in self._dropped:
            return self._dropping(row, name)
        container, version = self._given.get(name), self._versions.get(name)
        if container is None:
            return {"scene": str(MemberName(self._renamed.get(name, name), member))}
        if self._retry_failed and row["status"] == "error" and (container.only is None or member in container.only):
            return None
        named = {"scene": str(MemberName(container.name, member))}
        if version is None:
            return named | {"path": container.file.path}
        own = (row["digest"] or "").partition(" ")[2]
        key = container.name, plain_member(member)
        if not ((*key, own) in self._present or (row["stamp"] == version.stamp and key in self._unread)):
            return self._dropping(row, name)
        return named | {"path": version.path, "stamp": version.stamp, "digest": f"{version.fingerprint} {own}".strip()}

    def _dropping(self, row: Row, name: str) -> Row | None:
        self.replaced[name] += row["status"] != "error" and row["rank"] in (None, 1)
        return None

    def _name_for(self, container: Container, own: Sequence[Held], taken: Set[str]) -> str:
        """The name that its rows have, unless it has moved; otherwise the first of its own names that is free."""
        file = container.file
        for one in own:
            is_in_place = any(scene_ref(source.path).identity == file.identity for source in one.sources)
            if is_in_place or one.name == file.key or file.full_name.endswith(f"/{one.name}"):
                return one.name
        mine = {one.name for one in own}
        free = next((name for name in (file.key, file.full_name, file.path) if name in mine or name not in taken), None)
        if free is None and file.path in self._held:  # it was a link to another file, which takes its own path
            self._renamed[file.path] = min(source.path for source in self._held[file.path].sources)
        return free or file.path

    def _compare(self, container: Container, stamp: str | None, own: Sequence[Held]) -> None:
        """Notes which parts the container's rows are in, if they may change. A container that may have is read."""
        sources = [source for one in own for source in one.sources]
        is_touched = any(source.stamp != stamp for source in sources)
        if stamp and (is_touched or names_other_files(container.file.name)) and (version := container.version()).stamp:
            self._versions |= {one.name: version for one in own}
            for scene in chain.from_iterable(replace(container, only=None).spans()):
                digest = (scene.loaded().source.digest or "").partition(" ")[2]
                key = container.name, scene.member.name
                self._present.add((*key, digest)) if digest else self._unread.add(key)
        has_moved = any(source.path != container.file.path for source in sources)
        for one in own:
            self._given[one.name] = container
            if one.name in self._versions or has_moved or len(own) > 1 or (self._retry_failed and one.counts()[1]):
                self.parts |= one.parts


def _now_single(held: Iterable[Held], files: Mapping[str, SceneRef]) -> set[str]:
    """The names of the stacks that have been replaced by a file with one picture."""
    paths = {
        source.path: one.name for one in held for source in one.sources if source.path.lower().endswith(("tif", "tiff"))
    }
    found = [scene for scene in files.values() if scene.path in paths] if paths else []
    return {paths[scene.path] for scene in found if scene.loaded().source.digest}


def _owned(containers: Sequence[Container], held: Sequence[Held], folders: Sequence[str]) -> list[list[Held]]:
    """For each container, what the dataset holds of it: from its place, or from before it was moved or copied."""
    owned: list[list[Held]] = [[] for _ in containers]
    free = dict.fromkeys(held if containers else ())
    by_identity = {container.file.identity: index for index, container in enumerate(containers)} if free else {}

    def claim(one: Held, index: int | None) -> None:
        # A kill while rows are renamed leaves them under two names. Rows of the same members are those of a copy.
        if (
            index is not None
            and one in free
            and not any(np.isin(one.codes, other.codes).any() for other in owned[index])
        ):
            owned[index].append(one)
            del free[one]

    for folder in (None, *folders[:-1]):
        for one in list(free):
            for source in one.sources:
                path = source.path if folder is None else moved_with_dataset(source.path, folder, folders[-1])
                claim(one, by_identity.get(scene_ref(path).identity))
    for one, index in _alike(containers, list(free)):
        claim(one, index)
    return owned


def _alike(containers: Sequence[Container], held: Sequence[Held]) -> Iterator[tuple[Held, int]]:
    """The containers with the size and fingerprint of one that is gone, or of one that had the same name."""
    sources = [(one, source) for one in held for source in one.sources if source.stamp]
    stamps = stamps_of([scene_ref(source.path) for _, source in sources])
    names = {container.file.key for container in containers}
    by_size: dict[object, list[tuple[Held, Source, bool]]] = {}
    for (one, source), now in zip(sources, stamps, strict=True):
        if now is None or one.name in names:
            by_size.setdefault(Source.sizes_and_times(source.stamp)[0], []).append((one, source, now is None))
    for index, stamp in enumerate(stamps_of([container.file for container in containers]) if by_size else ()):
        if some := by_size.get(Source.sizes_and_times(stamp)[0]):
            name, fingerprint = containers[index].file.key, containers[index].version().fingerprint
            for one, source, is_gone in sorted(some, key=lambda found: found[0].name != name):
                if source.digest == fingerprint and (is_gone or one.name == name):
                    yield one, index
