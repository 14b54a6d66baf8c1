"""How far a sweep has come: a bar in a notebook or on a terminal, and otherwise a line in the log now and then."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 30.0
_SECONDS_BETWEEN_FRAMES = 0.2

Advance = Callable[[], None]  # counts one scene
Total = Callable[[], int | None]  # the number of scenes; None while containers are still being listed


def showing_progress(total: Total) -> AbstractContextManager[Advance]:
    from rich.console import Console

    if Console().is_jupyter:
        return _in_notebook(total)
    return _on_terminal(total) if sys.stderr.isatty() else _in_log(total)


class _Counter:
    def __init__(self, show: Callable[[int], object], seconds: float) -> None:
        self.done = 0
        self._show, self._seconds, self._shown = show, seconds, time.monotonic()

    def advance(self) -> None:
        self.done += 1
        if time.monotonic() - self._shown >= self._seconds:
            self._shown = time.monotonic()
            self._show(self.done)


def _words(done: int, total: int | None) -> str:
    return f"{done:,} scenes" if total is None else f"{done:,} of {total:,} scenes"


@contextmanager
def _in_log(total: Total) -> Iterator[Advance]:
    yield _Counter(lambda done: log.info("%s", _words(done, total())), SECONDS_BETWEEN_LINES).advance


@contextmanager
def _in_notebook(total: Total) -> Iterator[Advance]:
    """Shows the bar as plain HTML, since Rich's bar would need ipywidgets."""
    from IPython.display import display

    def frame(done: int) -> dict[str, str]:
        words, share = _words(done, total()), f' value="{done}" max="{total()}"' if total() else ""
        return {"text/plain": words, "text/html": f"<progress{share}></progress> {words}"}

    output = display(frame(0), raw=True, display_id=True)
    counter = _Counter(lambda done: output and output.update(frame(done), raw=True), _SECONDS_BETWEEN_FRAMES)
    yield counter.advance
    if output:
        output.update(frame(counter.done), raw=True)


@contextmanager
def _on_terminal(total: Total) -> Iterator[Advance]:
    from rich import progress
    from rich.console import Console

    columns = (progress.SpinnerColumn(), progress.BarColumn(), progress.MofNCompleteColumn(), "scenes")
    times = (progress.TimeElapsedColumn(), "left", progress.TimeRemainingColumn())
    console = Console(stderr=True, soft_wrap=True)
    with progress.Progress(
        *columns, *times, console=console, transient=True, redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=total())
        yield lambda: bar.update(task, total=total(), advance=1)
