"""Which version of a file is there, told without reading it."""

import os
from collections.abc import Sequence

from infocons_dist.files.locations import is_remote, remote_statuses, store_faults_as_unfinished

# For each of a scene's files "size:time of writing", and on a disk ":time of any change", which no program can set.
Stamp = str


def stamp_of(file: str, patience: float | None = None) -> Stamp | None:
    """The file's stamp; None if it is missing or forbidden."""
    if not is_remote(file):
        return local_stamp(file)
    with store_faults_as_unfinished(file):
        return remote_stamps([file], patience)[file]


def size_in(stamp: Stamp) -> int:
    """The size of the one file that has this stamp, in bytes."""
    return int(stamp.partition(":")[0])


def local_stamp(path: str) -> Stamp | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (a Path costs more than the call)
    except OSError, ValueError:
        return None
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def remote_stamps(uris: Sequence[str], patience: float | None = None) -> dict[str, Stamp | None]:
    """The stamps, to the second: a listing gives finer times than a question about one file does."""
    statuses = remote_statuses(uris, patience) if uris else {}
    return {uri: one and f"{one.size}:{one.mtime_ns // 10**9 * 10**9}" for uri, one in statuses.items()}
