"""Frames into a video file that keeps its source's timing, colour tags, sound and metadata."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.video.reformatter import ColorRange, VideoReformatter
from torch import Tensor

from ..imaging.quantize import quantize
from ..imaging.tensors import colors, size_of
from .atomic import creating, replacing
from .photo import GPS_NOTE, notes
from .video_reading import EXACT, Video, is_sideways, rgb_format

_COLOR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")
# FFmpeg's numbers for two values of the colorspace tag.
_RGB, _BT709 = 0, 1
_LOCATION = re.compile("location|gps|xyz", re.IGNORECASE)
# Tags that describe how the source was stored.
_STORAGE = re.compile(
    r"encoder|\w+_brands?|minor_version|vendor_id|rotate|(duration|bps|number_of_\w+|_statistics_\w+)(-\w+)?", re.I
)
# With B-frames, which are stored out of order, an MP4 loses the length of its last frame.
_H264 = {"crf": "16", "preset": "veryfast", "bf": "0"}
_HEVC = {"crf": "16", "preset": "superfast", "x265-params": "log-level=none:bframes=0"}


class VideoWriter:
    """Made by `writing_video`."""

    def __init__(self, container: Any, path: Path, source: Video, is_result: bool, keep_gps: bool) -> None:
        self._container, self._source, self._to_yuv = container, source, VideoReformatter()
        self._alpha = is_result and source.alpha
        self._stream = container.add_stream(
            self._encoder(path), source.stream.average_rate or source.stream.guessed_rate or None
        )
        self._copies: dict[int, Any] = {}
        self._waiting: list[Any] | None = []
        """Sound that came before the first frame, without which the file's header cannot be written."""
        self._durations: dict[int, int] = {}
        self._tags = {name: getattr(source.stream.codec_context, name) for name in _COLOR_TAGS}
        if self._tags["colorspace"] == _RGB:
            self._tags |= {"colorspace": _BT709, "color_range": ColorRange.MPEG}
        if is_result:
            self._copy_the_rest(path, keep_gps)

    def write(self, image: Tensor, like: Any) -> None:
        """Add ``image`` ``[1, C, H, W]`` at the time of ``like``, the source's frame that it was made from."""
        codec, deep = self._stream.codec_context, self._source.deep
        if self._waiting is not None:
            self._start(size_of(image), is_sideways(like))
        pixels = quantize(image if self._alpha else colors(image), 16 if deep else 8)
        frame = self._to_yuv.reformat(
            av.VideoFrame.from_ndarray(pixels, rgb_format(deep, self._alpha)),
            format=codec.pix_fmt,
            dst_colorspace=codec.colorspace,
            dst_color_range=codec.color_range or ColorRange.MPEG,
            interpolation=EXACT,
        )
        for name, value in self._tags.items():
            setattr(frame, name, value)
        frame.pts, frame.time_base = like.pts, like.time_base
        self._durations[like.pts] = like.duration
        self._encode(frame)

    def copy(self, packet: Any) -> None:
        """Pass on a packet of the source's sound or subtitles as it is."""
        if self._waiting is not None:
            self._waiting.append(packet)
        elif (stream := self._copies.get(packet.stream.index)) is not None:
            packet.stream = stream
            self._container.mux(packet)

    def finish(self) -> None:
        if self._waiting is not None:
            raise ValueError(f"{self._source.path} has no frame that can be decoded")
        self._encode(None)

    def _encode(self, frame: Any) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._durations.pop(packet.pts, 0)  # Only so does the last frame keep its length.
            self._container.mux(packet)

    def _encoder(self, path: Path) -> str:
        if path.suffix.lower() in (".mov", ".mkv"):
            if self._alpha or self._source.stream.codec_context.name == "prores":
                return "prores_ks"
        elif self._alpha:
            raise ValueError(f"{path} would lose the video's transparency: write a MOV or MKV")
        return "libx265" if self._source.deep else "libx264"

    def _start(self, size: tuple[int, int], sideways: bool) -> None:
        codec, source = self._stream.codec_context, self._source.stream
        stored = source.codec_context.format
        # Colour stays as fine as the source's. Half-size colour needs even sides.
        chroma = "420" if stored.chroma_height(2) == 1 else "422" if stored.chroma_width(2) == 1 else "444"
        if size[0] % 2 or size[1] % 2:
            chroma = "444"
        if codec.name == "prores_ks":
            full = self._alpha or chroma == "444"
            codec.pix_fmt = "yuva444p10le" if self._alpha else "yuv444p10le" if full else "yuv422p10le"
            codec.options = {"profile": "4444" if full else "hq"}
        elif codec.name == "libx265":
            codec.pix_fmt, codec.options = f"yuv{chroma}p10le", dict(_HEVC)
            if self._container.format.name != "matroska":
                codec.codec_tag = "hvc1"  # Apple's players refuse the other tag.
        else:
            codec.pix_fmt, codec.options = f"yuv{chroma}p", dict(_H264)
        codec.height, codec.width = size
        self._stream.time_base = codec.time_base = source.time_base
        if aspect := source.sample_aspect_ratio:
            codec.sample_aspect_ratio = Fraction(aspect.numerator, aspect.denominator) ** (-1 if sideways else 1)
        for name, value in self._tags.items():
            setattr(codec, name, value)
        waiting, self._waiting = self._waiting or [], None
        for packet in waiting:
            self.copy(packet)

    def _copy_the_rest(self, path: Path, keep_gps: bool) -> None:
        source, container = self._source, self._container
        container.set_chapters(source.container.chapters())
        pairs = [(source.container, container), (source.stream, self._stream)]
        for stream in source.container.streams:
            if stream.index == source.stream.index:
                continue
            codec = stream.codec_context if stream.type in ("audio", "subtitle") else None
            if codec is not None and codec.name in container.supported_codecs:
                copy = self._copies[stream.index] = container.add_stream_from_template(stream)
                copy.disposition = stream.disposition
                pairs.append((stream, copy))
            elif codec is not None and stream.type == "audio":
                raise ValueError(f"{path} cannot hold the {codec.name} sound of {source.path}: write an MKV")
            else:
                notes.warning("%s: a further %s track is left out", source.path, stream.type)
        for old, new in pairs:
            for name, value in old.metadata.items():
                if _LOCATION.search(name) and not keep_gps:
                    notes.warning(GPS_NOTE)
                elif not _STORAGE.fullmatch(name):
                    new.metadata[name] = value


@contextmanager
def writing_video(
    path: Path, source: Video, *, is_result: bool = True, keep_gps: bool = False, overwrite: bool = True
) -> Iterator[VideoWriter]:
    """The file appears only if the block ends without an error.

    Unless it ``is_result``, it is a map of the source, which gets its timing but no sound, alpha or metadata.
    """
    options = {} if path.suffix.lower() == ".mkv" else {"movflags": "+faststart+use_metadata_tags"}
    with (
        (replacing if overwrite else creating)(path) as draft,
        av.open(str(draft.absolute()), "w", _muxer(path), container_options=options) as container,
    ):
        writer = VideoWriter(container, path, source, is_result, keep_gps)
        yield writer
        writer.finish()


def _muxer(path: Path) -> str:
    return {".mov": "mov", ".mkv": "matroska"}.get(path.suffix.lower(), "mp4")
