import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import infocons_dist as ic
from infocons_dist.solid.pose import SolidPose, matrix_of, moved

CAMERA = ic.Pinhole([[800, 0, 320], [0, 800, 240], [0, 0, 1]])
RIGHT_FROM_LEFT = matrix_of(SolidPose(-2, 0, 0.2, 0, 0.25, 0))
CLOUDS = {label: np.random.default_rng(seed).uniform(-0.6, 0.6, (16, 3)) for seed, label in enumerate(["ant", "bee"])}
BOUNDS = ("--camera", "camera.json", "--distance", "6", "12")
FIND = ("find", "left", "--model", "models", *BOUNDS)
FIND_IN_BOTH = ("find", "left", "right", "--model", "models", "--camera", "rig.json", "--distance", "6", "12")


def write_table(path, header, rows):
    Path(path).parent.mkdir(exist_ok=True)
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def write_views(count):
    """left/, right/ and truth.csv. The classes take turns, and each view has four points of clutter."""
    random, truth = np.random.default_rng(7), []
    for number, label in zip(range(count), [*CLOUDS] * count, strict=False):
        pose = SolidPose(*random.uniform([-1, -1, 7], [1, 1, 10]), *Rotation.random(rng=random).as_rotvec())
        points = moved(CLOUDS[label], matrix_of(pose))
        for side, seen in {"left": points, "right": moved(points, RIGHT_FROM_LEFT)}.items():
            pixels = [*CAMERA.project(seen) + random.normal(0, 0.5, (16, 2)), *random.uniform(0, 480, (4, 2))]
            write_table(f"{side}/{number}.csv", "xy", random.permutation(pixels))
        truth.append([f"{number}.csv", label, *pose])
    write_table("truth.csv", ["scene", "label", *SolidPose._fields], truth)


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for label, points in CLOUDS.items():
        write_table(f"models/{label}.csv", "xyz", points)
    Path("camera.json").write_text(json.dumps(CAMERA.description))
    Path("rig.json").write_text(json.dumps(ic.Rig([CAMERA] * 2, [np.eye(3, 4), RIGHT_FROM_LEFT]).description))
    write_views(4)


def rows_in(called):
    rows = (json.loads(line) | {"seconds": None} for line in called.out.splitlines())
    return sorted(rows, key=lambda row: row["scene"])


def test_find_draw_export_and_evaluate(infocons):
    code, out, _ = infocons(*FIND, "--out", "run", "--draw", "drawn", "--bop", "bop.csv")
    assert code == 0 and [line.split()[1] for line in out.splitlines()[2:]] == ["ant", "bee"] * 2
    result = json.loads(infocons("evaluate", "run", "--truth", "truth.csv", "--model", "models", "--json").out)
    assert result["average_precision"] == 1 and result["pose_errors"]["angle"]["largest"] < 2

    lines = list(csv.DictReader(Path("bop.csv").read_text().splitlines()))
    assert [(line["im_id"], line["obj_id"]) for line in lines] == [("0", "1"), ("1", "2"), ("2", "1"), ("3", "2")]
    matrix = np.column_stack([np.array(lines[0][part].split(), float).reshape(3, -1) for part in "Rt"])
    picture = np.asarray(Image.open("drawn/0.csv.found.jpg"), int)
    green = picture[..., 1] > picture[..., 0] + 60
    pixels = CAMERA.project(moved(CLOUDS["ant"], matrix)).round().astype(int)
    assert all(green[y - 4 : y + 5, x - 4 : x + 5].any() for x, y in pixels)


def test_two_views_fix_the_depth_better_and_give_the_same_on_actors(infocons):
    one, two = rows_in(infocons(*FIND, "--json")), rows_in(infocons(*FIND_IN_BOTH, "--json"))
    assert [(row["scene"], row["label"]) for row in two] == [(row["scene"], row["label"]) for row in one]
    assert np.mean([row["tz_sd"] for row in two]) < np.mean([row["tz_sd"] for row in one])
    assert rows_in(infocons(*FIND_IN_BOTH, "--json", "--workers", "2")) == two


def test_a_saved_finder_keeps_its_space_unless_it_is_given_another(infocons):
    models = [ic.Solid(points, label=label) for label, points in CLOUDS.items()]
    ic.Finder(models, ic.RigidSpace(CAMERA, (6, 12))).save("insects")
    saved = ("find", "left/0.csv", "--model", "insects", "--json")
    assert rows_in(infocons(*saved)) == rows_in(infocons(*FIND, "--json"))[:1]
    assert rows_in(infocons(*saved, "--distance", "40", "50"))[0]["status"] == "none"
    assert "--scale is for flat models" in infocons(*saved, "--scale", "1", "2").err


def test_classes_are_learned_alike_here_and_on_actors(infocons):
    write_views(60)
    learn = ("learn", "left", "--truth", "truth.csv", "--camera", "camera.json", "--out")
    assert infocons(*learn, "here").code == infocons(*learn, "there", "--workers", "2").code == 0
    here, there = ic.Finder.load("here"), ic.Finder.load("there")
    assert here.description == there.description and [len(model.points) for model in here.models] == [16, 16]
    assert 5 < here.space.distance[0] < 7 and 10 < here.space.distance[1] < 13
    assert [row["label"] for row in rows_in(infocons("find", "right/[01].csv", "--model", "here", "--json"))] == [
        *CLOUDS
    ]


def test_the_library_learns_from_features_in_memory_what_the_command_learns_from_files(infocons):
    write_views(21)
    assert infocons("learn", "left", "--truth", "truth.csv", "--camera", "camera.json", "--out", "saved").code == 0
    truth = ic.read_truth("truth.csv").for_scenes([f"left/{number}.csv" for number in range(21)])
    examples = [
        (ic.Features.load(scene), [(one.label, matrix_of(SolidPose(**one.pose))) for one in objects])
        for scene, objects in truth.items()
    ]
    finder = ic.learn_solids(examples, CAMERA)
    assert finder.priors == {"ant": 12, "bee": 11}
    assert finder.description == ic.Finder.load("saved").description
    for bad, cause in (([], "no posed object"), ([("left/0.csv", np.eye(3, 4))], "an example is")):
        with pytest.raises(ic.InputError, match=cause):
            ic.learn_solids(bad, CAMERA)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (FIND[:4], "needs --camera and --distance"),
        (FIND[:6], "distance is needed"),
        ([*FIND, "--rotation", "0", "9"], "--rotation is for flat models"),
        ([*FIND, "--camera", "truth.csv"], "truth.csv"),
        ([*FIND, "--camera", "rig.json"], "2 cameras need 2 sources"),
        ([*FIND_IN_BOTH[:2], "right/0.csv", *FIND_IN_BOTH[3:]], "left has 4, right/0.csv has 1"),
        ([*FIND, "--bop", "models"], "models: it is a folder"),
        (["learn", "left", "--truth", "truth.csv", "--out", "new"], "either --model"),
        (["learn", "left", "--truth", "truth.csv", "--out", "rig.json", *BOUNDS], "--overwrite"),
    ],
)
def test_a_bad_call_gets_one_line(infocons, arguments, cause):
    code, out, err = infocons(*arguments)
    (line,) = err.splitlines()
    assert (code, out) == (2, "") and cause in line
