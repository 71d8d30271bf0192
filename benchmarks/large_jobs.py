"""Time, working memory and the longest wait between progress reports, for large photos and a long clip."""

import argparse
import time
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import psutil
import torch

from beyondhaze_core import add_fog, degrade, dehaze
from beyondhaze_core.files import read_rgb
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.quality.report import Cell, as_markdown
from fog import measured

SAMPLE = Path(__file__).parents[1] / "samples" / "beyondhaze_night_fog.jpg"
SHAPES = {"24 MP": (1, 4000, 6000), "100 MP": (1, 8160, 12240), "240 x 720p": (240, 720, 1280)}
JOBS: dict[str, Any] = {
    "dehaze": dehaze,
    "dehaze-level-0": lambda image, **options: dehaze(image, 0, sequence=True, **options),
    "fog": add_fog,
    "degrade": degrade,
}


def measure(job: str, shape: str) -> list[Cell]:
    count, *size = SHAPES[shape]
    photo = read_rgb(SAMPLE)
    JOBS[job](resize(photo, (64, 64)))
    image = resize(photo, (size[0], size[1])).expand(count, -1, -1, -1)
    before, times, results = psutil.Process().memory_info().rss, [time.perf_counter()], []
    seconds, peak = measured(
        lambda: results.append(JOBS[job](image, progress=lambda _: times.append(time.perf_counter())))
    )
    outputs = results[0] if isinstance(results[0], tuple) else vars(results[0]).values()
    working = peak - (before + sum({id(x): x.nbytes for x in outputs if isinstance(x, torch.Tensor)}.values())) / 1e9
    longest = max(b - a for a, b in pairwise(times))
    return [job, shape, f"{seconds:.1f}", f"{max(working, 0):.2f}", f"{longest:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    rows: list[list[Cell]] = [["job", "input", "s", "GB beyond input and output", "longest wait, s"]]
    # A process for each, so that none inherits another's memory. The generator would need minutes for the clip.
    cases = [(job, shape) for job in options.jobs for shape in SHAPES if (job, shape) != ("dehaze", "240 x 720p")]
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rows += pool.starmap(measure, cases, chunksize=1)
    print(as_markdown(rows))


if __name__ == "__main__":
    main()
