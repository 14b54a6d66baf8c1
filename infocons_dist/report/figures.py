"""What all plots share. Figures are made without pyplot, so they need no screen and touch no global state."""

import io
import warnings
from pathlib import Path

from matplotlib.figure import Figure

from infocons_dist.files.outputs import write_new
from infocons_dist.report.text import printable

_LONGEST_LABEL = 40


def new_figure(width: float, height: float) -> Figure:
    return Figure(figsize=(width, height), dpi=110, layout="constrained")


def literal(label: str) -> str:
    """A user's label, escaped for a plot, where dollar signs would start a formula."""
    shown = printable(label)
    return (shown if len(shown) <= _LONGEST_LABEL else shown[: _LONGEST_LABEL - 1] + "…").replace("$", r"\$")


def save_figure(figure: Figure, path: Path) -> Path:
    """Writes the figure as PNG under the next free name, and returns that name."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(buffer, format="png")
    return write_new(path, buffer.getvalue())
