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
    """The first `text_columns` are set to the left, the others to the right. No cell is ever cut short."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
    for place, heading in enumerate(headings):
        table.add_column(Text(printable(heading)), justify="left" if place < text_columns else "right", no_wrap=True)
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console(width=100_000)
    with console.capture() as captured:  # Rich would end the process on a closed pipe, before any clean-up
        console.print(table)
    print(captured.get(), end="")


def number(value: float | None, form: str = ".3g") -> str:
    return "-" if value is None else format(value, form)
