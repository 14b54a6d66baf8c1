"""Refits the constants behind significance and covariance: `python tests/benchmarks/flat_fit_constants.py`.

It takes about five minutes on one core, and prints each constant as the source has it and as it is fitted.
"""

from itertools import chain

import numpy as np
from flat_samples import absent_searches, lookalike_fits, present_searches
from scipy import optimize

from infocons_dist.flat.detect import matches
from infocons_dist.flat.scoring import evidence, false_alarms, fit_test, lookalikes

# The share of the searches whose best maximum is taken at its value. The threshold lies in the far tail.
TAIL = 0.05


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


def sums_of(terms):
    """The evidence of the bands, and that of the pixels."""
    return np.column_stack([terms[:, :-1].sum(axis=1), terms[:, -1]])


def pixel_ratio(absent, present):
    """The pixels' weight over the bands' that ranks objects above clutter most often."""
    objects, clutter = (
        sums_of(np.array([each.terms for each in present])),
        sums_of(np.vstack([each.terms for each in absent])),
    )
    ratios = np.linspace(0, 2, 41)
    return ratios[np.argmax([np.mean((objects @ (1, each))[:, None] > clutter @ (1, each)) for each in ratios])]


def clutter_of(absent, ratio, weight=None):
    best = np.array([(sums_of(each.terms) @ (1, ratio)).max(initial=0) for each in absent])
    return gumbel(best, np.log([each.trials for each in absent]), weight)


def significance_constants(absent, present):
    pictures, outlines = ([each for each in absent if (each.kind == "silhouette") == wanted] for wanted in (0, 1))
    weight, offset = clutter_of(pictures, ratio := pixel_ratio(absent, present))
    yield false_alarms, "BAND_WEIGHT", weight
    yield false_alarms, "PIXEL_WEIGHT", weight * ratio
    yield false_alarms, "PICTURE_OFFSET", offset
    yield false_alarms, "SILHOUETTE_OFFSET", clutter_of(outlines, ratio, weight)[1]
    yield fit_test, "MAX_UNEXPLAINED", np.quantile([each.agreement["unexplained"] for each in present], 0.98)
    yield evidence, "USUAL_UNEXPLAINED", np.median(np.concatenate([each.unexplained for each in absent]))
    bandwidths = np.concatenate([each.bandwidths for each in absent])
    yield evidence, "NATURAL_BANDWIDTH", np.quantile(bandwidths[bandwidths > 0], 0.75)


def lookalike_constants(fits):
    """The exponent of the law u^(DOF / 2), by maximum likelihood on the fits that could pass for a match."""
    low, high = fit_test.COPY, 0.6
    close = fits[(fits > low) & (fits < high)]

    def loss(power):
        return np.log((high**power - low**power) / power) - power * np.log(close).mean()

    yield lookalikes, "DOF", 2 * optimize.minimize_scalar(loss, bounds=(0.1, 20)).x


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


def report(absent, present, fits):
    print("| Constant | In the source | Fitted |\n|---|--:|--:|")
    constants = significance_constants(absent, present), lookalike_constants(fits), covariance_constants(present)
    for module, name, fitted in chain(*constants):
        print(f"| {module.__name__.rpartition('.')[2]}.{name} | {getattr(module, name)} | {fitted:.2f} |")


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    report(
        list(absent_searches(105, rng)), list(present_searches(140, rng)), np.fromiter(lookalike_fits(60, rng), float)
    )
