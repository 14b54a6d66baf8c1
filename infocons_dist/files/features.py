"""Files of points and segments: tables as people save them, or JSON."""

import json
import math
import re
from pathlib import PurePath
from typing import Any

import numpy as np

from infocons_dist.files.locations import Location, name_of
from infocons_dist.files.tables import Row, read_text, rows_under_header, split_rows
from infocons_dist.search.errors import InputError

FEATURE_SUFFIXES = (".csv", ".tsv", ".txt", ".json")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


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
    for row in _with_decimal_points(_rows_by_width(text, kinds, name) if rows is None else rows):
        filled = [kind for kind, columns in kinds.items() if any(map(row.cells.get, columns))]
        for kind in filled:
            found[kind].append([_number(row, column, name) for column in kinds[kind]])
    points, segments = np.array(found["points"]), np.array(found["segments"])
    return {"points": points.reshape(-1, len(axes)), "segments": segments.reshape(-1, 2, len(axes))}


def parse_object(text: str, name: str) -> dict[str, Any]:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name}: it is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{name}: it must hold one JSON object, with named entries")
    return content


def _names_of(column: str) -> list[str]:
    other = {"x": "u", "y": "v"}.get(column[0], column[0]) + column[1:]
    return [name + unit for name in (column, other) for unit in ("", "px", "pixels")]


def _with_separators(text: str) -> str:
    """Columns that only spaces divide get commas."""
    body = re.sub(r"(?m)^# .*", "", text)
    return text if re.search(r"[,;\t|]", body) else re.sub(r"(?<=[^\s#])[ ]+(?=\S)", ",", text)


def _rows_by_width(text: str, kinds: dict[str, list[str]], name: str) -> list[Row]:
    """Without a header, the number of cells tells a point from a segment."""
    separator = next((mark for mark in ";\t|" if mark in text), ",")
    columns_of = {len(columns): columns for columns in kinds.values()}
    rows = []
    for line, cells in split_rows(text, separator, name):
        if len(cells) not in columns_of:
            wanted = " or ".join(",".join(columns) for columns in kinds.values())
            raise InputError(f"{name}, line {line}: expected the columns {wanted}; name them in a header")
        rows.append(Row(line, dict(zip(columns_of[len(cells)], cells, strict=True))))
    return rows


def _with_decimal_points(rows: list[Row]) -> list[Row]:
    """330,125 is ambiguous alone, but not beside 44,5."""
    if all(_THOUSANDS.fullmatch(cell) for row in rows for cell in row.cells.values() if "," in cell):
        return rows
    return [Row(line, {column: cell.replace(",", ".") for column, cell in cells.items()}) for line, cells in rows]


def _number(row: Row, column: str, name: str) -> float:
    cell = row.cells.get(column, "")
    if _THOUSANDS.fullmatch(cell):
        raise InputError(f"{name}, line {row.line}: the comma in {cell!r} may mark decimals or thousands; use a point")
    try:
        value = float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{name}, line {row.line}: {column} must be a finite number, not {cell!r}")
    return value
