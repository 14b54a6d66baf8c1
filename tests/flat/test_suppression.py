"""Deduplication and non-maximum suppression, each beside a plain NumPy twin."""

import numpy as np
import pytest

from infocons_dist.compiled.jit import frozen
from infocons_dist.flat.kernels.suppress import (
    ENCLOSED,
    INSET_AREA,
    MASK_POINTS,
    MASK_SIDE,
    Shapes,
    deduplicate,
    mark_covered,
    suppress,
)
from infocons_dist.flat.model.polar_pose import affines_of
from infocons_dist.flat.sampling.candidates import candidates_of

COUNT = 120


@pytest.mark.parametrize("seed", range(3))
def test_deduplication(seed):
    rng, reach, radius = np.random.default_rng(seed), np.array([2.0, 3.0]), np.array([8.0, 10.0])
    poses, models = rng.normal(0, [3, 3, 0.1, 0.1, 0.05, 0.05], (COUNT, 6)), rng.integers(0, 2, COUNT)
    poses[:, 2] = poses[:, 2] % (2 * np.pi) - np.pi  # on both sides of the cut
    kept = []
    for index, (pose, model) in enumerate(zip(poses, models, strict=True)):
        apart = poses[[k for k in kept if models[k] == model]] - pose
        apart[:, 2] = np.angle(np.exp(1j * apart[:, 2]))
        same_place = np.abs(apart[:, :2]).max(axis=1) < reach[model] * np.exp(pose[3])
        if not (same_place & (np.linalg.norm(apart[:, 2:], axis=1) * radius[model] <= reach[model])).any():
            kept.append(index)
    first = np.empty(COUNT, bool)
    deduplicate(candidates_of(poses, models), np.argsort(poses[:, 0]), np.sort(poses[:, 0]), reach, radius, first)
    assert np.flatnonzero(first).tolist() == kept and 10 < len(kept) < COUNT - 10


@pytest.mark.parametrize("seed", range(3))
def test_suppression(seed):
    rng, extents = np.random.default_rng(seed), np.array([[40.0, 24], [30, 30], [10, 10]])
    masks, points = rng.random((3, MASK_SIDE, MASK_SIDE)) < 0.9, rng.uniform(-0.5, 0.5, (3, MASK_POINTS, 2))
    points, areas = points * extents[:, None], 0.7 * extents.prod(axis=1)
    affines = affines_of(rng.uniform(-1, 1, (COUNT, 6)) * [70, 70, 3, 0.4, 0.2, 0.2])
    models, tolerated = rng.integers(0, 3, COUNT), rng.uniform(0.2, 0.6, COUNT)
    magnified = np.linalg.det(affines[..., :2])
    box, area = magnified * extents.prod(axis=1)[models], magnified * areas[models]

    def shares(i, j):
        """Of the points of i, those on the mask of j and those in its box."""
        shift = affines[i, :, 2] - affines[j, :, 2]
        inside = (points[models[i]] @ affines[i, :, :2].T + shift) @ np.linalg.inv(affines[j, :, :2]).T
        cells = np.floor((inside / extents[models[j]] + 0.5) * MASK_SIDE).astype(int).clip(-1, MASK_SIDE) + 1
        return [np.pad(each, 1)[cells[:, 1], cells[:, 0]].mean() for each in (masks[models[j]], masks[0] | True)]

    def suppresses(j, i):
        if models[i] != models[j] and area[i] < INSET_AREA * area[j]:
            return False
        (on_mask, in_box), shift = shares(i, j), affines[i, :, 2] - affines[j, :, 2]
        concentric = shift @ shift < 0.04 * box[i] and 0.5 < box[j] / box[i] < 2 and in_box > 0.4
        return (
            concentric or on_mask > tolerated[i] or (INSET_AREA < area[j] / area[i] < 1 and shares(j, i)[0] > ENCLOSED)
        )

    expected = []
    for i in range(COUNT):
        expected.append(next((j for j in range(i) if expected[j] == j and suppresses(j, i)), i))
    found = np.empty(COUNT, np.int64)
    radii = np.linalg.norm(affines[..., :2], 2, axis=(1, 2)) * np.hypot(*extents.T)[models] / 2
    x, shapes = affines[:, 0, 2], frozen(Shapes(extents, areas, masks, points))
    suppress(affines, models, np.argsort(x), np.sort(x), radii, tolerated, shapes, found)
    assert found.tolist() == expected and 10 < len(set(expected)) < COUNT - 10


def test_covered_blocks():
    rng, extents = np.random.default_rng(0), np.array([[40.0, 24], [30, 30]])
    masks, models, pairs = (
        rng.random((2, MASK_SIDE, MASK_SIDE)) < 0.3,
        rng.integers(0, 2, 20),
        rng.integers(0, 10, (30, 2)) + np.array([0, 10]),
    )
    affines, out = affines_of(rng.uniform(-1, 1, (20, 6)) * [15, 15, 3, 0.4, 0.2, 0.2]), np.zeros((30, 8, 8), bool)
    mark_covered(affines, models, pairs, frozen(Shapes(extents, np.ones(2), masks, np.zeros((2, MASK_POINTS, 2)))), out)
    for (i, j), blocks in zip(pairs, out, strict=True):
        points = ((np.indices((16, 16))[::-1].transpose(1, 2, 0) + 0.5) / 16 - 0.5) * extents[models[i]]
        inside = (points @ affines[i, :, :2].T + affines[i, :, 2] - affines[j, :, 2]) @ np.linalg.inv(
            affines[j, :, :2]
        ).T
        cells = np.floor((inside / extents[models[j]] + 0.5) * MASK_SIDE).astype(int).clip(-1, MASK_SIDE) + 1
        on_mask = np.pad(masks[models[j]], 1)[cells[..., 1], cells[..., 0]]
        assert (blocks == on_mask.reshape(8, 2, 8, 2).any(axis=(1, 3))).all()
    assert 0.1 < out.mean() < 0.9
