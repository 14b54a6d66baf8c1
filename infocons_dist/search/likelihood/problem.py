"""The search as rounds of stages, within a budget of evaluations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from infocons_dist.errors import InputError
from infocons_dist.search.likelihood import plan
from infocons_dist.search.likelihood.function import Function, LogLikelihood, Maximum, ParameterBounds
from infocons_dist.search.likelihood.noise import Noise, worst_of
from infocons_dist.search.likelihood.peaks import Peak, Status, distinct, merged, untested_neighbours
from infocons_dist.search.likelihood.state import Round, State
from infocons_dist.search.likelihood.tasks import MeasureNoise, Refine, Resolve, Result, Separate, Task, Work, run_task
from infocons_dist.search.problem import RunStage

_CELLS = 64  # more cells than these raise the next two in proportion
_BUDGET = 20_000  # evaluations for each parameter
_PATIENCE = 8_000  # evaluations for each parameter without a gain
_RESERVE = 0.06  # the share of the budget that is kept for separating and refining
_MOST_RESOLVED = 10_000  # points along the axes, once the best value has stopped rising
_FEW = 8  # peaks
_LINES = 4  # along which noise is measured
PROBES = 8  # evaluations that identify the function in a dataset; always set aside, so that results need not differ


class LikelihoodProblem:
    """A search that goes on from `state`, and calls `on_stage` whenever it could be resumed from there."""

    def __init__(
        self, log_likelihood: LogLikelihood, bounds: ParameterBounds, cells: int, budget: int | None = None
    ) -> None:
        self.function = Function(log_likelihood, bounds)
        self.cells = _whole_number("cells", cells, least=1)
        self._later_cells = max(self.cells, _CELLS)
        effort = self.function.size * self._later_cells / _CELLS
        self.budget = int(_BUDGET * effort) if budget is None else _whole_number("budget", budget, least=PROBES + 2)
        self._patience = int(_PATIENCE * effort)
        self._ampleness = min(self.budget / (_BUDGET * effort), 1)
        self.state = State()
        self.on_stage: Callable[[], None] = lambda: None
        self.run = partial(run_task, self.function)  # it goes to the workers without the state

    @property
    def description(self) -> dict[str, Any]:
        """The problem as JSON data. A function cannot be hashed, so its values at fixed points identify it."""
        function = self.function
        heights = function.heights(np.random.default_rng(0).random((PROBES, function.size)))
        bounds = dict(zip(function.names, np.column_stack([function.low, function.high]).tolist(), strict=True))
        values = [f"{height:.12g}" for height in heights]
        return {"kind": "likelihood", "bounds": bounds, "cells": self.cells, "log_likelihood values": values}

    @property
    def is_settled(self) -> bool:
        return self.state.is_settled(self._patience)

    @property
    def maxima(self) -> list[Maximum]:
        """The best place so far, and every other peak that is known to be a maximum."""
        peaks = [peak for rank, peak in enumerate(self.state.peaks) if not rank or (peak.status and not peak.is_new)]
        return [Maximum(self.function.parameters(peak.place), peak.height) for peak in peaks]

    def search(self, run_stage: RunStage) -> list[Maximum]:
        state = self.state
        stages = [self._sample, self._measure_noise, self._explore, self._measure_noise_at_best, self._separate]
        stages += [self._refine_best, self._separate, self._refine_others, self._separate]
        while state.stage or not self._is_done():
            before = state.evaluations
            stages[state.stage](run_stage)
            state.stage = (state.stage + 1) % len(stages)
            if not state.stage:
                state.rounds.append(Round(state.evaluations, state.best, len(state.ties)))
            if state.evaluations > before:
                self.on_stage()
        if not state.peaks:
            raise InputError(f"log_likelihood is not finite at any of {state.evaluations:,} points within the bounds")
        return self.maxima

    @property
    def _left(self) -> int:
        return self.budget - PROBES - self.state.evaluations

    @property
    def _left_to_explore(self) -> int:
        return self._left - int(_RESERVE * self.budget)

    @property
    def _is_surveying(self) -> bool:
        """Whether this round only climbs from cells that fill the box, as is best while the maxima seem to be few."""
        return not self.state.peaks or self.state.has_few_maxima

    @property
    def _survey_share(self) -> float:
        """Of the evaluations left. A small budget starts with few climbs, which gain little if the maxima are many."""
        return 0.7 if self.state.rounds else 0.15 + 0.35 * self._ampleness

    def _is_done(self) -> bool:
        state = self.state
        is_quiet = self.is_settled and state.quiet_for(len(state.ties)) >= self._patience
        is_refined = bool(state.peaks) and state.peaks[0].status == Status.REFINED
        return (state.is_explored and is_refined) or is_quiet or self._left_to_explore <= 0

    def _rng(self) -> np.random.Generator:
        return np.random.default_rng(self.state.evaluations)

    def _sample(self, run_stage: RunStage) -> None:
        state, size = self.state, self.function.size
        if self._is_surveying:
            points = max(int(self._left_to_explore * self._survey_share / 3), 1)
            count = min(self._later_cells // 2 if state.rounds else self.cells, points)
            cells = plan.blind_cells(size, count, min(plan.SAMPLES, points // count))
        else:
            count = self._later_cells // 4
            cells = plan.further_cells(state, count, self._rng()) + plan.blind_cells(size, count)
        climbs = _findings(self._spend(run_stage, "sample", cells, self._left_to_explore))
        state.climbs = sorted(climbs, key=lambda one: -one.start.height)

    def _measure_noise(self, run_stage: RunStage) -> None:
        state = self.state
        if state.climbs and not state.peaks:
            starts = [one.start for one in state.climbs]
            state.typical = starts[len(starts) // 2].height
            state.noise = worst_of(self._noises(run_stage, starts[:_LINES]), span=starts[0].height - state.typical)

    def _measure_noise_at_best(self, run_stage: RunStage) -> None:
        """Lowers the noise if it was measured where the values are far larger than near the best peak."""
        state = self.state
        if state.peaks and state.peaks[0].is_new and (noises := self._noises(run_stage, state.peaks[:1] * _LINES)):
            state.noise = state.noise._replace(absolute=min(state.noise.absolute, 10 * worst_of(noises).absolute))

    def _noises(self, run_stage: RunStage, peaks: list[Peak]) -> list[Noise]:
        works = [MeasureNoise(peak.place) for peak in peaks]
        return _findings(self._spend(run_stage, "measure noise", works, self._left // 8))

    def _explore(self, run_stage: RunStage) -> None:
        state, limit, rng = self.state, self._left_to_explore, self._rng()
        works: list[Work] = [*state.climbs]
        if self._is_surveying:
            limit = min(limit, max(int(limit * self._survey_share), 30 * (self.function.size + 1)))
        else:
            sets = self._later_cells // _CELLS
            works[:0] = [work for _ in range(sets) for work in plan.optimisers(state, limit * 2 // 3 // sets, rng)]
            if state.has_just_been_quiet_for(self._patience // 3):
                works.insert(0, Resolve(state.peaks[0], min(self._patience // 3, _MOST_RESOLVED)))
        found = [peak for result in self._spend(run_stage, "explore", works, limit) for peak in _peaks_of(result)]
        peaks = distinct(state.peaks + found)
        if state.climbs and not (peaks and peaks[0].height >= state.climbs[0].start.height):  # no climb was paid for
            peaks.insert(0, replace(state.climbs[0].start, arrivals=0))
        state.peaks, state.climbs = peaks, []

    def _separate(self, run_stage: RunStage) -> None:
        peaks = self.state.peaks
        untested = untested_neighbours(peaks)
        works = [Separate(peaks[rank], {one: peaks[one].place for one in others}) for rank, others in untested.items()]
        owners = list(range(len(peaks)))
        for rank, result in zip(list(untested), self._spend(run_stage, "separate", works, self._left), strict=False):
            for owner in result.findings:
                owners[rank] = rank if owner is None else owner
                del untested[rank]
        peaks = [
            replace(one, is_new=False) if one.is_new and rank not in untested else one for rank, one in enumerate(peaks)
        ]
        self.state.peaks = merged(peaks, owners)

    def _refine_best(self, run_stage: RunStage) -> None:
        """Refines the best peak, and its closest rivals too if the peaks are few or this round is the last."""
        peaks, is_last = self.state.peaks, self._is_done()
        chosen = peaks[: _FEW if len(peaks) <= _FEW or is_last else 1]
        works = [Refine(peak, Status.REFINED) for peak in chosen if peak.status < Status.REFINED]
        wanted = [work.wanted(self.function.size) for work in works]
        if not (is_last or self.state.is_explored) and sum(wanted) > 2 * self._left // 3:
            works = [work for work in works if not work.peak.status]  # a converged peak's last digits can wait
        self._refine(run_stage, works, max(self._left // 3, sum(wanted[:1]) if is_last else 0))

    def _refine_others(self, run_stage: RunStage) -> None:
        """Brings the highest stalled searches to an end, and more of them after the last round."""
        peaks, limit = self.state.peaks[: self._later_cells], min(self._patience // 12, self._left // 20)
        if self._is_done():
            peaks, limit = self.state.peaks, self._patience // 2
        self._refine(run_stage, [Refine(peak, Status.CONVERGED) for peak in peaks if not peak.status], limit)

    def _refine(self, run_stage: RunStage, works: list[Refine], limit: int) -> None:
        for_separating = min(self._left // 8, 50 * len(works))
        results = self._spend(run_stage, "refine", works, min(limit, self._left - for_separating))
        refined = {
            work.peak: replace(end, arrivals=work.peak.arrivals)
            for work, result in zip(works, results, strict=False)
            for end in _peaks_of(result)
            if end.height >= work.peak.height
        }
        self.state.peaks = distinct(refined.get(peak, peak) for peak in self.state.peaks)

    def _spend(self, run_stage: RunStage, name: str, works: Sequence[Work], limit: int) -> list[Result]:
        """The results of the first works, as many as `limit` evaluations pay for.

        Those whose allowances fit run together, and what they leave goes to the next ones.
        """
        state, results = self.state, list[Result]()
        while len(results) < len(works) and limit > 0:
            tasks, left = list[Task](), limit
            for work in works[len(results) :]:
                if (wanted := work.wanted(self.function.size)) > left and tasks:
                    break
                tasks.append(Task(work, min(wanted, left), state.noise, (state.evaluations, len(tasks))))
                left -= wanted
            done = run_stage(name, tasks)
            spent = sum(result.evaluations for result in done)
            results, limit = [*results, *done], limit - spent
            state.evaluations += spent
        return results


def _findings(results: Sequence[Result]) -> list[Any]:
    return [finding for result in results for finding in result.findings]


def _peaks_of(result: Result) -> list[Peak]:
    """A task's peaks, and the place where it ran out of evaluations if that is higher than them."""
    last = result.unfinished
    if last and all(last.height > peak.height for peak in result.findings):
        return [*result.findings, last]
    return result.findings


def _whole_number(name: str, value: Any, least: int) -> int:
    if not (isinstance(value, Real) and least <= float(value) < math.inf and float(value).is_integer()):
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(float(value))
