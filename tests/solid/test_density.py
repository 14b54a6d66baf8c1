import numpy as np
import pytest
from scipy.optimize import minimize

import infocons_dist as ic
from infocons_dist.compiled.jit import frozen
from infocons_dist.solid import synthetic
from infocons_dist.solid.detect import cells
from infocons_dist.solid.kernels import associate
from infocons_dist.solid.model.transitions import affinities_of, transitions_of
from infocons_dist.solid.pose import moved
from infocons_dist.solid.scene.clutter_intensity import point_intensity, segment_intensity
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.density import Density
from infocons_dist.solid.scoring.prepared_model import centred, model_features_of, prepare_model
from infocons_dist.solid.synthetic import CAMERA
from tests.solid import naive

POSE = naive.nudged(np.eye(3, 4), np.array([0.5, -0.3, 8, 0.2, 0.3, 0.1]))


def view_of(features):
    return View(features, CAMERA, CAMERA.focal, (1.0,))


def tiny(kind, rng):
    """Three model features of which two nearly coincide, and five observed ones."""
    points = np.array([[0, 0, 0], [0.02, 0.01, 0], [1, 0.5, 0.3]])
    means = points if kind == "points" else np.stack([points, points + np.array([0.2, 1, 0.1])], axis=1)
    roots = rng.normal(0, 0.008, (means.size // 3, 3, 3))
    parts = {"points" if kind == "points" else "edges": means, "weights": [0.5, 0.9, 0.7]}
    solid = ic.Solid(**parts, covariances=roots @ roots.mT, transitions=rng.random((3, 3)))
    pixels = CAMERA.project(moved(means[[1, 0, 2, 2, 0]], POSE)) + rng.normal(size=(5, *means.shape[1:-1], 2))
    pixels[3] += 60
    if kind == "lines":
        pixels[4, 0] = pixels[4].mean(axis=0)  # a fragment
        pixels[0] = pixels[0, ::-1]
    features = ic.Features(points=pixels) if kind == "points" else ic.Features(segments=pixels)
    return solid, view_of(features).observed, centred(POSE, solid)


@pytest.mark.parametrize("kind", ["points", "lines"])
@pytest.mark.parametrize("dependent", [False, True])
def test_the_density_is_the_sum_over_all_assignments(kind, dependent, rng):
    solid, seen, pose = tiny(kind, rng)
    model, affinities = (
        model_features_of(solid),
        affinities_of(transitions_of(solid), solid.weights) if dependent else None,
    )
    density, table = Density(model, seen, pose, affinities), naive.ratios(model, seen, pose)
    table[table < associate.MIN_RATIO] = 0
    terms = dict(naive.assignments(table, np.ones((3, 3)) if affinities is None else affinities))
    total, responsibilities, transition_posteriors = sum(terms.values()), np.zeros((5, 3)), np.zeros((3, 3))
    for vector, term in terms.items():
        for k, index in enumerate(vector):
            if index is not None:
                responsibilities[k, index] += term / total
                if k and vector[k - 1] is not None:
                    transition_posteriors[vector[k - 1], index] += term / total
    assert len(density.model_indices) == np.count_nonzero(table) >= 7
    assert density.score == pytest.approx(np.log(total) - solid.weights.sum())
    assert density.responsibilities == pytest.approx(
        responsibilities[density.features, density.model_indices], abs=1e-6
    )
    before, now, probabilities = density.transition_posteriors()
    assert np.bincount(3 * before + now, probabilities, 9) == pytest.approx(transition_posteriors.ravel(), abs=1e-6)


def test_affinities_keep_the_density_normalised(blocks):
    weights = blocks[1].weights
    assert affinities_of(transitions_of(blocks[1]), weights) @ weights == pytest.approx(weights.sum())


def cloud_case(rng):
    solid = synthetic.cloud(70, rng)  # more than two vectors of lanes, and a rest
    return solid, view_of(synthetic.observe(solid, POSE, rng, clutter=45)), centred(POSE, solid)


def test_the_gates_lose_no_correspondence_that_matters(rng):
    solid, view, pose = cloud_case(rng)
    density, table = (
        Density(model_features_of(solid), view.observed, pose),
        naive.ratios(model_features_of(solid), view.observed, pose),
    )
    assert density.score == pytest.approx(np.log1p(table.sum(axis=1)).sum() - solid.weights.sum(), abs=0.1)


def test_gradient_and_information_are_the_scores_derivatives(rng):
    solid, view, pose = cloud_case(rng)

    def at(step):
        return Density(model_features_of(solid), view.observed, naive.nudged(pose, step))

    assert at(np.zeros(6)).gradient == pytest.approx(naive.slopes(lambda step: at(step).score, 6), rel=1e-4)
    hessian = naive.slopes(lambda step: at(step).gradient, 6)
    assert np.diag(at(np.zeros(6)).information) == pytest.approx(-np.diag(hessian), rel=0.02)
    assert (np.diag(at(np.zeros(6)).curvature) > -1.03 * np.diag(hessian)).any()


@pytest.mark.parametrize("kind", ["points", "lines"])
def test_refinement_ends_where_a_general_optimiser_does(kind, rng):
    points = synthetic.cloud(24, rng).points
    solid = ic.Solid(points) if kind == "points" else ic.Solid(edges=points.reshape(-1, 2, 3))
    view, prepared = (
        view_of(synthetic.observe(solid, POSE, rng)),
        prepare_model(solid, ic.RigidSpace(CAMERA, (6, 13)), (6, 13)),
    )
    poses = naive.nudged(centred(POSE, solid), np.array([0.03, -0.03, 0.3, 0.05, -0.05, 0.03]))[None].copy()
    score = cells._refine(prepared, view, poses, np.array([6.0]), cells.Stage(25))[0]

    def loss(step):
        return -Density(prepared.model, view.observed, naive.nudged(poses[0], step / 100)).score

    assert score == pytest.approx(-loss(np.zeros(6)), abs=0.05)
    assert score > max(-minimize(loss, np.zeros(6)).fun - 0.1, 30)


def test_what_is_out_of_the_frame_is_not_missed(rng):
    solid, pose = synthetic.cloud(40, rng), naive.nudged(POSE, np.array([2.9, 0, 0, 0, 0, 0]))
    pixels = CAMERA.project(moved(solid.points, pose))
    inside = pixels[pixels[:, 0] < 639.5]
    density = Density(model_features_of(solid), view_of(ic.Features(inside)).observed, centred(pose, solid))
    assert 10 < len(inside) < 30
    assert density.expected == pytest.approx(0.7 * len(inside))


def test_a_clump_counts_once_towards_significance(rng):
    solid = synthetic.cloud(10, rng)
    pixels = CAMERA.project(moved(solid.points[:1], POSE)) + rng.normal(0, 0.7, (6, 2))
    seen = view_of(ic.Features(np.vstack([pixels, rng.uniform(0, 480, (30, 2))]))).observed
    density = Density(model_features_of(solid), seen, centred(POSE, solid))
    assert density.discounted_score < 5 < 20 < density.score


def test_the_clutter_estimate_recovers_a_known_intensity(rng):
    points = rng.uniform(0, 1000, (4000, 2))
    assert np.mean(1 / point_intensity(points, np.ones(4000), 1e6)) == pytest.approx(250, rel=0.08)
    lengths, angles = 16 * rng.random(4000) ** -0.5, rng.uniform(0, np.pi, 4000)
    halves = lengths[:, None] / 2 * np.column_stack([np.cos(angles), np.sin(angles)])
    intensity = segment_intensity(np.stack([points - halves, points + halves], axis=1), 1e6)[0]
    assert np.median(intensity / (0.004 / np.pi * 2 * 16**2 / lengths**4)) == pytest.approx(1, abs=0.15)


def test_no_correspondence_is_dropped_however_many_there_are(rng):
    """Each of 60 model points in a clump may be any of 60 observed ones: more than the first arrays hold."""
    solid = ic.Solid(np.vstack([rng.normal(0, 0.002, (60, 3)), np.eye(3)]))
    prepared, pose = prepare_model(solid, ic.RigidSpace(CAMERA, (5, 12)), (5, 12)), centred(POSE, solid)
    view = view_of(ic.Features(CAMERA.project(moved(solid.points, POSE)) + rng.normal(0, 0.3, (63, 2))))
    view.observed = frozen(view.observed._replace(inverse_clutter=np.full(len(view.points), 100.0)))
    density = Density(prepared.model, view.observed, pose, blur=1.0)
    assert len(density.features) == 60 * (len(view.points) - 3) + 3 > 3000
    scores = cells._refine(prepared, view, pose[None].copy(), np.ones(1), cells.Stage(1, 1.0))
    assert scores[0] == pytest.approx(density.score)
