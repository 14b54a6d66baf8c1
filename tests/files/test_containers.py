"""Which scenes a container has, and what each one's pixels are."""

import io
import os
import random
import socket
import tarfile
from pathlib import Path

import av
import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tifffile
from PIL import Image

from infocons_dist.errors import InputError
from infocons_dist.files.containers import video
from infocons_dist.files.images import read_image
from infocons_dist.files.member_refs import expanded, gathered
from infocons_dist.files.scene_refs import scene_ref
from infocons_dist.files.scenes import CONTAINERS, FEATURES, IMAGES, list_scenes
from tests.files.packing import B_FRAMES, KINDS, pack, png, write_parquet, write_tar, write_video, write_zip

TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (8, 30, 3), dtype=np.uint8), (180, 48))
PICTURES = [np.ascontiguousarray(TEXTURE[:, 3 * k : 3 * k + 64]) for k in range(30)]
PNG = png(PICTURES[0])


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def scenes_in(source, types=(IMAGES, CONTAINERS)):
    return expanded(list_scenes(source, types).scenes)


def swept(path):
    """The pixels or the error of each member, read as a sweep reads them."""
    found = {}
    for scene in (scene for span in gathered([scene_ref(path)])[0].spans() for scene in span):
        try:
            found[scene.member.name] = scene.open()
        except InputError as error:
            found[scene.member.name] = str(error)
    return found


def errors_in(path):
    return {name: content for name, content in swept(path).items() if isinstance(content, str)}


def played(path):
    with av.open(path) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]


def cut(path, share):
    os.truncate(path, int(share * Path(path).stat().st_size))


@pytest.mark.parametrize("kind", KINDS)
def test_each_scene_is_read_by_its_name_in_any_order(kind):
    names = pack(kind, PICTURES[:12])
    assert scenes_in(kind) == scenes_in(".") == names and scenes_in(names[3]) == names[3:4]
    np.testing.assert_array_equal(list(swept(kind).values()), PICTURES[:12])
    for number in (7, 8, 2, 11, 11, 0):
        np.testing.assert_array_equal(read_image(names[number]), PICTURES[number])
    with pytest.raises(InputError, match=f"^{kind}#12: there is no such scene"):
        read_image(f"{kind}#12")
    with pytest.raises(InputError, match=f"^{kind}: it holds (many scenes|12 pages)"):
        read_image(kind)
    pack(kind, PICTURES[12:])
    np.testing.assert_array_equal(read_image(names[0]), PICTURES[12])


VIDEOS = {
    "open groups.mp4": B_FRAMES,
    "variable rate.mkv": B_FRAMES | {"times": [k * k // 4 + k for k in range(30)]},
    "trimmed.mov": B_FRAMES | {"times": list(range(-3, 27))},
    "fragments.mp4": B_FRAMES | {"muxer": {"movflags": "frag_keyframe+empty_moov"}},
    "drone.mp4": {"x264-params": "keyint=8:intra-refresh=1:scenecut=0:bframes=0:ref=1"},
    "stream.ts": B_FRAMES,
    "xvid.avi": {"codec": "mpeg4", "bf": "2", "g": "7"},
    "opencv.mp4": {"codec": "mpeg4", "g": "12"},
    "camera.avi": {"codec": "mjpeg", "pix_fmt": "yuvj420p"},
    "web.webm": {"codec": "libvpx-vp9", "g": "9", "cpu-used": "8"},
    "phone.mov": {"codec": "libx265", "x265-params": "keyint=8:log-level=none:pools=none"},
}


@pytest.mark.parametrize("name", VIDEOS)
def test_frames_are_those_that_playing_gives(name):
    write_video(name, PICTURES, **VIDEOS[name])
    frames = played(name)
    assert len(frames) == (27 if "trimmed" in name else 30)
    np.testing.assert_array_equal(list(swept(name).values()), frames)
    for number in random.Random(0).sample(range(len(frames)), len(frames)):
        np.testing.assert_array_equal(read_image(f"{name}#{number}"), frames[number])


@pytest.mark.parametrize("name", ["open groups.mp4", "variable rate.mkv", "stream.ts"])
def test_a_sweep_decodes_each_frame_once(name, monkeypatch):
    write_video(name, PICTURES, **VIDEOS[name])
    decoded, original = [], video.VideoReader._decoded_from
    monkeypatch.setattr(
        video.VideoReader, "_decoded_from", lambda *given: (decoded.append(1) or one for one in original(*given))
    )
    assert len(swept(name)) == len(decoded) == 30


@pytest.mark.parametrize("turn", [(90,), (180,), (-90,), (0, True), (90, True)])
def test_a_phones_video_is_turned_upright(turn):
    write_video("clip.mp4", PICTURES[:2], turn=turn)
    upright = np.rot90(played("clip.mp4")[1], turn[0] // 90)
    np.testing.assert_array_equal(read_image("clip.mp4#1"), upright[:, ::-1] if turn[1:] else upright)
    if not turn[1:]:
        assert (
            np.abs(cv2.VideoCapture("clip.mp4").read()[1][..., ::-1] - read_image("clip.mp4#0").astype(int)).mean() < 3
        )


@pytest.mark.parametrize("claimed", [3, 500])
def test_a_frame_count_that_lies(claimed, caplog):
    write_video("clip.avi", PICTURES, **VIDEOS["camera.avi"])
    data = bytearray(Path("clip.avi").read_bytes())
    for place in (data.index(b"avih") + 24, data.index(b"strh") + 40):
        assert data[place] == 30
        data[place : place + 4] = claimed.to_bytes(4, "little")
    Path("clip.avi").write_bytes(data)
    assert len(swept("clip.avi")) == 30 and not errors_in("clip.avi")
    assert ("may be cut off" in caplog.text) == (claimed > 30)


def test_a_video_that_is_cut_off_gives_its_whole_frames_and_an_error():
    write_video("clip.mp4", PICTURES, muxer={"movflags": "faststart"}, g="5", bf="0")
    frames = played("clip.mp4")
    cut("clip.mp4", 0.7)
    whole = [pixels for pixels in swept("clip.mp4").values() if not isinstance(pixels, str)]
    assert 5 < len(whole) < 25 and "clip.mp4: it is cut off" in errors_in("clip.mp4")[""]
    np.testing.assert_array_equal(whole, frames[: len(whole)])


def test_a_recording_that_starts_between_key_frames():
    write_video("clip.ts", PICTURES, g="10", bf="0", sc_threshold="0")
    frames, data = played("clip.ts"), Path("clip.ts").read_bytes()
    with av.open("clip.ts") as file:
        packets = list(file.demux(video=0))
    Path("clip.ts").write_bytes(data[: packets[0].pos] + data[packets[3].pos :])
    np.testing.assert_array_equal(list(swept("clip.ts").values()), frames[10:])


def test_a_damaged_frame_shifts_no_other():
    write_video("clip.mp4", PICTURES, g="5", bf="0", sc_threshold="0")
    frames, data = played("clip.mp4"), bytearray(Path("clip.mp4").read_bytes())
    with av.open("clip.mp4") as file:
        packet = list(file.demux(video=0))[9]
        data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    Path("clip.mp4").write_bytes(data)
    found = swept("clip.mp4")
    assert "damaged" in found.pop("9")
    np.testing.assert_array_equal(list(found.values()), frames[:9] + frames[10:])


def test_a_playlist_opens_no_file_and_no_address():
    write_video("other.ts", PICTURES)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for text in ("ffconcat version 1.0\nfile other.ts\n", playlist.format("other.ts"), playlist.format(address)):
            Path("clip.mp4").write_text(text)
            assert swept("clip.mp4") == {
                "": "clip.mp4: it is not a video that can be read, or is cut off before its index"
            }
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "write"), [("a.zip", write_zip), ("a.tar", write_tar), ("a.tar.xz", write_tar), ("a.tar.zst", write_tar)]
)
def test_an_archives_clutter_and_odd_names(name, write):
    clutter = ["__MACOSX/._a.png", "__MACOSX/b.png", "._a.png", ".cache/a.png", "a.json", "a.cls", "a.png.found.jpg"]
    images = ["./a.png", "../up.png", "/root.png", "é #1.PNG", "a.png"]
    write(name, [(one, b"x") for one in clutter] + [(one, png(PICTURES[k])) for k, one in enumerate(images)])
    names = [f"{name}#{one}" for one in ("a.png", *images[1:4], "a.png#2")]
    Path("list.txt").write_text("\n".join(names))
    assert scenes_in(name) == scenes_in("list.txt") == names
    np.testing.assert_array_equal([read_image(one) for one in [*names, f"{name}#./a.png"]], PICTURES[:5] + PICTURES[:1])


@pytest.mark.parametrize("kind", ["shard.tar", "shard.tar.gz", "stack.tif", "photos.zip", "rows.parquet", "clip.mp4"])
def test_a_cut_at_any_place_is_reported_and_spoils_no_scene_before_it(kind):
    for share in (0.8, 0.61, 0.4, 0.25, 0):
        pack(kind, PICTURES[:12])
        cut(kind, share)
        if not share and kind == "stack.tif":  # nothing shows that it was a stack
            continue
        whole = [pixels for pixels in swept(kind).values() if not isinstance(pixels, str)]
        assert errors_in(kind) and all(map(np.array_equal, whole, PICTURES, strict=False))
        assert whole or not share or not kind.startswith(("shard", "stack"))


def test_a_tar_that_is_cut_between_members_or_damaged_or_joined(caplog):
    write_tar("a.tar", [(f"{number}.png", PNG) for number in range(3)])
    data, second = Path("a.tar").read_bytes(), tarfile.open("a.tar").getmembers()[1]  # noqa: SIM115
    Path("a.tar").write_bytes(data[: second.offset])
    assert errors_in("a.tar") == {"": "a.tar: it is cut off after 0.png"}
    Path("a.tar").write_bytes(data[: second.offset_data - 512] + b"?" + data[second.offset_data - 511 :])
    assert list(swept("a.tar")) == ["0.png", "2.png", ""] and "damaged" in errors_in("a.tar")[""]
    Path("link.png").symlink_to("a.png")
    with tarfile.open("b.tar", "w") as archive:
        archive.add("link.png")
    Path("a.tar").write_bytes(data + Path("b.tar").read_bytes() + data)
    assert len(swept("a.tar")) == 6 and not errors_in("a.tar") and "links: 1, such as link.png" in caplog.text


def test_a_bad_member_is_one_error():
    write_zip("a.zip", [("0.png", PNG), ("1.png", PNG[:99]), ("2.png", PNG), ("3.png", PNG)])
    data = bytearray(Path("a.zip").read_bytes())
    data[data.index(b"2.png") + 200] ^= 1
    Path("a.zip").write_bytes(data)
    assert list(errors_in("a.zip")) == ["1.png", "2.png"] and errors_in("a.zip")["1.png"].startswith("a.zip#1.png: ")


def test_rows_with_only_a_path_or_nothing():
    Path("data").mkdir()
    Path("data/a.png").write_bytes(png(PICTURES[1]))
    write_parquet("data/rows.parquet", [PNG, "a.png", None, "gone.png", "http://127.0.0.1/a.png"], rows_in_group=2)
    np.testing.assert_array_equal(list(swept("data/rows.parquet").values())[:2], PICTURES[:2])
    causes = zip(errors_in("data/rows.parquet").values(), ["no image", "No such file", "only local"], strict=True)
    assert all(cause in error for error, cause in causes)


def test_stacks_of_other_writers():
    grey = [picture[..., 0] for picture in PICTURES[:5]]
    tifffile.imwrite("large.tif", np.stack(grey), imagej=True, truncate=True)
    np.testing.assert_array_equal(list(swept("large.tif").values()), grey)
    bits = [Image.fromarray(one > 128) for one in grey]
    bits[0].save("fax.tif", save_all=True, append_images=bits[1:], compression="group4")
    np.testing.assert_array_equal(list(swept("fax.tif").values()), 255 * (np.stack(grey) > 128))
    with tifffile.TiffWriter("masked.tif") as file:
        for page in grey[:2]:
            file.write(page, metadata=None)
            file.write(page > 128, subfiletype=4, photometric="mask", metadata=None)
    assert [(page[..., 1] > 0).sum() for page in swept("masked.tif").values()] == [
        (one > 128).sum() for one in grey[:2]
    ]
    with tifffile.TiffWriter("one.tif") as file:
        file.write(grey[0])
        file.write(grey[0][::2, ::2])
    assert scenes_in("one.tif") == ["one.tif"]


def test_a_file_with_a_hash_in_its_name_is_that_file():
    write_zip("a.zip", [("b.png", PNG)])
    for name in ("a.zip#b.png", "take #2.png", "gone.mp4#1.png"):
        Path(name).write_bytes(png(PICTURES[1]))
        assert scenes_in(name) == [name]
        np.testing.assert_array_equal(read_image(name), PICTURES[1])


def test_files_without_images_leave_a_folder_what_it_was():
    np.savez(buffer := io.BytesIO(), header=np.zeros(3))
    Path("finder.zip").write_bytes(buffer.getvalue())
    write_parquet("speech.parquet", [b"RIFF"], kind="Audio")
    Path("program.ts").touch()
    with pytest.raises(InputError, match="holds no images, only 3 other files"):
        scenes_in(".")
    with pytest.raises(InputError, match=r"finder\.zip: it holds no images"):
        scenes_in("finder.zip")
    Path("points.csv").touch()
    assert scenes_in(".", (IMAGES, CONTAINERS, FEATURES)) == ["points.csv"]


def test_parquet_with_a_plain_binary_column(tmp_path):
    Image.fromarray(pixels := np.arange(12, dtype=np.uint8).reshape(3, 4)).save(png := tmp_path / "a.png")
    pq.write_table(pa.table({"path": ["dbfs:/gone.png"], "content": [png.read_bytes()]}), tmp_path / "rows.parquet")
    assert np.array_equal(read_image(f"{tmp_path}/rows.parquet#0"), pixels)
