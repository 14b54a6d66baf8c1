"""The registry of model families. Their parts are given by name, so that using one does not import another."""

from collections.abc import Collection
from pkgutil import resolve_name
from typing import Any, NamedTuple

from infocons_dist.files.scenes import FEATURES, IMAGES, MESHES, FileType


class Registration(NamedTuple):
    """Where a family implements the protocols of `search/family.py`, and how a command line selects it."""

    kind: str  # as in `Space.kind` and in saved files
    model: str
    space: str
    family: str
    model_files: tuple[FileType, ...]
    needed_options: tuple[str, ...] = ()  # giving the first selects the family
    complexity: str | None = None  # a function of a model and its width in pixels

    @property
    def model_class(self) -> Any:
        return _imported(self.model)

    @property
    def space_class(self) -> Any:
        return _imported(self.space)

    @property
    def family_class(self) -> Any:
        """The `Family`. Importing it loads the kernels."""
        return _imported(self.family)

    def complexity_of(self, model: Any, width: float) -> float | None:
        """The model's positional complexity at that width; None if the family has no such measure."""
        return float(_imported(self.complexity)(model, width)) if self.complexity else None


DEFAULT_FAMILY = Registration(
    "flat",
    "flat.model.template:Template",
    "flat.model.space:AffineSpace",
    "flat.family:FlatFamily",
    model_files=(IMAGES,),
    complexity="flat.analysis.complexity:positional_complexity",
)
_SOLID = Registration(
    "solid",
    "solid.model.solid:Solid",
    "solid.model.space:RigidSpace",
    "solid.family:SolidFamily",
    model_files=(MESHES, FEATURES),
    needed_options=("camera", "distance"),
)
FAMILIES = {family.kind: family for family in (DEFAULT_FAMILY, _SOLID)}
MODEL_FILES = tuple(file_type for family in FAMILIES.values() for file_type in family.model_files)


def family_for_options(options: Collection[str]) -> Registration:
    """The family that these command-line options select."""
    selected = (one for one in FAMILIES.values() if one.needed_options and one.needed_options[0] in options)
    return next(selected, DEFAULT_FAMILY)


def family_for_file(path: str) -> Registration:
    """The family whose models have this file's suffix; the default one for any other suffix."""
    readers = (one for one in FAMILIES.values() if any(file_type.has(path) for file_type in one.model_files))
    return next(readers, DEFAULT_FAMILY)


def family_of(model: Any) -> Registration | None:
    """The family that `model` belongs to; None if it is no model."""
    return next((one for one in FAMILIES.values() if isinstance(model, one.model_class)), None)


def _imported(name: str) -> Any:
    return resolve_name(f"infocons_dist.{name}")
