"""A folder, local or on an object store, whose files appear whole or not at all."""

import os
import re
import uuid
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from infocons_dist.files.locations import Location, bucket_of, is_remote, locate, named_errors, read_whole
from infocons_dist.files.outages import patiently

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.fs import FileInfo, FileSystem

_DRAFTS = "tmp"
_DRAFT = re.compile(r"infocons-[0-9a-f]{32}\.draft")


class Store:
    """A folder's files, by their relative names. Every failure is an `InputError` that names place and cause.

    Each operation is tried once, and is safe to repeat through `patiently`.
    """

    def __init__(self, location: Location) -> None:
        self.location = os.fspath(location)
        self.is_local = not is_remote(location)
        self._drafts = uuid.uuid4()

    def patiently[Result](self, action: Callable[..., Result], *arguments: Any, seconds: float | None = None) -> Result:
        """`action(*arguments)`, tried again while the store is out of service."""
        return patiently(partial(action, *arguments), bucket_of(self.location), seconds)

    @cached_property
    def _located(self) -> tuple["FileSystem", str]:
        return locate(self.location)

    @property
    def _system(self) -> "FileSystem":
        return self._located[0]

    def path(self, name: str) -> str:
        return f"{self._located[1]}/{name}"

    def files(self, folder: str) -> list["FileInfo"]:
        from pyarrow.fs import FileSelector

        with self._errors(folder):
            return list(self._system.get_file_info(FileSelector(self.path(folder), allow_not_found=True)))

    def has(self, name: str) -> bool:
        with self._errors(name):
            return bool(self._system.get_file_info(self.path(name)).is_file)

    def read(self, name: str) -> bytes:
        with self._errors(name):
            return read_whole(self._system, self.path(name))

    def read_table(self, name: str, columns: Sequence[str] | None = None) -> "pa.Table":
        import pyarrow as pa
        import pyarrow.parquet as pq

        with self._errors(name):
            try:
                with pq.ParquetFile(self.path(name), filesystem=self._system) as file:
                    return file.read(columns, use_threads=False)
            except pa.ArrowInvalid as error:
                raise ValueError(f"it is damaged; remove it, and resume to search its scenes again ({error})") from None

    def commit(self, name: str, data: bytes) -> None:
        """Makes or replaces a file atomically and durably."""
        try:
            self.draft(name, data)
            self.publish(name)
        except BaseException:
            with suppress(OSError):  # a full disk needs the space
                self._system.delete_file(self.path(self._draft_of(name)))
            raise

    def draft(self, name: str, data: bytes) -> None:
        """Writes a file's next content where no reader sees it."""
        self.write(self._draft_of(name), data)
        with self._errors(name):
            self._sync(self._draft_of(name))

    def publish(self, name: str) -> None:
        """Puts the file's draft in its place. It is safe to repeat only while `has_draft`."""
        with self._errors(name):
            self._make_parent(name)
            self._system.move(self.path(self._draft_of(name)), self.path(name))
            self._sync(name.rpartition("/")[0])

    def has_draft(self, name: str) -> bool:
        return self.has(self._draft_of(name))

    def _draft_of(self, name: str) -> str:
        return f"{_DRAFTS}/infocons-{uuid.uuid5(self._drafts, name).hex}.draft"  # a second try leaves no second draft

    def commit_table(self, name: str, table: "pa.Table") -> None:
        self.commit(name, parquet_of(table))

    def write(self, name: str, data: bytes) -> None:
        """Writes a file in place, which is not atomic."""
        with self._errors(name):
            self._make_parent(name)
            with self._system.open_output_stream(self.path(name), compression=None) as stream:
                stream.write(data)

    def delete(self, name: str) -> None:
        with self._errors(name), suppress(FileNotFoundError):
            self._system.delete_file(self.path(name))

    def delete_drafts(self) -> None:
        """Deletes the unfinished files that a killed writer left."""
        for file in self.files(_DRAFTS):
            if _DRAFT.fullmatch(file.base_name):
                self.delete(f"{_DRAFTS}/{file.base_name}")

    def _make_parent(self, name: str) -> None:
        if self.is_local:
            Path(self.path(name)).parent.mkdir(parents=True, exist_ok=True)

    def _sync(self, name: str) -> None:
        is_folder = self.is_local and Path(self.path(name)).is_dir()
        if self.is_local and (os.name == "posix" or not is_folder):  # Windows cannot open a folder
            descriptor = os.open(self.path(name), os.O_RDONLY if is_folder else os.O_RDWR)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def _errors(self, name: str) -> AbstractContextManager[None]:
        return named_errors(f"{self.location} ({name})")


def parquet_of(table: "pa.Table") -> Any:
    """The content of the table's Parquet file."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    buffer = pa.BufferOutputStream()
    pq.write_table(table, buffer, compression="zstd")
    return buffer.getvalue()
