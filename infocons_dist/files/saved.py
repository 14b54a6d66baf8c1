"""A saved finder: NumPy's .npz with a JSON header. It holds only data, so loading one runs no code."""

import io
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from infocons_dist.errors import InputError, naming
from infocons_dist.files.locations import Location, read_bytes
from infocons_dist.files.outputs import write_whole
from infocons_dist.search.family import Arrays

FORMAT = "infocons-dist finder"
FORMAT_VERSION = 2  # in 1, learned clutter has one weight less
_ZIP = b"PK\3\4"


class Saved(NamedTuple):
    kind: str  # the model family
    models: Mapping[str, Arrays]  # by label
    space: Mapping[str, Any]
    priors: Mapping[str, float]
    learned: Arrays
    prepared: Arrays  # what could be computed from the rest


def write_saved(path: Location, saved: Saved) -> None:
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "kind": saved.kind, "space": saved.space}
    header |= {"priors": saved.priors, "models": [[label, list(data)] for label, data in saved.models.items()]}
    header |= {"learned": list(saved.learned), "prepared": list(saved.prepared)}
    groups = {f"model-{number}": data for number, data in enumerate(saved.models.values())}
    groups |= {"learned": saved.learned, "prepared": saved.prepared}
    arrays: dict[str, Any] = {
        f"{group}/{name}": array for group, data in groups.items() for name, array in data.items()
    }
    buffer = io.BytesIO()
    np.savez_compressed(
        buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), allow_pickle=False, **arrays
    )
    write_whole(path, buffer.getvalue())


def is_saved(path: Location) -> bool:
    """Whether the file is a saved finder, going by its content: no image or mesh is a zip archive."""
    return read_bytes(path).startswith(_ZIP)


def read_saved(path: Location) -> Saved:
    content = read_bytes(path)
    try:
        with naming(path):
            return _parse(content)
    except InputError:
        raise
    except Exception as error:  # zipfile, zlib, NumPy and json each have their own
        raise damaged(path, error) from None


def damaged(path: Location, error: Exception) -> InputError:
    return InputError(f"{path}: the saved finder is damaged ({type(error).__name__}: {' '.join(str(error).split())})")


def _parse(content: bytes) -> Saved:
    if not content.startswith(_ZIP):
        raise InputError("it is not a saved finder")
    with np.load(io.BytesIO(content), allow_pickle=False) as file:
        header = _checked(json.loads(bytes(file["header"])) if "header" in file else None)

        def arrays(group: str, names: list[str]) -> Arrays:
            return {name: file[f"{group}/{name}"] for name in names}

        models = {label: arrays(f"model-{number}", names) for number, (label, names) in enumerate(header["models"])}
        learned, prepared = arrays("learned", header["learned"]), arrays("prepared", header.get("prepared", []))
        return Saved(header["kind"], models, header["space"], header["priors"], learned, prepared)


def _checked(header: Any) -> dict[str, Any]:
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise InputError("it is not a saved finder")
    if (version := header["format_version"]) not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"it has format version {version}, and this program reads up to {FORMAT_VERSION}; upgrade infocons-dist"
        )
    return header
