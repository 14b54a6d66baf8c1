"""The files that belong to another, such as a mesh's materials and textures."""

import os
import posixpath
from pathlib import Path

from infocons_dist.files.locations import Location, is_remote, read_bytes, remote_statuses


def read_sibling(owner: Location, name: str) -> bytes | None:
    """The content of the file that `owner` calls `name`; None if there is none.

    Exporters write paths of their own machine, so the bare name is tried in the owner's folder too.
    """
    name = posixpath.normpath(name.strip().replace("\\", "/"))
    for relative in dict.fromkeys([name.lstrip("/"), posixpath.basename(name)]):
        if is_remote(owner):
            uri = f"{os.fspath(owner).rpartition('/')[0]}/{relative}"
            if remote_statuses([uri])[uri]:
                return read_bytes(uri)
        elif (path := Path(owner).parent / relative).is_file():
            return read_bytes(path)
    return None
