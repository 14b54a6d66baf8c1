"""Solids' poses: against the truth, and as BOP results."""

import csv
from itertools import product

import numpy as np
import pytest

import infocons_dist as ic
from infocons_dist.files.dataset import Outcome, match_columns, rows_of
from infocons_dist.files.run import Run
from infocons_dist.report.bop import bop_csv, image_ids
from infocons_dist.solid.pose import SolidPose, matrix_of

CORNERS = np.array([*product((-1, 1), (-1, 1), (-2, 2))], float)  # 24 ** 0.5 across
MODELS = [ic.Solid(CORNERS, label="brick"), ic.Solid(CORNERS[:5] * [1, 0.5, 1], label="chip")]


def match(label, *pose):
    return ic.Match(label, 50, 9, matrix_of(SolidPose(*pose)), SolidPose(*pose), np.eye(6), (0, 0, 9, 9))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Each scene holds an upright brick at a depth of 20."""
    folder = tmp_path_factory.mktemp("rigid")
    found = {
        "turned.png": match("brick", 0, 0, 20, 0, 0, np.radians(90 + 6)),
        "shifted.png": match("brick", 0.3, 0, 20, np.pi, 0, 0),
        "on-its-side.png": match("brick", 0, 0, 20, np.pi / 2, 0, 0),
        "mistaken.png": match("chip", 0, 0, 20, 1, 1, 1),
    }
    rows = ["scene,label,tx,ty,tz,rx,ry,rz", *(f"{scene},brick,0,0,20,0,0,0" for scene in found)]
    (folder / "truth.csv").write_text("\n".join(rows))
    with Run(folder / "run", {}, match_columns(SolidPose._fields)) as run:
        for scene, one in found.items():
            run.add(rows_of(Outcome(scene, [one]), SolidPose._fields))
    return folder


def test_errors_are_taken_from_the_nearest_equivalent_pose(folder):
    result = ic.evaluate(folder / "run", folder / "truth.csv", MODELS)
    wanted = {("brick", "brick"): 2, ("brick", None): 1, (None, "brick"): 1, ("brick", "chip"): 1}
    assert result.confusion == wanted
    assert result.pose_errors["angle"] == pytest.approx((2, 3, 18**0.5, 6), abs=1e-6)
    assert result.pose_errors["position"].largest == pytest.approx(0.3)
    assert result.pose_errors["largest_distance"].bias == pytest.approx((0.3 + 8**0.5 * np.sin(np.radians(3))) / 2)


def test_the_tolerance_is_a_share_of_the_diameter(folder):
    rates = [
        ic.evaluate(folder / "run", folder / "truth.csv", MODELS, tolerance=t).recognition_rate for t in (0.061, 0.062)
    ]
    assert rates == [0.25, 0.5]


def test_poses_are_not_judged_without_the_models(folder):
    with pytest.raises(ic.InputError, match="'chip' is not given"):
        ic.evaluate(folder / "run", folder / "truth.csv", MODELS[:1])


@pytest.mark.parametrize(
    ("scenes", "labels", "ids"),
    [
        (["test/000048/rgb/000007.png", "test/000049/rgb/000007.png"], ["obj_000002", "obj_000011"], ["49", "7", "11"]),
        (["a.png", "b1.png"], ["bolt", "nut6"], ["0", "1", "2"]),
    ],
)
def test_bop_results(scenes, labels, ids):
    outcomes = [Outcome(scenes[0]), Outcome(scenes[1], [match(labels[1], 1, 2, 500, 0, 0, np.pi / 2)], seconds=0.5)]
    rows = [row for outcome in outcomes for row in rows_of(outcome, SolidPose._fields)]
    header, line = csv.reader(
        bop_csv(rows, image_ids({scene: scene for scene in scenes}), labels).decode().splitlines()
    )
    assert header == ["scene_id", "im_id", "obj_id", "score", "R", "t", "time"] and line[:3] == ids
    numbers = [float(word) for word in " ".join(line[3:]).split()]
    assert numbers == pytest.approx([9, 0, -1, 0, 1, 0, 0, 0, 0, 1, 1, 2, 500, 0.5])
