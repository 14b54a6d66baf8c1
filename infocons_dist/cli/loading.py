"""From the paths and bounds of a command line to models, spaces and scenes."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from infocons_dist.cli.options import FLAT_BOUNDS, SOLID_BOUNDS, Bounds
from infocons_dist.errors import InputError
from infocons_dist.files.saved import is_saved
from infocons_dist.files.scenes import FEATURES, IMAGES, MESHES, Kind, SceneList, Source, list_scenes
from infocons_dist.finder import Parts, check_count, read_parts, scenes_for
from infocons_dist.flat.model.space import AffineSpace
from infocons_dist.report.text import counted

if TYPE_CHECKING:
    from infocons_dist.flat.model.template import Template

log = logging.getLogger(__name__)


def load_parts(sources: Sequence[str], bounds: Bounds) -> Parts:
    """A finder, not yet prepared, so that a bad call does not wait for that. `bounds` replace a saved one's."""
    paths = _model_paths(sources, is_solid="camera" in bounds)
    check_count(len(paths))
    if parts := _saved_among(paths):
        return parts._replace(space=_with_bounds(parts.space, bounds))
    if "camera" in bounds:
        return Parts(list(map(_load_solid, paths)), rigid_space(bounds))
    if meshes := list(filter(_is_solid, paths)):
        raise InputError(f"{meshes[0]}: a solid model needs --camera and --distance")
    return Parts(list(map(_load_template, paths)), AffineSpace(**_only(FLAT_BOUNDS, bounds)))


def load_models(sources: Sequence[str]) -> Sequence[Any]:
    """Of either family, where no search is made."""
    paths = _model_paths(sources, is_solid=False)
    if parts := _saved_among(paths):
        return parts.models
    return [_load_solid(path) if _is_solid(path) else _load_template(path) for path in paths]


def load_templates(sources: Sequence[str]) -> list["Template"]:
    return list(map(_load_template, list_files(sources, "models")))


def rigid_space(bounds: Bounds) -> Any:
    from infocons_dist.solid.model.space import RigidSpace

    return RigidSpace(**rigid_arguments(bounds))


def rigid_arguments(bounds: Bounds) -> dict[str, Any]:
    from infocons_dist.solid.geometry.camera import load_camera

    return _only(SOLID_BOUNDS, bounds) | ({"camera": load_camera(bounds["camera"])} if "camera" in bounds else {})


def list_files(sources: Sequence[str], purpose: str, kinds: Sequence[Kind] = (IMAGES,)) -> list[str]:
    return _announced(list_scenes(sources, kinds), purpose)


def list_scenes_for(space: Any, sources: Sequence[str]) -> list[Source]:
    return _announced(scenes_for(space, sources), "scenes")


def _announced(listed: SceneList, purpose: str) -> list[Any]:
    if listed.passed_over:
        log.info("Passed over %s among the %s.", counted(listed.passed_over, "other file"), purpose)
    return listed.scenes


def _model_paths(sources: Sequence[str], is_solid: bool) -> list[str]:
    return list_files(sources, "models", (MESHES, FEATURES) if is_solid else (IMAGES, MESHES, FEATURES))


def _saved_among(paths: Sequence[str]) -> Parts | None:
    saved = next(filter(is_saved, paths), None)
    if saved and len(paths) > 1:
        raise InputError(f"{saved}: a saved finder must be the only --model")
    return read_parts(saved) if saved else None


def _with_bounds(space: Any, bounds: Bounds) -> Any:
    if not isinstance(space, AffineSpace):
        return replace(space, **rigid_arguments(bounds))
    sizes: Bounds = dict.fromkeys(["scale", "width"]) if bounds.keys() & {"scale", "width"} else {}
    return replace(space, **sizes | _only(FLAT_BOUNDS, bounds))


def _only(allowed: Bounds, bounds: Bounds) -> Bounds:
    if others := bounds.keys() - allowed.keys():
        kinds = ("solid", "flat") if allowed is FLAT_BOUNDS else ("flat", "solid")
        raise InputError("--{} is for {} models, and these are {}".format(min(others), *kinds))
    return bounds


def _is_solid(path: str) -> bool:
    return MESHES.has(path) or FEATURES.has(path)


def _load_template(path: str) -> "Template":
    from infocons_dist.flat.model.template import Template

    return Template.load(path)


def _load_solid(path: str) -> Any:
    from infocons_dist.solid.model.solid import Solid

    return Solid.load(path)
