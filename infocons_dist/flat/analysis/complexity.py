"""The one figure of the analysis that an evaluation shows."""

from infocons_dist.flat.analysis.report import analyze
from infocons_dist.flat.model.template import Template


def positional_complexity(template: Template, width: float) -> float:
    """The template's complexity over position, when it is `width` pixels wide."""
    return analyze(template, width=width).position.complexity
