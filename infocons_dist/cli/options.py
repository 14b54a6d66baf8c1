"""Options that several commands share."""

import inspect
import logging
from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

Range = tuple[float, float] | None
Box = tuple[float, float, float, float] | None
Bounds = dict[str, Any]  # those options of the space, and --crop, that were given

Scenes = Annotated[
    list[str],
    Argument(
        metavar="SCENE",
        help="Images, videos, zip, tar or Parquet files of images, feature files, folders, globs or lists; "
        "local, s3:// or gs://. With several cameras, give one for each.",
    ),
]
MODELS = Option(
    "--model", metavar="PATH", help="An image or mesh, a folder of them, or a saved finder. May be repeated."
)
Truth = Annotated[
    str, Option(metavar="PATH", help="Labelled boxes or poses: CSV, COCO, YOLO, VOC, CVAT, BOP or GTSDB.")
]
Workers = Annotated[
    int | None,
    Option(metavar="N", min=0, help="Ray actors; 0 is this process.  [default: 0 for a small job, else one a core]"),
]
Address = Annotated[str | None, Option(metavar="A", help="A running Ray cluster: auto, HOST:PORT or ray://...")]
_BOX = "LEFT TOP RIGHT BOTTOM"
_CROP_HELP = "Cut the template out of the one image that is given for it."
Crop = Annotated[Box, Option(metavar=_BOX, help=_CROP_HELP)]
AsJson = Annotated[bool, Option("--json", help="Print JSON, one object a line.")]
Plots = Annotated[str | None, Option("--plots", metavar="DIR", help="Write plots into this folder.")]

# For each option, by the name of the field that it sets: the type, what stands for the value, and the help.
OptionGroup = dict[str, tuple[Any, str | None, str]]
Command = Callable[..., None]

QUERY_OPTIONS: OptionGroup = {
    "max_matches": (int | None, "N", "Report at most this many a scene."),
    "false_alarms": (
        float | None,
        "F",
        "False matches to expect in a scene; 'inf' reports the best whatever they are.  [default: 0.01]",
    ),
    "min_score": (float | None, "S", "Report only matches with at least this score."),
    "region": (Box, _BOX, "Report only matches whose centre lies in this box of the scene."),
}
SPACE_OPTIONS: OptionGroup = {
    "rotation": (Range, "LO HI", "Degrees, counter-clockwise.  [default: -180 180]"),
    "scale": (Range, "LO HI", "Size relative to the template.  [default: 0.5 2]"),
    "width": (Range, "LO HI", "Width of the object in scene pixels, in place of --scale."),
    "stretch": (float | None, "S", "Largest ratio of the two axes' scales; 1 allows none.  [default: 1.3]"),
    "polarity": (Literal["same", "either"] | None, None, "'either' also finds the negative.  [default: same]"),
    "camera": (str | None, "FILE", "Solids: the calibration of one camera or several; OpenCV's YAML or XML, or JSON."),
    "distance": (Range, "LO HI", "Solids: from the camera to the model's centre, in model units."),
    "noise": (float | None, "PIXELS", "Solids: an observed feature's standard deviation."),
    "features": (Literal["auto", "points", "lines"] | None, None, "Solids: which to use.  [default: auto]"),
    "assignment": (
        Literal["independent", "dependent"] | None,
        None,
        "Solids: 'dependent' is for features in contour order.  [default: independent]",
    ),
    "effort": (float | None, "E", "Solids: multiplies the number of starting hypotheses.  [default: 1]"),
    "up": (tuple[float, float, float] | None, "X Y Z", "Solids: which way is up in the model; bounds the viewpoints."),
    "elevation": (Range, "LO HI", "Solids: degrees of the camera above the horizon of --up.  [default: 0 90]"),
}


def taking_bounds(command: Command) -> Command:
    """The command with --crop and the spaces' options. Its parameter `bounds` receives those that were given."""
    return _with_group(command, "bounds", {"crop": (Box, _BOX, _CROP_HELP)} | SPACE_OPTIONS)


def taking_query(command: Command) -> Command:
    """The command with the query's options. Its parameter `query_fields` receives those that were given."""
    return _with_group(command, "query_fields", QUERY_OPTIONS)


def _with_group(command: Command, parameter: str, group: OptionGroup) -> Command:
    @wraps(command)
    def with_options(**values: Any) -> None:
        given = {name: value for name in group if (value := values.pop(name)) is not None}
        command(**{parameter: given}, **values)

    keyword = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(name, keyword, default=None, annotation=Annotated[kind, Option(metavar=metavar, help=text)])
        for name, (kind, metavar, text) in group.items()
    ]
    own = [one.replace(kind=keyword) for one in inspect.signature(command).parameters.values() if one.name != parameter]
    with_options.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return with_options


def placement(workers: int | None, address: str | None, is_small: bool) -> dict[str, Any]:
    """A Cluster's arguments. Starting Ray takes seconds, which a small job or a single core does not win back."""
    from infocons_dist.search.threads import thread_count

    if workers is None and address is None and (is_small or thread_count() == 1):
        return {"workers": 0}
    return {"workers": workers, "address": address}


def write_plots(figures: Iterable[tuple[str, "Figure"]], folder: str) -> None:
    from infocons_dist.files.outputs import make_folder
    from infocons_dist.report.figures import save_figure

    for name, figure in figures:
        log.info("Plot: %s", save_figure(figure, make_folder(folder) / f"{name}.png"))
