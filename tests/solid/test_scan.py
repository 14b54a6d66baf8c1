import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.compiled.jit import frozen
from infocons_dist.solid import synthetic
from infocons_dist.solid.detect import hypotheses
from infocons_dist.solid.geometry.vectors import lengths_of
from infocons_dist.solid.kernels import score_hypotheses as kernel
from infocons_dist.solid.pose import moved
from infocons_dist.solid.scene.view import View
from infocons_dist.solid.scoring.prepared_model import centred, prepare_model
from infocons_dist.solid.synthetic import CAMERA
from tests.solid import naive

SIDE = 31  # odd, so that a base's own samples do not fall on the borders of cells
TOLERANCE = kernel.Tolerance(0.08, 0.04, 0.2, 1.0)


def as_complex(pixels):
    return pixels[..., 0] + 1j * pixels[..., 1]


def naive_plane(anchor, features, intensity, orientation_bin, bins):
    steps = (np.arange(SIDE) + 0.5) * 2 * kernel.TABLE_REACH / SIDE - kernel.TABLE_REACH
    cells, plane, length = steps + 1j * steps[:, None], np.zeros((SIDE, SIDE)), abs(anchor[1] - anchor[0])
    for (a, b), crowd in zip((features - anchor.mean()) / (anchor[1] - anchor[0]), intensity, strict=True):
        if (
            max(min(a.real, b.real), min(a.imag, b.imag), -max(a.real, b.real), -max(a.imag, b.imag))
            > kernel.TABLE_REACH
        ):
            continue
        away = min(abs(a + b) / 2, kernel.TABLE_REACH) ** 2
        width = np.sqrt(
            TOLERANCE.near**2 + TOLERANCE.growth**2 * away + (TOLERANCE.noise / length) ** 2 * (1 + 2 * away)
        )
        window = 2 * np.pi * width * length * (TOLERANCE.angle if bins > 1 else width * length)
        gain = min(16 * np.log1p(np.expm1(kernel.MISS_COST / 16) / (window * crowd)), kernel.MAX_GAIN)
        if bins > 1:
            gain -= (
                8
                * (
                    ((np.angle(b - a) - (orientation_bin + 0.5) * np.pi / bins + np.pi / 2) % np.pi - np.pi / 2)
                    / TOLERANCE.angle
                )
                ** 2
            )
        nearest = a + (b - a) * np.clip(((cells - a) / (b - a)).real, 0, 1) if bins > 1 else a
        plane = np.maximum(plane, (gain > 4) * (gain - 8 * (abs(cells - nearest) / width) ** 2))
    return np.pad(plane[1:-1, 1:-1], 1)


@pytest.mark.parametrize("bins", [1, 12])
def test_fill_gain_table(bins, rng):
    anchors = rng.uniform(-20, 20, (3, 2, 2)) + np.array([[-30, 0], [30, 10]])
    features = rng.uniform(-150, 150, (40, 1, 2)) + (bins > 1) * rng.uniform(12, 50, (40, 1, 2)) * [[0, 0], [1, -1]]
    intensity, table = rng.uniform(1e-4, 3e-3, 40), np.zeros((bins, SIDE, SIDE, 64), np.uint8)
    kernel.fill_gain_table(anchors.reshape(-1, 4), features.reshape(-1, 4), intensity, TOLERANCE, table)
    for lane, orientation_bin in np.ndindex(3, bins):
        expected = naive_plane(as_complex(anchors[lane]), as_complex(features), intensity, orientation_bin, bins)
        assert table[orientation_bin, ..., lane] == pytest.approx(expected, abs=1.001)
    assert table.max() > 30
    assert not table[..., 3:].any()


def naive_scores(subset, viewpoints, viewpoint, table):
    """(bases, both ways, anchors)"""
    rays = moved(subset.model.ends, viewpoints.poses[viewpoint])
    ends = 2 * viewpoints.focal * as_complex(rays) / (rays[..., 2] + np.linalg.norm(rays, axis=-1))
    samples, bins = [(end, 0.0) for end in ends[:, 0]], len(table)
    if bins > 1:
        counts = (
            2
            * np.sqrt(
                abs(np.diff(ends)[:, 0]) * viewpoints.poses[viewpoint, 2, 3] / viewpoints.focal / viewpoints.spacing
            )
        ).astype(int)
        samples = [
            (a + (b - a) * (k + 0.5) / n, np.angle(b - a))
            for (a, b), n in zip(ends, counts, strict=True)
            for k in range(n)
        ]
    scores = np.zeros((len(viewpoints.bases), 2, 64))
    for base, way in np.ndindex(scores.shape[:2]):
        a, b = [ends[viewpoints.bases[base, 0], 0], ends[viewpoints.bases[base, 1], 1]][:: 1 - 2 * way]
        for position, angle in samples:
            cell = (position - (a + b) / 2) / (b - a) * SIDE / (2 * kernel.TABLE_REACH)
            if bins == 1 or max(abs(cell.real), abs(cell.imag)) < SIDE / 2 - 1:
                row, column = np.clip(np.array([cell.imag, cell.real]) + SIDE / 2, 0, SIDE - 1).astype(int)
                orientation_bin = int((angle - np.angle(b - a) + 1e-9) / np.pi % 1 * bins)
                scores[base, way] += table[orientation_bin, row, column].astype(int) - kernel.MISS_COST
    return scores


@pytest.mark.parametrize("kind", ["points", "lines"])
def test_score_hypotheses(kind, rng):
    points, bins = synthetic.cloud(8, rng).points, 1 if kind == "points" else 12
    solid = ic.Solid(points) if kind == "points" else ic.Solid(edges=points.reshape(-1, 2, 3))
    prepared = prepare_model(solid, ic.RigidSpace(CAMERA, (8, 9)), (8, 9))
    subset, poses = prepared.hypothesis_features[kind], hypotheses._viewpoint_poses(prepared, 3, 0)[0]
    viewpoints = kernel.Viewpoints(poses, np.tile([1e-6, 1e6], (3, 1)), subset.bases, 0.0, 0.1, CAMERA.focal)
    table = rng.integers(0, kernel.MAX_GAIN, (bins, SIDE, SIDE, 64), np.uint8)
    lengths = np.where(np.arange(64) < 50, 80, 0).astype(np.float32)
    best = kernel.BestHypotheses(
        np.full((1, 64), hypotheses.NO_SCORE, np.int16), np.zeros((1, 64), int), np.zeros((1, 64, 2, 3))
    )
    kernel.score_hypotheses(frozen(subset.model), frozen(viewpoints), lengths, table, best, hypotheses._scratch(subset))
    expected = np.array([naive_scores(subset, viewpoints, viewpoint, table).max(axis=(0, 1)) for viewpoint in range(3)])
    assert best.scores[0, :50].tolist() == expected.max(axis=0)[:50].tolist()
    assert best.viewpoints[0, :50].tolist() == expected.argmax(axis=0)[:50].tolist()
    assert (best.scores[0, 50:] == hypotheses.NO_SCORE).all()


def test_one_true_anchor_gives_a_start_near_the_truth_far_off_the_axis(blocks, rng):
    solid = blocks[0]
    truth = naive.nudged(synthetic.block_pose(solid, rng), np.array([-150, 80, 0, 0, 0, 0]))
    camera = ic.Pinhole(CAMERA.matrix)
    view = View(
        synthetic.observe(solid, truth, rng, detected=1, clutter=0).only(["lines"]), camera, camera.focal, (1.0,)
    )
    prepared = prepare_model(solid, ic.RigidSpace(camera, (250, 600)), (250, 600))
    poses, _ = hypotheses.starting_poses(
        prepared, "lines", view, view.segments[[lengths_of(view.segments).argmax()]], 2, 0
    )
    turn, shift = naive.errors(poses[0], centred(truth, solid), np.zeros(3))
    assert turn < 0.15
    assert shift < 0.06
