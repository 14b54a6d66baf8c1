"""Scenes in containers are swept, resumed and evaluated as files are."""

import os
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from PIL import Image

import infocons_dist as ic
from infocons_dist.files import outages
from infocons_dist.files.containers import archives, reading
from infocons_dist.files.dataset import read_rows
from infocons_dist.files.scenes import CONTAINERS, IMAGES, list_views
from infocons_dist.files.store import Store
from infocons_dist.stopping import Unfinished
from tests.distributed.spots import SpotFinder, draw_spots
from tests.files.flaky_s3 import serving
from tests.files.packing import KINDS, pack, png, write_parquet, write_tar, write_zip
from tests.files.test_resuming import spots_in

SPOTS = [draw_spots(number) for number in range(7)]
COUNTS = [number % 3 for number in range(7)]

each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(autouse=True)
def _project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def sweep(scenes=".", out="run", **options):
    summary = ic.Cluster(0).sweep(SpotFinder(), scenes, out, **options)
    return summary.done, summary.failed, summary.skipped


def by_name(names, counts=COUNTS):
    return dict(zip(names, counts, strict=True))


@each_kind
def test_resuming_adds_the_rest_and_reads_nothing_again(kind, monkeypatch):
    names = pack(kind, SPOTS)
    assert sweep([names[5], names[1], f"./{names[1]}"]) == (2, 0, 0)
    assert sweep(names[1]) == (0, 0, 1) and sweep([names[0], kind]) == (5, 0, 2)
    monkeypatch.delattr(reading, "read_member")
    assert sweep(Path.cwd()) == (0, 0, 7) and spots_in() == by_name(names)


@each_kind
def test_of_a_changed_container_only_what_differs_is_searched_again(kind, caplog):
    names = pack(kind, SPOTS)
    sweep()
    os.utime(kind, (0, 0))
    assert sweep() == (0, 0, 7) and "changed" not in caplog.text
    pack(kind, [*SPOTS[:3], SPOTS[2], SPOTS[4]])
    assert [sweep(), sweep()] == [(1, 0, 4), (0, 0, 5)] and spots_in() == by_name(names[:5], [0, 1, 2, 2, 1])
    assert f"{kind} has changed; scenes that differ or are gone lose their rows: 3" in caplog.text


def test_a_shard_that_was_cut_off_or_had_a_bad_member():
    files = [(f"{number}.png", png(pixels) if number != 1 else b"?") for number, pixels in enumerate(SPOTS)]
    write_tar("a.tar", files)
    os.truncate("a.tar", 4 * 2560 + 1600)
    assert [sweep(), sweep()] == [(3, 2, 0), (0, 0, 5)]
    assert [row["scene"] for row in read_rows("run") if row["error"]] == ["a.tar#1.png", "a.tar"]
    assert sweep(retry_failed=True) == (0, 2, 3)
    write_tar("a.tar", files)
    assert sweep() == (3, 0, 4) and "a.tar" not in spots_in()


def test_a_container_that_is_gone_keeps_its_rows_and_one_that_appears_gets_its_own():
    names = pack("a.zip", SPOTS)
    assert sweep(["a.zip", "b.tar"]) == (7, 1, 0)
    Path("a.zip").unlink()
    names += pack("b.tar", SPOTS[:2])
    assert sweep(["a.zip", "b.tar"]) == (2, 0, 7) and list(spots_in()) == names


def test_moves_links_and_copies(tmp_path, monkeypatch):
    pack("a.tar", SPOTS)
    sweep()
    Path("link.tar").symlink_to("a.tar")
    assert sweep("link.tar") == sweep() == (0, 0, 7)
    Path("link.tar").unlink()
    Path("a.tar").rename("b.tar")
    assert sweep() == (0, 0, 7) and {name[:6] for name in spots_in()} == {"b.tar#"}
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "copy"))
    assert sweep() == (0, 0, 7) and {row["path"] for row in read_rows("run")} == {str(Path("b.tar").resolve())}
    shutil.copy("b.tar", "c.tar")
    assert sweep() == (7, 0, 7)
    Path("b.tar").unlink()
    assert sweep() == (0, 0, 7) and len(spots_in()) == 14


def test_another_container_under_the_same_relative_name(tmp_path, monkeypatch):
    first = pack("a.zip", SPOTS[:2])
    sweep(out=(out := tmp_path / "run"))
    monkeypatch.chdir(tmp_path)
    second = pack(tmp_path / "a.zip", SPOTS[2:3])
    assert [sweep("a.zip", out), sweep("a.zip", out)] == [(1, 0, 0), (0, 0, 1)]
    assert spots_in(out) == by_name(first + second, [0, 1, 2])


def test_a_kill_while_rows_are_renamed_leaves_each_scene_once(monkeypatch):
    names = pack("a.tar", SPOTS)
    sweep(names[:3])
    sweep()
    Path("a.tar").rename("b.tar")
    commit, allowed = Store.commit, [False, True]
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Store, "commit", lambda *given: commit(*given) if allowed.pop() else 1 / 0)
        sweep()
    assert {name[0] for name in spots_in()} == {"a", "b"}
    assert sweep() == (0, 0, 7) and spots_in() == by_name(name.replace("a.tar", "b.tar") for name in names)


def test_a_tiff_that_becomes_a_stack_and_a_picture_again():
    for pages in (1, 3, 1):
        names = pack("a.tif", SPOTS[:pages]) if pages > 1 else Image.fromarray(SPOTS[0]).save("a.tif") or ["a.tif"]
        assert [sweep(), sweep()] == [(pages, 0, 0), (0, 0, pages)] and list(spots_in()) == names


def test_a_file_that_a_row_names_may_change():
    write_parquet("rows.parquet", ["a.png", "b.png", png(SPOTS[0])])
    Path("a.png").write_bytes(png(SPOTS[1]))
    assert sweep("rows.parquet") == (2, 1, 0)
    for name in ("a.png", "b.png"):
        Path(name).write_bytes(png(SPOTS[2]))
    assert sweep("rows.parquet") == (2, 0, 1)
    Path("a.png").unlink()
    assert sweep("rows.parquet") == (0, 0, 3) and sorted(spots_in().values()) == [0, 2, 2]


def test_a_member_and_a_file_with_its_name_are_two_scenes():
    write_zip("a.zip", [("b.png", png(SPOTS[1]))])
    Path("a.zip#b.png").write_bytes(png(SPOTS[2]))
    assert [sweep(), sweep()] == [(2, 0, 0), (0, 0, 2)] and spots_in() == {"a.zip#./b.png": 1, "a.zip#b.png": 2}


def test_a_dataset_among_the_scenes_is_none_of_them_and_a_copied_part_is_refused():
    pack("rows.parquet", SPOTS)
    sweep()
    shutil.copy(part := max(Path("run/matches").iterdir()), "results.parquet")
    assert pq.read_table(part)["member"][0].as_py() == "0" and sweep() == (0, 0, 7)
    shutil.copy(part, f"run/matches/part-9-{'0' * 32}.parquet")
    with pytest.raises(ic.InputError, match="two parts"):
        sweep()


def test_containers_are_listed_only_as_far_as_the_search_has_come(monkeypatch):
    for number in range(3):
        write_tar(f"{number}.tar", [(f"{k}.png", b"") for k in range(600)])
    listed, original = [], archives._Names.of
    monkeypatch.setattr(archives._Names, "of", lambda *given: listed.append(1) or original(*given))
    with pytest.raises(ZeroDivisionError):
        sweep(on_scene=lambda _: 1 / 0)
    assert 0 < len(listed) < 600


def test_views_of_several_cameras_may_be_frames():
    class Second(SpotFinder):
        def read(self, views):
            return super().read(views[1])

    left, _ = pack("left.mp4", SPOTS[::-1]), pack("right.mp4", SPOTS)
    scenes = list_views(["left.mp4", "right.mp4"], (IMAGES, CONTAINERS), 2).scenes
    assert [ic.Cluster(0).sweep(Second(), scenes, "run").done for _ in range(2)] == [7, 0]
    assert spots_in() == by_name(left)
    pack("right.mp4", [*SPOTS[:6], SPOTS[1]])
    assert ic.Cluster(0).sweep(Second(), scenes, "run").done == 1


@each_kind
def test_truth_names_members(kind):
    names = pack(kind, SPOTS[:3])
    sweep()
    box = [round(side) for side in SpotFinder().find(names[1])[0].box]
    spellings = [names[1], f"elsewhere/{names[1]}", *(["day/001.png", "001"] if "day" in names[1] else [])]
    for name in spellings:
        Path("truth.csv").write_text(f"scene,left,top,right,bottom,label\n{name},{','.join(map(str, box))},spot")
        assert [pair.scene for pair in ic.evaluate("run", "truth.csv").pairs if pair.is_right] == names[1:2]
    Path("labels").mkdir()
    label = "001" if "day" in names[1] else names[1]
    Path("labels/classes.txt").write_text("spot")
    Path(f"labels/{label}.txt").write_text(f"0 {(box[0] + 1.5) / 32} {(box[1] + 1.5) / 32} {2 / 32} {2 / 32}")
    assert ic.evaluate("run", "labels").recognition_rate == 1


@pytest.fixture
def s3(bucket, monkeypatch):
    monkeypatch.setattr(outages, "_LONGEST_PAUSE", 0.1)
    with serving() as (flaky, address):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        yield flaky


def test_containers_on_a_store_take_a_few_requests_each(s3, bucket):
    expected = {}
    for kind in KINDS:
        expected |= by_name([f"{bucket}/{name}" for name in pack(kind, SPOTS * 4)], COUNTS * 4)
        Store(bucket).write(kind, Path(kind).read_bytes())
    s3.fail("GET .*shard.tar", seconds=0.3)
    assert sweep(bucket) == (len(expected), 0, 0) and spots_in() == expected and s3.refused
    assert sum(request.startswith("GET") for request in s3.requests) < 8 * len(KINDS)
    assert sweep(f"{bucket}/clip.mp4?region=us-east-1#4") == (0, 0, 1)
    assert len(SpotFinder().find(f"{bucket}/shard.tar.gz#day/002.png")) == 2


@each_kind
def test_a_fault_of_the_store_is_never_taken_for_damage(s3, bucket, kind):
    pack(kind, SPOTS)
    Store(bucket).write(kind, Path(kind).read_bytes())
    s3.fail("GET", 1000, "400 Bad Request", only="GET")
    with pytest.raises(Unfinished):
        list(reading.spans_in(f"{bucket}/{kind}"))
