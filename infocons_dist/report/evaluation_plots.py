"""Precision against recall, the confusion of classes, and errors against complexity."""

import numpy as np
from matplotlib.figure import Figure

from infocons_dist.report.evaluation import Evaluation
from infocons_dist.report.figures import literal, new_figure

MAX_CONFUSED = 80  # classes in the matrix


def plot_precision_recall(evaluation: Evaluation) -> Figure:
    figure = new_figure(6, 5)
    axes = figure.subplots()
    _, recall, precision = evaluation.curve
    axes.step([0, *recall], [*(precision[:1] or [0]), *precision], where="pre")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    axes.set_title(f"Average precision {evaluation.average_precision:.3f}, class and place right")
    axes.grid(alpha=0.3)
    return figure


def plot_confusion(evaluation: Evaluation) -> Figure:
    """The confusion matrix. If not all classes fit, it shows those with the most errors."""
    worst = sorted(evaluation.classes, key=lambda one: one.recognised - one.objects - one.wrong_matches)[:MAX_CONFUSED]
    labels = [one.label for one in evaluation.classes if one in worst and (one.objects or one.wrong_matches)]
    counts = np.array([[evaluation.confusion[true, found] for found in [*labels, None]] for true in [*labels, None]])
    side = 3.5 + 0.22 * len(labels)
    figure = new_figure(side, side)
    axes = figure.subplots()
    shades = np.log1p(counts) / np.log1p(counts.max())
    axes.imshow(shades, cmap="Blues", vmin=0)
    for row, column in np.argwhere(counts):
        colour = "white" if shades[row, column] > 0.6 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", size=7, color=colour)
    axes.set_xticks(range(len(counts)), [*map(literal, labels), "(missed)"], rotation=90)
    axes.set_yticks(range(len(counts)), [*map(literal, labels), "(nothing)"])
    axes.set(xlabel="found as", ylabel="true class")
    return figure


def plot_errors_against_complexity(evaluation: Evaluation) -> Figure:
    """A plot of errors against complexity. The paper finds that simple objects get the false matches (section 10)."""
    figure = new_figure(11, 4.5)
    wrong, lost = figure.subplots(1, 2, sharex=True)
    for one in evaluation.classes:
        shares = {wrong: one.wrong_matches / evaluation.scenes}
        shares |= {lost: 1 - one.recognised / one.objects} if one.objects else {}
        for axes, share in shares.items() if one.complexity is not None else ():
            axes.plot(one.complexity, share, "o", color="C0")
            place = (one.complexity or 0, share)
            axes.annotate(literal(one.label), place, xytext=(4, 3), textcoords="offset points", size=8)
    wrong.set(xlabel="positional complexity", ylabel="wrong matches a scene")
    lost.set(xlabel="positional complexity", ylabel="share of objects not recognised")
    return figure
