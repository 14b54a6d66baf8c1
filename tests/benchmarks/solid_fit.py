"""Fits the verifier's weights and the calibration of significance, and writes solid/locate/weights.json.

Only drawn scenes are used (solid_photographs.py). Each round searches new scenes with the latest weights, and keeps the
best poses found, right or wrong, beside poses refined from the truth. The weights then maximise the probability of a
right pose among a search's poses and "nothing here", under each term's sign. The first round starts from those signs.
Last, searches for absent meshes give the rate at which clutter reaches a score.

Set OMP_NUM_THREADS=1: there is a process for each core.
With --cache, a run goes on from the rounds that are in that folder.
"""

import argparse
import json
import math
import pickle
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import solid_photographs as drawn
from scipy.optimize import minimize

import infocons_dist as ic
from infocons_dist.search.match import Query
from infocons_dist.solid.appearance.prepared import appearance_of
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.kernels.verify import TERMS, WHOLE_TERMS
from infocons_dist.solid.locate import candidates as local
from infocons_dist.solid.locate.competition import compete
from infocons_dist.solid.locate.problem import AppearanceProblem
from infocons_dist.solid.locate.scene_search import Images, SceneSearch, Target
from infocons_dist.solid.locate.weights import KINDS, PATH, Fitted
from infocons_dist.solid.photo.picture import levels_of

MODELS, STRANGERS = np.arange(35), np.arange(100, 115)
SPACE = ic.RigidSpace(drawn.CAMERA, (1, 1000), effort=0.35)
SIGNS = np.array(list(TERMS.values()), float)
MIN_VISIBLE = 0.3
RIDGE, SHARED_RIDGE = 0.006, 0.02  # on the weights, and on how they differ by kind, size and stage
TAIL = 0.2  # chance maxima for each search, on which the exponential tail is fitted
TARGET = Target(0, 0)


class Search(NamedTuple):
    """The poses of one search, by stage: their terms, and how right each is, from 0 to 1."""

    kind: str
    terms: dict
    rightness: dict


def cached(path, make):
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


@cache
def mesh(number, folder):
    solid = drawn.model(number)
    distance = (9 * solid.radius, 18 * solid.radius)
    saved = cached(folder / f"mesh-{number}", lambda: appearance_of(solid, SPACE, distance, {}).data)
    return appearance_of(solid, SPACE, distance, saved)


def prepared(numbers, _, folder):
    return [mesh(number, folder).near for number in numbers]


def on_all_cores(pool, work, seeds, *arguments):
    """`work(seeds, *arguments)`, a seed at a time."""
    return [one for future in [pool.submit(work, [seed], *arguments) for seed in seeds] for one in future.result()]


def rightness(poses, truth, appearance):
    """1 for the true pose, and 0.37 if some point is off by a tenth of the diameter."""
    if truth is None:
        return np.zeros(len(poses))
    points, symmetries = (
        appearance.surface.vertices[:: len(appearance.surface.vertices) // 40 + 1],
        appearance.symmetries,
    )
    pivot = (appearance.solid.centre - appearance.surface.centre) / appearance.surface.radius
    true = ((points - pivot) @ symmetries[:: len(symmetries) // 100 + 1].mT + pivot) @ truth[:, :3].T + truth[:, 3]
    found = points @ poses[..., :3].mT + poses[:, None, :, 3]
    gaps = norms((found / found[..., 2:])[:, None] - true / true[..., 2:]).max(axis=2).min(axis=1) * truth[2, 3] / 2
    return np.exp(-((gaps / 0.1) ** 2) - (np.log(poses[:, 2, 3] / truth[2, 3]) / 0.06) ** 2)


def searched(appearance, image, distances, weights, space=SPACE):
    """The search, the results of each of its stages, and the clutter level."""
    bounded = appearance._replace(near=distances[0], far=distances[1])
    search, results = SceneSearch([bounded], space, Images([image], 0), None, weights), {}
    problem = AppearanceProblem(search, np.zeros(1), Query(1, math.inf, min_score=-1e9), None)

    def run_stage(name, tasks):
        results.setdefault(name, []).extend(done := [problem.run(task) for task in tasks])
        return done

    problem.search(run_stage)
    return search, results, problem.levels.get(TARGET, -math.inf)


def mined(appearance, image, truth, distances, weights, rng):
    search, results, _ = searched(appearance, image, distances, weights)
    matcher = search.matcher(TARGET)
    found = local.joined(results["align"] + results["restart"] + results["climb"])
    stored = found.poses[local.leaders(found, appearance.symmetries, 120, 40, 0.15)]
    exact = [finalist.pose for finalist in results["verify"]]
    exact += list(found.poses[local.leaders(found, appearance.symmetries, 5, 1, 0.15)[1:]])
    if truth is not None:
        near = local.refined(matcher, local.jittered(np.array([truth] * 30), 0.06, rng)).poses
        near = np.concatenate([near, local.climbed(matcher, np.array([truth, near[0]]), (4, 3, 2, 2, 1, 1), 0).poses])
        stored = np.concatenate([stored, near, truth[None]])
        exact += [search.verify(TARGET, pose).pose for pose in (truth, near[-2])]
    terms = {"stored": matcher.terms(stored)}
    terms["exact"] = np.concatenate([matcher.exact_terms(matcher.exact_view(pose), pose[None]) for pose in exact])
    poses = {"stored": stored, "exact": np.array(exact)}
    return Search(matcher.kind, terms, {stage: rightness(poses[stage], truth, appearance) for stage in poses})


def mine_round(seeds, weights, folder):
    searches = []
    for seed in seeds:
        rng, is_grey = np.random.default_rng([3, seed]), seed % 5 < 2
        chances = np.where(MODELS % 5 < 3, 0.15 if is_grey else 2.5, 1)
        absent, *targets = rng.choice(MODELS, 4, replace=False, p=chances / chances.sum()).tolist()
        image, shown = drawn.scene(
            seed, targets, [absent, *targets], STRANGERS, is_grey, hiding=0.3 if is_grey else 0.6
        )
        cases = [(one.model, one.pose, one.pose) for one in shown if one.visible > MIN_VISIBLE]
        for number, truth, like in cases + [(absent, None, shown[0].pose)] * (seed % 2):
            distances = drawn.distances_around(like, rng)
            searches.append(mined(mesh(number, folder), levels_of(image), truth, distances, weights, rng))
    return [*map(tuple, searches)]


def first_weights():
    start = np.tile(np.where([term in WHOLE_TERMS or "hidden" in term for term in TERMS], 1, 4) * SIGNS, (2, 1))
    return dict.fromkeys(KINDS, Fitted(start, start))


def fit(searches):
    """The weights of highest posterior probability, as an array by kind, stage and size."""
    rows, slots, right, sizes = [], [], [], []
    for search in searches:
        for stage, (terms, rightness) in enumerate(zip(search.terms.values(), search.rightness.values(), strict=True)):
            means, size = terms[:, :-2], terms[:, -2:-1]
            rows.append(np.hstack([means * (1 - size), means * size]))
            slots += [2 * KINDS.index(search.kind) + stage] * len(terms)
            right.append(rightness)
            sizes.append(len(terms))
    rows, slots, right, starts = (
        np.concatenate(rows),
        np.array(slots),
        np.concatenate(right),
        np.cumsum([0, *sizes[:-1]]),
    )
    is_absent, shape = np.add.reduceat(right, starts) == 0, (len(KINDS), 2, 2, len(TERMS))
    members = [np.flatnonzero(slots == slot) for slot in range(2 * len(KINDS))]
    is_bias = np.array(list(TERMS)) == "constant"
    blocks = [rows[own] for own in members]

    def loss(flat):
        weights, scores = flat.reshape(shape), np.empty(len(rows))
        for own, block, each in zip(members, blocks, flat.reshape(len(blocks), -1), strict=True):
            scores[own] = block @ each
        tops = np.maximum.reduceat(scores, starts).clip(0)
        odds = np.exp(scores - tops.repeat(sizes))
        total = np.add.reduceat(odds, starts) + np.exp(-tops)
        wanted = np.add.reduceat(odds * right, starts) + np.exp(-tops) * is_absent + 1e-4 * total  # some are hopeless
        slopes = odds * ((1 / total - 1e-4 / wanted).repeat(sizes) - right / wanted.repeat(sizes))
        gradient = np.array([slopes[own] @ block for own, block in zip(members, blocks, strict=True)]).reshape(shape)
        apart = sum(weights - weights.mean(axis=axis, keepdims=True) for axis in (0, 1, 1, 1, 2))
        pull = (RIDGE * weights + SHARED_RIDGE * apart) * ~is_bias
        return np.log(total / wanted).sum() + (pull * weights).sum() / 2, (gradient + pull).ravel()

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in np.broadcast_to(SIGNS, shape).ravel()]
    start = np.broadcast_to(SIGNS - 3 * is_bias, shape).ravel()
    result = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 500})
    weights = result.x.reshape(shape).round(2) + 0.0
    return {kind: Fitted(*weights[k]) for k, kind in enumerate(KINDS)}


def share_right(searches, weights, kind):
    """The mean rightness of the best pose, in the searches of one kind whose mesh is there."""
    rights = []
    for search in searches:
        if search.kind == kind and search.rightness["exact"].any():
            terms = search.terms["exact"]
            small, large = weights[kind].exact @ terms[:, :-2].T
            rights.append(search.rightness["exact"][(small + (large - small) * terms[:, -2]).argmax()])
    return np.mean(rights)


def chance_maxima(seeds, weights, folder):
    """For searches for absent meshes: the kind, the places, the clutter level and the distinct maxima's scores."""
    found = []
    for seed in seeds:
        rng, kind = np.random.default_rng([4, seed]), KINDS[seed % 3]
        sought = rng.choice(MODELS[(MODELS % 5 < 3) == (kind == "colour")], 3, replace=False).tolist()
        image, _ = drawn.scene(seed, [], sought, STRANGERS, kind == "grey")
        for number in sought:
            distances = drawn.distances_around(
                drawn.pose_at((0, 0), np.exp(rng.uniform(*np.log(drawn.SIZES))), rng), rng
            )
            search, results, level = searched(mesh(number, folder), levels_of(image), distances, weights)
            order = np.argsort([-finalist.score for finalist in results["verify"]])
            suppressed_by, scores = compete(results["verify"], order, np.full(len(order), np.inf))
            found.append((kind, search.places_for(0), level, scores[order[suppressed_by == np.arange(len(order))]]))
    return found


def calibrated(fitted, searches):
    """One kind's constants, with the best score regressed on the clutter level, and a tail fitted to what is left."""
    places, levels, scores = zip(*(one for one in searches if math.isfinite(one[1])), strict=True)
    logs, best, decade = np.log10(places), np.array([each[0] for each in scores]), fitted.decade
    for _ in range(10):
        usual = np.median(levels - decade * logs)
        excess = levels - decade * logs - usual
        slope = np.polyfit(excess, best - decade * logs, 1)[0]
        rest = np.concatenate([*map(np.subtract, scores, decade * logs + slope * excess, strict=True)])
        floor, *tail = np.sort(rest)[-round(TAIL * len(scores)) - 1 :]
        decade = math.log(10) * (np.mean(tail) - floor)
    return Fitted(fitted.stored, fitted.exact, floor + decade * math.log10(TAIL), decade, usual, excess.max(), slope)


def write(weights):
    entries = []
    for kind, (stored, exact, *constants) in weights.items():
        table = zip(TERMS, np.vstack([stored, exact]).T.tolist(), strict=True)
        lines = ",\n".join(f"    {json.dumps(term)}: {values}" for term, values in table)
        calibration = json.dumps(dict(zip(Fitted._fields[2:], np.round(constants, 2).tolist(), strict=True)))
        entries.append(f'  "{kind}": {{"calibration": {calibration}, "weights": {{\n{lines}\n  }}}}')
    PATH.write_text("{\n" + ",\n".join(entries) + "\n}\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, nargs="+", default=[15, 45, 200], help="scenes in each")
    parser.add_argument("--absent", type=int, default=240, help="scenes for the calibration")
    parser.add_argument("--cache", type=Path, default=None)
    arguments = parser.parse_args()
    folder, weights, searches = arguments.cache or Path(tempfile.mkdtemp()), first_weights(), []
    on_all_cores(pool := ProcessPoolExecutor(), prepared, MODELS.tolist(), None, folder)
    for number, count in enumerate(arguments.rounds):
        seeds = range(1000 * number, 1000 * number + count)
        new = cached(folder / f"round-{number}", partial(on_all_cores, pool, mine_round, seeds, weights, folder))
        new = [Search(*search) for search in new]
        print(
            f"Round {number}, right before the fit:", {kind: f"{share_right(new, weights, kind):.2f}" for kind in KINDS}
        )
        weights = fit(searches := searches + new)
        print("after it:", {kind: f"{share_right(new, weights, kind):.2f}" for kind in KINDS}, flush=True)
    if arguments.absent:
        seeds, name = range(100_000, 100_000 + arguments.absent), f"absent-{len(arguments.rounds)}-{arguments.absent}"
        maxima = cached(folder / name, partial(on_all_cores, pool, chance_maxima, seeds, weights, folder))
        weights = {kind: calibrated(weights[kind], [rest for own, *rest in maxima if own == kind]) for kind in KINDS}
    write(weights)


if __name__ == "__main__":
    main()
