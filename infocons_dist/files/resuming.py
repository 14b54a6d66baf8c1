"""Which scenes a dataset holds already: a scene is its file, under whatever name, for as long as it is unchanged."""

import os
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from infocons_dist.files.dataset import Row
from infocons_dist.files.locations import is_remote
from infocons_dist.files.scene_refs import SceneRef, Source, scene_ref, stamps_of
from infocons_dist.files.stamps import Stamp

Stamped = Mapping[int, tuple[SceneRef, Stamp | None]]  # scenes by their index, with their present stamps


class Record(NamedTuple):
    """What a dataset says of one scene."""

    name: str
    status: str
    source: Source

    @property
    def base(self) -> str:
        """The folder from which the name was given."""
        return self.source.path.removesuffix(self.name)

    @property
    def is_named_by_link(self) -> bool:
        return not self.source.path.endswith(posixpath.normpath(self.name).rpartition("../")[2])


@dataclass
class Plan:
    scenes: dict[str, SceneRef] = field(default_factory=dict)  # all, in the order given, by their names in the dataset
    done: dict[str, str] = field(default_factory=dict)  # the status of each that needs no more work
    changes: dict[str, Row | None] = field(default_factory=dict)  # new values for a scene's rows; None deletes them
    replaced: list[str] = field(default_factory=list)  # the scenes whose rows go because their files have changed
    unproven: list[str] = field(default_factory=list)  # likewise, because nothing shows that they have not
    unplaced: list[str] = field(default_factory=list)  # those of 0.1.0 that stay, and whose files are unknown


def plan(
    scenes: Sequence[SceneRef], records: Sequence[Record] = (), folders: Sequence[str] = (), retry_failed: bool = False
) -> Plan:
    """What a run must do. `scenes` are distinct files, and `folders` where the dataset has been, the present last."""
    stamps = stamps_of(scenes) if records else []
    result, taken, names = Plan(), {record.name for record in records}, dict[int, str]()
    unpaired, rewritten = {record.name: record for record in records}, {}
    for record, index, has_moved in _pairs(scenes, stamps, records, folders):
        scene, stamp = scenes[index], stamps[index]
        del unpaired[record.name]
        is_retried = retry_failed and record.status == "error"
        source = None if is_retried else _confirmed(record.source, scene, stamp)
        if source is None or (source != record.source and not _written_alike(stamp, record.source.stamp)):
            rewritten[index] = scene, stamp
        if source is None:
            result.changes[record.name] = None
            if record.status != "error":
                (result.replaced if record.source.stamp else result.unproven).append(record.name)
            continue
        changes: Row = {"scene": _name_after_move(record, scene, taken), "path": scene.path} if has_moved else {}
        if source != record.source:
            changes |= {"stamp": source.stamp, "digest": source.digest}
        if changes:
            result.changes[record.name] = changes
        result.done.setdefault(names.setdefault(index, changes.get("scene", record.name)), record.status)
    if rewritten:  # a file that was moved over another scene is that scene from now on
        moved = _renamed(rewritten, _gone(_written_like(rewritten, unpaired.values())))
        result.changes |= {unpaired.pop(record.name).name: None for record in moved.values()}
    result.unplaced = [one.name for one in unpaired.values() if not one.source.stamp and one.status != "error"]
    taken -= {name for name, changes in result.changes.items() if changes is None or changes.get("scene", name) != name}
    for index, scene in enumerate(scenes):
        named = scene if index in names else _under_free_name(scene, taken, unpaired, result.changes)
        result.scenes[names.get(index, named.key)] = named
    return result


def _under_free_name(
    scene: SceneRef, taken: Set[str], unpaired: Mapping[str, Record], changes: dict[str, Row | None]
) -> SceneRef:
    """The scene, named in full if another file has its name.

    A file that had the name through a link gives it up instead, and takes its own path: that goes into `changes`.
    """
    if scene.key not in taken:
        return scene
    for named in (scene, scene.in_full()):
        if (holder := unpaired.get(named.key)) and holder.is_named_by_link and holder.source.path not in taken:
            changes[holder.name] = {"scene": holder.source.path}
            break
    return named


def _pairs(
    scenes: Sequence[SceneRef], stamps: Sequence[Stamp | None], records: Sequence[Record], folders: Sequence[str]
) -> Iterator[tuple[Record, int, bool]]:
    """Each record that is of one of the scenes, that scene's index, and whether it is no longer where it was."""
    free = set(range(len(scenes)))
    by_path, rest = {scene.full_name: index for index, scene in enumerate(scenes)} if records else {}, []
    for record in records:
        if (index := by_path.get(record.source.path)) is None:
            rest.append(record)
        else:
            free.discard(index)
            yield record, index, False
    by_identity = {scene.identity: index for index, scene in enumerate(scenes)} if rest else {}
    for folder in (None, *folders[:-1]):  # first where it was, then where it is if it has moved with the dataset
        records, rest = rest, []
        for record in records:
            path = record.source.path if folder is None else moved_with_dataset(record.source.path, folder, folders[-1])
            index = by_identity.get(scene_ref(path).identity)
            if index is None or (folder and index not in free):
                rest.append(record)
            else:
                free.discard(index)
                yield record, index, folder is not None
    yield from _pairs_by_content({index: (scenes[index], stamps[index]) for index in sorted(free) if rest}, rest)


def _pairs_by_content(scenes: Stamped, records: Sequence[Record]) -> Iterator[tuple[Record, int, bool]]:
    """The records whose file was copied under the same name, or was moved or renamed."""
    names = {scene.key for scene, _ in scenes.values()}
    alike = set(_written_like(scenes, records))
    likely = [record for record in records if record.name in names or record in alike]
    gone = _gone(likely)
    pairs = _namesakes(scenes, likely, set(gone))
    paired = set(pairs.values())
    rest = {index: scene for index, scene in scenes.items() if index not in pairs}
    pairs |= _renamed(rest, [record for record in gone if record not in paired])
    pairs |= _moved_with_others(scenes, records, pairs)
    return ((record, index, True) for index, record in pairs.items())


def _written_like(scenes: Stamped, records: Iterable[Record]) -> list[Record]:
    """The records with the size and time of writing of one of the scenes."""
    written = {Source.sizes_and_times(stamp) for _, stamp in scenes.values() if stamp}
    return [record for record in records if Source.sizes_and_times(record.source.stamp) in written]


def _written_alike(one: Stamp | None, other: Stamp | None) -> bool:
    return Source.sizes_and_times(one) == Source.sizes_and_times(other)


def _gone(records: Sequence[Record]) -> list[Record]:
    stamps = stamps_of([scene_ref(record.source.path) for record in records])
    return [record for record, stamp in zip(records, stamps, strict=True) if stamp is None]


def _moved_with_others(scenes: Stamped, records: Sequence[Record], pairs: Mapping[int, Record]) -> dict[int, Record]:
    """For each further scene, a record whose folder is gone and that would be there had it moved as `pairs` did."""
    if not pairs or len(pairs) == len(scenes):
        return {}
    moves = dict(_differing_starts(record.source.path, scenes[index][0].path) for index, record in pairs.items())
    free = {scene.path: index for index, (scene, _) in scenes.items() if index not in pairs}
    paired, found = set(pairs.values()), {}
    for record in records:
        path = Path(record.source.path)
        places = (str(moves[old] / path.relative_to(old)) for old in path.parents if old in moves)
        place = next((place for place in places if place in free), None)
        if place and record not in paired and not path.parent.exists():
            found[free.pop(place)] = record
    return found


def _differing_starts(old: str, new: str) -> tuple[Path, Path]:
    """The two paths without the ending that they share."""
    one, other = Path(old), Path(new)
    while one.name and one.name == other.name:
        one, other = one.parent, other.parent
    return one, other


def _namesakes(scenes: Stamped, records: Sequence[Record], gone: Set[Record]) -> dict[int, Record]:
    """For each scene the record with its name, if that is of the same file.

    The content shows it. A file that has changed as well is known by the others that moved from the same folder.
    """
    by_name = {record.name: record for record in records}
    pairs = {index: by_name[scene.key] for index, (scene, _) in scenes.items() if scene.key in by_name}
    same = {index for index, record in pairs.items() if _may_be_copy(record, *scenes[index], record in gone)}
    votes: Counter[str] = Counter()
    for index, record in pairs.items():
        votes[record.base] += 1 if index in same else -1
    return {index: one for index, one in pairs.items() if index in same or (one in gone and votes[one.base] >= 0)}


def _may_be_copy(record: Record, scene: SceneRef, stamp: Stamp | None, is_gone: bool) -> bool:
    if not record.source.stamp or (is_gone and not record.source.digest):  # the name is all there is to go by
        return True
    has_its_size = stamp and Source.sizes_and_times(stamp)[0] == Source.sizes_and_times(record.source.stamp)[0]
    return bool(has_its_size and (digest := _digest_of(record.source)) and digest == scene.loaded().source.digest)


def _renamed(scenes: Stamped, gone: Sequence[Record]) -> dict[int, Record]:
    """For each scene a record whose file is gone, and had its size, its time of writing and its content."""
    alike: defaultdict[object, defaultdict[str | None, list[Record]]] = defaultdict(lambda: defaultdict(list))
    for record in gone:
        path, stamp, digest, _ = record.source
        alike[Source.sizes_and_times(stamp)][digest or posixpath.basename(path)].append(record)
    pairs = {}
    for index, (scene, stamp) in scenes.items():
        some = alike.get(Source.sizes_and_times(stamp)) if stamp else None
        if some and (found := some[posixpath.basename(scene.path)] or some[scene.loaded().source.digest]):
            pairs[index] = found.pop()
    return pairs


def _confirmed(then: Source, scene: SceneRef, stamp: Stamp | None) -> Source | None:
    """The source brought up to date, or None if the scene has changed. One that cannot be read keeps its rows."""
    if stamp in (None, then.stamp):
        return then
    if then.stamp is None:
        return None
    if not then.digest and _written_alike(then.stamp, stamp):
        return then._replace(stamp=stamp)
    now = scene.loaded().source
    return then if now.digest is None else now if now.digest == _digest_of(then) else None


def _digest_of(then: Source) -> str | None:
    """The recorded digest, or else that of the file if it is still there as it was."""
    if then.digest is None and (there := scene_ref(then.path).loaded().source).stamp == then.stamp:
        return there.digest
    return then.digest


def _name_after_move(record: Record, scene: SceneRef, taken: set[str]) -> str:
    if record.name == scene.key or scene.full_name.endswith(f"/{record.name}"):
        return record.name
    return scene.path if scene.key in taken else scene.key


def moved_with_dataset(path: str, old_folder: str, new_folder: str) -> str:
    """Where the file is if it has kept its place relative to the dataset."""
    if is_remote(path) or is_remote(old_folder) or is_remote(new_folder):
        return path
    return os.path.normpath(Path(new_folder, os.path.relpath(path, old_folder)))


def sources_in_format_1(names: Sequence[str], began_in: str, folder: str, written: int | None) -> dict[str, Source]:
    """The likely sources of scenes of which only the names were recorded, in a part written at that time, in ns.

    A relative name is looked for around the dataset, where the run began, and in the current folder. Only a file that
    is where the run began, and has not been touched since, is known to be the one searched. The others get no stamp.
    """
    around = [] if is_remote(folder) else map(str, Path(folder).parents)
    sources: dict[str, Source] = {}
    for base in dict.fromkeys([*around, began_in, str(Path.cwd())]):
        lacking = [name for name in names if name not in sources]
        scenes = [_scene_from(base, name) for name in lacking]
        for name, scene, stamp in zip(lacking, scenes, stamps_of(scenes), strict=True):
            if stamp or is_remote(name):
                is_in_place = (path := scene.path) == _scene_from(began_in, name).path
                is_known = is_in_place and stamp and written and _last_change(scene, stamp, name) <= written
                sources[name] = Source(path, stamp if is_known else None, None)
    return {name: sources.get(name) or Source(str(Path(began_in, name)), None, None) for name in names}


def _last_change(scene: SceneRef, stamp: Stamp, name: str) -> int:
    """When the name last came to stand for other content: by its file, or by a link or a folder put in its way."""
    times = [Source.last_change(stamp)]
    for step in [] if is_remote(name) else [Path(scene.name), *Path(scene.name).parents][: len(Path(name).parts)]:
        status = step.lstat()
        if step.is_symlink() or status.st_ctime_ns != status.st_mtime_ns:  # a folder's new file sets both
            times.append(status.st_ctime_ns)
    return max(times)


def _scene_from(base: str, name: str) -> SceneRef:
    return scene_ref(name if is_remote(name) else Path(base, name))
