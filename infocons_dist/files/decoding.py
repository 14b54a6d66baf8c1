"""The bytes of image files to arrays: the picture that a viewer shows, at the file's own bit depth."""

import io
import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from infocons_dist.errors import InputError, naming

LARGEST_IMAGE = 150_000_000  # pixels

# The content decides the format. Suffixes only pick the images out of a folder.
_SUFFIXES_OF = {
    "JPEG": (".jpg", ".jpeg", ".jpe", ".jfif"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "PPM": (".pbm", ".pgm", ".ppm", ".pnm", ".pfm"),
    "GIF": (".gif",),
    "TIFF": (".tif", ".tiff", ".btf", ".tf8", ".svs"),
    "WEBP": (".webp",),
    "JPEG2000": (".jp2",),
}
IMAGE_SUFFIXES = tuple(suffix for suffixes in _SUFFIXES_OF.values() for suffix in suffixes)
_UNKNOWN = f"it is not an image that can be read: {', '.join(_SUFFIXES_OF)}"
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TOO_LARGE = f"it is larger than the limit of {LARGEST_IMAGE // 10**6} megapixels"


def has_image_suffix(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def names_other_format(name: str) -> bool:
    """Whether the suffix is that of an image format other than TIFF."""
    return has_image_suffix(name) and not name.lower().endswith(_SUFFIXES_OF["TIFF"])


def declared_size(data: bytes) -> tuple[int, int] | None:
    """The upright width and height of a JPEG or PNG, which is not decoded; None for any other file."""
    with (
        suppress(Exception),  # `decode_image` names the cause
        warnings.catch_warnings(action="ignore"),
        Image.open(io.BytesIO(data), formats=["JPEG", "PNG"]) as image,
    ):
        has_exif = image.format != "PNG" or b"eXIf" in data or b"profile type exif" in data  # else Pillow would decode
        is_turned = has_exif and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if is_turned else image.size
    return None


def decode_image(data: bytes | NDArray[Any], name: str) -> NDArray[Any]:
    """The picture in a file's content, as `read_image` gives it. Pixels stay as they are. `name` is for messages."""
    if not isinstance(data, bytes):
        return data
    with naming(name), decoding_errors():
        if not data:
            raise InputError("the file is empty")
        return _decode_tiff(data) if data.startswith(TIFF_SIGNATURES) else _decode(data)


@contextmanager
def decoding_errors() -> Iterator[None]:
    """Turns whatever a decoder raises into an `InputError` that names the cause."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Pillow's remarks on size and on metadata
            yield
        return
    except UnidentifiedImageError:
        cause = _UNKNOWN
    except Image.DecompressionBombError:
        cause = _TOO_LARGE
    except MemoryError:
        cause = "there is too little memory to decode it"
    except InputError as error:
        cause = str(error)
    except Exception as error:  # each decoder has its own errors for a damaged file
        cause = f"the image is damaged: {' '.join(str(error).split()) or type(error).__name__}"
    raise InputError(cause)


def pixels_of(image: Image.Image) -> NDArray[Any]:
    """A Pillow image's current frame in the layout of `read_image`, not turned by its EXIF tag."""
    if image.mode == "F" or image.mode.startswith("I"):
        pixels = np.asarray(image)
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
        if "transparency" not in image.info:
            return pixels
        return np.dstack([pixels, np.where(pixels == image.info["transparency"], 0, 65535).astype(pixels.dtype)])
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _through_profile(image)
    mode = ("L" if image.mode in ("1", "L", "LA", "La") else "RGB") + ("A" if image.has_transparency_data else "")
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _decode(data: bytes) -> NDArray[Any]:
    with Image.open(io.BytesIO(data), formats=list(_SUFFIXES_OF)) as image:
        check_size(*image.size)
        check_single(1 if image.format == "MPO" else getattr(image, "n_frames", 1))  # a camera's JPEG has previews
        if image.format == "PPM" and image.tile[0].codec_name == "ppm" and _largest_level(image) > 255:
            return _deep_pixmap(data, image)
        is_deep = _is_deep_colour(image)
        image.load()
        pixels = _deep_colour(data) if is_deep else pixels_of(image)
        return _upright(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))


def _decode_tiff(data: bytes) -> NDArray[Any]:
    from infocons_dist.files.formats import tiff

    with tiff.open_tiff(io.BytesIO(data)) as file:
        page = (pages := tiff.pages_of(file))[0]
        check_size(page.imagewidth, page.imagelength)
        check_single(tiff.count_pictures(file, pages))
        mask = tiff.mask_of(page, file.pages[page.index + 1 :])
        return decode_page(page, mask, lambda: Image.open(io.BytesIO(data), formats=["TIFF"]))


def decode_page(page: Any, mask: Any, in_pillow: Callable[[], Image.Image]) -> NDArray[Any]:
    """The picture on a TIFF's page, with the alpha on the page `mask` if there is one. `in_pillow` gives the file."""
    from infocons_dist.files.formats import tiff

    orientation = page.tags.valueof(ExifTags.Base.Orientation, 1)
    if tiff.has_plain_samples(page):
        pixels = _upright(tiff.picture_in(page), orientation)
    else:
        (image := in_pillow()).seek(page.index)
        image.load()  # also turns it upright
        pixels = pixels_of(image)
    return pixels if mask is None else tiff.with_mask(pixels, _upright(tiff.mask_in(mask), orientation))


def check_size(width: int, height: int) -> None:
    if width * height > LARGEST_IMAGE:
        raise InputError(f"at {width}x{height} {_TOO_LARGE}; only a tiled TIFF may be larger, in a flat search")


def check_single(pages: int) -> None:
    if pages > 1:
        raise InputError(f"it holds {pages} pages or frames; name one, as in stack.tif#0, or save each as a file")


def _is_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether the file has 16-bit colour, of which Pillow would keep 8 bits."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "PPM"):
        return False
    return _largest_level(image) > 255 if image.format == "PPM" else ";16" in str(image.tile[0].args)


def _largest_level(pixmap: ImageFile.ImageFile) -> int:
    layout = pixmap.tile[0].args
    return int(layout[-1]) if isinstance(layout, tuple) else 255


def _deep_pixmap(data: bytes, pixmap: ImageFile.ImageFile) -> NDArray[Any]:
    """The pixels of a 16-bit PGM or PPM, read directly: Pillow would rescale them one by one, in Python."""
    shape = (pixmap.height, pixmap.width, 3) if pixmap.mode == "RGB" else (pixmap.height, pixmap.width)
    return np.frombuffer(data, ">u2", math.prod(shape), pixmap.tile[0].offset).reshape(shape).astype(np.uint16)


def _deep_colour(data: bytes) -> NDArray[Any]:
    import cv2

    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None:
        raise InputError("its 16-bit colour is in a layout that cannot be read; save it as PNG")
    return pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]


def _through_profile(image: Image.Image) -> Image.Image:
    from PIL import ImageCms

    inks, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
    return ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image


def _upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down, across = (-1 if orientation in (3, 4, 7, 8) else 1), (-1 if orientation in (2, 3, 6, 7) else 1)
    return np.ascontiguousarray(pixels[::down, ::across])
