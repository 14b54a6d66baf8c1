"""A small process that outlives the driver, to clear away its embedded Ray: `python reaper.py FOLDER`.

When a driver is killed, Ray's servers and workers end with it, but two agents linger for a minute or more.
"""

import shutil
import signal
import sys
from contextlib import suppress

import psutil

MARK = "INFOCONS_RAY_FOLDER"


def reap(folder: str) -> None:
    """Kills the processes that this run's raylet started, known by their environment, and removes the folder."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            environment = process.environ()
            if environment.get(MARK) == folder and "RAY_RAYLET_PID" in environment:
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a launcher sends it to every process of a job
    sys.stdin.buffer.read(1)  # returns when the driver says so, or is gone
    reap(sys.argv[1])
