"""Options that several commands share, and what they stand for."""

import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Option

from infocons_dist.report.text import counted

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from infocons_dist.finder import Finder
    from infocons_dist.flat.template import Template

log = logging.getLogger(__name__)

Range = tuple[float, float] | None

Models = Annotated[
    list[str], Option("--model", metavar="PATH", help="A template image, or a folder of them. May be repeated.")
]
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
    """`bounds` are those of `AffineSpace`. None leaves one at its default."""
    from infocons_dist.flat.space import AffineSpace

    space = AffineSpace(**{name: value for name, value in bounds.items() if value is not None})
    templates = load_templates(models)
    from infocons_dist.finder import Finder  # only now, so that a bad call does not wait for Numba

    return Finder(templates, space)


def write_plots(figures: Iterable[tuple[str, "Figure"]], folder: str) -> None:
    from infocons_dist.files.outputs import make_folder
    from infocons_dist.report.figures import save_figure

    for name, figure in figures:
        log.info("Plot: %s", save_figure(figure, make_folder(folder) / f"{name}.png"))
