"""Options that several commands share, and what they stand for."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from infocons_dist.report.text import counted
from infocons_dist.search.errors import InputError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from infocons_dist.finder import Finder
    from infocons_dist.flat.template import Template

log = logging.getLogger(__name__)

Range = tuple[float, float] | None

Scenes = Annotated[
    list[str], Argument(metavar="SCENE", help="Images, folders, globs, CSV or Parquet lists; local, s3:// or gs://.")
]
Models = Annotated[
    list[str],
    Option("--model", metavar="PATH", help="A template image, a folder of them, or a saved finder. May be repeated."),
]
Truth = Annotated[str, Option(metavar="FILE", help="Labelled boxes: GTSDB text, COCO JSON or CSV.")]
Rotation = Annotated[Range, Option(metavar="LO HI", help="Degrees, counter-clockwise.  [default: -180 180]")]
Scale = Annotated[Range, Option(metavar="LO HI", help="Size relative to the template.  [default: 0.5 2]")]
Width = Annotated[Range, Option(metavar="LO HI", help="Width of the object in scene pixels, in place of --scale.")]
Stretch = Annotated[
    float | None, Option(metavar="S", help="Largest ratio of the two axes' scales; 1 allows none.  [default: 1.3]")
]
Polarity = Annotated[
    Literal["same", "either"] | None, Option(help="'either' also finds the template's negative.  [default: same]")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
Plots = Annotated[str | None, Option("--plots", metavar="DIR", help="Write plots into this folder.")]


def load_templates(paths: Sequence[str]) -> list["Template"]:
    from infocons_dist.flat.template import Template

    return [Template.load(path) for path in list_images(paths, "models")]


def list_images(sources: Sequence[str], purpose: str) -> list[str]:
    from infocons_dist.files.scenes import list_scenes

    listed = list_scenes(sources)
    if listed.passed_over:
        log.info("Passed over %s among the %s.", counted(listed.passed_over, "other file"), purpose)
    return listed.scenes


def load_finder(models: Sequence[str], **bounds: Any) -> "Finder":
    """`bounds` are those of the space. None leaves one at its default, or as it was saved."""
    from infocons_dist.files.saved import is_saved
    from infocons_dist.finder import Finder, read_parts
    from infocons_dist.flat.space import AffineSpace
    from infocons_dist.flat.template import Template

    given = {name: value for name, value in bounds.items() if value is not None}
    paths = list_images(models, "models")
    if not (saved := [path for path in paths if is_saved(path)]):
        return Finder(map(Template.load, paths), AffineSpace(**given))
    if len(paths) > 1:
        raise InputError(f"{saved[0]}: a saved finder must be the only --model")
    parts = read_parts(saved[0])
    sizes = dict.fromkeys(["scale", "width"]) if given.keys() & {"scale", "width"} else {}
    return Finder(*parts._replace(space=replace(parts.space, **sizes | given)))


def write_plots(figures: Iterable[tuple[str, "Figure"]], folder: str) -> None:
    from infocons_dist.files.outputs import make_folder
    from infocons_dist.report.figures import save_figure

    for name, figure in figures:
        log.info("Plot: %s", save_figure(figure, make_folder(folder) / f"{name}.png"))
