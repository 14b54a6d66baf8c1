"""Results go to standard output, messages and progress to standard error. Users' text is shown, never obeyed."""

import json
import logging
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from infocons_dist.report.text import printable


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        print(prefix + printable(record.getMessage()), file=sys.stderr)  # looked up now: the progress bar replaces it


@contextmanager
def showing_messages() -> Iterator[None]:
    logger, handler = logging.getLogger("infocons_dist"), _Messages()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def print_json(data: Any) -> None:
    print(json.dumps(data, allow_nan=False), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Prints a table, with the first `text_columns` aligned left and the others right. No cell is cut short."""
    from rich.cells import cell_len  # Rich's own Table takes a millisecond a row

    def padded(cell: str, place: int) -> str:
        padding = " " * (widths[place] - cell_len(cell))
        return cell + padding if place < text_columns else padding + cell

    table = [[printable(str(cell)) for cell in row] for row in (headings, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(padded, row, range(len(row)), strict=True)) for row in table]
    print(lines[0], "-" * cell_len(lines[0]), *lines[1:], sep="\n")


def number(value: float | None, form: str = ".3g") -> str:
    return "-" if value is None else format(value, form)
