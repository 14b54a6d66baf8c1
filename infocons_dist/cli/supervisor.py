"""Running a command in a child process, so that its exit code is the program's own however it ends.

When Ray's core loses its node, it may end the process at once, with code 1 and no word. Nothing inside can catch that.
"""

import mmap
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from infocons_dist.stopping import SIGNALS

_PR_SET_PDEATHSIG = 1


def supervised(command: Callable[[], int], on_abrupt_end: Callable[[int], int]) -> int:
    """The exit code that `command` returns. This call returns in both processes, and each must then exit.

    If the child ends first, `on_abrupt_end` gets its exit code, or its signal's number negated, and gives the result.
    """
    if sys.platform != "linux":  # elsewhere the child would outlive a `kill -9`
        return command()
    answer, parent = mmap.mmap(-1, 2), os.getpid()  # whether the command has returned, and what
    if not (child := os.fork()):
        _end_with(parent)
        answer[:] = bytes([1, command()])
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # one that is passed on late must not print a traceback
        return answer[1]
    status = _wait_for(child)
    return answer[1] if answer[0] else on_abrupt_end(status)


def _end_with(parent: int) -> None:
    import ctypes

    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        signal.raise_signal(signal.SIGKILL)


def _wait_for(child: int) -> int:
    """The child's exit code. Until it ends, it gets the signals that ask this process to stop."""

    def forward(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.kill(child, number)

    for number in SIGNALS:
        signal.signal(number, forward)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, the child's status is thrown away
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
