"""Find known objects in images: which they are, where, how precisely and how surely."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from infocons_dist.bop import bop_scenes as bop_scenes
    from infocons_dist.distributed.cluster import Cluster as Cluster
    from infocons_dist.errors import InputError as InputError
    from infocons_dist.files.truth import read_truth as read_truth
    from infocons_dist.finder import Finder as Finder
    from infocons_dist.flat.analysis.camera_noise import measure_noise as measure_noise
    from infocons_dist.flat.analysis.report import analyze as analyze
    from infocons_dist.flat.model.space import AffineSpace as AffineSpace
    from infocons_dist.flat.model.template import Template as Template
    from infocons_dist.learning import learn_solids as learn_solids
    from infocons_dist.report.evaluation import evaluate as evaluate
    from infocons_dist.report.overlay import draw_matches as draw_matches
    from infocons_dist.search.likelihood import Maximum as Maximum
    from infocons_dist.search.match import Match as Match
    from infocons_dist.solid.geometry.camera import Orthographic as Orthographic
    from infocons_dist.solid.geometry.camera import Pinhole as Pinhole
    from infocons_dist.solid.geometry.camera import Rig as Rig
    from infocons_dist.solid.geometry.camera import load_camera as load_camera
    from infocons_dist.solid.model.solid import Solid as Solid
    from infocons_dist.solid.model.space import PosePrior as PosePrior
    from infocons_dist.solid.model.space import RigidSpace as RigidSpace
    from infocons_dist.solid.scene.features import Features as Features

# Each name is imported on first use, so that `infocons --help` loads neither Numba nor Ray.
_MODULE_OF = {
    "AffineSpace": "flat.model.space",
    "Cluster": "distributed.cluster",
    "Features": "solid.scene.features",
    "Finder": "finder",
    "InputError": "errors",
    "Match": "search.match",
    "Maximum": "search.likelihood",
    "Orthographic": "solid.geometry.camera",
    "Pinhole": "solid.geometry.camera",
    "PosePrior": "solid.model.space",
    "Rig": "solid.geometry.camera",
    "RigidSpace": "solid.model.space",
    "Solid": "solid.model.solid",
    "Template": "flat.model.template",
    "analyze": "flat.analysis.report",
    "bop_scenes": "bop",
    "draw_matches": "report.overlay",
    "evaluate": "report.evaluation",
    "learn_solids": "learning",
    "load_camera": "solid.geometry.camera",
    "measure_noise": "flat.analysis.camera_noise",
    "read_truth": "files.truth",
}
__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
