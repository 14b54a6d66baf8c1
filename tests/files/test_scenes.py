import os
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from infocons_dist.errors import InputError
from infocons_dist.files.locations import Uri, parse_uri
from infocons_dist.files.scenes import FEATURES, IMAGES, MESHES, list_scenes, list_views

PICTURES = ["day/=b [1].JPG", "day/a.png", "day/late/a.png"]
OTHERS = ["day/.DS_Store", "day/._a.png", "day/Thumbs.db", "day/notes.txt"]
HIDDEN = ["day/.thumbnails/a.png"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in PICTURES + OTHERS + HIDDEN:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_a_folder_gives_its_images_and_counts_the_rest():
    found = list_scenes(["day/"])
    assert (found.scenes, found.passed_over) == (PICTURES, len(OTHERS))


@pytest.mark.parametrize(
    ("pattern", "scenes"),
    [("day/*.png", PICTURES[1:2]), ("**/a.png", PICTURES[1:]), ("d?y", PICTURES), ("day/=b [1].JPG", PICTURES[:1])],
)
def test_globs(pattern, scenes):
    assert list_scenes(pattern).scenes == scenes


def test_a_pipe_is_no_scene():
    os.mkfifo("day/stream.png")
    assert list_scenes("day").scenes == PICTURES


def test_each_scene_comes_once(tmp_path):
    assert list_scenes(["./day/a.png", "day", tmp_path / "day"]).scenes == [PICTURES[1], PICTURES[0], PICTURES[2]]


def test_numbers_in_names_count():
    frames = [f"day/late/frame{number}.png" for number in (2, 9, 10)]
    for frame in frames:
        Path(frame).touch()
    assert list_scenes("day/late/frame*").scenes == frames


def test_a_named_file_is_taken_whatever_its_suffix():
    assert list_scenes("day/Thumbs.db").scenes == ["day/Thumbs.db"]


def test_a_link_to_a_parent_is_not_followed(tmp_path):
    Path("day/late/back").symlink_to(tmp_path / "day")
    assert list_scenes("day").scenes == PICTURES


@pytest.mark.parametrize(
    "text",
    [
        'scene\na.png\n"late/b, é.png"\n',
        'id,path\n1,a.png\n2,"late/b, é.png"',
        "\ufeffSurvey of May;\r\n;\r\nID;File Name\r\n1; a.png \r\n;\r\n2;late\\b, é.png\r\n",
        "sep=\t\nIMAGE\tnote\ra.png\tx\r./late/b, é.png\r",
        "# taken in May\na.png\n\nlate/b, é.png\n",
    ],
)
def test_lists_as_people_save_them(text):
    Path("day/list.CSV").write_bytes(text.encode())
    assert list_scenes("day/list.CSV").scenes == ["day/a.png", "day/late/b, é.png"]


def test_parquet_list():
    names = ["a.png", None, "/data/b.png", "s3://bucket/c d.png"]
    pq.write_table(pa.table({"id": range(4), "Path": names}), "day/list.parquet")
    assert list_scenes("day/list.parquet").scenes == ["day/a.png", *names[2:]]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("list.csv", "scene\né.png".encode("cp1252"), "not UTF-8"),
        ("list.csv", "scene\na.png".encode("utf-16-le"), "not UTF-8"),
        ("list.csv", b"photo,when\na.png,May", "line 1: .* a column headed 'scene'"),
        ("list.csv", b"1,a.png\n2,b.png", "line 1: .* a column headed 'scene'"),
        ("list.csv", b"scene\na, b.png", "line 2: more cells than headings"),
        ("list.csv", b'scene\n"a.png\nb.png\n', "quot"),
        ("list.csv", b"scene\n", "holds no images"),
        ("list.parquet", b"scene\na.png\n", "Parquet"),
    ],
)
def test_bad_lists_name_the_cause(name, content, cause):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=f"^{name}.*{cause}"):
        list_scenes(name)


@pytest.mark.parametrize(
    ("source", "cause"),
    [("night", "no such file"), ("*.gif", "no match"), ("day/*.txt", "only 1 other"), ("ftp://x/a.png", "only local")],
)
def test_sources_without_scenes(source, cause):
    with pytest.raises(InputError, match=cause):
        list_scenes(["day", source])


def test_keys_are_literal_and_passwords_are_not_repeated():
    assert parse_uri("s3://b/why? 100%.png?region=x") == Uri("s3", "b/why? 100%.png", "?region=x")
    with pytest.raises(InputError, match="credentials in the environment") as caught:
        parse_uri("s3://me:hunter2@b/a.png")
    assert "hunter2" not in str(caught.value)


def test_a_folder_gives_the_first_kind_that_it_holds():
    assert list_scenes("day", (IMAGES, FEATURES)).scenes == PICTURES
    assert list_scenes("day", (MESHES, FEATURES)).scenes == ["day/notes.txt"]
    with pytest.raises(InputError, match="holds no meshes, only 7 other files"):
        list_scenes("day", (MESHES,))


@pytest.mark.parametrize(
    ("text", "scenes"),
    [
        ("Corners of a.png\nx,y\n1,2\n", ["table.csv"]),
        ("", ["table.csv"]),
        ("x,y,scene\n1,2,a.png\n", ["a.png"]),
        ('a.json\r\n"b.csv"\r\n\r\n', ["a.json", "b.csv"]),
    ],
)
def test_a_table_is_a_list_or_a_scene_of_features(text, scenes):
    Path("table.csv").write_text(text)
    assert list_scenes("table.csv", (IMAGES, FEATURES)).scenes == scenes


def test_views_pair_up_in_order():
    assert list_views(["day/*.*G", "day/late"], (IMAGES,), 2).scenes == [(PICTURES[0], PICTURES[2])]
    with pytest.raises(InputError, match="day has 3, day/late has 1"):
        list_views(["day", "day/late"], (IMAGES,), 2)
    with pytest.raises(InputError, match="2 cameras need 2 sources"):
        list_views("day", (IMAGES,), 2)


def test_plots_are_passed_over_but_not_a_scene_of_the_same_name():
    from infocons_dist.report.figures import new_figure, save_figure

    for name in ("confusion", "flag.autocorrelation-2", "speedup-replay"):
        save_figure(new_figure(1, 1), Path(f"day/{name}.png"))
    new_figure(1, 1).savefig("day/noise.png", dpi=100)
    assert list_scenes("day").scenes == [*PICTURES, "day/noise.png"]


def test_a_looping_link_is_a_scene_that_will_fail():
    Path("day/loop.png").symlink_to("loop.png")
    assert list_scenes("day").scenes == [*PICTURES, "day/loop.png"]
