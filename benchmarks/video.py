"""Flicker on real clips, and the command's frames a second at 720p, as Markdown tables.

    python benchmarks/video.py CLIPS [--frames N] [--only flicker|speed]

Flicker is taken on the means of 32-pixel blocks, at a long side of 512: the mean absolute second difference in time,
over the mean absolute difference between neighbours; result over input. Motion counts too, so a
result with stronger detail scores above 1 in a jerky pan, however steady it is.
"""

import argparse
import time
from collections.abc import Iterator
from contextlib import redirect_stderr
from io import StringIO
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core import cli, dehaze
from beyondhaze_core.files import list_photos
from beyondhaze_core.files.suffixes import VIDEO
from beyondhaze_core.files.video_reading import open_video
from beyondhaze_core.imaging.quantize import quantize
from beyondhaze_core.imaging.resample import fit_long_side, resize
from beyondhaze_core.imaging.tensors import colors, size_of
from beyondhaze_core.quality.report import Cell, as_markdown
from beyondhaze_core.sequence import Steadier

SETTINGS = {"defaults": [], "level 0, denoise 0": ["--level=0", "--denoise=0"]}
TIMED_FRAMES = 60


def blocks(frames: Tensor) -> Tensor:
    return F.avg_pool2d(frames.mean(1, keepdim=True), 32)


def unrest(means: Tensor) -> float:
    """Of a clip's `blocks`."""
    contrast = (means.diff(dim=2).abs().mean() + means.diff(dim=3).abs().mean()) / 2
    return float(means.diff(n=2, dim=0).abs().mean() / contrast)


def frames_of(path: Path, count: int | None) -> Iterator[Tensor]:
    with open_video(path) as video:
        for _, image in islice(video.frames(), count):
            yield colors(image)


def flicker_row(path: Path, count: int | None) -> list[Cell]:
    steadier, faithful_steadier, rows = Steadier(), Steadier(), []
    for frame in frames_of(path, count):
        frame = resize(frame, fit_long_side(size_of(frame), 512))
        results = dehaze(frame, sequence=steadier), dehaze(frame, 0, denoise=0, sequence=faithful_steadier)
        rows.append([blocks(x) for x in (frame, *(result.image for result in results))])
    own, *others = (unrest(torch.cat(column)) for column in zip(*rows, strict=True))
    return [path.stem, str(len(rows)), *(f"{other / own:.2f}" for other in others)]


def write_720p(source: Path, target: Path) -> None:
    frames = [quantize(resize(frame, (720, 1280))) for frame in frames_of(source, TIMED_FRAMES)]
    with av.open(str(target), "w") as file:
        stream = file.add_stream("libx264", 30, width=1280, height=720)
        for pixels in islice(cycle(frames), TIMED_FRAMES):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        file.mux(stream.encode())


def speed_row(path: Path) -> list[Cell]:
    """With decoding, encoding and loading the models, but not Python's start."""
    row: list[Cell] = [path.stem]
    with TemporaryDirectory() as folder:
        write_720p(path, source := Path(folder, "in.mp4"))
        for options in SETTINGS.values():
            start = time.perf_counter()
            with redirect_stderr(messages := StringIO()):
                if cli.main(["dehaze", str(source), f"{folder}/out.mp4", "--overwrite", "--device=cpu", *options]):
                    raise SystemExit(messages.getvalue())
            row.append(f"{TIMED_FRAMES / (time.perf_counter() - start):.1f}")
    return row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path, help="a video, or a folder of videos")
    parser.add_argument("--frames", type=int, help="measure flicker on only the first so many")
    parser.add_argument("--only", choices=["flicker", "speed"])
    options = parser.parse_args()
    clips = list_photos(options.clips, VIDEO) if options.clips.is_dir() else [options.clips]
    if options.only != "speed":
        print(as_markdown([["flicker", "frames", *SETTINGS], *(flicker_row(x, options.frames) for x in clips)]), "\n")
    if options.only != "flicker":
        heading = f"frames a second at 720p, {torch.get_num_threads()} threads"
        print(as_markdown([[heading, *SETTINGS], *map(speed_row, clips)]))


if __name__ == "__main__":
    main()
