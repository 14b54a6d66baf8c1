"""Solid objects as a Finder sees them."""

from collections.abc import Sequence
from typing import Any

from infocons_dist.solid.arrays import Doubles
from infocons_dist.solid.pose import SolidPose
from infocons_dist.solid.space import RigidSpace


class SolidFamily:
    kind = "solid"
    pose_fields: tuple[str, ...] = SolidPose._fields

    def __init__(self, solids: Sequence[Any], space: RigidSpace, log_priors: Doubles) -> None:
        raise NotImplementedError

    def read(self, scene: Any) -> Any: ...

    def problem(self, scene: Any, query: Any) -> Any: ...

    def outline(self, model: int, matrix: Doubles) -> Any: ...
