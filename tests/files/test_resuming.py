"""A scene is its file: a dataset holds it once however it is named, and holds what the file is now."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from PIL import Image

import infocons_dist as ic
from infocons_dist.files import locations
from infocons_dist.files.dataset import read_rows
from infocons_dist.files.store import Store
from tests.distributed.spots import SpotFinder, draw_spots, write_scenes

NAMES = ["scenes/000.png", "scenes/001.png", "scenes/002.png"]
FIRST = dict(zip(NAMES, [0, 1, 2], strict=True))


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    write_scenes(tmp_path / "project/scenes", 3)
    monkeypatch.chdir(tmp_path / "project")


def searched(scenes="scenes", out="run"):
    summary = ic.Cluster(0).sweep(SpotFinder(), scenes, out)
    return summary.done + summary.failed


def spots_in(out="run"):
    """The number of matches in each scene, none of which may be there twice."""
    rows = list(read_rows(out))
    assert len({(row["scene"], row["rank"]) for row in rows}) == len(rows)
    return {row["scene"]: row["rank"] or 0 for row in rows}


def redraw(path, spots):
    Image.fromarray(draw_spots(300 + spots)).save(path)


def as_format_1(out="run"):
    record = json.loads(Path(out, "run.json").read_text())
    del record["kept_in"]
    Path(out, "run.json").write_text(json.dumps(record | {"format_version": 1}))
    for part in Path(out, "matches").iterdir():
        table, written = pq.read_table(part), part.stat().st_mtime_ns
        pq.write_table(table.select(range(table.column_names.index("seconds") + 1)), part)
        os.utime(part, ns=(written, written - 10**9 * (not len(table))))  # as if the searches had taken a while
    time.sleep(0.02)  # a file's times have ticks


@pytest.fixture(params=["format 2", "format 1"])
def earlier_run(request):
    assert searched() == 3
    if request.param == "format 1":
        as_format_1()
    return request.param


def test_other_spellings_and_links(earlier_run, monkeypatch):
    Path("linked").symlink_to("scenes")
    assert searched("linked") == 0
    shutil.copytree("scenes", "hard", copy_function=os.link)
    for scenes in (Path("scenes").absolute(), "./scenes/../scenes/", "linked", "hard", ["hard/001.png", *NAMES], "."):
        assert searched(scenes) == 0
    monkeypatch.chdir("scenes")
    assert searched(".", "../run") == 0
    assert spots_in("../run") == FIRST


def test_two_names_in_one_call_are_one_scene_but_a_copy_is_another(caplog):
    Path("scenes/link.png").symlink_to("001.png")
    shutil.copy2("scenes/001.png", "scenes/copy.png")
    assert searched() == 4 and spots_in() == FIRST | {"scenes/copy.png": 1}
    assert "scenes/link.png is the same file as scenes/001.png" in caplog.text


def test_a_changed_file_is_searched_again(earlier_run):
    redraw(NAMES[2], spots=1)
    os.utime(NAMES[2], (2**32, 2**32))  # the clock's tick may not have passed
    assert [searched(), searched()] == [1, 0]
    assert spots_in() == FIRST | {NAMES[2]: 1}


def test_a_change_that_keeps_size_and_time_is_seen():
    redraw("a.bmp", spots=2)
    assert searched(["a.bmp"]) == 1
    before = Path("a.bmp").stat()
    redraw("a.bmp", spots=1)
    os.utime("a.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert searched(["a.bmp"]) == 1 and spots_in() == {"a.bmp": 1}


def test_a_touched_file_is_read_once_and_not_searched(monkeypatch):
    searched()
    os.utime(NAMES[1], (0, 0))
    assert searched() == 0
    monkeypatch.delattr(locations, "_read")
    assert searched() == 0 and spots_in() == FIRST


def test_a_file_that_cannot_be_read_for_now_keeps_its_rows_until_it_can(monkeypatch):
    def fail(location):
        raise ic.InputError(f"{location}: Input/output error")

    searched()
    redraw(NAMES[2], spots=1)
    with monkeypatch.context() as patch:
        patch.setattr(locations, "_read", fail)
        assert searched() == 0 and spots_in() == FIRST
    assert searched() == 1 and spots_in() == FIRST | {NAMES[2]: 1}


def test_a_file_that_is_gone_keeps_its_rows_and_one_that_appears_gets_its_own():
    assert searched([*NAMES, "late.png"]) == 4
    Path(NAMES[2]).unlink()
    redraw("late.png", spots=1)
    assert searched([*NAMES, "late.png"]) == 1 and spots_in() == FIRST | {"late.png": 1}


@pytest.mark.parametrize("carry", [shutil.move, lambda *paths: shutil.copytree(*paths, copy_function=shutil.copy)])
def test_a_project_that_was_moved_or_copied(earlier_run, carry, tmp_path, monkeypatch):
    monkeypatch.chdir(carry(tmp_path / "project", tmp_path / "other"))
    assert [searched(), searched()] == [3 * (earlier_run == "format 1"), 0]
    redraw(NAMES[0], spots=2)
    assert searched(Path("scenes").absolute()) == 1
    assert sorted(spots_in().values()) == [1, 2, 2]


def copy_plainly(source, target):
    shutil.copytree(source, target, copy_function=shutil.copy)
    for file in Path(target).rglob("*.parquet"):  # within one tick of the clock
        os.utime(file, ns=(2**62, 2**62))
    return target


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree, copy_plainly])
def test_a_scene_of_format_1_that_moved_and_changed(carry, tmp_path, monkeypatch, caplog):
    searched()
    as_format_1()
    monkeypatch.chdir(carry(tmp_path / "project", tmp_path / "other"))
    redraw(NAMES[0], spots=2)
    os.utime(NAMES[0], (0, 0))
    assert [searched(), searched()] == [3, 0] and spots_in() == FIRST | {NAMES[0]: 2}
    assert "too little to show that scenes/000.png is unchanged" in caplog.text


@pytest.mark.parametrize(("out", "again"), [("run", 1), ("copy", 3)])
def test_a_scene_of_format_1_that_an_older_file_replaced(out, again):
    searched()
    as_format_1()
    redraw(NAMES[0], spots=2)
    os.utime(NAMES[0], (0, 0))
    copy_plainly("run", "copy")
    assert searched(out=out) == again and spots_in(out) == FIRST | {NAMES[0]: 2}


@pytest.mark.parametrize("put_in_place", [os.rename, os.symlink])
def test_a_folder_of_format_1_that_an_older_one_replaced(put_in_place):
    Path("older").mkdir()
    redraw("older/000.png", spots=2)
    searched(NAMES[:1])
    as_format_1()
    shutil.rmtree("scenes")
    put_in_place("older", "scenes")
    assert searched() == 1 and spots_in() == {NAMES[0]: 2}


def test_renamed_scenes_of_format_1_keep_their_rows_with_a_warning(caplog):
    searched()
    as_format_1()
    Path("scenes").rename("t")
    assert searched("t") == 3 and spots_in().items() > FIRST.items()
    assert "to know scenes/000.png under a new name, so its rows are kept, as are those of 2 more" in caplog.text


@pytest.mark.parametrize(("step", "ending"), [("draft", ic.InputError), ("publish", SystemExit)])
def test_an_interrupted_upgrade_leaves_parts_that_polars_reads(step, ending, monkeypatch):
    searched(NAMES[:1])
    searched()
    as_format_1()
    original = getattr(Store, step)

    def disturbed(store, name, *data):
        original(store, name, *data)
        if "part-00001" in name and step == "draft":
            raise ic.InputError("No space left on device")
        if "part-00001" in name:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(ending):
        patch.setattr(Store, step, disturbed)
        searched()
    assert len(pl.read_parquet("run/matches")) == 4 and not list(Path("run/tmp").iterdir())
    assert searched() == 0


def test_a_damaged_part_is_named_with_its_remedy():
    searched()
    (part := max(Path("run/matches").iterdir())).write_bytes(b"")
    with pytest.raises(ic.InputError, match=rf"{part.name}\): it is damaged; remove it"):
        searched()
    part.unlink()
    assert searched() and spots_in() == FIRST


def test_a_file_that_changed_while_its_project_moved(tmp_path, monkeypatch):
    searched()
    monkeypatch.chdir(tmp_path)
    Path("project").rename("other")
    redraw(f"other/{NAMES[0]}", spots=2)
    assert searched("other/scenes", "other/run") == 1
    assert spots_in("other/run") == {f"other/{NAMES[0]}": 2, NAMES[1]: 1, NAMES[2]: 2}


def test_a_dataset_that_moved_alone(earlier_run):
    Path("run").rename("../elsewhere")
    assert searched(Path("scenes").absolute(), "../elsewhere") == 0 and spots_in("../elsewhere") == FIRST


def test_scenes_that_moved_alone(tmp_path, monkeypatch):
    searched(out=(out := tmp_path / "run"))
    monkeypatch.chdir(shutil.move(tmp_path / "project", tmp_path / "other"))
    redraw(NAMES[0], spots=2)
    assert searched(out=out) == 1 and spots_in(out) == FIRST | {NAMES[0]: 2}
    Path("scenes").rename("renamed")
    assert searched("renamed", out) == 0
    assert set(spots_in(out)) == {name.replace("scenes", "renamed") for name in NAMES}


def test_another_file_under_the_same_relative_name_is_another_scene(earlier_run, tmp_path, monkeypatch):
    (tmp_path / "other/scenes").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "other")
    redraw(NAMES[0], spots=2)
    assert [searched(out="../project/run") for _ in range(2)] == [1, 0]
    assert spots_in("../project/run") == FIRST | {str(Path(NAMES[0]).absolute()): 2}


@pytest.mark.parametrize("worth_a_listing", [2, 100])
def test_objects_in_a_store(bucket, monkeypatch, worth_a_listing):
    monkeypatch.setattr(locations, "_WORTH_A_LISTING", worth_a_listing)
    for name in NAMES:
        Store(bucket).write(name, Path(name).read_bytes())
    assert searched(f"{bucket}/scenes") == 3
    assert searched(f"{bucket}/scenes/?region=us-east-1") == 0
    Store(bucket).write(NAMES[0], Path(NAMES[2]).read_bytes() + b"longer")
    assert searched(f"{bucket}/scenes") == 1 and sorted(spots_in().values()) == [1, 2, 2]


def test_a_kill_at_any_write_leaves_each_scene_at_most_once(earlier_run, monkeypatch):
    """Writes are atomic, so a kill leaves what a failure of the next write does."""
    redraw(NAMES[2], spots=1)
    os.utime(NAMES[2], (2**32, 2**32))
    commit, failures = Store.commit, 0

    def only_one(store, name, data):
        if not allowed.pop():
            raise ic.InputError("killed")
        commit(store, name, data)

    monkeypatch.setattr(Store, "commit", only_one)
    while spots_in().get(NAMES[2]) != 1:
        allowed = [False, True]
        try:
            searched()
        except ic.InputError:
            failures += 1
        assert spots_in().items() >= {(NAMES[0], 0), (NAMES[1], 1)} and failures < 9
    assert failures and searched() == 0


def test_each_row_says_which_version_and_vector_width_made_it(monkeypatch):
    searched(NAMES[:1])
    as_format_1()
    searched(NAMES[:2])
    monkeypatch.setenv("INFOCONS_LANES", "32")
    searched()
    made_by = {row["scene"]: (row["version"] == "0.1.0", row["vector_width"]) for row in read_rows("run")}
    assert made_by == dict(zip(NAMES, [(True, None), (False, "16"), (False, "32")], strict=True))


def test_a_file_that_is_moved_over_another_scene_is_there_once():
    searched()
    Path(NAMES[2]).rename("scenes/003.png")
    Path(NAMES[1]).rename(NAMES[2])
    assert [searched(), searched()] == [2, 0]
    assert spots_in() == {NAMES[0]: 0, NAMES[2]: 1, "scenes/003.png": 2}
    Path("scenes/003.png").replace(NAMES[0])
    assert searched() == 1 and spots_in() == {NAMES[0]: 2, NAMES[2]: 1}


def test_a_file_that_changed_while_its_folder_was_renamed_replaces_its_rows_but_a_deleted_one_stays(caplog):
    searched()
    Path("scenes").rename("t")
    redraw("t/001.png", spots=2)
    Path("t/002.png").unlink()
    assert searched("t") == 1 and spots_in() == {"t/000.png": 0, "t/001.png": 2, NAMES[2]: 2}
    assert "scenes/001.png is not the file that was searched, so its rows are replaced" in caplog.text


@pytest.mark.parametrize(("link", "target"), [("latest", "day{}"), ("latest.png", "day{}/a.png")])
def test_a_link_that_is_pointed_elsewhere_loses_no_rows(link, target):
    for day in range(3):
        Path(f"day{day}").mkdir()
        redraw(f"day{day}/a.png", spots=day)
        Path(link).unlink(missing_ok=True)
        Path(link).symlink_to(target.format(day))
        assert [searched(link), searched(link)] == [1, 0]
    earlier = {str(Path(f"day{day}/a.png").resolve()): day for day in range(2)}
    assert spots_in() == earlier | {"latest/a.png" if link == "latest" else link: 2}
    assert searched("day0") == 0


@pytest.mark.parametrize(
    ("name", "cause"), [("copy", "no run wrote matches/copy"), (f"part-9-{'0' * 32}", "is in both|twice")]
)
def test_a_copied_part_is_refused(name, cause):
    searched()
    shutil.copy(max(Path("run/matches").iterdir()), f"run/matches/{name}.parquet")
    Path("truth.csv").write_text("000.png;1;1;9;9;spot")
    for call in (searched, lambda: ic.evaluate("run", "truth.csv")):
        with pytest.raises(ic.InputError, match=cause):
            call()


def test_evaluate_prefers_the_scene_that_exists_and_finds_it_from_any_folder(tmp_path, monkeypatch):
    searched(NAMES[1:2])
    shutil.rmtree("scenes")
    Path("t").mkdir()
    redraw("t/001.png", spots=2)
    searched("t")
    monkeypatch.chdir(tmp_path)
    Path("001.txt").write_text("0 0.5 0.5 0.1 0.1")
    assert {pair.scene for pair in ic.evaluate("project/run", "001.txt").pairs} == {"t/001.png"}
