"""The paper's Figs. 1 to 5 for any template, and the camera's noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from infocons_dist.files.pixels import split_alpha
from infocons_dist.flat.analysis.camera_noise import CameraNoise
from infocons_dist.flat.analysis.report import Analysis, rank
from infocons_dist.flat.analysis.surfaces import Ambiguity, Surface
from infocons_dist.report.figures import literal, new_figure

MAX_RANKED = 200


def plot_autocorrelations(analysis: Analysis) -> Figure:
    """Figs. 1 and 2: the surfaces, and slices through their peaks."""
    surfaces, template = analysis.autocorrelations(), analysis.template
    figure = new_figure(12, 7)
    figure.suptitle(f"Autocorrelation of {literal(template.label)}")
    (picture, position, contraction), (turns, shifts, scales) = figure.subplots(2, 3, height_ratios=(3, 2))
    _show_picture(picture, template.pixels, template.mask)
    _show_surface(position, surfaces["position"], "Position", "x shift, pixels", "y shift, pixels")
    _show_surface(contraction, surfaces["contraction"], "Contraction", "scale_x", "scale_y")
    contraction.invert_yaxis()
    turns.plot(surfaces["rotation"].x, surfaces["rotation"].values[0])
    turns.set(xlabel="rotation, degrees", ylabel="autocorrelation", xticks=range(-180, 181, 90))
    for axes, name, unit in ((shifts, "position", "shift, pixels"), (scales, "contraction", "scale")):
        values, x, y = surfaces[name]
        axes.plot(x, values[len(y) // 2], label="along x")
        axes.plot(y, values[:, len(x) // 2], label="along y")
        axes.set_xlabel(unit)
        axes.legend()
    return figure


def plot_ranking(analyses: Sequence[Analysis]) -> Figure:
    """Figs. 3 and 4: the complexities of the templates, the most complex first."""
    ranked = rank(analyses)[:MAX_RANKED]
    figure = new_figure(12, 1.4 + 0.22 * len(ranked))
    parts = {"Total": "total", "Positional": "position", "Rotational": "rotation", "Contractional": "contraction"}
    for axes, (title, part) in zip(figure.subplots(1, 4, sharey=True), parts.items(), strict=True):
        axes.barh(range(len(ranked)), [getattr(one, part).complexity for one in ranked])
        axes.set_title(f"{title} complexity")
    figure.axes[0].set_yticks(range(len(ranked)), [literal(one.template.label) for one in ranked])
    figure.axes[0].set_ylim(len(ranked) - 0.4, -0.6)
    return figure


def plot_ambiguity(ambiguity: Ambiguity, scene: NDArray[Any]) -> Figure:
    """Fig. 5: the matched against the weighted filter, and the row through the weighted filter's peak."""
    matched, weighted, own = ambiguity
    figure = new_figure(13, 7.5)
    panels = figure.subplot_mosaic("SMW;ACC")
    _show_picture(panels["S"], split_alpha(scene)[0])
    _show_surface(panels["A"], own, "Autocorrelation of the replica", "x shift, pixels", "y shift, pixels")
    for key, surface, title in (("M", matched, "Matched filter"), ("W", weighted, "Weighted filter")):
        _show_surface(panels[key], surface, f"{title}, peak ringed", "x", "y")
        row, column = np.unravel_index(surface.values.argmax(), surface.values.shape)
        panels[key].plot(surface.x[column], surface.y[row], "o", color="red", fillstyle="none", markersize=14)
    panels["C"].plot(matched.x, matched.values[row], color="grey", label="matched")
    panels["C"].plot(weighted.x, weighted.values[row], label="weighted")
    panels["C"].plot(own.x + weighted.x[column], own.values[own.y == 0][0], "--", label="autocorrelation")
    panels["C"].set(xlabel=f"x, at y = {weighted.y[row]:g}", ylabel="filter output")
    panels["C"].legend()
    return figure


def plot_noise(noise: CameraNoise) -> Figure:
    figure = new_figure(6, 4)
    axes = figure.subplots()
    brightness, sigmas = zip(*noise.by_brightness, strict=True)
    axes.plot(brightness, sigmas, "o-")
    axes.axhline(noise.sigma, color="grey", linestyle="--")
    axes.set(xlabel="brightness", ylabel="standard deviation", ylim=(0, 1.3 * max(sigmas)))
    axes.set_title(f"Noise in {noise.frames} frames: skew {noise.skew:.2f}, kurtosis {noise.kurtosis:.2f}")
    return figure


def _show_picture(axes: Axes, colour: NDArray[Any], mask: NDArray[Any] | None = None) -> None:
    values = np.nan_to_num(colour.astype(np.float32))
    shown = np.broadcast_to((values - values.min()) / (np.ptp(values) or 1), (*values.shape[:2], 3))
    axes.imshow(shown if mask is None else np.dstack([shown, mask]))
    axes.set_facecolor("0.6")


def _show_surface(axes: Axes, surface: Surface, title: str, across: str, down: str) -> None:
    values, x, y = surface
    half = (x[-1] - x[0]) / max(1, len(x) - 1) / 2 or 0.5
    image = axes.imshow(values, cmap="gray", extent=(x[0] - half, x[-1] + half, y[-1] + half, y[0] - half))
    axes.figure.colorbar(image, ax=axes, shrink=0.7)
    axes.set(title=title, xlabel=across, ylabel=down)
