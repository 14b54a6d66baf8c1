"""What a sweep has still to do, of files and of containers alike."""

from collections.abc import Generator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, islice
from typing import Any, NamedTuple

from infocons_dist.files.containers.names import plain_member
from infocons_dist.files.dataset import Row, container_of
from infocons_dist.files.member_refs import Container, Given, MemberScene, gathered
from infocons_dist.files.resuming import Plan, Record, plan
from infocons_dist.files.resuming_members import Held, Revision, spans_to_do
from infocons_dist.files.scene_refs import SceneRef
from infocons_dist.files.scenes import natural_order

_FILES_AT_ONCE = 1024


@dataclass
class Agenda:
    """All that a sweep was given, and what of it the dataset holds."""

    given: dict[str, Given]  # in the order given, by their names in the dataset
    done: Mapping[str, str] = field(default_factory=dict)  # the status of each file that needs no more work
    held: Mapping[str, Held] = field(default_factory=dict)
    taken: Set[str] = frozenset()  # the names of further files

    def counts_done(self) -> tuple[int, int]:
        """How many of the scenes the dataset holds, and how many of those have failed."""
        counts = [self.held[name].counts(one.only) for name, one in self._containers.items() if name in self.held]
        counts.append((len(self.done), [*self.done.values()].count("error")))
        return sum(done for done, _ in counts), sum(failed for _, failed in counts)

    def count_to_do(self) -> int | None:
        """None if only listing the containers can tell."""
        return None if self._containers else len(self.given) - len(self.done)

    def spans(self) -> Generator[Sequence[SceneRef]]:
        """The scenes to do, in order and a few at a time. A container is opened when its turn comes."""
        waiting = (one for name, one in self.given.items() if name not in self.done)
        for _, some in groupby(waiting, key=lambda one: one.name if isinstance(one, Container) else None):
            while span := list(islice(some, _FILES_AT_ONCE)):
                if isinstance(first := span[0], Container):
                    for members in spans_to_do(first, self.held.get(first.name)):
                        yield [self._under_free_name(scene) for scene in members]
                else:
                    yield [scene for scene in span if isinstance(scene, SceneRef)]

    def locations(self) -> dict[str, str]:
        """Where each scene is, by its name in the dataset. Every container is listed for that."""
        found = {}
        for name, one in self.given.items():
            if isinstance(one, SceneRef):
                found[name] = one.name
            else:
                found |= {scene.name: scene.full_name for span in one.spans() for scene in span if scene.member.name}
        return found

    def holder_of(self, row: Row) -> Given | None:
        """The file or container, as it was given, that a row is of; None if the sweep was not given that scene."""
        if row.get("member") is None:
            return file if isinstance(file := self.given.get(row["scene"]), SceneRef) else None
        one = self._containers.get(container_of(row))
        return one if one and (one.only is None or plain_member(row["member"]) in one.only) else None

    def order_of(self, row: Row) -> tuple[Any, ...]:
        """A sort key for the rows that have a holder: as given, and within a container by name."""
        if row.get("member") is None:
            return self._places[row["scene"]], ()
        return self._places[container_of(row)], natural_order(row["member"])

    def narrowed(self, rows: Sequence[Row]) -> "Agenda":
        """An agenda on which just the scenes of these rows are to do."""
        members: dict[str, set[str]] = {}
        for row in rows:
            name = row["scene"] if row.get("member") is None else container_of(row)
            members.setdefault(name, set()).add(plain_member(row.get("member") or ""))
        some = {name: self.given[name] for name in sorted(members, key=self._places.__getitem__)}
        narrow = {name: replace(one, only=members[name]) for name, one in some.items() if isinstance(one, Container)}
        return Agenda(some | narrow, taken=self.given.keys())

    @cached_property
    def _containers(self) -> dict[str, Container]:
        return {name: one for name, one in self.given.items() if isinstance(one, Container)}

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.given)}

    def _under_free_name(self, scene: MemberScene) -> MemberScene:
        """The scene, as a.zip#./b.png if a file is named a.zip#b.png."""
        is_taken = scene.member.name and (scene.name in self.given or scene.name in self.taken)
        return replace(scene, member=scene.member._replace(name=f"./{scene.member.name}")) if is_taken else scene


class Changes(NamedTuple):
    """What must change in a dataset before a sweep goes on."""

    files: Plan
    members: Revision

    def of(self, row: Row) -> Row | None:
        """New values for the row; None if it goes."""
        return self.files.changes.get(row["scene"], {}) if row["member"] is None else self.members.changes(row)


def planned(
    scenes: Sequence[SceneRef],
    records: Sequence[Record] = (),
    held: Mapping[str, Held] | None = None,
    folders: Sequence[str] = (),
    retry_failed: bool = False,
) -> tuple[Agenda, Changes]:
    """The agenda for these distinct scenes, as yet without what is held of containers, and the dataset's changes."""
    single = {one.source[:2] for one in records if one.status != "error" and "tif" in one.source.path.lower()}
    given = gathered(scenes, single)
    containers = [one for one in given if isinstance(one, Container)]
    paths = {container.file.path for container in containers}
    outdated = {record.name for record in records if record.source.path in paths}  # it was searched as one picture
    records = [record for record in records if record.name not in outdated] if outdated else records
    files = plan([one for one in given if isinstance(one, SceneRef)], records, folders, retry_failed)
    files.changes |= dict.fromkeys(outdated)
    if not (containers or held):
        return Agenda(dict(files.scenes), files.done), Changes(files, Revision((), {}, {}))
    members = Revision(containers, files.scenes, held or {}, (one.name for one in records), folders, retry_failed)
    named_files, named_containers = iter(files.scenes.items()), ((one.name, one) for one in members.containers)
    in_order = (next(named_containers) if isinstance(one, Container) else next(named_files, None) for one in given)
    return Agenda(dict(filter(None, in_order)), files.done), Changes(files, members)
