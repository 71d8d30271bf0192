"""Fog against real haze, its speed and memory, and contact sheets for the eye."""

import argparse
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil
import torch
from torch import Tensor

from beyondhaze_core import add_fog
from beyondhaze_core.files import list_photos, read_rgb
from beyondhaze_core.files.models import bundled
from beyondhaze_core.files.sheets import save_sheet
from beyondhaze_core.fog_options import METHODS
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.networks.gridnet import GridNet
from beyondhaze_core.quality.measures import at_measuring_size, psnr
from beyondhaze_core.quality.report import as_markdown
from fog_depth import placement

DENSITIES = (0.2, 0.4, 0.6, 0.8)
SAMPLE = Path(__file__).parents[1] / "samples" / "beyondhaze_night.jpg"


def best_psnr(hazy: Tensor, clear: Tensor, settings: dict[str, Any]) -> float:
    return max(float(psnr(add_fog(clear, density, **settings).image, hazy)) for density in DENSITIES)


def likeness(data: Path, split: str) -> str:
    """PSNR to the real hazy photo, at the best density for each pair."""
    sets = {}
    for name in ("ihaze", "nthaze"):
        hazy, clear = (list_photos(data / "pairs" / name / split / role) for role in ("hazy", "clear"))
        sets[name] = [[at_measuring_size(read_rgb(path)) for path in pair] for pair in zip(hazy, clear, strict=True)]
    variants: dict[str, dict[str, Any]] = {method: {"method": method} for method in METHODS}
    variants["simple, with the scene's colour"] = {"method": "simple", "color": "scene"}
    rows: list[list[Any]] = [["dB to real haze", *(f"{name} ({len(pairs)})" for name, pairs in sets.items()), "mean"]]
    for label, settings in variants.items():
        scores = [[best_psnr(hazy, clear, settings) for hazy, clear in pairs] for pairs in sets.values()]
        rows.append([label, *map(fmean, scores), fmean(scores[0] + scores[1])])
    return as_markdown(rows)


def measured(job: Callable[[], object]) -> tuple[float, float]:
    """The seconds that ``job`` takes, and the process's peak memory in GB while it runs."""
    process, peak, started = psutil.Process(), 0, time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: (torch.no_grad()(job)(), time.perf_counter())[1])
        while not running.done():
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.01)
    return running.result() - started, peak / 1e9


def speed() -> str:
    photo = read_rgb(SAMPLE)
    full_hd = resize(photo, (1080, 1920))
    rows: list[list[Any]] = []
    for method in METHODS:
        rows.append([f"{method}, 1080p", *min(measured(partial(add_fog, full_hd, method=method)) for _ in range(3))])
    rows.append(["scene, 24 MP", *measured(partial(add_fog, resize(photo, (4000, 6000))))])
    rows.append(["GridNet on the whole frame, 1080p", *measured(partial(GridNet(), full_hd))])
    header = ["job", "seconds", "peak GB of the process", "times faster than GridNet"]
    return as_markdown([header, *([*row, rows[-1][1] / row[1] if "1080p" in row[0] else ""] for row in rows)])


def write_sheets(data: Path, out: Path) -> None:
    """Photo, default fog and transmission, eight photos to a sheet."""
    for name, folder, stride in (("day", "day/clear", 6), ("night", "night/clear/test", 1)):
        photos = [at_measuring_size(read_rgb(path)) for path in list_photos(data / folder)[::stride]]
        rows = [[picture[0] for picture in (photo, *add_fog(photo))] for photo in photos]
        for start in range(0, len(rows), 8):
            save_sheet(rows[start : start + 8], out / f"fog-{name}-{start // 8 + 1}.jpg")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the collection of photos; without it, speed alone")
    parser.add_argument("--split", default="test")
    parser.add_argument("--sheets", type=Path, help="a folder for contact sheets")
    options = parser.parse_args()
    print(speed(), end="\n\n", flush=True)
    if options.data:
        print(likeness(options.data, options.split), end="\n\n", flush=True)
        print(as_markdown(placement(options.data, bundled("fog", torch.device("cpu")))))
        if options.sheets:
            write_sheets(options.data, options.sheets)


if __name__ == "__main__":
    main()
