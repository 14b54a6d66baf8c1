"""Writing a dataset so that each scene is in it exactly once, however often the writer is killed.

The parts are the checkpoint. Each holds whole scenes and appears in one step, so a scene is done if a part names it.
"""

import json
import logging
import math
import threading
import time
import uuid
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import pyarrow as pa

from infocons_dist.errors import InputError
from infocons_dist.files.dataset import PARTS, Row, list_parts, schema_of
from infocons_dist.files.locations import Location, is_remote
from infocons_dist.files.lock import RENEW_SECONDS, lock
from infocons_dist.files.store import Store

log = logging.getLogger(__name__)

FORMAT = "infocons-dist dataset"
FORMAT_VERSION = 2
_RECORD = "run.json"
_TICK_SECONDS = 0.25
_LOOSE_ROWS = 500  # as dicts, rows take ten times the memory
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
        self._rows: list[Row] = []
        self._batches: list[pa.RecordBatch] = []
        self._buffer_guard = threading.Lock()
        self._store_guard = threading.Lock()
        self._closing = threading.Event()
        self._failure: Exception | None = None

    def __enter__(self) -> Self:
        self._read_record()  # a folder that is refused stays untouched
        with ExitStack() as stack:
            self._lock = lock(self._store)
            stack.callback(self._lock.release)
            self._create_or_resume()
            self._committer = threading.Thread(target=self._keep_committing, name="infocons-commit", daemon=True)
            self._committer.start()
            stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._closing.set()
        self._committer.join()
        if kind is None:
            self.check()

    def resume(self, scenes: Collection[str], retry_failed: bool = False) -> dict[str, str]:
        """The status of each scene that needs no more work. `scenes` holds their keys.

        To retry, the error rows are dropped first, a part at a time. A crash then leaves those scenes to be done, and
        none twice.
        """
        statuses: dict[str, str] = {}
        for part in list_parts(self._store):
            table = self._store.read_table(part, ["scene", "status"])
            rows = list(zip(table["scene"].to_pylist(), table["status"].to_pylist(), strict=True))
            keep = [not (retry_failed and status == "error" and scene in scenes) for scene, status in rows]
            if not all(keep):
                self._write(part, self._store.read_table(part).filter(keep).cast(self._schema))
            statuses.update(row for row, kept in zip(rows, keep, strict=True) if kept and row[0] in scenes)
        if self._moved_from and any(not (is_remote(scene) or Path(scene).is_absolute()) for scene in statuses):
            log.warning("this run began in %s; scenes with the same relative path count as done", self._moved_from)
        return statuses

    def add(self, rows: Sequence[Row]) -> None:
        """Adds all the rows of one scene to the next commit."""
        self.check()
        with self._buffer_guard:
            self._rows.extend(rows)
            if len(self._rows) >= _LOOSE_ROWS:
                self._pack()

    def check(self) -> None:
        if self._failure:
            raise InputError(f"{self._failure}; what was committed is kept, and the same call resumes the run")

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
        here = str(Path.cwd())
        found = self._read_record()
        new = {"format": FORMAT, "format_version": FORMAT_VERSION, "settings": self._settings, "began_in": here}
        record = (found or new) | {"format_version": FORMAT_VERSION}  # first, so that 0.1.0 adds no part of its kind
        if record != found:
            self._store.commit(_RECORD, json.dumps(record, indent=2).encode() + b"\n")
        self._moved_from = None if record.get("began_in") == here else record.get("began_in")
        self._store.delete_drafts()
        self._parts = len(list_parts(self._store))
        self._upgrade()
        if not self._parts:
            self._write_part(self._schema.empty_table())  # DuckDB and Polars cannot read an empty folder

    def _upgrade(self) -> None:
        """Gives every part of an older format all the columns.

        The first part comes last: readers take their columns from it, and it marks the upgrade as done.
        """
        parts = list_parts(self._store)
        if parts and self._store.read_table(parts[0]).column_names != self._schema.names:
            for part in reversed(parts):
                self._write(part, pa.Table.from_pylist(self._store.read_table(part).to_pylist(), self._schema))

    def _keep_committing(self) -> None:
        committed = renewed = time.monotonic()
        try:
            while not self._closing.wait(_TICK_SECONDS):
                now = time.monotonic()
                due = now - committed >= commit_interval(self._parts) or self._buffered_bytes() > _MAX_BYTES
                if due and self._commit():
                    committed = renewed = now
                elif now - renewed >= RENEW_SECONDS:
                    with self._store_guard:
                        self._lock.renew()
                    renewed = now
            self._commit()
        except Exception as error:  # `check` raises it in the caller's thread
            self._failure = error
        finally:
            self._release()

    def _release(self) -> None:
        try:
            self._lock.release()
        except InputError as error:
            log.warning("%s; the lease will expire by itself", error)

    def _buffered_bytes(self) -> int:
        with self._buffer_guard:
            return sum(batch.get_total_buffer_size() for batch in self._batches)

    def _pack(self) -> None:
        rows, self._rows = self._rows, []  # in this order, Ctrl-C can lose rows but never double them
        if rows:
            self._batches.append(pa.RecordBatch.from_pylist(rows, self._schema))

    def _commit(self) -> bool:
        with self._buffer_guard:
            self._pack()
            batches, self._batches = self._batches, []
        table = pa.Table.from_batches(batches, self._schema)
        if table.num_rows:
            self._write_part(table)
        return bool(table.num_rows)

    def _write_part(self, table: pa.Table) -> None:
        self._write(f"{PARTS}/part-{self._parts:05d}-{uuid.uuid4().hex}.parquet", table)
        self._parts += 1

    def _write(self, part: str, table: pa.Table) -> None:
        with self._store_guard:
            self._lock.renew()
            self._store.commit_table(part, table)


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
    elif then != now:
        yield f"{name} ({_brief(then)} then, {_brief(now)} now)"


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 40 else text[:37] + "..."
