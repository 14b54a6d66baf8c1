"""Parquet files with a column of images as Hugging Face writes it: a struct of `bytes` and `path`. Or plain bytes."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import accumulate
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from infocons_dist.errors import InputError
from infocons_dist.files.containers.reader import Member, Reader, Span
from infocons_dist.files.locations import listed_path, read_scene_file

_LONGEST_SPAN = 1 << 14
_BATCH_BYTES, _BATCH_ROWS = 4 << 20, 64


class ParquetReader(Reader):
    """A place is a row group and a row in it. A group can only be read from its start, so it is a span."""

    read_ahead = 1 << 16  # PyArrow asks for larger ranges itself
    _group, _first = -1, 0  # the group that is being read, and the row with which `_batch` begins

    @cached_property
    def _file(self) -> Any:
        return self._closing.enter_context(pq.ParquetFile(self._stream, buffer_size=1 << 20, pre_buffer=False))

    @cached_property
    def _column(self) -> str | None:
        """The column named image if that is one of images, and otherwise the first that is."""
        schema = self._file.schema_arrow
        names = [field.name for field in schema if _holds_images(field)]
        with suppress(LookupError, TypeError, ValueError):  # sound and video have the same struct
            features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
            names = [name for name in names if features[name]["_type"] == "Image"]
        return min(names, key=lambda name: name != "image", default=None)

    @property
    def _groups(self) -> list[Any]:
        return [self._file.metadata.row_group(group) for group in range(self._file.num_row_groups)]

    def spans(self) -> Iterator[Span]:
        sizes = [group.num_rows for group in self._groups] if self._column else []
        for group, (size, first) in enumerate(zip(sizes, accumulate(sizes, initial=0), strict=False)):
            for start in range(0, size, _LONGEST_SPAN):
                yield [Member(str(first + row), (group, row)) for row in range(start, min(size, start + _LONGEST_SPAN))]

    def read(self, place: tuple[int, int]) -> bytes:
        if isinstance(image := self._cell(*place) or {}, bytes):
            return image
        if image.get("bytes") is not None:
            return bytes(image["bytes"])
        if not image.get("path"):
            raise InputError("the row has no image")
        return read_scene_file(listed_path(self._path, image["path"]), self.patience)

    @property
    def names_other_files(self) -> bool:
        columns = (group.column(k) for group in self._groups for k in range(group.num_columns))
        if self._column and not pa.types.is_struct(self._file.schema_arrow.field(self._column).type):
            return False
        statistics = [one.statistics for one in columns if one.path_in_schema == f"{self._column}.bytes"]
        return not statistics or not all(one and one.has_null_count and not one.null_count for one in statistics)

    def _cell(self, group: int, row: int) -> Any:
        if group != self._group or row < self._first:
            about = self._file.metadata.row_group(group)
            rows = min(_BATCH_ROWS, 1 + _BATCH_BYTES * about.num_rows // max(1, about.total_byte_size))
            self._batches = self._file.iter_batches(rows, [group], [self._column], use_threads=False)
            self._batch, self._first = pa.array([]), 0
        self._group = -1  # after an error, the batches go no further
        while row >= self._first + len(self._batch):
            self._first += len(self._batch)
            self._batch = next(self._batches).column(0)
        self._group = group
        return self._batch[row - self._first].as_py()


def _holds_images(column: Any) -> bool:
    if (kind := column.type) in (pa.binary(), pa.large_binary()):
        return column.name.lower() in ("image", "content")
    return bool(pa.types.is_struct(kind)) and {field.name for field in kind} in ({"bytes", "path"}, {"bytes"}, {"path"})
