import io

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from infocons_dist.errors import InputError
from infocons_dist.files.decoding import decode_image

BANDS = cv2.resize(np.random.default_rng(0).integers(0, 256, (4, 6, 4), dtype=np.uint8), (48, 32))
RGB, GREY = BANDS[..., :3], BANDS[..., 0]


def tiff(*pages, **options):
    """Each page is its pixels, or those and the options of that page alone."""
    buffer = io.BytesIO()
    with tifffile.TiffWriter(
        buffer, bigtiff=options.pop("bigtiff", False), imagej=options.pop("imagej", False)
    ) as file:
        for page in pages:
            pixels, own = page if isinstance(page, tuple) else (page, {})
            file.write(pixels, **options, **own)
    return buffer.getvalue()


def check(data, expected):
    np.testing.assert_array_equal(decode_image(data, "scan"), expected, strict=True)


@pytest.mark.parametrize("kind", ["i1", "i2", "u4", "i4", "f4", "f8"])
@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "colour"])
def test_every_type_of_sample_keeps_its_values(kind, pixels):
    pixels = (pixels.astype(int) - 128 * (kind[0] != "u")).astype(kind)
    check(tiff(pixels, photometric="rgb" if pixels.ndim == 3 else None, compression="lzw", tile=(16, 16)), pixels)


def test_separate_planes_and_packed_bits():
    deep = RGB.astype(np.uint16) * 16
    check(tiff(deep.transpose(2, 0, 1), photometric="rgb", planarconfig="separate", bigtiff=True), deep)
    check(tiff(deep[..., 0], bitspersample=12), deep[..., 0])


@pytest.mark.parametrize("kind", ["u1", "u2"])
def test_only_a_band_that_is_marked_as_alpha_is_alpha(kind):
    bands = BANDS.astype(kind)
    check(tiff(bands, photometric="rgb", extrasamples=["unspecified"]), bands[..., :3])
    check(tiff(bands, photometric="rgb", extrasamples=["unassalpha"]), bands)
    check(tiff(bands[..., [0, 1, 2, 0, 3]], photometric="rgb", planarconfig="contig", extrasamples=[0, 2]), bands)
    check(tiff(bands, photometric="minisblack", planarconfig="contig", extrasamples=[0, 0, 0]), bands[..., :3])
    check(tiff(bands[..., :2], photometric="minisblack", extrasamples=["unspecified"]), bands[..., 0])
    check(tiff(bands[..., :2], photometric="minisblack", extrasamples=["unassalpha"]), bands[..., :2])
    check(cv2.imencode(".tif", bands[..., [2, 1, 0, 3]])[1].tobytes(), bands)


def test_premultiplied_alpha():
    data = tiff(np.array([[[40, 20, 10, 51], [0, 0, 0, 0]]], np.uint8), photometric="rgb", extrasamples=["assocalpha"])
    assert decode_image(data, "icon").tolist() == [[[200, 100, 50, 51], [0, 0, 0, 0]]]


def test_gdals_no_data_is_transparent():
    data = tiff(np.array([[5, -9999]], np.int16), extratags=[(42113, "s", 0, "-9999")])
    assert decode_image(data, "map")[..., 1].tolist() == [[32767, 0]]


@pytest.mark.parametrize("marks", [{"subfiletype": 1}, {}], ids=["marked", "unmarked"])
def test_a_thumbnail_is_no_page(marks):
    thumbnail = RGB[2::4, 2::4], marks
    check(tiff(RGB, thumbnail), RGB)
    check(tiff(thumbnail, RGB), RGB)


def test_overviews_and_masks_are_no_pages():
    mask = np.ones(GREY.shape, bool), {"subfiletype": 4, "photometric": "mask"}
    check(tiff(GREY, mask, (GREY[::2, ::2], {"subfiletype": 1}), metadata=None), GREY)


@pytest.mark.parametrize("pixels", [GREY, RGB, BANDS, GREY.astype(np.float32)], ids=["grey", "RGB", "RGBA", "float"])
def test_an_internal_mask_is_alpha(pixels):
    valid = GREY > 100
    mask, overview = (valid, {"subfiletype": 4, "photometric": "mask"}), (pixels[::2, ::2], {"subfiletype": 1})
    colour = pixels[..., :3] if pixels.ndim == 3 else pixels
    alpha = valid * (BANDS[..., 3] if pixels is BANDS else pixels.dtype.type(255 if pixels.dtype == np.uint8 else 1))
    check(tiff(pixels, mask, overview, metadata=None), np.dstack([colour, alpha]))
    check(tiff(pixels, overview, mask, metadata=None), np.dstack([colour, alpha]))


@pytest.mark.parametrize(
    "data",
    [
        tiff(GREY, BANDS[::4, ::4, 1]),
        tiff(np.stack([GREY, GREY]), imagej=True),
        tiff(np.stack([GREY, GREY]), imagej=True, truncate=True),
        tiff(np.stack([GREY, GREY]), volumetric=True, tile=(16, 16)),
    ],
    ids=["another small picture", "ImageJ", "ImageJ with one directory", "volume"],
)
def test_a_stack_is_never_cut_to_its_first_picture(data):
    with pytest.raises(InputError, match="2 pages"):
        decode_image(data, "stack")


@pytest.mark.parametrize(("mode", "compression"), [("1", "group4"), ("P", "tiff_lzw"), ("CMYK", None), ("RGB", "jpeg")])
def test_bits_palettes_inks_and_jpeg(mode, compression):
    Image.fromarray(RGB).convert(mode).save(buffer := io.BytesIO(), "TIFF", compression=compression)
    shown = np.asarray(Image.open(buffer).convert("L" if mode == "1" else "RGB"))
    np.testing.assert_allclose(decode_image(buffer.getvalue(), "scan"), shown, atol=2)


@pytest.mark.parametrize("length", [6, 100, -10])
def test_a_cut_off_tiff_is_refused(length):
    with pytest.raises(InputError, match=r"^cut: the image is damaged"):
        decode_image(tiff(RGB, compression="lzw")[:length], "cut")


@pytest.mark.parametrize(("kind", "factor"), [("u1", 257), ("u1", 1), ("u2", 257)])
def test_palettes_of_either_depth(kind, factor):
    palette = np.random.default_rng(1).integers(0, 256, (256 ** int(kind[1]), 3), dtype=np.uint8)
    options = {"photometric": "palette", "colormap": palette.T.astype(np.uint16) * factor}
    check(tiff(GREY.astype(kind), **options), palette[GREY])
    marked = tiff(GREY.astype(kind), extratags=[(42113, "s", 0, str(GREY[0, 0]))], **options)
    check(marked, np.dstack([palette[GREY], np.where(GREY[0, 0] == GREY, 0, 255).astype(np.uint8)]))


@pytest.mark.parametrize(("value", "text"), [(np.finfo("f4").min, "-3.40282e+38"), (np.nan, "nan")])
def test_no_data_that_does_not_compare_equal(value, text):
    pixels = np.where(GREY > 128, value, GREY).astype("f4")
    check(tiff(pixels, extratags=[(42113, "s", 0, text)]), np.dstack([pixels, GREY <= 128]))


def test_a_no_data_value_that_is_no_number_marks_nothing():
    check(tiff(GREY, extratags=[(42113, "s", 0, "none")]), GREY)


def test_raw_sensor_data_are_named():
    with pytest.raises(InputError, match="camera's raw data"):
        decode_image(tiff(GREY, photometric="cfa"), "scan")
