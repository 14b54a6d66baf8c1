"""How a run ends before its work is done: by a fault that is no scene's own, or by a signal."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from infocons_dist.errors import InputError

SIGNALS = tuple(getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name))
_ECHO_SECONDS = 0.5  # a signal to a process group comes twice, if the parent passes its own on
_received: list[tuple[int, float]] = []  # each signal, and when it came
_postponing = threading.Event()


class Unfinished(InputError):
    """The work stopped on a fault of the machines or the storage. The same call may succeed later."""


class Terminated(SystemExit):
    """The process was asked to end. Its exit code is 128 plus the signal's number, as a shell would report it."""


@contextmanager
def stopping_on_signals(signals: Sequence[int] = SIGNALS) -> Iterator[None]:
    """Makes SIGTERM and SIGHUP unwind the stack as Ctrl-C does, and then raises `Terminated`.

    A signal that is ignored, as under nohup, or that the program handles itself, is left alone.
    """
    defaults = (signal.SIG_DFL, signal.default_int_handler)
    is_main = threading.current_thread() is threading.main_thread()
    taken = {one: signal.signal(one, _interrupt) for one in signals if is_main and signal.getsignal(one) in defaults}
    try:
        yield
    finally:
        for number, handler in taken.items():
            signal.signal(number, handler)
        if taken and _received:  # whatever is being raised: compiled libraries turn an interrupt into other errors
            number = _received[0][0]
            _received.clear()
            raise KeyboardInterrupt if number == signal.SIGINT else Terminated(128 + number) from None


@contextmanager
def postponing_signals(signals: Sequence[int] = SIGNALS) -> Iterator[None]:
    """Lets a step end that cannot be interrupted safely, and stops then. A second Ctrl-C does not wait."""
    with stopping_on_signals(signals):
        _postponing.set()
        try:
            yield
        finally:
            _postponing.clear()
        check_signals()


@contextmanager
def ending_at_once() -> Iterator[None]:
    """Lets SIGTERM and SIGHUP end the process on the spot, during a step that has nothing to lose and may hang."""
    is_main = threading.current_thread() is threading.main_thread()
    ours = [one for one in SIGNALS if is_main and one != signal.SIGINT and signal.getsignal(one) is _interrupt]
    for number in ours:
        signal.signal(number, signal.SIG_DFL)
    try:
        check_signals()
        yield
    finally:
        for number in ours:
            signal.signal(number, _interrupt)


def check_signals() -> None:
    """Raises KeyboardInterrupt if a signal has come. The first one is lost if it is raised in a destructor."""
    if _received and threading.current_thread() is threading.main_thread():
        raise KeyboardInterrupt


def seconds_since_signal() -> float:
    """How long ago the process was asked to end; 0 if it was not."""
    return next((time.monotonic() - when for _, when in _received), 0.0)


def _interrupt(number: int, _: object) -> None:
    _received.append((number, time.monotonic()))
    # Launchers repeat their signal; only a person means it twice.
    is_first = len(_received) == 1
    if (is_first and not _postponing.is_set()) or (number == signal.SIGINT and seconds_since_signal() > _ECHO_SECONDS):
        raise KeyboardInterrupt
