"""Scoring a batch by any metric."""

import math
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from ..imaging.memory import explaining_memory
from ..imaging.scene import find_scene
from ..imaging.tensors import check_image, check_setting, colors, size_of, without_autocast
from ..progress import Progress, silent
from .base import Metric
from .clipiqa import ClipIqa, find_weights
from .measures import MEASURING_SIDE, at_measuring_size, haze, psnr, resized_in_8_bits, ssim
from .pyiqa_metrics import load_pyiqa_metric

_WEIGHTLESS = {
    "psnr": Metric("psnr", psnr, needs_reference=True),
    "ssim": Metric("ssim", ssim, needs_reference=True),
    "haze": Metric("haze", lambda image: haze(at_measuring_size(image)), lower_is_better=True),
}
LARGEST_SIZE = 4096
_BLANK_SPREAD = 1 / 255


def load_metric(name: str, weights: Sequence[str | Path] = (), device: torch.device | str = "cpu") -> Metric:
    """``clipiqa``, ``psnr``, ``ssim``, ``haze``, or any metric of pyiqa. ``pyiqa:ssim`` names pyiqa's own version.

    ``weights`` lists folders to search for ClipIQA's file before the hub is asked.
    """
    name = name.strip().lower()
    if name in _WEIGHTLESS:
        return _WEIGHTLESS[name]
    # Building a network draws its initial weights, which must not disturb the caller's random state.
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.no_grad():
        if name == "clipiqa":
            network = ClipIqa(find_weights([Path(folder) for folder in weights]))
            metric = Metric(name, network, network=network)
        else:
            metric = load_pyiqa_metric(name.removeprefix("pyiqa:"))
        if metric.network is not None:
            metric.network.to(device)
    return metric


_recent_metric = lru_cache(maxsize=8)(load_metric)


@torch.no_grad()
@without_autocast()
@explaining_memory()
def score(
    image: Tensor,
    metric: str | Metric = "clipiqa",
    reference: Tensor | None = None,
    *,
    size: int = MEASURING_SIDE,
    progress: Progress = silent,
) -> Tensor:
    """One score for each picture of ``image`` ``[B, C, H, W]``: float32 ``[B]`` on the CPU.

    ``reference`` is the ground truth for metrics that need one: a picture for each, or one for all. They compare
    every pixel's colour. The others judge the scene alone, without borders or what lies under alpha 0.
    Learned metrics change with size, so they see ``size`` x ``size`` pixels; 0 keeps the picture's own size.
    A score is NaN where it is undefined, as it is for a blank frame with nothing to compare it to.
    """
    check_image(image)
    check_setting("size", size, 0, LARGEST_SIZE)
    if isinstance(metric, str):
        metric = _recent_metric(metric, (), image.device)
    reference = _checked_reference(image, reference, metric.name) if metric.needs_reference else None
    scores = []
    for index in range(len(image)):
        frame = image[index : index + 1]
        if reference is None:
            pictures = [find_scene(frame, wrap=False).picture(frame)]
        else:
            pair = frame, reference[index % len(reference)][None]
            pictures = [colors(picture).to(image.device, torch.float32) for picture in pair]
        scores.append(_score_one([picture.clamp(0, 1) for picture in pictures], metric, size))
        progress((index + 1) / len(image))
    return torch.tensor(scores)


def _checked_reference(image: Tensor, reference: Tensor | None, name: str) -> Tensor:
    if reference is None:
        raise ValueError(f"{name} needs a reference: the clear picture to compare with")
    check_image(reference, "reference")
    check_same_size(image, reference, name)
    if len(reference) not in (1, len(image)):
        raise ValueError(
            f"There are {len(image)} images but {len(reference)} references: give one each, or one for all"
        )
    return reference


def check_same_size(image: Tensor, reference: Tensor, metric: str, name: str = "the image") -> None:
    if size_of(reference) != size_of(image):
        sizes = [f"{width}x{height}" for height, width in map(size_of, (image, reference))]
        raise ValueError(f"{metric} compares pixel by pixel, but {name} is {sizes[0]} and its reference {sizes[1]}")


def _score_one(pictures: list[Tensor], metric: Metric, size: int) -> float:
    if not metric.needs_reference and _is_blank(pictures[0]):
        return math.nan
    if metric.network is not None:
        device = next(metric.network.parameters()).device
        shape = (size, size) if size else size_of(pictures[0])
        pictures = [resized_in_8_bits(picture, shape, Image.Resampling.BICUBIC).to(device) for picture in pictures]
    return float(metric.measure(*pictures))


def _is_blank(picture: Tensor) -> bool:
    """Whether the picture is one colour, give or take the last of 8 bits."""
    step = max(1, round(math.sqrt(picture[0, 0].numel()) / MEASURING_SIDE)) | 1
    return bool(picture[..., ::step, ::step].std((2, 3), correction=0).max() < _BLANK_SPREAD)
