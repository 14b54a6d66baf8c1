"""Tables as people save them: any common separator, any letter case, empty rows, a title above the header."""

import csv
import io
import math
import re
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from infocons_dist.errors import InputError
from infocons_dist.files.locations import Location, read_bytes

SEPARATORS = ",;\t|"
ROWS_TO_HEADER = 20
SCENE_HEADINGS = ("scene", "path", "imagepath", "filepath", "uri", "filename", "file", "image", "imagename")
_IN_PIXELS = re.compile(r"(?i)[ _(\[](px|pixels?)[)\]]?$")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+")

Headings = Mapping[str, Collection[str]]  # for each column, what it may be called, best first


class TextRow(NamedTuple):
    line: int
    cells: dict[str, str]


def read_text(location: Location) -> str:
    if (data := read_bytes(location)).startswith(b"PK\3\4"):
        raise InputError(
            f"{location}: it is a ZIP archive, as .xlsx and .npz files are, and not text; "
            "save a spreadsheet as 'CSV UTF-8', and arrays as JSON"
        )
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{location}: it is not UTF-8 text; save it as UTF-8 (in a spreadsheet, as 'CSV UTF-8')")
    return text


def split_rows(text: str, separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and trimmed cells of each row that is not empty, a # comment or a Markdown fence."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and not cells[0].startswith(("# ", "```")):
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{name}, line {reader.line_num}: {error}") from None


def plain_name(name: str) -> str:
    """The name without case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).lower()


def columns_in(header: list[str], headings: Headings) -> dict[str, int]:
    """Where each column stands in `header`. Case, spaces, punctuation and a final (px) do not count."""
    plain = [plain_name(_IN_PIXELS.sub("", heading)) for heading in header]
    found = {column: [plain.index(name) for name in names if name in plain] for column, names in headings.items()}
    return {column: places[0] for column, places in found.items() if places}


def rows_under_header(text: str, headings: Headings, name: str, at_least: int = 1) -> list[TextRow] | None:
    """The rows below the one that names the most columns of `headings`; None if none names `at_least`."""
    candidates = [
        (columns_in(cells, headings), separator, line, cells)
        for separator in SEPARATORS
        for line, cells in islice(split_rows(text, separator, name), ROWS_TO_HEADER)
    ]
    if not any(len(columns) >= at_least for columns, *_ in candidates):
        return None
    columns, separator, header_line, header = max(candidates, key=lambda candidate: len(candidate[0]))
    rows = []
    for line, cells in split_rows(text, separator, name):
        if line <= header_line or cells == header:  # joined files repeat the header
            continue
        if any(cells[len(header) :]):
            raise InputError(f"{name}, line {line}: more cells than headings; quote a value that holds {separator!r}")
        rows.append(TextRow(line, {column: "".join(cells[place : place + 1]) for column, place in columns.items()}))
        if any("\n" in cell for cell in rows[-1].cells.values()):
            raise InputError(f"{name}, line {line}: a value runs over several lines; close its quotation mark")
    return rows


def with_decimal_points(rows: list[TextRow], columns: Collection[str], name: str) -> list[TextRow]:
    """The rows with decimal commas turned into points, if the table shows that they are decimal commas.

    1,250 is ambiguous alone, but not beside 0,034 or 2,5 in columns that have no decimal point.
    """
    numbers = [text for _, cells in rows for column, text in cells.items() if column in columns]
    if all(_THOUSANDS.fullmatch(text) for text in numbers if "," in text):
        return rows
    if pointed := [text for text in numbers if "." in text]:
        if all(_THOUSANDS.fullmatch(text.replace(".", ",")) for text in pointed):
            raise InputError(
                f"{name}: beside decimal commas, the point in {pointed[0]} could mark thousands; remove it"
            )
        return rows
    return [
        TextRow(line, {column: text.replace(",", ".") if column in columns else text for column, text in cells.items()})
        for line, cells in rows
    ]


def number_in(cells: Mapping[str, str], column: str) -> float:
    text = cells.get(column, "")
    if "," in text and _THOUSANDS.fullmatch(text):
        raise InputError(f"{column} is {text!r}, where the comma could mark decimals or thousands; write it without")
    try:
        value = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{column} is {text!r}, not a finite number")
    return value
