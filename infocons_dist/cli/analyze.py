"""`infocons analyze`: what templates and a camera allow, before any search."""

import logging
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from infocons_dist.cli import options
from infocons_dist.cli.terminal import number, print_json, print_table
from infocons_dist.errors import InputError
from infocons_dist.report.text import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from infocons_dist.flat.analysis.camera_noise import CameraNoise
    from infocons_dist.flat.analysis.report import Analysis

log = logging.getLogger(__name__)


def analyze(
    templates: Annotated[
        list[str] | None, Argument(metavar="TEMPLATE", help="Images or folders. Several are ranked.")
    ] = None,
    crop: options.Crop = None,
    noise: Annotated[
        float | None,
        Option(metavar="SIGMA", help="In the template's grey levels.  [default: 1 % of its brightest value]"),
    ] = None,
    frames: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Repeated frames of a still scene, to measure the noise. May be repeated."),
    ] = None,
    width: Annotated[float | None, Option(metavar="PIXELS", help="Analyse each object at this width.")] = None,
    scene: Annotated[
        str | None, Option(metavar="FILE", help="With --plots: draw both filters' ambiguity in this scene.")
    ] = None,
    as_json: options.AsJson = False,
    plots: options.Plots = None,
) -> None:
    """Say how precisely templates can be located, and which are poor."""
    from infocons_dist.cli.loading import load_templates
    from infocons_dist.flat.analysis import report as analysis

    if not (templates or frames):
        raise InputError("give a template to analyse, or --frames to measure the camera's noise")
    if frames and noise is not None:
        raise InputError("--noise and --frames both set the noise; give one of them")
    if scene is not None and not (templates and plots is not None):
        raise InputError("--scene needs a template, and --plots for its surfaces")
    camera = _measure(frames) if frames else None
    sigma = camera.sigma if camera else noise
    analyses = analysis.rank(analysis.analyze(one, sigma, width) for one in load_templates(templates or [], crop))
    if as_json:
        for data in [*([{"camera": camera.as_dict()}] if camera else []), *(one.as_dict() for one in analyses)]:
            print_json(data)
    else:
        _print_report(analyses, camera)
    if plots is not None:
        options.write_plots(_figures(analyses, camera, scene), plots)


def _measure(sources: Sequence[str]) -> "CameraNoise":
    from infocons_dist.cli.loading import list_files
    from infocons_dist.files.images import read_image
    from infocons_dist.flat.analysis.camera_noise import measure_noise

    return measure_noise([read_image(frame) for frame in list_files(sources, "frames")])


def _print_report(analyses: Sequence["Analysis"], camera: "CameraNoise | None") -> None:
    if camera:
        _print_camera(camera)
    if len(analyses) == 1:
        _print_measures(analyses[0])
    elif analyses:
        _print_ranking(analyses)
    verdicts = [f"{one.template.label}: {'; '.join(one.warnings)}." for one in analyses if one.warnings]
    for verdict in verdicts or ["No weakness found."] * bool(analyses):
        print(printable(verdict))


def _print_camera(camera: "CameraNoise") -> None:
    rows = [("standard deviation", number(camera.sigma), ""), ("skew", f"{camera.skew:z.2f}", 0)]
    rows += [("kurtosis", f"{camera.kurtosis:.2f}", 3)]
    rows += [(f"correlation, {way}", f"{value:z.3f}", 0) for way, value in camera.correlation.items()]
    rows += [(f"deviation at brightness {level:.4g}", number(sigma), "") for level, sigma in camera.by_brightness]
    rows += [("pixels clipped or missing", f"{camera.left_out:.1%}", "")]
    _print_block([f"noise in {camera.frames} frames", "measured", "white Gaussian"], rows)
    if camera.warnings:
        print(f"The bounds take this noise as white and Gaussian, but {'; '.join(camera.warnings)}.\n")


def _print_measures(one: "Analysis") -> None:
    total, names = one.total, one.total.names
    print(printable(f"{one.template.label}: {total.area:.0f} pixels, energy {total.energy:.3g}, noise {one.noise:.3g}"))
    print()
    by_parameter = {"bound in clutter": one.in_clutter.bounds, "bound on black": total.bounds}
    by_parameter["coherence scale"] = total.coherence_scales
    rows = [[title, *map(_figure, values.values())] for title, values in by_parameter.items()]
    _print_block(["pixels, degrees", *names], rows)
    parts = {"all six": total, "position": one.position, "rotation": one.rotation, "contraction": one.contraction}
    measures = {
        "coherence volume": "coherence_volume",
        "recognisability": "recognisability",
        "complexity": "complexity",
    }
    rows = [[title, *(_figure(getattr(part, name)) for part in parts.values())] for title, name in measures.items()]
    _print_block(["unknown", *parts], rows)
    for title, matrix in (("Fisher matrix", total.fisher), ("bandwidth matrix", one.position.bandwidth)):
        rows = [[name, *map(number, row)] for name, row in zip(names, matrix, strict=False)]
        _print_block([title, *names[: len(matrix)]], rows)
    share, area = one.edges
    print(f"Of the information on position, edges ({area:.0%} of it) hold {share:.0%}, the interior {1 - share:.0%}.")
    print(f"Clutter without it scores up to {one.chance_score:.2f}.")


def _print_ranking(analyses: Sequence["Analysis"]) -> None:
    headings = ["template", "complexity", "positional", "rotational", "contractional", "in edges", "chance score"]
    rows = [
        [
            one.template.label,
            *(number(part.complexity) for part in (one.total, one.position, one.rotation, one.contraction)),
            f"{one.edges.information:.0%}",
            f"{one.chance_score:.2f}",
            number(one.noise),
            *(_figure(one.in_clutter.bounds[name]) for name in ("x", "y", "rotation")),
        ]
        for one in analyses
    ]
    _print_block([*headings, "noise", "x bound", "y bound", "rotation bound"], rows)


def _print_block(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print_table(headings, rows)
    print()


def _figure(value: float) -> str:
    return number(value) if math.isfinite(value) else "unbounded"


def _figures(
    analyses: Sequence["Analysis"], camera: "CameraNoise | None", scene: str | None
) -> Iterator[tuple[str, "Figure"]]:
    from infocons_dist.report import analysis_plots as plots

    if camera:
        yield "noise", plots.plot_noise(camera)
    if len(analyses) > 1:
        yield "ranking", plots.plot_ranking(analyses)
    for one in analyses:
        yield f"{one.template.label}.autocorrelation", plots.plot_autocorrelations(one)
        if scene is not None:
            yield f"{one.template.label}.ambiguity", _ambiguity_figure(one, scene)


def _ambiguity_figure(one: "Analysis", scene: str) -> "Figure":
    """A plot of both filters over the scene, at the rotation and scales of the template's best match."""
    from infocons_dist.files.images import read_image
    from infocons_dist.finder import Finder
    from infocons_dist.flat.analysis.surfaces import UPRIGHT, check_size
    from infocons_dist.report.analysis_plots import plot_ambiguity

    pixels = read_image(scene)
    check_size(pixels.shape, scene)
    matches = Finder([one.template]).find(pixels, max_matches=1)
    if not matches:
        log.warning("%s is not found in %s, so its replica is upright at its own size", one.template.label, scene)
    return plot_ambiguity(one.ambiguity(pixels, matches[0].pose if matches else UPRIGHT), pixels)
