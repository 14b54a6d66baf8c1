"""The frames of a video, counted from 0 in the order in which they are shown, and turned as a player turns them.

No header is believed: the frames are the packets that are there. FFmpeg gets a stream and no name, may parse only
formats that hold their own data, and may open nothing itself. So a playlist named clip.mp4 leads nowhere.
"""

import logging
import math
from collections import Counter, deque
from collections.abc import Iterator
from functools import cached_property
from itertools import count
from typing import Any, BinaryIO, NamedTuple, NoReturn

import av
import numpy as np
from numpy.typing import NDArray

from infocons_dist.errors import InputError
from infocons_dist.files.containers.reader import Member, Reader, Span, in_spans
from infocons_dist.files.decoding import LARGEST_IMAGE, check_size
from infocons_dist.files.streams import size_of

log = logging.getLogger(__name__)

_FORMATS = "mov,matroska,avi,asf,flv,ogg,mpeg,mpegvideo,mpegts,h264,hevc,yuv4mpegpipe"
_OPTIONS = {"format_whitelist": _FORMATS, "protocol_whitelist": "none"}
_NOTABLE_SHORTFALL, _STEP_BACK = 0.5, 10  # seconds


class _Place(NamedTuple):
    """Where a frame is. Times are presentation timestamps; a video without reliable ones counts its frames instead."""

    key: int | None  # the time of the key frame from which it is decoded; None for the start of the file
    time: int
    repeat: int = 0  # how many earlier frames have the same time
    first_key: int | None = None  # the video's


class _Group(NamedTuple):
    """A group of pictures."""

    key: int
    first_key: int
    times: list[int]

    def places(self) -> list[_Place]:
        counts = sorted(Counter(self.times).items())
        return [_Place(self.key, time, repeat, self.first_key) for time, some in counts for repeat in range(some)]


class _Nameless:
    """A stream without the name from which FFmpeg would guess a format, or find other files."""

    def __init__(self, stream: BinaryIO) -> None:
        self.read, self.tell, self._stream = stream.read, stream.tell, stream

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._stream.seek(offset, whence)
        except OSError:  # a damaged file may ask for any position
            return -1


class VideoReader(Reader):
    """A span is the frames from one key frame to the next, and is listed from the packets without decoding them.

    Where timestamps cannot be trusted for that, listing decodes the video, and the members carry their pixels.
    """

    _frames: Iterator[tuple[tuple[int, int], Any]] | None = None  # those that follow `_current`
    _current: tuple[tuple[int, int], Any] | None = None  # a frame's time and repeat, and the frame
    _last: _Place | None = None  # that was asked for
    _latest_key = -math.inf  # that the decoder was given
    _has_false_keys = False  # with intra refresh, they are marked where the picture only begins to be renewed
    _end = 0.0  # in seconds: the latest time in the packets so far, of any track

    @cached_property
    def _video(self) -> Any:
        self._stream.seek(0)
        try:
            video = av.open(_Nameless(self._stream), "r", container_options=_OPTIONS, io_open=_refuse)
        except av.FFmpegError, EOFError:
            raise InputError("it is not a video that can be read, or is cut off before its index") from None
        return self._closing.enter_context(video)

    @cached_property
    def _track(self) -> Any:
        tracks = [one for one in self._video.streams.video if not one.disposition & av.stream.Disposition.attached_pic]
        if not tracks or tracks[0].codec_context is None:
            raise InputError("it has no video track that can be decoded")
        decoder = tracks[0].codec_context
        check_size(decoder.width, decoder.height)
        decoder.thread_count, decoder.options = 1, {"max_pixels": str(LARGEST_IMAGE)}
        return tracks[0]

    @property
    def _format(self) -> str:
        return str(self._video.format.name.partition(",")[0])

    @property
    def _is_indexed(self) -> bool:
        """Whether each packet is one frame with its time. AVI keeps no such times, and VP8 has unseen frames."""
        decoder = self._track.codec_context
        if self._format == "avi":
            return not decoder.has_b_frames and decoder.name not in ("mpeg4", "h264", "hevc")
        return self._format in ("mov", "matroska") and decoder.name != "vp8"

    def spans(self) -> Iterator[Span]:
        if self._is_indexed:
            numbers = count()
            yield from ([Member(str(next(numbers)), place) for place in group] for group in self._groups())
        else:
            frames = self._decoded(None)
            yield from in_spans(Member(str(k), _Place(None, k), self._pixels(frame)) for (k, _), frame in frames)
        self._check_length()

    def read(self, place: _Place) -> NDArray[Any]:
        if not self._is_on_the_way(place):
            self._seek(place)
        self._last = None  # after an error, the frames go no further
        pixels = self._pixels(self._frame_at(place.time, place.repeat))
        self._last = place
        if isinstance(pixels, InputError):
            raise pixels
        return pixels

    def _is_on_the_way(self, place: _Place) -> bool:
        """Whether going on from the last frame leads there, with no more work than a seek."""
        if not self._last or (self._last.time, self._last.repeat) > (place.time, place.repeat):
            return False
        return place.key is None or place.key == self._last.key or place.key <= self._latest_key or self._has_false_keys

    def _seek(self, place: _Place) -> None:
        self._last = None
        if place.key is not None and place.key != place.first_key and not self._has_false_keys:
            self._begin_at(place.key)
            if (frame := self._frame_at(place.key, 0)) and frame.pict_type == av.video.frame.PictureType.I:
                return
            self._has_false_keys = True
        self._begin_at(place.first_key)

    def _begin_at(self, key: int | None) -> None:
        if key is not None:
            self._video.seek(key, stream=self._track)
        elif self._frames is not None:
            self._video.close()
            del self._video, self._track
        self._frames, self._current, self._latest_key = self._decoded(key), None, -math.inf

    def _frame_at(self, time: int, repeat: int) -> Any:
        """The frame, decoded by going on from `_current`; None if it does not come."""
        wanted = time, repeat
        while not self._current or self._current[0] < wanted:
            if not (self._frames and (following := next(self._frames, None))):
                return None
            self._current = following
        return self._current[1] if self._current[0] == wanted else None

    def _packets(self) -> Iterator[Any]:
        """The track's packets that hold data."""
        track = self._track
        for packet in self._video.demux():
            if packet.size and (time := packet.dts if packet.pts is None else packet.pts) is not None:
                self._end = max(self._end, float((time + (packet.duration or 0)) * packet.time_base))
            if packet.size and packet.stream_index == track.index:
                yield packet

    def _groups(self) -> Iterator[list[_Place]]:
        """The frames from each key frame up to the next. In an open group, some are stored after that next one."""
        groups: deque[_Group] = deque()  # the last two
        try:
            for packet in self._packets():
                if packet.pts is None:
                    raise InputError("a frame has no timestamp, so it and those after it cannot be counted")
                if packet.is_keyframe and (not groups or packet.pts > groups[-1].key):
                    groups.append(_Group(packet.pts, groups[-1].first_key if groups else packet.pts, []))
                    if len(groups) > 2:
                        yield groups.popleft().places()
                own = next((group for group in reversed(groups) if group.key <= packet.pts), None)
                if own and not packet.is_discard:  # no player shows the others
                    own.times.append(packet.pts)
        except InputError, av.FFmpegError:
            yield from (group.places() for group in groups)
            raise
        yield from (group.places() for group in groups)

    def _decoded(self, key: int | None) -> Iterator[tuple[tuple[int, int], Any]]:
        """The time and repeat of each frame from that key frame on, and the frame."""
        previous, repeat = None, 0
        for number, frame in enumerate(self._decoded_from(key)):
            time = number if key is None else frame.pts
            if time is not None:
                previous, repeat = time, repeat + 1 if time == previous else 0
                yield (time, repeat), frame

    def _decoded_from(self, key: int | None) -> Iterator[Any]:
        decoder, has_begun = self._track.codec_context, False
        for packet in self._packets() if key is None else self._packets_from(key):
            if packet.is_keyframe and packet.pts is not None:
                self._latest_key = packet.pts
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:  # a recording may start between key frames; a later loss must keep its number
                frames = [None] if key is None and has_begun else []
            has_begun = has_begun or bool(frames)
            yield from frames
        yield from decoder.decode(None)

    def _packets_from(self, key: int) -> Iterator[Any]:
        """The packets from that key frame on. A seek may land before it, or even after it."""
        for start in (key - int(_STEP_BACK / self._track.time_base), min(0, key), None):
            packets = self._packets()
            first = next((one for one in packets if one.is_keyframe and one.pts is not None and one.pts >= key), None)
            if first is not None and first.pts == key:
                yield first
                yield from packets
                return
            if start is not None:
                self._video.seek(max(start, min(0, key)), stream=self._track)

    def _pixels(self, frame: Any) -> NDArray[Any] | InputError:
        if frame is None or frame.is_corrupt:
            return InputError("the frame is damaged")
        is_deep = max(part.bits for part in frame.format.components) > 8
        is_grey = frame.format.name.startswith("gray")
        layout = ("gray16le" if is_deep else "gray") if is_grey else "rgb48le" if is_deep else "rgb24"
        return _upright(self._converter.reformat(frame, format=layout, threads=1).to_ndarray(), frame)

    @cached_property
    def _converter(self) -> Any:
        return av.video.reformatter.VideoReformatter()

    def _check_length(self) -> None:
        """Raises InputError if the index lists frames past the file's end. A header that claims more is only noted."""
        track, size = self._track, size_of(self._stream)
        if self._format == "mov" and (lost := sum(entry.pos >= size for entry in track.index_entries)):
            raise InputError(f"it is cut off: {lost:,} more frames are in its index")
        claimed = ((self._video.start_time or 0) * (self._format != "matroska") + (self._video.duration or 0)) / 1e6
        if self._format == "avi":
            claimed = float(track.frames * track.time_base)
        if claimed > self._end + _NOTABLE_SHORTFALL and self._format in ("avi", "matroska", "mov"):
            log.warning(
                "%s ends after %.1f s, and its header says %.1f s; it may be cut off", self._path, self._end, claimed
            )


def _refuse(*_: object) -> NoReturn:
    raise PermissionError("a video may not refer to other files")


def _upright(pixels: NDArray[Any], frame: Any) -> NDArray[Any]:
    """The pixels under the frame's display matrix, which takes (x, y) to (ax + cy, bx + dy)."""
    # `frame.side_data` would tie the frame into a cycle, and keep its pixels until the next garbage collection.
    matrix = av.sidedata.sidedata.SideDataContainer(frame).get("DISPLAYMATRIX")  # type: ignore[attr-defined]
    if matrix is not None:
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        pixels, across, down = (pixels.swapaxes(0, 1), c, b) if abs(b) > abs(a) else (pixels, a, d)
        pixels = pixels[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
    return np.array(pixels, order="C")
