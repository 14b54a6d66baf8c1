"""Writing a dataset so that each scene is in it exactly once, however often the writer is killed.

The parts are the checkpoint. Each holds whole scenes and appears in one step, so a scene is done if a part names it.
"""

import json
import logging
import math
import os
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from infocons_dist.errors import InputError
from infocons_dist.files.dataset import PARTS, Row, container_of, list_parts, schema_of
from infocons_dist.files.locations import Location
from infocons_dist.files.lock import RENEW_SECONDS, lock
from infocons_dist.files.planning import Agenda, planned
from infocons_dist.files.resuming import Record, sources_in_format_1
from infocons_dist.files.resuming_members import Held
from infocons_dist.files.scene_refs import SceneRef, Source
from infocons_dist.files.store import Store, parquet_of
from infocons_dist.stopping import Unfinished, postponing_signals

log = logging.getLogger(__name__)

FORMAT = "infocons-dist dataset"
FORMAT_VERSION = 2
_RECORD = "run.json"
_TICK_SECONDS = 0.25
_RELEASE_SECONDS = 5.0
_LOOSE_ROWS = 500  # as dicts, rows take ten times the memory
_ROWS_READ_AT_ONCE = 5000
_MAX_BYTES = 32 << 20


def commit_interval(parts: int) -> float:
    """Seconds between commits: one at first, then a tenth more with each part, up to five minutes."""
    return min(300.0, 1.1 ** min(parts, 100))


class Run:
    """The one writer of the dataset in `out`. A thread commits what was added; leaving the context commits the rest.

    `settings` is all that decides the results, as JSON data. A run is resumed only under the same.
    """

    def __init__(self, out: Location, settings: dict[str, Any], columns: dict[str, str]) -> None:
        self._store = Store(out)
        self._settings = _as_json(settings)
        self._schema = schema_of(columns)
        self._scenes: deque[Sequence[Row]] = deque()  # added, and not yet taken by the committing thread
        self._rows: list[Row] = []
        self._batches: list[pa.RecordBatch] = []
        self._store_guard = threading.Lock()
        self._closing, self._closed = threading.Event(), threading.Event()
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        self._store.patiently(self._read_record)  # a folder that is refused stays untouched
        with ExitStack() as stack:
            self._lock = lock(self._store)
            stack.callback(self._release)
            self._create_or_resume()
            stack.callback(self._closing.set)
            threading.Thread(target=self._keep_committing, name="infocons-commit", daemon=True).start()
            stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        try:
            self._close()
        except KeyboardInterrupt:  # a signal during the last commit must not lose it; a second Ctrl-C may
            self._close()
            raise
        if kind is None:
            self.check()
        elif self._failure and not issubclass(kind, Unfinished):
            log.warning("%s; the last scenes were not committed", self._failure)

    def resume(self, scenes: Sequence[SceneRef], retry_failed: bool = False) -> Agenda:
        """The agenda for these scenes and containers, which are distinct.

        The rows of those to be searched again are dropped first, a part at a time. A crash then leaves those scenes to
        be done, and none twice.
        """
        records, held = self._contents()
        listed = [record for some in records.values() for record in some]
        agenda, changes = planned(scenes, listed, held, self._folders, retry_failed)
        for part, some in records.items():
            if part in changes.members.parts or any(record.name in changes.files.changes for record in some):
                self._rewrite(part, changes.of)
        agenda.held = self._contents()[1] if changes.members.parts else held
        _warn(changes.files.replaced, "%s is not the file that was searched, so its rows are replaced")
        _warn(
            changes.files.unproven, "0.1.0 recorded too little to show that %s is unchanged, so its rows are replaced"
        )
        if replaced := +changes.members.replaced:
            others = f" and {len(replaced) - 1:,} more have" if len(replaced) > 1 else " has"
            message = "%s%s changed; scenes that differ or are gone lose their rows: %d"
            log.warning(message, next(iter(replaced)), others, replaced.total())
        if len(agenda.done) < len(agenda.given):
            _warn(changes.files.unplaced, "0.1.0 recorded too little to know %s under a new name, so its rows are kept")
        return agenda

    def add(self, rows: Sequence[Row]) -> None:
        """Adds all the rows of one scene to the next commit."""
        self.check()
        self._scenes.append(rows)

    def check(self) -> None:
        if self._failure:
            raise Unfinished(self._failure)

    def _close(self) -> None:
        self._closing.set()
        self._closed.wait()

    def _contents(self) -> tuple[dict[str, list[Record]], dict[str, Held]]:
        """The records of files in each part, and what is held of each container."""
        records: dict[str, list[Record]] = {}
        held: dict[str, Held] = {}
        for part in self._store.patiently(list_parts, self._store):
            records[part] = []
            for record in self._records_in(part):
                if record.source.member is None:
                    records[part].append(record)
                else:
                    name = container_of({"scene": record.name, "member": record.source.member})
                    (held.get(name) or held.setdefault(name, Held(name))).add(part, record.status, record.source)
        _check_each_scene_once(records, held, self._store.location)
        return records, held

    def _records_in(self, part: str) -> Iterator[Record]:
        columns, last = ["scene", "status", *Source._fields], None
        for batch in self._store.patiently(self._store.read_table, part, columns).to_batches(_ROWS_READ_AT_ONCE):
            for name, status, path, *rest in zip(*(batch[column].to_pylist() for column in columns), strict=True):
                if name != last:  # a scene's rows stand together
                    yield Record(last := name, status, Source(path or name, *rest))

    def _rewrite(self, part: str, change: Callable[[Row], Row | None]) -> None:
        table = self._store.patiently(self._store.read_table, part)
        if not (changed := self._changed(table, change)).equals(table):
            self._write(part, changed)

    def _changed(self, table: pa.Table, change: Callable[[Row], Row | None]) -> pa.Table:
        """The table with the new values that `change` gives for each row, or without the row for None."""
        batches = []
        for batch in table.to_batches(_LOOSE_ROWS):
            rows = [row | new for row in batch.to_pylist() if (new := change(row)) is not None]
            batches.append(pa.RecordBatch.from_pylist(rows, self._schema))
        return pa.Table.from_batches(batches, self._schema)

    def _read_record(self) -> dict[str, Any] | None:
        """The content of run.json, or None if there is none. Raises if this run cannot go on in the folder."""
        place = self._store.location
        if self._store.is_local and Path(place).is_file():
            raise InputError(f"{place}: it is a file, and a dataset needs a folder")
        if not self._store.has(_RECORD):
            if self._store.files(PARTS):
                raise InputError(f"{place}: it has files in {PARTS}/ but no {_RECORD}; choose another folder")
            return None
        record = _parse_record(self._store.read(_RECORD), place)
        if change := next(_differences(record.get("settings"), self._settings, "settings"), None):
            raise InputError(f"{place}: it holds a run with other {change}; choose another folder")
        return record

    def _create_or_resume(self) -> None:
        store, found = self._store, self._store.patiently(self._read_record)
        new: dict[str, Any] = {"format": FORMAT, "settings": self._settings, "began_in": str(Path.cwd())}
        folder = os.path.realpath(store.location) if store.is_local else store.location
        self._folders = [*(one for one in (found or {}).get("kept_in", []) if one != folder), folder]
        # The version is raised before any part is, so that an older program adds no part of its own kind.
        record = (found or new) | {"format_version": FORMAT_VERSION, "kept_in": self._folders}
        if record != found:
            store.patiently(store.commit, _RECORD, json.dumps(record, indent=2).encode() + b"\n")
        store.patiently(store.delete_drafts)
        parts = store.patiently(list_parts, store)
        self._parts = len(parts)
        if not parts:
            self._write_part(self._schema.empty_table())  # DuckDB and Polars cannot read an empty folder
        elif store.patiently(store.read_table, parts[0]).column_names != self._schema.names:
            self._upgrade(parts, str(record["began_in"]))

    def _upgrade(self, parts: Sequence[str], began_in: str) -> None:
        """Gives every part of format 1 all the columns.

        Polars refuses parts that differ in their columns, so all are drafted before any is replaced. The first part
        comes last: other readers take their columns from it, and it marks the upgrade as done.
        """
        store = self._store
        times = {f"{PARTS}/{file.base_name}": file.mtime_ns for file in store.patiently(store.files, PARTS)}
        try:
            for part in parts:
                table = store.patiently(store.read_table, part)
                if table.column_names != self._schema.names:
                    written = _time_if_original(times[part], times[parts[0]], table["seconds"].to_pylist())
                    self._with_lock(partial(store.draft, part, parquet_of(self._upgraded(table, began_in, written))))
            with postponing_signals():
                for part in reversed(parts):
                    self._with_lock(partial(self._publish_if_drafted, part))
        finally:
            with suppress(InputError):  # a full disk needs the space
                store.delete_drafts()

    def _upgraded(self, table: pa.Table, began_in: str, written: int | None) -> pa.Table:
        names = [] if "version" in table.column_names else table["scene"].unique().to_pylist()
        sources = sources_in_format_1(names, began_in, self._folders[-1], written)
        changes = {name: one._asdict() | {"version": "0.1.0"} for name, one in sources.items()}
        return self._changed(table, lambda row: changes.get(row["scene"], {}))

    def _publish_if_drafted(self, part: str) -> None:
        if self._store.has_draft(part):
            self._store.publish(part)

    def _keep_committing(self) -> None:
        committed = renewed = time.monotonic()
        try:
            while not self._closing.wait(_TICK_SECONDS):
                now = time.monotonic()
                self._pack(at_least=_LOOSE_ROWS)
                is_large = sum(batch.get_total_buffer_size() for batch in self._batches) > _MAX_BYTES
                if (is_large or now - committed >= commit_interval(self._parts)) and self._commit():
                    committed = renewed = now
                elif now - renewed >= RENEW_SECONDS:
                    self._with_lock(lambda: None)
                    renewed = now
            self._commit()
        except Exception as error:  # `check` raises it in the caller's thread
            self._failure = error
        finally:
            self._release()
            self._closed.set()

    def _release(self) -> None:
        try:
            self._store.patiently(self._lock.release, seconds=0 if self._failure else _RELEASE_SECONDS)
        except InputError as error:
            log.warning("%s; the lease will expire by itself", error)

    def _pack(self, at_least: int) -> None:
        """Turns the waiting rows into a batch, if there are so many. No signal interrupts the committing thread."""
        self._rows += [row for _ in range(len(self._scenes)) for row in self._scenes.popleft()]
        if len(self._rows) >= at_least:
            self._batches.append(pa.RecordBatch.from_pylist(self._rows, self._schema))
            self._rows = []

    def _commit(self) -> bool:
        self._pack(at_least=1)
        batches, self._batches = self._batches, []
        if batches:
            self._write_part(pa.Table.from_batches(batches, self._schema))
        return bool(batches)

    def _write_part(self, table: pa.Table) -> None:
        self._write(f"{PARTS}/part-{self._parts:05d}-{uuid.uuid4().hex}.parquet", table)
        self._parts += 1

    def _write(self, part: str, table: pa.Table) -> None:
        self._with_lock(partial(self._store.commit_table, part, table))

    def _with_lock(self, change: Callable[[], None]) -> None:
        """Renews the lock and makes the change. Each try does both, since a lease can be lost in an outage."""

        def attempt() -> None:
            with self._store_guard:
                self._lock.renew()
                change()

        self._store.patiently(attempt)


def _warn(scenes: Sequence[str], message: str) -> None:
    if scenes:
        log.warning(message + "%s", scenes[0], f", as are those of {len(scenes) - 1:,} more" * (len(scenes) > 1))


def _time_if_original(written: int, began: int, seconds: Sequence[float | None]) -> int | None:
    """A part's time in ns; None if it is that of a copy, being too near the run's start for the scenes' `seconds`."""
    return written if written - began >= 0.5e9 * max(filter(None, seconds), default=0) else None


def _check_each_scene_once(records: Mapping[str, Sequence[Record]], held: Mapping[str, Held], place: str) -> None:
    if repeated := next((one for one in held.values() if one.has_repeats), None):
        raise InputError(f"{place}: a scene of {repeated.name} is in two parts; remove the copied one, then resume")
    parts: dict[str, str] = {}
    for part, some in records.items():
        for record in some:
            if (first := parts.setdefault(record.name, part)) != part:
                raise InputError(f"{place}: {record.name} is in both {first} and {part}; remove one, then resume")


def _parse_record(data: bytes, place: str) -> dict[str, Any]:
    try:
        record = json.loads(data)
    except ValueError:
        record = None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise InputError(f"{place}: its {_RECORD} is not the record of an infocons run; choose another folder")
    if (version := record.get("format_version")) not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{place}: the dataset has format version {version}; this program writes {FORMAT_VERSION}")
    return record


def _as_json(value: Any) -> Any:
    """The value as it will be read back from JSON, which has no infinity: that becomes text."""
    if isinstance(value, dict):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item) for item in value]
    if hasattr(value, "tolist"):
        return _as_json(value.tolist())
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _differences(then: Any, now: Any, name: str) -> Iterator[str]:
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then | now:
            yield from _differences(then.get(key), now.get(key), key if name == "settings" else f"{name} {key}")
    elif name.endswith(" cameras") and isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for one, other in zip(then, now, strict=True):
            yield from _differences(one, other, name)
    elif then != now and not (
        then is None and name.endswith(("camera size", "cameras size"))
    ):  # 0.1.0 read fewer sizes
        yield f"{name} ({_brief(then)} then, {_brief(now)} now)"


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else text[:37] + "..."
