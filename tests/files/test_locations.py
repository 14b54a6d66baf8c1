"""Scenes on an object store, against an S3 server on loopback."""

import io

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from infocons_dist.errors import InputError
from infocons_dist.files.images import read_image
from infocons_dist.files.locations import locate, read_bytes
from infocons_dist.files.scenes import list_scenes

IMAGES = ["day/a.png", "day/late/a.png", "day/é 100% #[1]?.PNG"]


def put(location, content):
    store, path = locate(location)
    with store.open_output_stream(path, compression=None) as stream:
        stream.write(content)


@pytest.fixture
def scenes(bucket):
    for grey, key in enumerate(IMAGES):
        Image.new("L", (2, 1), grey).save(buffer := io.BytesIO(), "PNG")
        put(f"{bucket}/{key}", buffer.getvalue())
    for key in ("day/notes.txt", "day/.cache/a.png", "daybreak/a.png"):
        put(f"{bucket}/{key}", b"other")
    return [f"{bucket}/{key}" for key in IMAGES]


def test_a_prefix_is_a_folder_and_its_keys_are_literal(bucket, scenes):
    found = list_scenes(f"{bucket}/day/")
    assert (found.scenes, found.passed_over) == (scenes, 1)
    assert [read_image(scene)[0, 0] for scene in scenes] == [0, 1, 2]
    assert list_scenes(scenes[2]).scenes == scenes[2:]


def test_globs(bucket, scenes):
    assert list_scenes(f"{bucket}/day/*.png").scenes == scenes[:1]
    assert list_scenes(f"{bucket}/da?/**/a.png").scenes == scenes[:2]


def test_lists_start_at_their_own_prefix(bucket, scenes):
    put(f"{bucket}/lists/some.csv", b"scene\n../day/late/a.png\n")
    pq.write_table(pa.table({"path": ["a.png"]}), buffer := io.BytesIO())
    put(f"{bucket}/day/some.parquet", buffer.getvalue())
    assert list_scenes([f"{bucket}/lists/some.csv", f"{bucket}/day/some.parquet"]).scenes == [scenes[1], scenes[0]]


def test_options_pass_to_each_scene(bucket, scenes):
    (scene,) = list_scenes(f"{bucket}/day/late?region=us-east-1").scenes
    assert scene == f"{scenes[1]}?region=us-east-1" and read_image(scene)[0, 0] == 1


def test_what_is_missing_is_named(bucket):
    with pytest.raises(InputError, match=f"^{bucket}/gone: no such file"):
        list_scenes(f"{bucket}/gone")
    with pytest.raises(InputError, match=f"^{bucket}/gone.png: No such file"):
        read_bytes(f"{bucket}/gone.png")
