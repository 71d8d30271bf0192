"""Taking each frame of a video through a function, and writing the results as videos."""

from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..files.video_reading import open_video
from ..files.video_writing import writing_video
from ..progress import Progress, nth
from .item import Item, Process


def process_video(
    path: Path,
    places: dict[str, Path],
    process: Process,
    matched: dict[str, Any],
    options: Namespace,
    progress: Progress,
    label: Callable[[str], None],
) -> None:
    """``places`` says where each of ``process``'s pictures goes. ``label`` is told which frame is in work."""
    with open_video(path) as video, ExitStack() as stack:
        rules = {"keep_gps": options.keep_gps, "overwrite": options.overwrite}
        # The result is entered last, so it is the first to take its place: no map appears without it.
        writers = {
            name: stack.enter_context(writing_video(target, video, is_result=name == "output", **rules))
            for name, target in reversed(places.items())
        }
        for number, (frame, image) in enumerate(video.frames(writers["output"].copy)):
            label(f"frame {number + 1} of {video.length}")
            pictures = process(Item(path, number, path, image, matched, nth(progress, number, video.length)))
            for name, writer in writers.items():
                writer.write(pictures[name], frame)
