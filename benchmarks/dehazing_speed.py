"""Dehazing's speed, as ratios to baselines that are timed in the same run."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import cv2
import numpy as np

from beyondhaze_core import dehaze
from beyondhaze_core.files import read_rgb, write_rgb
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.networks.gridnet import GridNet
from beyondhaze_core.quality.report import Cell, Table
from dehazing_quality import Collection

_ROOT = Path(__file__).resolve().parents[1]
_SAMPLE = _ROOT / "samples" / "beyondhaze_night_fog.jpg"
_RELEASE = "7067f29"
_TIMING = """
import statistics, timeit, torch
from beyondhaze_core import dehaze
from beyondhaze_core.files import read_rgb
photo = torch.nn.functional.interpolate(read_rgb({photo!r}), {size}, mode="bilinear")
print(statistics.median(timeit.repeat(lambda: dehaze(photo, {settings}), number=1, repeat={rounds} + 1)[1:]))
"""


def dark_channel_dehaze(image: Any) -> Any:
    """He et al.'s dark channel prior with a guided filter, on a float32 ``[H, W, 3]`` array."""

    def dark(planes: Any) -> Any:
        return cv2.erode(cv2.min(cv2.min(planes[0], planes[1]), planes[2]), np.ones((15, 15), np.uint8))

    def box(plane: Any) -> Any:
        return cv2.boxFilter(plane, -1, (61, 61))

    planes = cv2.split(image)
    count = planes[0].size // 1000
    airlight = image.reshape(-1, 3)[np.argpartition(dark(planes).ravel(), -count)[-count:]].mean(0)
    rough = 1 - 0.95 * dark([plane / light for plane, light in zip(planes, airlight, strict=True)])
    guide = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    guide_mean, rough_mean = box(guide), box(rough)
    slope = (box(guide * rough) - guide_mean * rough_mean) / (box(guide * guide) - guide_mean**2 + 1e-3)
    transmission = np.maximum(box(slope) * guide + box(rough_mean - slope * guide_mean), 0.1)
    restored = [(plane - light) / transmission + light for plane, light in zip(planes, airlight, strict=True)]
    return cv2.merge(restored).clip(0, 1)


def _race(ours: Callable[[], object], baseline: Callable[[], object], rounds: int) -> list[float]:
    """Median seconds of each, taking turns after one warm-up, and the baseline's over ours."""
    times: tuple[list[float], list[float]] = ([], [])
    for _ in range(rounds + 1):
        for work, record in zip((ours, baseline), times, strict=True):
            started = time.perf_counter()
            work()
            record.append(time.perf_counter() - started)
    our_time, baseline_time = (median(record[1:]) for record in times)
    return [our_time, baseline_time, baseline_time / our_time]


def ratios(data: Collection) -> Table:
    photo = read_rgb(_SAMPLE)
    full_hd, square = resize(photo, (1080, 1920)).contiguous(), resize(photo, (512, 512)).contiguous()
    array, gridnet = full_hd[0].permute(1, 2, 0).contiguous().numpy(), GridNet().eval()
    races = {
        "level 0, denoise 0, 1080p; dark channel and guided filter": (
            lambda: dehaze(full_hd, 0, denoise=0),
            lambda: dark_channel_dehaze(array),
            15,
        ),
        "level 1, 512x512; one GridNet pass": (lambda: dehaze(square, 1), lambda: gridnet(square), 5),
    }
    rows: list[list[Cell]] = [[name, *_race(*race)] for name, race in races.items()]
    return [["ours; baseline", "ours, s", "baseline, s", "baseline over ours"], *rows]


def against_release(data: Collection) -> Table:
    """Today's code and the first release's, each in a process of its own. Needs a git clone."""
    with tempfile.TemporaryDirectory() as scratch:
        release, photo = Path(scratch, "release"), Path(scratch, "photo.jpg")
        subprocess.run(["git", "archive", "--output", f"{release}.zip", _RELEASE], cwd=_ROOT, check=True)
        shutil.unpack_archive(f"{release}.zip", release)
        write_rgb(photo, resize(read_rgb(_SAMPLE), (512, 512)))

        def python(code: Path, *arguments: object) -> str:
            variables = os.environ | {"PYTHONPATH": str(code), "PYTHONDONTWRITEBYTECODE": ""}
            command = [sys.executable, *map(str, arguments)]
            return subprocess.run(
                command, cwd=scratch, env=variables, check=True, capture_output=True, text=True
            ).stdout

        rows: list[list[Cell]] = []
        for name, size, now, then, rounds in (
            ("defaults, 1080p", (1080, 1920), "", "", 3),
            ("defaults, 24 MP", (4000, 6000), "", "", 2),
            ("level 0, denoise 0, 1080p", (1080, 1920), "0, denoise=0", "0", 25),
        ):
            scripts = (_TIMING.format(photo=str(_SAMPLE), size=size, settings=x, rounds=rounds) for x in (now, then))
            ours, theirs = (float(python(code, "-c", x)) for code, x in zip((_ROOT, release), scripts, strict=True))
            rows.append([name, ours, theirs, theirs / ours])
        command = "-m", "beyondhaze_core.cli", "dehaze", photo, "result.jpg", "--overwrite"
        rows.append(
            ["the command, 512x512", *_race(lambda: python(_ROOT, *command), lambda: python(release, *command), 3)]
        )
    return [["against 0.1.0", "now, s", "0.1.0, s", "times as fast"], *rows]
