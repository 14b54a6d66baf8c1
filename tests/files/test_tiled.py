"""Tiled TIFFs that are read box by box. The limits are lowered, so that small files stand in for huge ones."""

import pickle
import zipfile

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

import infocons_dist as ic
from infocons_dist.cli import main
from infocons_dist.files import decoding, outages, tiled
from infocons_dist.files.dataset import read_rows
from infocons_dist.files.formats import tiff
from infocons_dist.files.images import open_image, read_image, read_size
from infocons_dist.files.store import Store
from infocons_dist.files.tiled import TiledImage
from tests.files.flaky_s3 import serving
from tests.flat.scenery import RIGID, pasted, pose, texture

HEIGHT, WIDTH, TILE = 300, 500, (64, 96)
GREY, COLOUR = texture(HEIGHT, WIDTH), texture(HEIGHT, WIDTH, channels=(3,))
PART = texture(40, 40, seed=5)
FINDER = ic.Finder([ic.Template(PART, label="part")], RIGID)
PLACES = [(1024, 700), (300, 1000), (1900, 40), (1021, 1003)]  # sections meet at x = 1024 and y = 1000


@pytest.fixture(autouse=True, params=[0, 1 << 40], ids=["streamed", "in memory"])
def small_limits(request, monkeypatch):
    monkeypatch.setattr(tiff, "LARGEST_READ_WHOLE", 10_000)
    monkeypatch.setattr(tiled, "SMALL_FILE", request.param)


@pytest.fixture(scope="module")
def mosaic():
    scene = texture(2000, 2048, seed=1, blur=4)
    for k, (x, y) in enumerate(PLACES):
        near = np.s_[max(y - 50, 0) : y + 50, x - 50 : x + 50]
        scene[near] = pasted(scene[near], PART, pose(50, min(y, 50), 70 * k + 10))
    return scene


def exactly(matches):
    return [(match.pose, match.score, match.significance, match.covariance.tolist()) for match in matches]


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (GREY, {}),
        (GREY.astype(">u2") * 200, {"compression": "lzw", "predictor": True, "bigtiff": True, "byteorder": ">"}),
        (GREY.astype(np.float32), {"compression": "zstd"}),
        (COLOUR, {"compression": "jpeg"}),
        (np.dstack([COLOUR, GREY]), {"extrasamples": ["unassalpha"]}),
        (np.moveaxis(COLOUR, 2, 0), {"planarconfig": "separate", "photometric": "rgb", "compression": "zlib"}),
    ],
)
def test_any_box_equals_that_of_the_whole(tmp_path, pixels, options):
    tifffile.imwrite(tmp_path / "a.tif", pixels, tile=TILE, **options)
    whole = tifffile.imread(tmp_path / "a.tif")
    whole = np.moveaxis(whole, 0, 2) if "planarconfig" in options else whole
    image, rng = pickle.loads(pickle.dumps(open_image(tmp_path / "a.tif"))), np.random.default_rng(0)
    assert isinstance(image, TiledImage) and read_size(tmp_path / "a.tif") == (WIDTH, HEIGHT)
    for top, left, height, width in rng.integers(1, [HEIGHT, WIDTH, 200, 200], (20, 4)).tolist():
        box = np.s_[top : top + height, left : left + width]
        assert np.array_equal(image[box], whole[box])
    assert np.array_equal(read_image(tmp_path / "a.tif"), whole)


def test_bits_masks_and_missing_tiles(tmp_path):
    tifffile.imwrite(tmp_path / "bits.tif", GREY > 128, tile=TILE, photometric="miniswhite")
    assert np.array_equal(open_image(tmp_path / "bits.tif")[10:99, 7:300], 255 * (GREY <= 128)[10:99, 7:300])
    with tifffile.TiffWriter(tmp_path / "masked.tif") as file:
        file.write(GREY, tile=TILE, metadata=None)
        file.write(GREY > 128, tile=TILE, subfiletype=4, photometric="mask", metadata=None)
    assert np.array_equal(open_image(tmp_path / "masked.tif")[50:, :70][..., 1] > 0, (GREY > 128)[50:, :70])
    tiles = (None if k % 2 else np.ones(TILE, np.int16) for k in range(30))
    no_data = [(42113, "s", 0, "-99")]
    tifffile.imwrite(tmp_path / "sparse.tif", tiles, shape=GREY.shape, dtype="i2", tile=TILE, extratags=no_data)
    assert (open_image(tmp_path / "sparse.tif")[:1, 94:98][0, :, 1] > 0).tolist() == [True, True, False, False]


@pytest.mark.parametrize("layout", ["nested", "marked", "unmarked", "none"])
def test_an_overview_comes_from_the_pyramid_and_shows_the_matches(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(TiledImage, "largest_overview", 100 * 60)
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.full_like(GREY, 50), tile=TILE, subifds=2 * (layout == "nested") or None, metadata=None)
        for step in () if layout == "none" else (2, 8):
            level = np.full_like(GREY, 20 * step + 60)[::step, ::step]
            file.write(level, tile=TILE, subfiletype=int(layout != "unmarked"), metadata=None)
    match = FINDER.find(pasted(GREY, PART, pose(400, 200)))[0]
    picture = ic.draw_matches(FINDER, tmp_path / "a.tif", [match])
    assert picture.shape == (60, 100, 3) and picture[0, 0, 0] == (50 if layout == "none" else 100)
    assert picture[40, 76, 1] > 200 > picture[40, 80, 1]  # the outline's left side, and the middle


def test_a_search_equals_that_of_the_array_though_the_file_is_over_the_limit(tmp_path, monkeypatch, mosaic):
    tifffile.imwrite(path := tmp_path / "a.tif", mosaic, tile=(256, 256), compression="zstd")
    monkeypatch.setattr(decoding, "LARGEST_IMAGE", mosaic.size // 2)
    matches = FINDER.find(path)
    assert exactly(matches) == exactly(FINDER.find(mosaic))
    assert sorted((round(match.pose.x), round(match.pose.y)) for match in matches) == sorted(PLACES)
    assert np.array_equal(FINDER.residual(path, matches[0]), FINDER.residual(mosaic, matches[0]))
    assert np.array_equal(ic.Template.load(path, (1000, 900, 1040, 950)).pixels[..., 0], mosaic[900:950, 1000:1040])
    with pytest.raises(ic.InputError, match=r"a\.tif: at 2048x2000 it is larger than the limit"):
        read_image(path)


def test_pages_of_a_stack_and_members_of_an_archive(tmp_path, monkeypatch, mosaic):
    scenes = [mosaic[:, ::-1], mosaic]
    tifffile.imwrite(tmp_path / "stack.tif", np.array(scenes), tile=(256, 256), photometric="minisblack")
    tifffile.imwrite(tmp_path / "a.tif", mosaic, tile=(256, 256))
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(tmp_path / "a.tif", "a.tif")
    monkeypatch.setattr(decoding, "LARGEST_IMAGE", mosaic.size // 2)
    found = []
    ic.Cluster(0).sweep(FINDER, [tmp_path / "stack.tif", tmp_path / "all.zip"], on_scene=found.append)
    assert [exactly(one.matches) for one in found] == [exactly(FINDER.find(scene)) for scene in [*scenes, mosaic]]


def test_a_run_is_resumed_and_a_file_that_changed_is_searched_again(tmp_path, monkeypatch, mosaic):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PART).save("part.png")
    command = [
        "find",
        "a.svs",
        "--model",
        "part.png",
        "--scale",
        "1",
        "1",
        "--stretch",
        "1",
        "--out",
        "run",
        "--draw",
        "drawn",
    ]
    for scene, count in ((mosaic, len(PLACES)), (cv2.circle(mosaic.copy(), PLACES[0], 40, 0, -1), len(PLACES) - 1)):
        tifffile.imwrite("a.svs", scene, tile=(256, 256))
        assert main(command) == main(command) == 0
        assert len(list(read_rows("run"))) == count
    assert Image.open("drawn/a.svs.found.jpg").size == (2048, 2000)


def test_faults_name_the_file(tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "a.tif", GREY, tile=TILE, compression="zlib")
    content = path.read_bytes()
    for name, damaged in {"cut": content[:-999], "garbled": content[:-999] + bytes(999)}.items():
        (tmp_path / f"{name}.tif").write_bytes(damaged)
        with pytest.raises(ic.InputError, match=rf"{name}\.tif: the image is damaged"):
            FINDER.find(tmp_path / f"{name}.tif")
    tifffile.imwrite(tmp_path / "strips.tif", GREY)
    monkeypatch.setattr(decoding, "LARGEST_IMAGE", 1000)
    with pytest.raises(ic.InputError, match=r"strips\.tif: at 500x300 .* only a tiled TIFF"):
        FINDER.find(tmp_path / "strips.tif")


def test_a_file_that_is_gone_is_noticed_unless_its_content_travels(tmp_path, monkeypatch):
    monkeypatch.setattr(tiled, "SMALL_FILE", 0)
    tifffile.imwrite(path := tmp_path / "a.tif", GREY, tile=TILE)
    image = open_image(path)
    sent = pickle.dumps(image.with_content())
    path.unlink()
    assert np.array_equal(pickle.loads(sent)[:, :], GREY)
    with pytest.raises(tiled.NotOnThisDisk):
        image[:9, :9]


def test_a_store_is_read_by_rows_of_tiles_through_an_outage(tmp_path, monkeypatch, bucket, mosaic):
    monkeypatch.setattr(tiled, "SMALL_FILE", 0)
    monkeypatch.setattr(outages, "_LONGEST_PAUSE", 0.1)
    tifffile.imwrite(tmp_path / "a.tif", mosaic, tile=(256, 256))
    Store(bucket).write("a.tif", (tmp_path / "a.tif").read_bytes())
    with serving() as (flaky, address):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        image = open_image(f"{bucket}/a.tif")
        image[:1, :1], flaky.requests.clear(), flaky.fail("GET", 0.3)
        assert np.array_equal(image[600:1000, 300:1500], mosaic[600:1000, 300:1500])
        assert flaky.refused and len(flaky.requests) <= 4


def tiles_of(pixels):
    padded = np.pad(pixels, [(0, TILE[0]), (0, TILE[1])] + [(0, 0)] * (pixels.ndim - 2), "edge")
    return [
        padded[y : y + TILE[0], x : x + TILE[1]] for y in range(0, HEIGHT, TILE[0]) for x in range(0, WIDTH, TILE[1])
    ]


@pytest.mark.parametrize("is_large", [False, True])
def test_codecs_that_need_more_than_their_tags_say(tmp_path, monkeypatch, is_large):
    monkeypatch.setattr(tiff, "LARGEST_READ_WHOLE", 0 if is_large else COLOUR.size)

    def read(segments, like, **options):
        tifffile.imwrite(tmp_path / "a.tif", iter(segments), shape=like.shape, dtype=like.dtype, tile=TILE, **options)
        return read_image(tmp_path / "a.tif").astype(float)

    ycbcr = cv2.cvtColor(COLOUR, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]
    for pixels, code, tags in [
        (ycbcr, 33003, {"description": "Aperio Image Library v10", "metadata": None}),
        (ycbcr, 33004, {"software": False}),
        (COLOUR, 33003, {"software": "OME Bio-Formats"}),
        (COLOUR, 33004, {"software": "OME Bio-Formats"}),
    ]:
        segments = [
            imagecodecs.jpeg2k_encode(np.ascontiguousarray(tile), codecformat="j2k") for tile in tiles_of(pixels)
        ]
        assert np.abs(read(segments, COLOUR, compression=code, photometric="rgb", **tags) - COLOUR).max() <= 2

    planes = np.moveaxis(COLOUR, 2, 0)
    segments = [
        imagecodecs.jpeg8_encode(np.ascontiguousarray(tile), 98) for plane in planes for tile in tiles_of(plane)
    ]
    assert np.abs(read(segments, planes, compression="jpeg", photometric="rgb", planarconfig=2) - COLOUR).mean() < 2

    segments = [imagecodecs.lerc_encode(tile.astype("f4"), masks=tile > 90) for tile in tiles_of(GREY)]
    heights = read(segments, GREY.astype("f4"), compression="lerc")
    assert np.array_equal(heights, np.where(GREY > 90, GREY, np.nan), equal_nan=True)


def test_a_smaller_page_of_another_shape_is_a_scene(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for page in (GREY, GREY[:100, :100]):
            file.write(page, tile=TILE, metadata=None)
    assert [name[-2:] for name in FINDER.scenes_in(tmp_path / "a.tif")] == ["#0", "#1"]
