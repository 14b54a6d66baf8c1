"""From verified candidates to their log odds and significance, and to the objects among them."""

import math
from typing import NamedTuple

import numpy as np

from infocons_dist.arrays import Doubles, Flags, Indices
from infocons_dist.flat.detect.verify import Verified
from infocons_dist.flat.index.footprint import MAX_OVERLAP
from infocons_dist.flat.kernels.block_moments import AREA, N
from infocons_dist.flat.kernels.records import SHIFTS
from infocons_dist.flat.prepared import PreparedTemplates
from infocons_dist.flat.sampling.candidates import Candidates
from infocons_dist.flat.scoring import lookalikes
from infocons_dist.flat.scoring.evidence import pixel_log_ratio, pixel_terms
from infocons_dist.flat.scoring.fit_test import COPY, Fits, fits_of
from infocons_dist.search.decision import Maxima, Verdict, judge
from infocons_dist.search.match import Query

MIN_IN_FRAME = 0.4, 0.3  # of an object's area, and of its variance
SAME_CENTRE = 0.2  # radii
NEUTRAL_TINT = 0.03  # the share of chroma that noise and compression give a grey object
# What an upright reading gains in unit LLR: if only noise is left, and if the template itself is not exact.
UPRIGHT_WEIGHTS = 0.02, 0.6
CONTRAST_WEIGHT = 0.04  # in unit LLR, for each unit of log contrast: it only breaks ties


class Decision(NamedTuple):
    verified: Verified
    terms: Doubles  # of the evidence against clutter
    maxima: Maxima
    verdicts: list[Verdict]

    @property
    def winners(self) -> Indices:
        return np.array([verdict.winner for verdict in self.verdicts], np.int64)


def decide(prepared: PreparedTemplates, verified: Verified, query: Query, area: int) -> Decision:
    """The verdicts on the candidates, which a search of so many pixels has found."""
    verified = verified.take(_are_eligible(verified, query))
    candidates, agreements, models = verified.candidates, verified.agreements.copy(), verified.candidates["model"]
    agreements["miscoloured"] += _tinted(prepared, verified)
    # Whole numbers of 8 or 16 bits, and fractions of 1, differ by factors of 256.
    relit = CONTRAST_WEIGHT * np.abs((agreements["log_contrast"] + math.log(16)) % math.log(256) - math.log(16))
    likelihoods = agreements["likelihood"] - agreements["miscoloured"]
    upright, square = prepared.pose_prior.nearness(candidates)
    favoured = (upright + square) / 2 * np.interp(agreements["misfit"], (1.2, 3), UPRIGHT_WEIGHTS)
    log_odds = verified.log_ratios + pixel_log_ratio(prepared.pyramids, candidates, likelihoods, relit - favoured)
    log_odds += prepared.log_priors[models]
    order = np.argsort(-log_odds, kind="stable")
    suppressed_by = order[prepared.footprints.suppressors(candidates.take(order))]
    leaders = order[suppressed_by == order]

    fits = fits_of(prepared.footprints, candidates, agreements, leaders)
    terms = _terms(prepared, verified, fits)
    by_clutter, by_lookalikes = _log_expected(prepared, verified, terms, fits, leaders, area)
    significance = -np.logaddexp(by_clutter, by_lookalikes + lookalikes.DOF * relit) / math.log(10)
    vouch = _are_upright_readings(prepared, candidates.take(order), candidates.take(suppressed_by))
    np.maximum.at(significance, suppressed_by[vouch], significance[order[vouch]])

    maxima = Maxima(models, log_odds, significance, prepared.centres_of(candidates))
    # The overlap could be all the evidence of a doubtful match, unless it is a copy.
    tolerated = np.interp(-by_clutter / math.log(10), (3, 7), (0.2, MAX_OVERLAP))
    tolerated[fits.whole < COPY] = MAX_OVERLAP
    verdicts = judge(
        maxima, lambda order: prepared.footprints.suppressors(candidates.take(order), tolerated[order]), query
    )
    return Decision(verified, terms, maxima, verdicts)


def _are_upright_readings(prepared: PreparedTemplates, candidates: Candidates, leaders: Candidates) -> Flags:
    """Which candidates are their leader's object, read upright. A better fit must not make that object less sure."""
    apart = np.hypot(*(candidates["pose"] - leaders["pose"])[:, :2].T)
    is_same = (candidates["model"] == leaders["model"]) & (apart < SAME_CENTRE * prepared.footprints.radii_of(leaders))
    return np.asarray(is_same & (candidates["freedom"] == SHIFTS))


def _terms(prepared: PreparedTemplates, verified: Verified, fits: Fits) -> Doubles:
    """The terms of each candidate's evidence: those of its bands, and last that of its pixels."""
    agreements, models = verified.agreements, verified.candidates["model"]
    # Any edge fits a part of a silhouette.
    least = np.where(prepared.are_silhouettes[models], fits.unexplained, np.minimum.reduce(fits))
    shown = np.where(least < fits.whole, np.maximum(agreements["visible"], 0.7), 1)
    by_pixels = pixel_terms(prepared.pyramids, models, least, agreements["in_frame"] * shown**0.5)
    return np.column_stack([verified.terms.reshape(-1, 9), by_pixels])


def _log_expected(
    prepared: PreparedTemplates, verified: Verified, terms: Doubles, fits: Fits, leaders: Indices, area: int
) -> tuple[Doubles, Doubles]:
    """The logs of how often clutter, and how often a look-alike, would do as well as each candidate."""
    candidates, agreements, models = verified.candidates, verified.agreements, verified.candidates["model"]
    trials = prepared.trials_in(area)
    fewer_trials = prepared.pose_prior.log_shares(candidates, area, trials)
    by_clutter = prepared.clutter.log_expected(terms, models, trials) + fewer_trials
    # A look-alike would stand out but for its poor fit. Learned clutter was calibrated with such fits as they are.
    credited = terms if prepared.clutter.is_learned else np.maximum(terms, 0)
    at_best = prepared.clutter.log_expected(credited, models, trials) + fewer_trials
    stand_out = at_best < math.log(Query().false_alarms)
    places = leaders[stand_out[leaders]]
    # Natural clutter would stand out a hundredth of a time. This scene's does so about as often as odd readings do.
    odd = lookalikes.are_odd(prepared.footprints, candidates, agreements, places, prepared.are_drawn)
    by_clutter += odd * np.log1p(max(int(odd[places].sum()) - 1, 0) / Query().false_alarms)
    is_copy = (fits.whole < COPY) & (agreements["in_frame"] > 0.9) & ~odd
    by_clutter -= is_copy * np.log(_discoveries(at_best, models, leaders[is_copy[leaders]]))[models]
    witnesses = lookalikes.witnesses_of(fits, models, agreements, places)
    return by_clutter, lookalikes.log_expected(fits, witnesses, prepared.are_drawn[models], prepared.clutter.is_learned)


def _discoveries(log_expected: Doubles, models: Indices, copies: Indices) -> Doubles:
    """For each model, how many of the `copies` stand out together, or 1 (Benjamini and Hochberg).

    Where copies abound, one more is that many times likelier to be real. One of them must stand out alone.
    """
    counts = np.ones(models.max(initial=0) + 1)
    for model in np.unique(models[copies]).tolist():
        expected = np.sort(log_expected[copies[models[copies] == model]])
        passes = expected < np.log(np.arange(1, len(expected) + 1) * Query().false_alarms)
        counts[model] = np.flatnonzero(passes)[-1] + 1 if passes[0] else 1
    return counts


def _are_eligible(verified: Verified, query: Query) -> Flags:
    """Which candidates reach the least score, and lie far enough in the frame."""
    areas, least = verified.agreements["blocks"].sum(axis=1), -np.inf if query.min_score is None else query.min_score
    scores = verified.candidates["score"] * verified.candidates["sign"]
    in_frame = np.column_stack([areas[:, N] / areas[:, AREA], verified.agreements["in_frame"]])
    return np.asarray((in_frame >= MIN_IN_FRAME).all(axis=1) & (scores >= least))


def _tinted(prepared: PreparedTemplates, verified: Verified) -> Doubles:
    """The wrong hue of matches to a template that has three equal channels.

    That may be a grey picture of a coloured object, so its lack of colour counts only if the scene shows a grey copy.
    """
    models, agreements = verified.candidates["model"], verified.agreements
    is_plain = (agreements["tint"] < NEUTRAL_TINT) & (agreements["unexplained"] < COPY)
    is_neutral = prepared.are_neutral & (np.bincount(models[is_plain], minlength=len(prepared.templates)) > 0)
    return np.asarray(
        is_neutral[models] * 1.5 * np.maximum(agreements["tint"] - 2 * agreements["unexplained"] - NEUTRAL_TINT, 0)
    )
