"""The command line. A command imports what it needs when it runs, so that `--help` answers at once."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated

import typer

from infocons_dist.cli.analyze import analyze
from infocons_dist.cli.demo import demo
from infocons_dist.cli.evaluate import evaluate
from infocons_dist.cli.find import find
from infocons_dist.cli.learn import learn
from infocons_dist.cli.speedup import speedup
from infocons_dist.cli.supervisor import supervised
from infocons_dist.cli.terminal import showing_messages
from infocons_dist.errors import InputError
from infocons_dist.stopping import SIGNALS, Terminated, Unfinished, stopping_on_signals

BAD_CALL = 2
UNFINISHED = 3

Ending = tuple[int, str | None]  # the exit code, and the line that explains it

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
    if arguments is not None:
        return _explained(partial(_run, list(arguments) or ["--help"]))
    given = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the terminal's encoding
    gc.set_threshold(100_000)  # imports and rows are many objects and no garbage; by default each is scanned often
    atexit.register(gc.freeze)  # collecting Numba's objects at exit takes a quarter of a small search's time
    return supervised(partial(main, given), lambda status: _explained(partial(_abrupt_end, status, given)))


def _explained(ending: Callable[[], Ending]) -> int:
    with showing_messages():
        code, cause = ending()
        if cause:
            with suppress(OSError):  # after SIGHUP there may be no terminal
                logging.getLogger(__name__).error("%s", cause)
    return code


def _abrupt_end(status: int, arguments: Sequence[str]) -> Ending:
    if -status in SIGNALS:
        return _stopped(-status, arguments)
    cause = "Ray or another library ended it, as Ray does when its node dies"
    if status < 0:
        cause = f"it was ended by signal {-status} ({signal.strsignal(-status)}): a crash, or too little memory"
    return UNFINISHED, f"the command is unfinished; {cause}{_advice(arguments)}"


def _stopped(number: int, arguments: Sequence[str]) -> Ending:
    return 128 + number, f"stopped by {signal.Signals(number).name} before the end{_advice(arguments)}"


def _run(arguments: list[str]) -> Ending:
    try:
        with stopping_on_signals():
            return _call(arguments), None
    except (KeyboardInterrupt, Terminated) as stop:
        return _stopped(stop.args[0] - 128 if isinstance(stop, Terminated) else signal.SIGINT, arguments)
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


def _advice(arguments: Sequence[str]) -> str:
    has_out = any(argument.partition("=")[0] == "--out" for argument in arguments)
    return "; the same command resumes the run" if has_out and arguments[0] == "find" else ""
