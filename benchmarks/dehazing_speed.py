"""Dehazing's speed, as ratios to baselines that are timed in the same run."""

import time
from collections.abc import Callable
from statistics import median
from typing import Any

import cv2
import numpy as np
import torch

from beyondhaze_core import dehaze, generative_map
from beyondhaze_core.files.models import bundled
from beyondhaze_core.imaging.resample import resize
from beyondhaze_core.networks.gridnet import GridNet
from beyondhaze_core.progress import silent
from beyondhaze_core.quality.report import Cell, Table
from dehazing_quality import Collection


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
    photo = next(data.photos("night/hazy"))
    full_hd, square = resize(photo, (1080, 1920)).contiguous(), resize(photo, (512, 512)).contiguous()
    array = full_hd[0].permute(1, 2, 0).contiguous().numpy()
    gridnet, generator = GridNet().eval(), bundled("generator", torch.device("cpu"))
    result = dehaze(square, 1.0)
    tile = result.job.canvas(next(result.job.frames(silent)), square, result.lost, generator.layout)[0].whole

    def low_branch() -> None:
        generator.generate(tile, 0.0, silent)

    races = {
        "level 0 at 1080p; dark channel and guided filter": (
            lambda: dehaze(full_hd, 0),
            lambda: dark_channel_dehaze(array),
            15,
        ),
        "default level at 1080p; the same": (lambda: dehaze(full_hd), lambda: dark_channel_dehaze(array), 3),
        "level 1 at 512x512; one GridNet pass": (lambda: dehaze(square, 1), lambda: gridnet(square), 7),
        "difference map at 512x512; the low branch": (lambda: generative_map(result), low_branch, 7),
        "attention map at 512x512; the low branch": (lambda: generative_map(result, "attention"), low_branch, 7),
    }
    header = ["ours; baseline", "ours, s", "baseline, s", "baseline over ours"]
    rows: list[list[Cell]] = [[name, *_race(*race)] for name, race in races.items()]
    return [header, *rows]
