import json
import os
import subprocess
import sys

import numpy as np
import pytest

from infocons_dist.cli import main
from infocons_dist.errors import InputError
from infocons_dist.files.dataset import Outcome, match_columns, rows_of
from infocons_dist.files.run import Run
from infocons_dist.files.truth import GroundTruth, Labelled
from infocons_dist.flat.model.pose import FlatPose
from infocons_dist.flat.model.template import Template
from infocons_dist.flat.synthetic import draw_signs
from infocons_dist.report.evaluation import evaluate
from infocons_dist.report.overlay import save_picture
from infocons_dist.search.match import Match

ODD = "[red]$\\x$"  # markup to Rich, and a broken formula to Matplotlib
TRUTH = f"""scene,label,left,top,right,bottom,rotation
1.png,FLAG,0,0,40,40,179
1.png,{ODD},100,0,140,40,0
2.png,flag,0,0,40,40,10
2.png,{ODD},100,0,140,40,0
broken.png,flag,0,0,40,40,0
not-searched.png,flag,0,0,40,40,0
"""


def match(label, left, significance, rotation=0, **fields):
    pose = FlatPose(left + 20, 20, rotation, 1, 1, 0)
    return Match(label, 0.9, significance, np.eye(2, 3), pose, np.eye(6), (left, 0, left + 40, 40), **fields)


def write_run(folder, *outcomes):
    with Run(folder, {}, match_columns(FlatPose._fields)) as run:
        for outcome in outcomes:
            run.add(rows_of(outcome, FlatPose._fields))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """In order of significance: right, a double, right, wrong class, right, clutter."""
    folder = tmp_path_factory.mktemp("evaluation")
    (folder / "truth.csv").write_text(TRUTH)
    write_run(
        folder / "run",
        Outcome("scenes/1.png", [match("flag", 2, 9, -179), match("flag", 4, 8), match("flag", 100, 6)]),
        Outcome(
            "scenes/2.png", [match(ODD, 100, 7, undetermined=("rotation",)), match("flag", 0, 5, 96, symmetry_order=4)]
        ),
        Outcome("scenes/empty.png", [match(ODD, 0, 4)]),
        Outcome("scenes/broken.png", error="damaged"),
    )
    return folder


def test_figures_against_a_worked_example(folder):
    result = evaluate(folder / "run", folder / "truth.csv")
    assert (result.scenes, result.failed_scenes, result.scenes_not_searched, result.objects) == (4, 1, 1, 5)
    assert result.average_precision == pytest.approx((1 + 2 / 3 + 3 / 5) / 5)
    assert result.mean_average_precision == pytest.approx(((1 + 2 / 4) / 3 + 1 / 2) / 2)
    assert (result.recognition_rate, result.best_match_rate, result.false_alarms) == (3 / 5, 2 / 3, 2 / 4)
    assert [one[:6] for one in result.classes] == [(ODD, 2, 1, 1, 0, 1), ("flag", 3, 2, 0, 1, 2)]
    right, wrong = {("flag", "flag"): 2, (ODD, ODD): 1}, [(ODD, "flag"), ("flag", None), (None, "flag"), (None, ODD)]
    assert result.confusion == right | dict.fromkeys(wrong, 1)


def test_pose_errors_allow_for_the_seam_symmetry_and_open_parameters(folder):
    errors = evaluate(folder / "run", folder / "truth.csv").pose_errors
    assert errors["rotation"] == pytest.approx((2, -1, 10**0.5, 4))
    assert errors["box_x"] == pytest.approx((3, 2 / 3, (4 / 3) ** 0.5, 2))


def test_overlap_decides(folder):
    assert evaluate(folder / "run", folder / "truth.csv", overlap=0.95).recognition_rate == 2 / 5


def test_ties_and_crowds(tmp_path):
    run = write_run(tmp_path, Outcome("1.png", [match("a", 0, 5), match("a", 100, 5), match("a", 300, 5)]))
    objects = [Labelled("a", (0, 0, 40, 40)), Labelled("a", (250, 0, 500, 100), is_crowd=True)]
    result = evaluate(run, GroundTruth("truth", {"1.png": objects}, True))
    assert (result.objects, result.curve) == (1, ([5], [1], [0.5]))


def test_an_ignored_object_is_neither_missed_nor_a_false_alarm(tmp_path):
    run = write_run(tmp_path, Outcome("1.png", [match("a", 100, 9), match("a", 0, 5), match("b", 200, 4)]))
    ignored = [Labelled("a", (left, 0, left + 40, 40), is_ignored=True) for left in (100, 200, 300)]
    result = evaluate(run, GroundTruth("truth", {"1.png": [Labelled("a", (0, 0, 40, 40)), *ignored]}, True))
    assert result.confusion == {("a", "a"): 1, (None, "b"): 1}


def test_yolo_labels_with_a_scene_that_failed(tmp_path):
    save_picture(np.zeros((80, 200, 3), np.uint8), good := tmp_path / "1.png")
    for name, text in {"1.txt": "0 0.1025 0.25625 0.2 0.5", "2.txt": "0 .5 .5 .1 .1", "classes.txt": "a"}.items():
        (tmp_path / name).write_text(text)
    run = write_run(tmp_path / "run", Outcome(str(good), [match("a", 0, 5)]), Outcome("2.png", error="damaged"))
    result = evaluate(run, tmp_path, overlap=0.999)
    assert result.confusion == {("a", "a"): 1, ("a", None): 1}


def test_complexity_does_not_depend_on_the_models_resolution(folder):
    small, large = (
        evaluate(folder / "run", folder / "truth.csv", [Template(draw_signs(size)["flag"], label="flag")]).classes[1]
        for size in (160, 320)
    )
    assert small.complexity == pytest.approx(large.complexity, rel=0.1)


def test_a_run_without_matches(tmp_path, folder, capsys):
    run = write_run(tmp_path / "run", Outcome("1.png"))
    assert main(["evaluate", str(run), "--truth", str(folder / "truth.csv"), "--json", "--plots", str(tmp_path)]) == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["objects"], result["average_precision"], result["pose_errors"]) == (2, 0, {})


def test_bad_calls(tmp_path, folder):
    with pytest.raises(InputError, match="holds no results"):
        evaluate(tmp_path, folder / "truth.csv")
    with pytest.raises(InputError, match="overlap"):
        evaluate(folder / "run", folder / "truth.csv", overlap=50)


def test_command_prints_tables_and_writes_plots(folder, tmp_path, capsys):
    for label, sign in (("flag", "flag"), (ODD, "caution")):
        save_picture(draw_signs()[sign], tmp_path / "models" / f"{label}.png")
    call = ["evaluate", folder / "run", "--truth", folder / "truth.csv", "--model", tmp_path / "models"]
    assert main([*map(str, call), "--plots", str(tmp_path / "plots")]) == 0
    out, err = capsys.readouterr()
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert {f"{ODD} flag 1", "average precision 0.453", "recognition rate 60.0%"} <= set(lines)
    assert "1 scene failed" in err
    plots = {path.stem for path in (tmp_path / "plots").iterdir()}
    assert plots == {"precision-recall", "confusion", "errors-against-complexity"}


@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_closed_pipe_gets_a_line_and_the_code_of_an_unfinished_run(folder, options):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "infocons_dist", "evaluate", folder / "run", "--truth", folder / "truth.csv"]
    ended = subprocess.run([*command, *options], stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
    os.close(writer)
    assert ended.returncode == 3 and ended.stderr.endswith("the output was closed before the end\n")
