from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from infocons_dist.files.locations import Uri, parse_uri
from infocons_dist.files.scenes import list_scenes
from infocons_dist.search.errors import InputError

IMAGES = ["day/=b [1].JPG", "day/a.png", "day/late/a.png"]
OTHERS = ["day/.DS_Store", "day/._a.png", "day/Thumbs.db", "day/notes.txt"]
HIDDEN = ["day/.thumbnails/a.png"]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in IMAGES + OTHERS + HIDDEN:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def test_a_folder_gives_its_images_and_counts_the_rest():
    found = list_scenes(["day/"])
    assert (found.scenes, found.passed_over) == (IMAGES, len(OTHERS))


@pytest.mark.parametrize(
    ("pattern", "scenes"),
    [("day/*.png", IMAGES[1:2]), ("**/a.png", IMAGES[1:]), ("d?y", IMAGES), ("day/=b [1].JPG", IMAGES[:1])],
)
def test_globs(pattern, scenes):
    assert list_scenes(pattern).scenes == scenes


def test_each_scene_comes_once(tmp_path):
    assert list_scenes(["./day/a.png", "day", tmp_path / "day"]).scenes == [IMAGES[1], IMAGES[0], IMAGES[2]]


def test_numbers_in_names_count():
    frames = [f"day/late/frame{number}.png" for number in (2, 9, 10)]
    for frame in frames:
        Path(frame).touch()
    assert list_scenes("day/late/frame*").scenes == frames


def test_a_named_file_is_taken_whatever_its_suffix():
    assert list_scenes("day/Thumbs.db").scenes == ["day/Thumbs.db"]


def test_a_link_to_a_parent_is_not_followed(tmp_path):
    Path("day/late/back").symlink_to(tmp_path / "day")
    assert list_scenes("day").scenes == IMAGES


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
