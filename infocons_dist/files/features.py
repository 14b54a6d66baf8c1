"""Files of points and segments: tables as people save them, or JSON."""

import json
import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import numpy as np

from infocons_dist.errors import InputError, naming
from infocons_dist.files.formats.calibration import mapping_of
from infocons_dist.files.locations import Location, name_of
from infocons_dist.files.tables import TextRow, number_in, read_text, rows_under_header, split_rows, with_decimal_points

FEATURE_SUFFIXES = (".csv", ".tsv", ".txt", ".json")


def has_feature_suffix(name: str) -> bool:
    return name.lower().endswith(FEATURE_SUFFIXES)


def read_features(path: Location, axes: str = "xy") -> dict[str, Any]:
    """What the file holds under "points" (n, axes) and "segments" (m, 2, axes). JSON may hold more."""
    return parse_features(read_text(path), str(path), PurePath(name_of(path)).suffix.lower() == ".json", axes)


def parse_features(text: str, name: str, is_json: bool, axes: str = "xy") -> dict[str, Any]:
    if is_json:
        return parse_object(text, name)
    kinds = {"points": list(axes), "segments": [axis + end for end in "12" for axis in axes]}
    headings = {column: _names_of(column) for columns in kinds.values() for column in columns}
    text = re.sub(r"(?m)^[ \t]*#[ \t]*(?=x1?\b)", "", _with_separators(text))  # NumPy writes the header as a comment
    rows = rows_under_header(text, headings, name, at_least=len(axes))
    found: dict[str, list[list[float]]] = {kind: [] for kind in kinds}
    rows = _rows_by_width(text, kinds, name) if rows is None else rows
    for row in with_decimal_points(rows, {column for columns in kinds.values() for column in columns}, name):
        filled = [kind for kind, columns in kinds.items() if any(map(row.cells.get, columns))]
        for kind in filled:
            found[kind].append(_numbers(row, kinds[kind], name))
    points, segments = np.array(found["points"]), np.array(found["segments"])
    return {"points": points.reshape(-1, len(axes)), "segments": segments.reshape(-1, 2, len(axes))}


def parse_object(text: str, name: str) -> dict[str, Any]:
    try:
        content = json.loads(text, object_pairs_hook=mapping_of)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: it is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{name}: it must hold one JSON object, with named entries")
    return content


def _names_of(column: str) -> list[str]:
    other = {"x": "u", "y": "v"}.get(column[0], column[0]) + column[1:]
    return [name + unit for name in (column, other) for unit in ("", "px", "pixels")]


def _with_separators(text: str) -> str:
    """The text with commas between its columns, if only spaces divided them."""
    body = re.sub(r"(?m)^# .*", "", text)
    return text if re.search(r"[,;\t|]", body) else re.sub(r"(?<=[^\s#])[ ]+(?=\S)", ",", text)


def _rows_by_width(text: str, kinds: dict[str, list[str]], name: str) -> list[TextRow]:
    """The rows of a table without a header, where the number of cells tells a point from a segment."""
    separator = next((mark for mark in ";\t|" if mark in text), ",")
    columns_of = {len(columns): columns for columns in kinds.values()}
    rows = []
    trimmed = [(line, cells if cells[-1] else cells[:-1]) for line, cells in split_rows(text, separator, name)]
    for line, cells in _without_pandas_labels(trimmed, name):
        if len(cells) not in columns_of:
            wanted = " or ".join(",".join(columns) for columns in kinds.values())
            raise InputError(f"{name}, line {line}: expected the columns {wanted}; name them in a header")
        rows.append(TextRow(line, dict(zip(columns_of[len(cells)], cells, strict=True))))
    return rows


def _without_pandas_labels(rows: list[tuple[int, list[str]]], name: str) -> list[tuple[int, list[str]]]:
    """The rows without the header 0,1,... and the index that pandas writes for columns that have no names."""
    line, header = rows[0] if rows else (0, [""])
    index = int(header[0] in ("", "index", "Unnamed: 0"))
    if len(header) < 2 or header[index:] != list(map(str, range(len(header) - index))):
        return rows
    # pandas writes every float with a fraction or an exponent, so above a column of floats this is no row of data.
    columns = list(zip(*(cells for _, cells in rows[1:]), strict=False))
    if not index and columns and all(any(cell.lstrip("-").isdecimal() for cell in column) for column in columns):
        raise InputError(
            f"{name}, line {line}: {','.join(header)} could be pandas' header or a feature; "
            "put a header such as x,y in its place, or above it"
        )
    return [(line, cells[index:]) for line, cells in rows[1:]]


def _numbers(row: TextRow, columns: Iterable[str], name: str) -> list[float]:
    with naming(f"{name}, line {row.line}"):
        return [number_in(row.cells, column) for column in columns]
