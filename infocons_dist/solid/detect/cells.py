"""The search of one cell: its starting poses are refined by EM in stages, each of which keeps fewer of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from infocons_dist.arrays import Doubles, Indices
from infocons_dist.compiled.jit import frozen
from infocons_dist.solid.detect.hypotheses import starting_poses
from infocons_dist.solid.detect.vanishing import voted_poses
from infocons_dist.solid.geometry.vectors import norms
from infocons_dist.solid.kernels.em_step import EmOptions, EmScratch, refine_poses
from infocons_dist.solid.pose import composed, inverted
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.density import growing_correspondences
from infocons_dist.solid.scoring.posterior import LocalMaximum, Posterior
from infocons_dist.solid.scoring.prepared_model import PreparedModel


class Cell(NamedTuple):
    """One unit of work: all hypotheses that match one of these anchors to a base of one class.

    For the kind "directions", the anchors are rotations, and the hypotheses are all translations.
    """

    class_index: int
    kind: str
    view: int
    anchors: Doubles
    viewpoint_factor: float
    seed: int


class Stage(NamedTuple):
    """One stage of refinement: its EM iterations, the blur at their end, and how many poses it keeps."""

    passes: int
    last_blur: float = 0.0  # in units of the noise
    kept: int = 1


STAGES = {
    "points": (Stage(4, 2.2, 12), Stage(4, 0.8, 3), Stage(4)),
    "lines": (Stage(4, 2.5, 32), Stage(4, 1.2, 8), Stage(5)),
}
FIRST_BLUR = 0.055  # in anchor lengths
PROMISING_SCORE = 25.0  # a pose that scores more may be kept beyond a stage's quota
MAX_MAXIMA = 8


def search_cell(cell: Cell, prepared: PreparedModel, views: Sequence[View], posterior: Posterior) -> list[LocalMaximum]:
    """The local maxima of the posterior that are reached from the cell's best hypotheses."""
    view, to_first = views[cell.view], inverted(posterior.from_first[cell.view])
    local = _from_view(prepared, to_first)
    if cell.kind == "directions":
        kind, (poses, blurs) = "lines", voted_poses(local, view, cell.anchors)
    else:
        poses, lengths = starting_poses(local, cell.kind, view, cell.anchors, cell.viewpoint_factor, cell.seed)
        kind, blurs = cell.kind, FIRST_BLUR * lengths
    stages = STAGES[kind]
    for stage in stages:
        refined_by = local if stage is stages[-1] else local._replace(model=local.hypothesis_features[kind].model)
        scores = _refine(refined_by, view, poses, blurs, stage)
        in_first = composed(to_first, poses)
        if stage is not stages[0]:
            scores += _from_other_views(cell.view, prepared, views, posterior, in_first)
        scores -= posterior.prior_penalty(in_first)
        best = _distinct(poses, scores, prepared.symmetries)
        promising = (scores[best] > max(PROMISING_SCORE, scores.max(initial=0) / 2)).sum()
        kept = best[: max(stage.kept, min(promising, MAX_MAXIMA))]
        poses, blurs = poses[kept], np.full(len(kept), stage.last_blur * view.observed.noise)
    poses, noises = _with_best_noise(local, view, poses)
    return [posterior.maximum(pose, noise) for pose, noise in zip(composed(to_first, poses), noises, strict=True)]


def _with_best_noise(prepared: PreparedModel, view: View, poses: Doubles) -> tuple[Doubles, list[float]]:
    """The poses, each refined at the noise level that gives it the highest evidence, and those levels."""
    if len(view.noises) == 1:
        return poses, [view.noises[0]] * len(poses)
    trials, blurs = np.array([poses] * len(view.noises)), np.full(len(poses), view.noises[0] / 2)
    # The Occam factor: the posterior's width in each of the six parameters is proportional to the noise.
    evidence = [
        _refine(prepared, view.with_noise(noise), trial, blurs, Stage(4)) + 6 * np.log(noise)
        for noise, trial in zip(view.noises, trials, strict=True)
    ]
    best = np.argmax(evidence, axis=0)
    return trials[best, np.arange(len(poses))], [view.noises[k] for k in best]


def _from_view(prepared: PreparedModel, to_first: Doubles) -> PreparedModel:
    """The model with its distance range widened by the baseline between the first camera and another."""
    baseline = float(norms(to_first[:, 3]))
    near = max(prepared.near - baseline, baseline - prepared.far, prepared.near / 2)
    return prepared._replace(near=near, far=prepared.far + baseline)


def _refine(prepared: PreparedModel, view: View, poses: Doubles, blurs: Doubles, stage: Stage) -> Doubles:
    """The scores of `poses` after one stage of EM, which updates them in place."""
    model, seen, scores = frozen(prepared.model), view.observed, np.empty(len(poses))
    options = EmOptions(stage.passes, stage.last_blur * seen.noise, prepared.near, prepared.far)
    scratch, starts = EmScratch(np.zeros(len(seen.ends)), np.empty((7, 8))), poses.copy()
    blurs = np.maximum(blurs, options.last_blur)
    for correspondences in growing_correspondences(model, seen):
        if refine_poses(model, seen, options, blurs, poses, scores, correspondences, scratch):
            break
        poses[:] = starts
    return scores


def _from_other_views(
    own: int, prepared: PreparedModel, views: Sequence[View], posterior: Posterior, poses: Doubles
) -> Doubles:
    """The approximate score that the views other than `own` add to each pose, given in the first camera's frame."""
    scores = np.zeros(len(poses))
    for index, (view, from_first) in enumerate(zip(views, posterior.from_first, strict=True)):
        if index != own:
            there = composed(from_first, poses)
            blurs = posterior.transfer_error(norms(there[..., 3]))
            scores += _refine(_from_view(prepared, from_first), view, there, blurs, Stage(3, 2.0))
    return scores


def similar_poses(poses: Doubles, symmetries: Doubles, angle: float) -> NDArray[np.bool_]:
    """A mask (n, n) of the pairs of poses that are within `angle` of each other, up to symmetry.

    A shift counts as the angle that would move the model's image about as far.
    """
    rotations, centres = poses[..., :3], poses[..., 3]
    traces = (rotations[:, None] @ symmetries).reshape(len(poses), len(symmetries), 9) @ rotations.reshape(-1, 9).T
    offsets, distances = centres[:, None] - centres, norms(centres)
    deep = distances[:, None] - distances
    shifts = (offsets**2).sum(axis=2) - deep**2 + (deep / distances) ** 2
    return np.asarray(3 - traces.max(axis=1) + shifts < angle**2)


def _distinct(poses: Doubles, scores: Doubles, symmetries: Doubles) -> Indices:
    """The indices of the poses, best first, without those that are similar to a better one."""
    order = np.argsort(-scores, kind="stable")
    order = order[np.isfinite(scores[order])]
    return np.asarray(order[~np.tril(similar_poses(poses[order], symmetries, 0.06), -1).any(axis=1)])
