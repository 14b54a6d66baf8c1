import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps, TiffImagePlugin

from infocons_dist.errors import InputError
from infocons_dist.files.decoding import decode_image, pixels_of
from infocons_dist.files.images import read_image

RGB = np.random.default_rng(0).integers(0, 256, (12, 20, 3), dtype=np.uint8)
DEEP = np.random.default_rng(1).integers(0, 4096, (12, 20, 4), dtype=np.uint16)


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(width, height, depth, colour_type, scanlines, extra=b"", interlace=0):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, interlace))
    return b"\x89PNG\r\n\x1a\n" + header + extra + chunk(b"IDAT", zlib.compress(scanlines)) + chunk(b"IEND", b"")


def tiff(pixels, photometric, planar=1):
    """Uncompressed and unsigned. Separate planes are a strip each."""
    height, width, channels = np.atleast_3d(pixels).shape
    data = (pixels.transpose(2, 0, 1) if planar == 2 else pixels).astype(pixels.dtype.newbyteorder("<")).tobytes()
    strips = channels if planar == 2 else 1
    size, directory = len(data) // strips, TiffImagePlugin.ImageFileDirectory_v2()
    directory.update({256: width, 257: height, 258: (8 * pixels.itemsize,) * channels, 262: photometric})
    directory.update({273: tuple(range(0, len(data), size)), 277: channels, 279: (size,) * strips, 284: planar})
    return b"II*\0\x08\0\0\0" + directory.tobytes(8) + data


def orientation(value):
    exif = Image.Exif()
    exif[0x0112] = value
    return exif


@pytest.mark.parametrize("format", ["PNG", "TIFF", "BMP", "WEBP", "PPM", "JPEG2000"])
def test_content_decides_the_format(tmp_path, format):
    path = tmp_path / "señal [1] 標識.JPG"
    path.write_bytes(encoded(Image.fromarray(RGB), format, lossless=True))
    np.testing.assert_array_equal(read_image(path), RGB)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm"])
@pytest.mark.parametrize("pixels", [DEEP[..., 0], DEEP[..., :3]], ids=["grey", "colour"])
def test_sixteen_bits_are_kept(suffix, pixels):
    data = cv2.imencode(suffix, pixels if pixels.ndim == 2 else pixels[..., ::-1])[1].tobytes()
    np.testing.assert_array_equal(decode_image(data, "deep"), pixels)


def test_twelve_bit_pgm():
    data = b"P5 20 12 4095\n" + DEEP[..., 0].astype(">u2").tobytes()
    np.testing.assert_array_equal(decode_image(data, "deep"), DEEP[..., 0])
    with pytest.raises(InputError, match="damaged"):
        decode_image(data[:-9], "deep")


def test_sixteen_bit_alpha_is_kept():
    data = cv2.imencode(".png", DEEP[..., [2, 1, 0, 3]])[1].tobytes()
    np.testing.assert_array_equal(decode_image(data, "deep"), DEEP)


@pytest.mark.parametrize("pixels", [(1e4 + RGB[..., 0] / 64).astype(np.float32), DEEP[..., 0].astype(">u2")])
def test_float_and_big_endian_tiff(pixels):
    decoded = decode_image(encoded(Image.fromarray(pixels), "TIFF"), "scan")
    assert decoded.dtype.isnative
    np.testing.assert_array_equal(decoded, pixels)


def test_tiff_tags_that_the_decoders_overlook():
    grey = DEEP[..., 0]
    np.testing.assert_array_equal(decode_image(tiff(grey, photometric=0), "white is zero"), 65535 - grey)
    large = grey.astype(np.uint32) << 20
    np.testing.assert_array_equal(decode_image(tiff(large, photometric=1), "unsigned"), large)
    np.testing.assert_array_equal(decode_image(tiff(DEEP[..., :3], photometric=2, planar=2), "planes"), DEEP[..., :3])


def test_palette_gives_colours_and_alpha():
    image = Image.frombytes("P", (3, 1), bytes([0, 1, 2]))
    image.putpalette([9, 8, 7, 200, 0, 0, 0, 0, 200])
    decoded = decode_image(encoded(image, "PNG", transparency=1), "icon")
    assert decoded.tolist() == [[[9, 8, 7, 255], [200, 0, 0, 0], [0, 0, 200, 255]]]


def test_one_bit_and_grey_with_alpha():
    bits = RGB[..., 0] > 127
    np.testing.assert_array_equal(decode_image(encoded(Image.fromarray(bits), "PNG"), "bits"), bits * 255)
    np.testing.assert_array_equal(decode_image(encoded(Image.fromarray(RGB[..., :2]), "PNG"), "la"), RGB[..., :2])


def test_transparent_level_of_a_four_bit_png():
    data = png(2, 1, 4, 0, b"\0\x3f", chunk(b"tRNS", b"\0\x0f"))
    assert decode_image(data, "icon").tolist() == [[[51, 255], [255, 0]]]


def test_interlaced_png():
    assert decode_image(png(2, 2, 8, 0, b"\0\1\0\2\0\3\4", interlace=1), "adam7").tolist() == [[1, 2], [3, 4]]


def test_cmyk_jpeg():
    data = encoded(Image.new("RGB", (16, 16), (200, 40, 90)).convert("CMYK"), "JPEG")
    np.testing.assert_allclose(decode_image(data, "print")[8, 8], (200, 40, 90), atol=2)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("value", range(1, 9))
def test_exif_orientation(format, value):
    data = encoded(Image.fromarray(RGB), format, exif=orientation(value))
    shown = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    assert shown.shape[:2] == ((12, 20) if value < 5 else (20, 12))
    np.testing.assert_array_equal(decode_image(data, "photo"), shown)


def test_sixteen_bit_colour_is_turned_once():
    scanlines = b"".join(b"\0" + row.astype(">u2").tobytes() for row in DEEP[..., :3])
    data = png(20, 12, 16, 2, scanlines, chunk(b"eXIf", orientation(8).tobytes()[6:]))
    np.testing.assert_array_equal(decode_image(data, "photo"), np.rot90(DEEP[..., :3]))


@pytest.mark.parametrize("format", ["TIFF", "GIF", "PNG", "WEBP"])
def test_several_pages_are_refused(format):
    data = encoded(Image.fromarray(RGB), format, save_all=True, append_images=[Image.fromarray(255 - RGB)])
    with pytest.raises(InputError, match=r"^stack: it holds 2 pages"):
        decode_image(data, "stack")


def test_a_cameras_preview_frame_is_no_page():
    data = encoded(Image.fromarray(RGB), "MPO", save_all=True, append_images=[Image.fromarray(RGB[::2, ::2])])
    assert decode_image(data, "photo").shape == RGB.shape


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_large_is_refused_from_the_header(side):
    with pytest.raises(InputError, match="limit of 150 megapixels"):
        decode_image(png(side, side, 8, 0, b""), "huge")


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "empty"), (b"notes", "not an image"), (encoded(Image.fromarray(RGB), "JPEG")[:-100], "damaged")],
)
def test_bad_files_are_named(data, cause):
    with pytest.raises(InputError, match=f"^bad.jpg: .*{cause}"):
        decode_image(data, "bad.jpg")


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(["PNG", "JPEG", "BMP", "PPM", "WEBP"]), st.integers(0, 300))
def test_a_cut_off_file_is_always_refused(format, length):
    with pytest.raises(InputError, match=r"^cut: [^\n]+$"):
        decode_image(encoded(Image.fromarray(RGB), format, lossless=True)[:length], "cut")


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(InputError, match=r"gone\.png: No such file"):
        read_image(tmp_path / "gone.png")
    with pytest.raises(InputError, match="Is a directory"):
        read_image(tmp_path)


def test_pillow_images_are_left_unchanged():
    image = Image.fromarray(RGB).quantize(8)
    np.testing.assert_array_equal(pixels_of(image), np.asarray(image.convert("RGB")))
    assert image.mode == "P"


def test_local_files_need_no_pyarrow(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    code = (
        "import sys; from infocons_dist.files import images, scenes;"
        "images.read_image(scenes.list_scenes(sys.argv[1]).scenes[0]); sys.exit('pyarrow' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path]).returncode == 0
