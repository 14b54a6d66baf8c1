"""The command line. A command imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

import typer

from infocons_dist.cli.analyze import analyze
from infocons_dist.cli.demo import demo
from infocons_dist.cli.evaluate import evaluate
from infocons_dist.cli.find import find
from infocons_dist.cli.learn import learn
from infocons_dist.cli.speedup import speedup
from infocons_dist.cli.terminal import showing_messages
from infocons_dist.errors import InputError
from infocons_dist.stopping import Terminated, Unfinished, stopping_on_signals

BAD_CALL = 2
UNFINISHED = 3

app = typer.Typer(
    help="Find known objects in images: which they are, where, how precisely and how surely.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would double the time that --help takes
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (demo, find, learn, evaluate, analyze, speedup):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"infocons {version('infocons-dist')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs one command and returns its exit code. A user's mistake gets one line."""
    if arguments is None:
        arguments = sys.argv[1:]
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
        gc.set_threshold(100_000)  # imports and rows are many objects and no garbage; by default each is scanned often
        atexit.register(gc.freeze)  # collecting Numba's objects at exit takes a quarter of a small search's time
    with showing_messages():
        code, cause = _run(list(arguments) or ["--help"])
        if cause:
            with suppress(OSError):  # after SIGHUP there may be no terminal
                logging.getLogger(__name__).error("%s", cause)
    return code


def _run(arguments: list[str]) -> tuple[int, str | None]:
    """The exit code, and the line that explains it."""
    try:
        with stopping_on_signals():
            return _call(arguments), None
    except (KeyboardInterrupt, Terminated) as stop:
        number = signal.Signals(stop.args[0] - 128) if isinstance(stop, Terminated) else signal.SIGINT
        advice = "; the same command resumes the run" if arguments[0] == "find" and _has_out(arguments) else ""
        return 128 + number, f"stopped by {number.name} before the end{advice}"
    except Unfinished as error:
        return UNFINISHED, str(error)
    except typer.TyperException as error:
        return BAD_CALL, error.format_message()
    except InputError as error:
        return BAD_CALL, str(error)
    except MemoryError:
        return BAD_CALL, "too little memory; try fewer or smaller models, or a narrower space"
    except OSError as error:  # a full disk, or a folder that cannot be written
        return BAD_CALL, f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except Exception as error:  # Python's own code, 1, would say that the run is finished
        traceback.print_exc()
        return UNFINISHED, f"the command is unfinished, after an unexpected {type(error).__name__}"


def _call(arguments: list[str]) -> int:
    try:
        code = int(app(arguments, prog_name="infocons", standalone_mode=False) or 0)
        sys.stdout.flush()
    except (SystemExit, BrokenPipeError) as error:  # Typer turns a closed pipe into a silent exit with 1
        if not isinstance(error.__context__ if isinstance(error, SystemExit) else error, BrokenPipeError):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        raise Unfinished("the output was closed before the end") from None
    return code


def _has_out(arguments: Sequence[str]) -> bool:
    return any(argument.partition("=")[0] == "--out" for argument in arguments)
