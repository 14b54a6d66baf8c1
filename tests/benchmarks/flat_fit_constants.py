"""Refits the constants behind significance and covariance: `python tests/benchmarks/flat_fit_constants.py`.

It takes about ten minutes on one core, and prints each constant as the source has it and as it is fitted.
"""

import numpy as np
from flat_samples import absent_searches, present_searches
from scipy import optimize

from infocons_dist.flat.detect import matches
from infocons_dist.flat.scoring import false_alarms, fit_test

# The share of the searches whose best maximum is taken at its value. The threshold lies in the far tail.
TAIL = 0.05
# The pixels' weight over the bands' is not fitted here: it ranks photographed road signs best, and these are drawn.
RATIO = 2 / 3


def gumbel(scores, log_trials, weight=None):
    """The weight and offset under which the best scores of the searches are most likely.

    Maxima above s are Poisson with the mean exp(log trials + offset - weight * s), so the best has Gumbel's law.
    """
    floors = np.quantile(scores - log_trials, 1 - TAIL) + log_trials

    def loss(parameters):
        slope, offset = weight or parameters[0], parameters[1]
        log_means = log_trials + offset - slope * np.maximum(scores, floors)
        return (np.exp(log_means) - (scores > floors) * (np.log(slope) + log_means)).sum()

    return optimize.minimize(loss, (1, -10), bounds=[(0.1, 5), (-30, 10)]).x


def clutter_of(absent, weight=None):
    best = np.array([(each.terms[:, :-1].sum(axis=1) + RATIO * each.terms[:, -1]).max(initial=0) for each in absent])
    return gumbel(best, np.log([each.trials for each in absent]), weight)


def significance_constants(absent, present):
    pictures, outlines = ([each for each in absent if (each.kind == "silhouette") == wanted] for wanted in (0, 1))
    weight, offset = clutter_of(pictures)
    yield false_alarms, "BAND_WEIGHT", weight
    yield false_alarms, "PIXEL_WEIGHT", weight * RATIO
    yield false_alarms, "PICTURE_OFFSET", offset
    yield false_alarms, "SILHOUETTE_OFFSET", clutter_of(outlines, weight)[1]
    yield fit_test, "MAX_UNEXPLAINED", np.quantile([each.agreement["unexplained"] for each in present], 0.98)


def covariance_constants(present):
    """The widening under which the errors in position are most likely, for Student's law with 4 degrees of freedom."""
    placed = [each for each in present if not each.match.undetermined and each.match.symmetry_order == 1]
    misfits = np.array([each.match.misfit for each in placed])
    squares = np.array(
        [each.error[:2] @ np.linalg.solve(each.match.covariance[:2, :2], each.error[:2]) for each in placed]
    )
    squares *= np.maximum(misfits / matches.USUAL_MISFIT, 1) ** matches.MISFIT_POWER

    def loss(parameters):
        widening = np.maximum(misfits / parameters[0], 1) ** parameters[1]
        return (np.log(widening) + 3 * np.log1p(squares / widening / 2)).sum()

    usual, power = optimize.minimize(loss, (1.2, 1), bounds=[(1, 2), (0, 3)]).x
    yield matches, "USUAL_MISFIT", usual
    yield matches, "MISFIT_POWER", power


def report(absent, present):
    print("| Constant | In the source | Fitted |\n|---|--:|--:|")
    for module, name, fitted in (*significance_constants(absent, present), *covariance_constants(present)):
        print(f"| {module.__name__.rpartition('.')[2]}.{name} | {getattr(module, name)} | {fitted:.2f} |")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    report(list(absent_searches(140, rng)), list(present_searches(210, rng)))
