import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image, ImageOps

from infocons_dist.cli.find import MIN_SCENES_FOR_RAY, _placement
from infocons_dist.distributed import progress
from infocons_dist.files.images import read_image
from infocons_dist.files.locations import locate
from tests.files.packing import pack, write_tar

FIND = ("find", "scenes", "--model", "models", "--false-alarms", "1e-10")  # so that chance plays no part
CROP = ("--crop", "0", "0", "16", "16")

pytestmark = pytest.mark.usefixtures("truth")


def rows_in(called):
    return sorted(map(json.loads, called.out.splitlines()), key=lambda row: (row["scene"], row["rank"]))


def pictures_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*.jpg"))


def test_table(infocons, truth):
    code, out, err = infocons(*FIND)
    heading, _, *rows = (line.split() for line in out.splitlines())
    assert code == 0 and "2 matches in 3 scenes" in err
    assert heading[:4] == ["scene", "in", "scenes", "label"]
    for row, (scene, (label, pose)) in zip(rows, truth.items(), strict=True):
        assert row[:2] == [scene.removeprefix("scenes/"), label]
        assert list(map(float, row[4:])) == pytest.approx(pose, abs=0.5)


def test_json_lines_are_the_datasets_rows(infocons):
    rows = rows_in(infocons(*FIND, "--json", "--out", "run"))
    assert [row["status"] for row in rows] == ["match", "none", "match"]
    assert rows == pq.read_table("run/matches").sort_by("scene").to_pylist()


def test_no_match_is_no_failure(infocons):
    assert infocons("find", "scenes/empty.png", *FIND[2:])[:2] == (0, "")


def test_an_empty_scene_gets_its_best_candidate_and_the_option_that_reports_it(infocons):
    call = ("find", "scenes/empty.png", *FIND[2:], "--json")
    err = infocons(*call).err
    assert re.search(r"Searched for objects \d+ to \d+ pixels wide", err)
    label, score, options = re.search(r"candidate is '(.*)' at .* score (\S+) .*; (.*) would report it", err).groups()
    best = rows_in(infocons(*call, *options.split()))[0]
    assert (best["label"], f"{best['score']:.3f}") == (label, score)


def test_a_template_is_cut_from_a_reference_image(infocons):
    call = ("find", "scenes/day/a.png", "--model", "scenes/day/a.png", "--crop", "30", "20", "90", "80", "--json")
    best = rows_in(infocons(*call))[0]
    assert [best[side] for side in ("left", "top", "right", "bottom")] == pytest.approx([30, 20, 90, 80], abs=0.6)


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        (["--rotation", "-120", "-80"], ["turn-left"]),
        (["--scale", "1.6", "2"], []),
        (["--width", "20", "26"], []),
        (["--stretch", "1"], ["flag", "turn-left"]),
        (["--false-alarms", "1e-300"], []),
    ],
)
def test_options_reach_the_search(infocons, options, labels):
    rows = rows_in(infocons(*FIND, "--json", *options))
    assert [row["label"] for row in rows if row["status"] == "match" and row["score"] > 0.9] == labels


def test_the_best_whatever_they_are(infocons):
    rows = rows_in(infocons(*FIND, "--json", "--false-alarms", "inf", "--max-matches", "2"))
    assert [row["rank"] for row in rows] == [1, 2] * 3


def test_polarity(infocons):
    ImageOps.invert(Image.open("scenes/day/a.png")).save("negative.png")
    call = ("find", "negative.png", "--model", "models/flag.png", "--false-alarms", "1e-10", "--json")
    assert rows_in(infocons(*call))[0]["status"] == "none"
    assert rows_in(infocons(*call, "--polarity", "either"))[0]["score"] < -0.9


def test_a_bad_scene_gets_a_row_and_can_be_tried_again(infocons):
    Path("scenes/cut.png").write_bytes(Path("scenes/day/a.png").read_bytes()[:3000])
    Path("scenes/Thumbs.db").touch()
    first = infocons(*FIND, "--json", "--out", "run")
    assert first.code == 1 and [row["status"] for row in rows_in(first)] == ["error", "match", "none", "match"]
    assert "error: scenes/cut.png: the image is damaged" in first.err and "Passed over 1 other file" in first.err
    again = infocons(*FIND, "--json", "--out", "run")
    assert again.code == 1 and rows_in(again) == rows_in(first) and "--retry-failed" in again.err
    assert "1 scene failed" in infocons(*FIND, "--out", "run", "--retry-failed").err
    shutil.copy("scenes/day/a.png", "scenes/cut.png")
    retried = infocons(*FIND, "--json", "--out", "run")
    assert retried.code == 0 and rows_in(retried)[0]["label"] == "flag" and rows_in(retried)[1:] == rows_in(first)[1:]


def test_overlays_overwrite_nothing_and_are_never_taken_for_scenes(infocons):
    shutil.copy("scenes/empty.png", "scenes/empty.bmp")
    Path("scenes/drawn").mkdir()
    Path("scenes/drawn/empty.png.found.jpg").write_text("mine")
    for _ in range(2):
        assert "in 4 scenes" in infocons(*FIND, "--draw", "scenes/drawn").err
    drawn = ["day/a.png.found", "empty.bmp.found", "empty.png.found-2", "empty.png.found", "night/a.png.found"]
    assert pictures_in("scenes/drawn") == [f"{name}.jpg" for name in drawn]
    assert Path("scenes/drawn/empty.png.found.jpg").read_text() == "mine"
    for scenes in (["scenes"], ["scenes/**/*"], map(str, Path("scenes").iterdir())):  # the last as a shell gives it
        assert "in 4 scenes" in infocons("find", *scenes, *FIND[2:]).err
    assert "in 1 scene" in infocons("find", "scenes/drawn/day", *FIND[2:]).err


def test_a_finished_run_is_shown_and_drawn_from_its_dataset(infocons):
    first = infocons(*FIND, "--out", "run", "--draw", "first")
    again = infocons("find", Path("scenes").absolute(), *FIND[2:], "--out", "run", "--draw", "again")
    assert "3 scenes done earlier" in again.err and again.out == first.out
    assert len(names := pictures_in("first")) == 3
    assert all(Path("first", name).read_bytes() == Path("again", name).read_bytes() for name in names)


def test_containers_are_searched_drawn_and_shown_again(infocons):
    day, empty = (Path(f"scenes/{name}.png").read_bytes() for name in ("day/a", "empty"))
    Path("packed").mkdir()
    odd = ["../../up.png", f"{Path.cwd()}/root.png", "a/../../b.png", "c\\..\\..\\d.png", "e" * 300 + ".png"]
    write_tar("packed/shard.tar", [("day/0.png", day), *((name, empty) for name in odd)])
    pack("packed/clip.mp4", [read_image("scenes/empty.png"), read_image("scenes/day/a.png")])
    before = set(Path.cwd().parent.rglob("*.found.*"))
    first = infocons("find", "packed", *FIND[2:], "--out", "run", "--draw", "first")
    assert first.code == 0 and [line.split()[0] for line in first.out.splitlines()[2:]] == [
        "clip.mp4#1",
        "shard.tar#day/0.png",
    ]
    assert "Nothing found in packed/clip.mp4#0" in first.err
    names = pictures_in("first")
    assert len(names) == len(set(Path.cwd().parent.rglob("*.found.*")) - before) == 8
    assert [name for name in names if "/" in name] == [
        "shard.tar#day/0.png.found.jpg"
    ] and "clip.mp4#1.found.jpg" in names
    again = infocons("find", "packed", *FIND[2:], "--out", "run", "--draw", "again")
    assert "8 scenes done earlier" in again.err and again.out == first.out
    assert all(Path("first", name).read_bytes() == Path("again", name).read_bytes() for name in names)
    (row,) = rows_in(infocons("find", "packed/clip.mp4#1", *FIND[2:], "--out", "run", "--json"))
    assert (row["scene"], row["member"], row["label"]) == ("packed/clip.mp4#1", "1", "flag")


def test_everything_on_an_object_store(infocons, bucket):
    store, root = locate(bucket)
    for path in Path().rglob("*.png"):
        with store.open_output_stream(f"{root}/{path}") as stream:
            stream.write(path.read_bytes())
    remote = ("find", f"{bucket}/scenes", "--model", f"{bucket}/models", *FIND[4:], "--out", f"{bucket}/run")
    here, there = infocons(*FIND), infocons(*remote, "--draw", "drawn")
    assert there.code == 0 and there.out.split()[3:4] == ["label"]
    assert [line.split() for line in there.out.splitlines()[2:]] == [line.split() for line in here.out.splitlines()[2:]]
    assert pictures_in("drawn") == ["day/a.png.found.jpg", "empty.png.found.jpg", "night/a.png.found.jpg"]


def test_names_stay_text(infocons):
    Path("models/flag.png").rename("models/[bold]=é$_$.png")
    Path("scenes/day/a.png").rename(os.fsdecode(b"scenes/day/\x1b[2J\xff.png"))
    code, out, err = infocons(*FIND, "--out", "run", "--draw", "drawn")
    assert code == 0 and "[bold]=é$_$" in out and "day/\\x1b[2J\\udcff.png" in out and "\x1b" not in out + err


def test_a_terminal_that_knows_only_ascii():
    Path("models/flag.png").rename("models/é.png")
    command = [sys.executable, "-m", "infocons_dist", *FIND]
    assert b"\\xe9" in subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["find", "gone.png", "--model", "models"], "gone.png: no such file"),
        (["find", "scenes", "--model", "gone"], "gone: no such file"),
        (["find", "scenes"], "--model"),
        ([*FIND, "--model", "grey.png"], "constant"),
        ([*FIND, "--model", "scenes"], "label 'a'"),
        ([*FIND, "--scale", "2", "1"], "scale runs from 2 down to 1"),
        ([*FIND, "--scale", "1", "2", "--width", "10", "20"], "scale and width"),
        ([*FIND, "--rotation", "left", "5"], "--rotation"),
        ([*FIND, "--max-matches", "0"], "max_matches"),
        ([*FIND, "--false-alarms", "nan"], "false_alarms"),
        ([*FIND, "--workers", "-1"], "--workers"),
        ([*FIND, "--polarity", "both"], "--polarity"),
        ([*FIND, "--retry-failed"], "--out"),
        ([*FIND, "--out", "grey.png"], "grey.png"),
        ([*FIND, "--draw", "grey.png"], "grey.png"),
        ([*FIND, "--bop", "bop.csv"], "--bop is for solid"),
        ([*FIND, "--distance", "1", "2"], "--distance is for solid"),
        ([*FIND, "--min-score", "nan"], "min_score"),
        ([*FIND, "--region", "9", "0", "1", "5"], "is no box"),
        ([*FIND, *CROP], "--model names 2 files"),
        (["find", "scenes", "--model", "part.stl", *CROP], "this is a solid model"),
        (["find", "scenes", "--model", "saved.zip", *CROP], "this is a saved finder"),
        (["find", "scenes", "--model", "grey.png", *CROP, "--camera", "c.json"], "--crop is for flat"),
        (["search"], "search"),
    ],
)
def test_a_bad_call_gets_one_line(infocons, arguments, cause):
    Image.new("L", (20, 20), 128).save("grey.png")
    Path("part.stl").touch()
    Path("saved.zip").write_bytes(b"PK\3\4")
    code, out, err = infocons(*arguments)
    (line,) = err.splitlines()
    assert (code, out) == (2, "") and line.startswith("error: ") and cause in line


def test_too_many_models_are_refused_before_any_is_read(infocons):
    for number in range(1999):
        Path(f"models/{number}.png").touch()
    assert "2,001 models are over the limit of 2,000" in infocons(*FIND).err


def test_only_large_or_explicit_jobs_start_ray(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert _placement(None, None, MIN_SCENES_FOR_RAY - 1) == _placement(8, "auto", 0) == {"workers": 0}
    assert _placement(None, None, MIN_SCENES_FOR_RAY) == {"workers": None, "address": None}
    assert _placement(2, None, 1) == {"workers": 2, "address": None}


def test_a_log_file_gets_lines_of_progress(infocons, monkeypatch):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    assert "2 of 3 scenes\n" in infocons(*FIND).err


def test_a_terminal_gets_the_bar_and_a_pipe_the_results():
    screen, device = pty.openpty()
    command, shown = [sys.executable, "-m", "infocons_dist", *FIND, "--json"], b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=device, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(device)
        with suppress(OSError):  # how Linux says that the terminal has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
        lines = run.stdout.readlines()
    os.close(screen)
    assert run.returncode == 0 and b"3/3" in shown and len(list(map(json.loads, lines))) == 3


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [(["--help"], {"numpy", "rich", "PIL"}), (FIND, {"ray", "pyarrow", "matplotlib"})],
    ids=["help", "find"],
)
def test_only_what_is_needed_is_imported(arguments, unused):
    code = "import sys; from infocons_dist.cli import main; assert main() == 0; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, check=True)
    assert not unused & set(done.stdout.split())
