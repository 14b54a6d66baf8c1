"""`infocons evaluate`: a run against ground truth."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from infocons_dist.cli import options
from infocons_dist.cli.terminal import number, print_json, print_table
from infocons_dist.report.text import counted

if TYPE_CHECKING:
    from infocons_dist.report.evaluation import Evaluation

log = logging.getLogger(__name__)


def evaluate(
    run: Annotated[str, Argument(metavar="RUN", help="The folder that `find --out` wrote.")],
    truth: options.Truth,
    models: Annotated[
        list[str] | None,
        Option("--model", metavar="PATH", help="As in find. Solids' poses need them; templates add complexity."),
    ] = None,
    crop: options.Crop = None,
    overlap: Annotated[float, Option(metavar="IOU", help="Least intersection over union of the boxes.")] = 0.5,
    tolerance: Annotated[float, Option(metavar="T", help="How far a solid's vertices may be off, in diameters.")] = 0.1,
    as_json: options.AsJson = False,
    plots: options.Plots = None,
) -> None:
    """Score a run against labelled boxes or poses."""
    from infocons_dist.report import evaluation

    result = evaluation.evaluate(run, truth, _models(models or [], crop), overlap, tolerance)
    _say_what_is_left_out(result)
    if as_json:
        print_json(result.as_dict())
    else:
        _print_tables(result)
    if plots is not None:
        _write_plots(result, plots)


def _models(sources: list[str], crop: options.Box) -> Sequence[Any]:
    """The models. BOP's are taken as its toolkit takes them: whole, with the symmetries that it lists."""
    from infocons_dist.cli.loading import load_models
    from infocons_dist.families import MODEL_FILES
    from infocons_dist.files import bop
    from infocons_dist.files.scenes import MESHES, list_scenes

    files = list_scenes(sources, (MESHES, *MODEL_FILES)).scenes  # some have their textures beside them
    return list(map(bop.read_model, files)) if crop is None and bop.are_models(files) else load_models(sources, crop)


def _say_what_is_left_out(result: "Evaluation") -> None:
    if result.scenes_not_searched:
        log.info("Left out %s that the run does not hold.", counted(result.scenes_not_searched, "labelled scene"))
    if result.scenes_not_labelled:
        log.info("Left out %s that the truth does not list.", counted(result.scenes_not_labelled, "scene"))
    if result.failed_scenes:
        log.warning("%s failed in the run; objects there count as missed", counted(result.failed_scenes, "scene"))


def _print_tables(result: "Evaluation") -> None:
    headings = ["class", "objects", "recognised", "misclassified", "missed", "wrong matches", "AP", "complexity"]
    rows = [[*one[:6], number(one.average_precision, ".3f"), number(one.complexity, ".0f")] for one in result.classes]
    shown = len(headings) - (not result.complexities)
    print_table(headings[:shown], (row[:shown] for row in rows))
    if confused := [(*labels, n) for labels, n in result.confusion.most_common() if len({*labels, None}) == 3]:
        print()
        print_table(["true class", "found as", "count"], confused, text_columns=2)
    if errors := [(name, n, *map(number, rest)) for name, (n, *rest) in result.pose_errors.items()]:
        print()
        print_table(["pose error", "objects", "bias", "rms", "largest"], errors)
    print()
    figures = {
        "average precision": f"{result.average_precision:.3f}",
        "mean over classes": f"{result.mean_average_precision:.3f}",
        "recognition rate": f"{result.recognition_rate:.1%}",
        "best match right": f"{result.best_match_rate:.1%}",
        "false alarms a scene": f"{result.false_alarms:.3g}",
    }
    figures |= {f"BOP recall, {name.upper()}": number(one, ".3f") for name, one in (result.bop_recall or {}).items()}
    print_table([f"{counted(result.objects, 'object')} in {counted(result.scenes, 'scene')}", ""], figures.items())


def _write_plots(result: "Evaluation", folder: str) -> None:
    from infocons_dist.report import evaluation_plots as plots

    figures = {"precision-recall": plots.plot_precision_recall(result), "confusion": plots.plot_confusion(result)}
    if result.complexities:
        figures["errors-against-complexity"] = plots.plot_errors_against_complexity(result)
    options.write_plots(figures.items(), folder)
