import math
import pickle
import tracemalloc

import numpy as np
import pytest
from PIL import Image
from scipy.stats import chi2

import infocons_dist as ic
from infocons_dist.search.match import Query
from infocons_dist.search.threads import solve_here
from infocons_dist.solid import synthetic
from infocons_dist.solid.kernels.vote_shifts import vote_shifts
from infocons_dist.solid.pose import composed, moved, pose_of
from infocons_dist.solid.synthetic import CAMERA, DISTANCE, cloud, observe, random_pose
from tests.solid.naive import errors, is_at, nudged

NEAR = (6, 13)  # suits the clouds
BENT = ic.Pinhole([[750, 12, 330], [0, 730, 250], [0, 0, 1]], [-0.3, 0.1, 0.002, 0, 0])


def finder_of(*solids, camera=CAMERA, distance=NEAR, priors=None, **options):
    return ic.Finder(solids, ic.RigidSpace(camera, distance, **options), priors)


def at(x, y, z, turn=(0.5, 0.6, 0.2)):
    return nudged(np.eye(3, 4), np.array([x, y, z, *turn]))


def together(*views):
    return ic.Features(np.concatenate([view.points for view in views]))


def exactly(matches):
    return [(m.label, m.score, m.significance, m.matrix.tolist(), m.covariance.tolist(), m.margin) for m in matches]


@pytest.mark.parametrize("camera", [CAMERA, BENT, ic.Orthographic(80, (320, 240))], ids=["plain", "bent", "parallel"])
def test_the_covariance_holds_the_truth_as_often_as_it_says(camera, rng):
    solid, parallel = ic.Solid(cloud(24, rng).points + np.array([2, -1, 3])), isinstance(camera, ic.Orthographic)
    finder, distances = finder_of(solid, camera=camera, distance=None if parallel else NEAR), []
    seen = [0, 1, 3, 4, 5] if parallel else list(range(6))
    for _ in range(100):
        truth = random_pose(solid, rng, NEAR, field=0.25)
        (match,) = finder.find(observe(solid, truth, rng, camera), max_matches=1)
        miss = np.subtract(match.pose, pose_of(truth))[seen]
        distances.append(miss @ np.linalg.solve(match.covariance[np.ix_(seen, seen)], miss))
        assert (match.undetermined, match.symmetry_order) == (("tz",) if parallel else (), 1)
    assert 0.89 <= np.mean(np.array(distances) < chi2.ppf(0.95, len(seen))) <= 0.99
    assert np.median(distances) == pytest.approx(chi2.median(len(seen)), rel=0.2)


def test_a_stranger_is_refused_and_significance_counts_false_alarms(rng):
    finder, strangers = finder_of(cloud(12, rng)), [cloud(20, rng) for _ in range(25)]
    scenes = [observe(stranger, random_pose(stranger, rng, NEAR), rng) for stranger in strangers]
    best = np.array([finder.find(scene, 1, math.inf)[0].significance for scene in scenes])
    assert best.max() < 2
    assert -3.5 < np.median(best) < 0.5


def test_several_objects_and_classes_in_one_scene(rng):
    solids = [cloud(count, rng, str(count)) for count in (20, 25, 30)]
    placed = [
        (solids[0], at(-2.2, -1, 9)),
        (solids[2], at(0, 1.2, 10, (2, 0, 1))),
        (solids[0], at(2.2, -1, 8, (0, 2, 0))),
    ]
    scene = together(*(observe(solid, pose, rng) for solid, pose in placed))
    matches = finder_of(*solids).find(scene)
    assert len(matches) == 3
    assert all(any(is_at(match, *truth) for match in matches) for truth in placed)
    assert [m.significance for m in matches] == sorted((m.significance for m in matches), reverse=True)
    assert len(finder_of(*solids).find(scene, max_matches=2)) == 2


def test_the_prior_decides_between_twins(rng):
    first = cloud(25, rng, "a")
    twins, scene = (first, ic.Solid(first.points, label="b")), observe(first, at(0, 0, 9), rng)
    for label, other in ("ab", "ba"):
        (match,) = finder_of(*twins, priors={label: 20}).find(scene)
        assert (match.label, match.runner_up) == (label, other)
        assert match.margin == pytest.approx(math.log(20), abs=0.02)


def test_a_pose_prior_picks_one_copy_and_one_symmetric_pose(cube, rng):
    solid, poses = cloud(25, rng), [at(-1.5, 0, 9), at(1.5, 0, 9, (2, 0, 0))]
    scene = together(*(observe(solid, pose, rng) for pose in poses))
    for pose in poses:
        for prior in (ic.PosePrior(pose, angle=0.1), ic.PosePrior(pose, position=0.2)):
            (match,) = finder_of(solid, prior=prior).find(scene)
            assert is_at(match, solid, pose)
    truth = at(0, 0, 350, (2, 1, 0.5))
    finder = finder_of(cube, distance=DISTANCE, prior=ic.PosePrior(nudged(truth, np.full(6, 0.1)), angle=0.3))
    assert max(errors(finder.find(observe(cube, truth, rng))[0].matrix, truth, cube.centre)) < 0.05


def test_a_prior_says_nothing_of_depth_to_an_orthographic_camera(rng):
    solid, lens, poses = cloud(25, rng), ic.Orthographic(80), [at(-1.5, 0, 9), at(1.5, 0, 9, (2, 0, 0))]
    scene = together(*(observe(solid, pose, rng, lens) for pose in poses))
    (match,) = finder_of(solid, camera=lens, distance=None, prior=ic.PosePrior(poses[1], position=0.2)).find(scene)
    assert match.matrix[:2] == pytest.approx(poses[1][:2], abs=0.03)


def test_a_tight_prior_narrows_the_covariance(rng):
    solid = cloud(25, rng)
    scene, prior = observe(solid, at(0, 0, 9), rng), ic.PosePrior(at(0, 0, 9), angle=1e-4)
    free, held = (finder_of(solid, prior=one).find(scene, 1)[0] for one in (None, prior))
    assert held.deviations["rx"] < 1.2e-4 < 1e-3 < free.deviations["rx"]
    assert errors(held.matrix, at(0, 0, 9), solid.centre)[0] < 1e-4


def test_contour_order_adds_evidence_only_if_features_are_in_it(rng):
    solid = cloud(25, rng)
    pixels = CAMERA.project(moved(solid.points, at(0, 0, 9))) + rng.normal(size=(25, 2))
    scores = {
        (assignment, shuffled): finder_of(solid, assignment=assignment)
        .find(ic.Features(np.random.default_rng(1).permutation(pixels) if shuffled else pixels))[0]
        .score
        for assignment in ("independent", "dependent")
        for shuffled in (False, True)
    }
    assert scores["independent", True] == pytest.approx(scores["independent", False], abs=0.05)
    assert scores["dependent", True] + 10 < scores["independent", False] < scores["dependent", False] - 40


def test_equal_bounds_fix_the_distance(rng):
    solid = cloud(25, rng)
    distance = np.linalg.norm(moved(solid.centre, at(1, 0, 9)))
    (match,) = finder_of(solid, distance=(distance, distance)).find(observe(solid, at(1, 0, 9), rng))
    assert is_at(match, solid, at(1, 0, 9))
    assert np.linalg.norm(moved(solid.centre, match.matrix)) == pytest.approx(distance)


def test_ambiguities_are_shown(cube, rng):
    (match,) = finder_of(cube, distance=DISTANCE).find(observe(cube, at(0, 0, 350), rng))
    assert is_at(match, cube, at(0, 0, 350))
    assert match.symmetry_order == 24
    flat, lens = ic.Solid(cloud(25, rng).points * [1, 1, 0]), ic.Orthographic(80)
    assert (
        finder_of(flat, camera=lens, distance=None).find(observe(flat, at(0, 0, 9), rng, lens))[0].symmetry_order == 2
    )
    rod = ic.Solid(np.outer(rng.uniform(-1, 1, 20), [1, 0, 0]))
    match = finder_of(rod).find(observe(rod, at(0, 0, 8), rng, detected=1, clutter=0, noise=0.2), 1, math.inf)[0]
    assert "rx" in match.undetermined


def test_blocks_are_told_apart_in_cluttered_images(blocks, block_finder, rng):
    for solid in blocks:
        truth = synthetic.block_pose(solid, rng)
        (match,) = block_finder.find(synthetic.render(solid, truth, synthetic.backdrop(rng), rng), max_matches=1)
        pixels = CAMERA.project(moved(solid.points, truth))
        assert is_at(match, solid, truth, within=0.02)
        assert match.runner_up not in (None, solid.label)
        assert match.box == pytest.approx([*pixels.min(axis=0), *pixels.max(axis=0)], abs=1.5)
    assert block_finder.find(synthetic.backdrop(rng)) == []


@pytest.mark.parametrize("options", [{"features": "points"}, {"assignment": "dependent"}, {"camera": BENT}], ids=str)
def test_other_ways_to_search_an_image(blocks, options, rng, tmp_path):
    solid, truth = blocks[1], at(60, 30, 380, (0.5, -0.6, 0.2))
    image = synthetic.render(solid, truth, synthetic.backdrop(rng, scraps=30) // 4, rng, options.get("camera", CAMERA))
    Image.fromarray(image).convert("RGB").save(tmp_path / "scene.png")
    assert is_at(finder_of(solid, distance=DISTANCE, **options).find(tmp_path / "scene.png", 1)[0], solid, truth, 0.02)


def test_an_object_cut_by_the_frame_in_other_units_far_from_its_origin(blocks, rng):
    truth, shift = at(110, -20, 350, (0.5, -0.6, 0.2)), np.array([900, -400, 70])
    image = synthetic.render(blocks[1], truth, synthetic.backdrop(rng, scraps=30) // 4, rng)
    solid = ic.Solid(edges=blocks[1].edges / 1000 + shift, faces=blocks[1].faces / 1000 + shift)
    (match,) = finder_of(solid, distance=(0.25, 0.52)).find(image, 1)
    right = CAMERA.project(moved(blocks[1].points, truth))[:, 0].max()
    assert right > 645 and match.box[2] == pytest.approx(right, abs=1.5)
    assert 1000 * moved(solid.edges, match.matrix) == pytest.approx(moved(blocks[1].edges, truth), abs=4)


def test_a_building_of_many_short_edges(rng):
    starts = rng.uniform([-10, -4, -2], [10, 4, 2], (200, 3))
    solid = ic.Solid(
        edges=np.stack([starts, starts + np.eye(3)[rng.integers(3, size=200)] * rng.uniform(1, 3, (200, 1))], 1)
    )
    truth = at(0, 0, 30, (0.1, 0.5, 0))
    (match,) = finder_of(solid, distance=(20, 45)).find(observe(solid, truth, rng, clutter=60, noise=0.5), 1)
    assert is_at(match, solid, truth, 0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_building_of_which_no_edge_is_seen_whole(seed):
    rng = np.random.default_rng(seed)
    starts = rng.uniform([-10, -4, -3], [6, 2, 1], (150, 3))
    steps = np.eye(3)[rng.integers(3, size=150)] * rng.uniform(3, 6, (150, 1))
    solid, truth = ic.Solid(edges=np.stack([starts, starts + steps], 1)), at(1, 0, 30, rng.uniform(-0.6, 0.6, 3))
    pieces = starts[:, None] + (rng.uniform(0, 0.6, (150, 1, 1)) + np.array([[0], [0.4]])) * steps[:, None]
    seen = CAMERA.project(pieces @ truth[:, :3].T + truth[:, 3]) + rng.normal(0, 0.3, (150, 2, 2))
    clutter = rng.uniform(0, [640, 480], (200, 1, 2)) + rng.normal(0, 15, (200, 2, 2))
    (match,) = finder_of(solid, distance=(20, 45)).find(ic.Features(segments=np.vstack([seen, clutter])), 1)
    assert is_at(match, solid, truth, 0.01)


def test_a_vote_falls_on_each_shift_that_puts_the_segment_on_its_edge():
    votes, edge = np.zeros((40, 40), np.float32), np.array([[0, 0, 0.5, 1, 0, 0.5]])
    segment = np.array([[1.25, 0.55, 1.75, 0.55]]) / 4.5  # half as long as the edge, at a depth of 4 + 0.5
    vote_shifts(edge, segment, 4.0, np.array([0, 0, 0.1]), votes)
    assert np.argwhere(votes).tolist() == [[5, column] for column in range(7, 13)]


def test_a_second_view_helps_though_its_camera_has_slipped(rng):
    solid, truth, second = cloud(20, rng), at(0, 0, 9), at(-9, 0, 9, (0, math.pi / 2, 0))
    slipped = composed(at(0.02, 0, 0, (0.008, -0.006, 0.005)), second)
    views = [observe(solid, pose, rng) for pose in (truth, composed(slipped, truth))]
    world = at(3, 2, 1)

    def joint(scenes, *slack):
        rig = ic.Rig([CAMERA] * 2, [world, composed(second, world)], *slack)
        return finder_of(solid, camera=rig).find(scenes, 1)[0]

    alone, exact, loose = finder_of(solid).find(views[0], 1)[0], joint(views, 0, 0), joint(views, 0.006, 0.02)
    assert is_at(loose, solid, truth, 0.02)
    assert loose.significance > max(2 * alone.significance, exact.significance + 5)
    assert loose.deviations["rx"] < alone.deviations["rx"]
    assert is_at(joint([ic.Features(), views[1]], 0.006, 0.02), solid, truth)


def test_the_joint_covariance_allows_for_the_extrinsics(rng):
    solid, second, distances = cloud(20, rng), at(-4.5, 0, 1.2, (0, 0.5, 0)), []
    finder = finder_of(solid, camera=ic.Rig([CAMERA] * 2, [np.eye(3, 4), second], 0.003, 0.01))
    for _ in range(40):
        truth = random_pose(solid, rng, (8, 10), 0.05)
        slipped = composed(at(*rng.normal(0, 0.01, 3), rng.normal(0, 0.003, 3)), second)
        (match,) = finder.find([observe(solid, pose, rng) for pose in (truth, composed(slipped, truth))], 1)
        miss = np.subtract(match.pose, pose_of(truth))
        distances.append(miss @ np.linalg.solve(match.covariance, miss))
    assert np.mean(distances) == pytest.approx(6, abs=1.6)


def test_the_same_matches_on_any_number_of_workers(blocks, block_finder, rng):
    image = synthetic.render(blocks[2], synthetic.block_pose(blocks[2], rng), synthetic.backdrop(rng), rng)
    again = pickle.loads(pickle.dumps(block_finder))
    expected = exactly(solve_here(block_finder.problem(block_finder.read(image), Query(1)), threads=1))
    assert len(expected) == 1
    assert exactly(solve_here(again.problem(again.read(image), Query(1)), threads=3)) == expected
    for workers in (0, 1, 2):
        with ic.Cluster(workers=workers) as cluster:
            assert exactly(cluster.find(block_finder, image, max_matches=1)) == expected


def test_memory_does_not_grow_with_the_product_of_the_counts(rng):
    solid, lens = cloud(1000, rng), ic.Pinhole([[4000, 0, 0], [0, 4000, 0], [0, 0, 1]])
    finder, scene = finder_of(solid, camera=lens, effort=0.002), observe(solid, at(0, 0, 7), rng, lens, clutter=4200)
    tracemalloc.start()
    matches = finder.find(scene, 1, math.inf)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(matches) == 1
    assert peak < 100e6


LINE = np.outer(np.arange(30.0), [7, 3])


@pytest.mark.parametrize(
    "scene",
    [
        ic.Features(),
        ic.Features([[5, 5]]),
        ic.Features(np.ones((500, 2)), np.ones((500, 2, 2))),
        ic.Features(LINE, np.stack([LINE, LINE + 70], axis=1)[:1]),
        ic.Features(LINE * 1e9, np.stack([LINE, -LINE], axis=1) * 1e9),
        ic.Features(LINE * 1e-9),
        np.zeros((480, 640)),
    ],
    ids=["empty", "one", "repeated", "collinear", "remote", "tiny", "blank"],
)
@pytest.mark.parametrize("assignment", ["independent", "dependent"])
def test_a_scene_of_nothing_has_no_match(blocks, scene, assignment):
    matches = finder_of(blocks[2], distance=DISTANCE, assignment=assignment).find(scene, false_alarms=math.inf)
    assert all(-1e4 < match.significance < 2 and np.isfinite(match.covariance).all() for match in matches)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda solid: finder_of(solid).find(np.zeros((48, 64))), "64x48, but the camera was calibrated at 640x480"),
        (lambda solid: finder_of(solid).find(np.zeros((4, 4, 9))), r"a scene must be.*not \(4, 4, 9\)"),
        (lambda solid: finder_of(solid).find([[1, 2], [3]]), "a scene must be.*one length"),
        (lambda solid: finder_of(solid).find(np.zeros((1, 32_001))), "limit of 32,000"),
        (lambda solid: finder_of(solid).find(None), "a scene must be"),
        (lambda solid: finder_of(solid).find([ic.Features()] * 2), "one view for each camera: 1, not 2"),
        (lambda solid: finder_of(solid).find(ic.Features(segments=[[[0, 0], [9, 9]]])), "by their points"),
        (lambda solid: finder_of(solid, features="lines"), "too few of them"),
        (lambda solid: finder_of(solid, distance=(0.002, 0.01)), "in the model's units"),
        (lambda _: finder_of(ic.Template(np.eye(9))), "takes solids"),
    ],
)
def test_what_cannot_be_searched_is_refused(call, cause, rng):
    with pytest.raises(ic.InputError, match=cause):
        call(cloud(9, rng))


def test_an_outline_has_only_the_edges_in_sight(cube):
    outline = finder_of(cube, distance=DISTANCE).outline("cube", at(0, 0, 350))
    assert sum(np.ptp(line, axis=0).max() > 10 for line in outline) == 9
