"""A video file as upright frames, one at a time, through PyAV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from av.video.reformatter import VideoReformatter
from torch import Tensor

from .photo import notes

MAX_FRAME_PIXELS, MAX_FRAME_SIDE = 8192 * 4320, 16_384
# FFmpeg's quick conversion between YUV and RGB darkens by a whole level.
# These are its flags BILINEAR, FULL_CHR_H_INT, FULL_CHR_H_INP and ACCURATE_RND, which PyAV 17 has no names for.
EXACT = 0x2 | 0x2000 | 0x4000 | 0x40000
_PQ = 16


class Video:
    """Made by `open_video`."""

    def __init__(self, path: Path, container: Any) -> None:
        self.path, self.container, self.stream = path, container, _picture_stream(container, path)
        codec = self.stream.codec_context
        self._width, self._height = codec.width, codec.height
        codec.options = {"max_pixels": str(2 * MAX_FRAME_PIXELS)}  # For a stream that outgrows its header.
        self.deep = codec.format.components[0].bits > 8
        self.alpha = any(part.is_alpha for part in codec.format.components)
        self.length = _count_frames(path, self.stream.index)
        self._to_rgb = VideoReformatter()

    def frames(self, others: Callable[[Any], None] | None = None) -> Iterator[tuple[Any, Tensor]]:
        """Yield each PyAV frame, and its picture ``[1, 3 or 4, H, W]``. ``others`` gets the other streams' packets."""
        for packet in self.container.demux():
            if packet.stream.index == self.stream.index:
                for frame in packet.decode():
                    yield frame, self._picture(frame)
            elif others is not None and packet.size:
                others(packet)

    def _picture(self, frame: Any) -> Tensor:
        if frame.is_corrupt:
            raise ValueError(f"{self.path} is damaged at {frame.time:.2f} seconds")
        if frame.interlaced_frame:
            notes.warning("%s is interlaced, and its fields are taken as one picture: deinterlace it first", self.path)
        # A recording of a call can change size as it goes, so every frame is brought to the header's.
        planar = rgb_format(self.deep, self.alpha)
        pixels = self._to_rgb.reformat(frame, self._width, self._height, planar, interpolation=EXACT).to_ndarray()
        image = torch.from_numpy(np.moveaxis(_upright(pixels, frame), 2, 0).astype(np.float32, order="C"))
        return image[None].div_(65535 if self.deep else 255)


@contextmanager
def open_video(path: Path) -> Iterator[Video]:
    """Raises a ValueError that names the file, for one that is cut off or too large before any frame is decoded."""
    with _open(path) as container:
        try:
            yield Video(path, container)
        except av.InvalidDataError as error:
            raise ValueError(f"{path} is damaged: {error.strerror}") from error


def rgb_format(deep: bool, alpha: bool) -> str:
    return ("gbrap" if alpha else "gbrp") + "16le" * deep


def is_sideways(frame: Any) -> bool:
    return bool(frame.rotation % 180 == 90)


def _open(path: Path) -> Any:
    # With any other demuxer, a playlist named like a video would have FFmpeg open whatever it lists.
    allowed = {"format_whitelist": "mov,matroska"}
    path.stat()
    try:
        return av.open(str(path.absolute()), container_options=allowed)
    except av.FFmpegError as error:
        raise ValueError(f"{path} is cut off, or is not an MP4, MOV or MKV video ({error.strerror})") from error


def _picture_stream(container: Any, path: Path) -> Any:
    streams = [stream for stream in container.streams.video if not stream.disposition & stream.disposition.attached_pic]
    if not streams:
        raise ValueError(f"{path} has no picture stream")
    if (codec := streams[0].codec_context) is None:
        raise ValueError(f"{path} is in a codec that FFmpeg cannot decode")
    if codec.width * codec.height > MAX_FRAME_PIXELS or max(codec.width, codec.height) > MAX_FRAME_SIDE:
        raise ValueError(
            f"{path} is {codec.width}x{codec.height}, above the limit for video: "
            f"the pixels of 8192x4320, and {MAX_FRAME_SIDE} on a side"
        )
    if codec.format is None:
        raise ValueError(f"{path} is cut off or damaged: none of its frames can be decoded")
    if codec.color_trc == _PQ:
        raise ValueError(f"{path} is HDR10 (PQ), whose values look like haze: export it as HLG, SDR or EXR frames")
    return streams[0]


def _count_frames(path: Path, index: int) -> int:
    """Runs through the packets without decoding them, which also shows whether the file is all there."""
    count, start, end, torn = 0, 0.0, 0.0, False
    with _open(path) as container:
        for packet in container.demux():
            torn |= packet.is_corrupt
            if packet.pts is not None:
                count += packet.stream.index == index and not packet.is_discard
                tick = float(packet.time_base)
                start, end = min(start, packet.pts * tick), max(end, (packet.pts + (packet.duration or 0)) * tick)
        stated = (container.duration or 0) / av.time_base
    # Some files do not say how long their last frame lasts.
    if torn or not count or stated - (end - start) > max(0.1, 1.5 * end / count):
        raise ValueError(f"{path} is cut off: it holds {end:.1f} of its {stated:.1f} seconds")
    return count


def _upright(pixels: np.ndarray, frame: Any) -> np.ndarray:
    """As a player shows ``pixels``. The display matrix takes ``(x, y)`` to ``(a x + c y, b x + d y)``."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return pixels
    a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5]
    pixels, down, right = (pixels.swapaxes(0, 1), b, c) if is_sideways(frame) else (pixels, d, a)
    return pixels[:: -1 if down < 0 else 1, :: -1 if right < 0 else 1]
