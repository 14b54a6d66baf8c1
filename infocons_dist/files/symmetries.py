"""The symmetries that a BOP dataset lists for its meshes, in the `models_info.json` beside them."""

import json
import re
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles
from infocons_dist.errors import InputError
from infocons_dist.files.locations import Location, name_of
from infocons_dist.files.siblings import read_sibling

_NAME = "models_info.json"


class Listed(NamedTuple):
    discrete: Doubles  # (k, 4, 4)
    continuous: Doubles  # (k, 2, 3): an axis, and a point on it


def listed_symmetries(mesh: Location) -> Listed | None:
    """What is listed for a mesh named as obj_000001.ply is; None if there is no such list, or no entry for it."""
    number = re.fullmatch(r"obj_(\d+)\.\w+", name_of(mesh).replace("\\", "/").rpartition("/")[2])
    if not number or (content := read_sibling(mesh, _NAME)) is None:
        return None
    try:
        if (entry := json.loads(content).get(str(int(number[1])))) is None:
            return None
        axes = [[one["axis"], one["offset"]] for one in entry.get("symmetries_continuous", [])]
        if len(axes) > 1:  # a sphere, whose turns would be too many to list in this way
            return None
        discrete = np.array(entry.get("symmetries_discrete", []), float)
        return Listed(discrete.reshape(-1, 4, 4), np.array(axes, float).reshape(-1, 2, 3))
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{mesh}: the {_NAME} beside it is damaged ({type(error).__name__}: {error})") from None
