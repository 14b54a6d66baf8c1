"""A driver in a process of its own, so that tests can kill it: `python -m tests.distributed.drive SETTINGS`.

SETTINGS is JSON. Each finished scene and each message is a line of standard output.
"""

import json
import logging
import resource
import sys

import infocons_dist as ic
from tests.distributed.spots import SpotFinder


def drive(scenes: str, out: str, cluster: dict, seconds: float = 0.0, largest_file: int | None = None) -> None:
    logging.basicConfig(stream=sys.stdout, format="%(message)s")
    if largest_file:  # a write beyond it fails, as on a full disk
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    try:
        with ic.Cluster(**cluster) as running:
            summary = running.sweep(SpotFinder(seconds=seconds), scenes, out, on_scene=lambda _: print("scene"))
        print(summary)
    except ic.InputError as error:
        print(f"refused: {error}")
        sys.exit(2)


if __name__ == "__main__":
    drive(**json.loads(sys.argv[1]))
