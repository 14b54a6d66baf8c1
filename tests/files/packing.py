"""Containers as people's tools write them."""

import io
import json
import tarfile
import warnings
import zipfile
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import tifffile
from PIL import Image

LOSSLESS = {"codec": "libx264rgb", "pix_fmt": "rgb24", "qp": "0", "g": "5"}
B_FRAMES = {"x264-params": "keyint=8:min-keyint=8:scenecut=0:bframes=3:b-adapt=0:open-gop=1"}


def png(pixels) -> bytes:
    Image.fromarray(pixels).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def write_zip(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, warnings.catch_warnings(action="ignore"):
        for name, content in files:
            archive.writestr(name, content)


def write_tar(path, files):
    compression = str(path).rpartition(".tar")[2].lstrip(".")
    with tarfile.open(path, f"w:{compression}") as archive:
        for name, content in files:
            header = tarfile.TarInfo(name)
            header.size, header.mtime = len(content), 1.5  # WebDataset's times have fractions, which need PAX headers
            archive.addfile(header, io.BytesIO(content))


def write_parquet(path, images, rows_in_group=4, kind="Image"):
    """Each image is its bytes, its path, or None."""
    cells = [one and {"bytes": one, "path": "x.png"} if not isinstance(one, str) else {"path": one} for one in images]
    column = pa.array(cells, pa.struct({"bytes": pa.binary(), "path": pa.string()}))
    features = json.dumps({"info": {"features": {"image": {"_type": kind}}}})
    table = pa.table({"label": range(len(cells)), "image": column}, metadata={"huggingface": features})
    pq.write_table(table, path, row_group_size=rows_in_group)


def write_video(path, pictures, codec="libx264", pix_fmt="yuv420p", times=None, turn=(), muxer=None, **options):
    """`times` are in 25ths of a second, and `turn` is degrees counter-clockwise and whether to mirror."""
    with av.open(str(path), "w", options=muxer or {}) as video:
        track = video.add_stream(codec, rate=25, options=options)
        encoder = track.codec_context
        (encoder.height, encoder.width), encoder.pix_fmt = pictures[0].shape[:2], pix_fmt
        if turn:
            track.set_display_rotation(*turn)
        for time, pixels in zip(times or range(len(pictures)), pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(np.dstack([pixels] * 3) if pixels.ndim == 2 else pixels)
            frame.pts, frame.time_base = time, Fraction(1, 25)
            video.mux(track.encode(frame))
        video.mux(track.encode())


def pack(path, pictures) -> list[str]:
    """Writes the container that the suffix names, with no loss. Returns the names of its scenes."""
    path = Path(path)
    names = [
        f"day/{number:03d}.png" if path.suffix in (".zip", ".tar", ".gz") else number for number in range(len(pictures))
    ]
    if path.suffix == ".mp4":
        write_video(path, pictures, **LOSSLESS)
    elif path.suffix == ".tif":
        tifffile.imwrite(path, np.stack(pictures), photometric="rgb" if pictures[0].ndim == 3 else "minisblack")
    elif path.suffix == ".parquet":
        write_parquet(path, list(map(png, pictures)))
    else:
        samples = ([(name, png(one)), (name[:-3] + "cls", b"7")] for name, one in zip(names, pictures, strict=True))
        (write_zip if path.suffix == ".zip" else write_tar)(path, [file for sample in samples for file in sample])
    return [f"{path}#{name}" for name in names]


KINDS = ["clip.mp4", "stack.tif", "photos.zip", "shard.tar", "shard.tar.gz", "rows.parquet"]
