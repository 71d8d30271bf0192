"""Overlapping sampling (BeyondHaze section 3.1): many predictions for each pixel, and how well they agree."""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from ..imaging.tensors import size_of
from ..progress import Progress, silent

# Predictions that spread by 0.05, some 13 levels of 255, give a confidence of 1/e.
VARIANCE_SCALE = 0.05**2
_WINDOWS_AT_ONCE = 4


class Consensus(NamedTuple):
    mean: Tensor
    """``[B, 3, H, W]``"""
    confidence: Tensor
    """``[B, 1, H, W]``: exp(-variance / `VARIANCE_SCALE`)."""


def overlapping(
    predict: Callable[[Tensor], Tensor], image: Tensor, window: int, progress: Progress = silent
) -> Consensus:
    """Run ``predict`` on square windows that overlap by half, and pool the results.

    The photo is mirrored beyond its borders, so that a border pixel has four predictions like any other, and does
    not look certain for want of a second opinion. The mean is feathered, which leaves no grid.
    """
    stride = window // 2
    height, width = size_of(image)
    padded = image[..., _mirrored(height, stride), :][..., _mirrored(width, stride)]
    ramp = torch.sin((torch.arange(window, device=image.device) + 0.5) * (math.pi / window)) ** 2
    feather = ramp[:, None] * ramp
    mean, total, squares = (torch.zeros_like(padded) for _ in range(3))
    spans = ([slice(start, start + window) for start in range(0, side - stride, stride)] for side in size_of(padded))
    places = list(product(*spans))
    for first in range(0, len(places), _WINDOWS_AT_ONCE):
        group = places[first : first + _WINDOWS_AT_ONCE]
        predictions = predict(torch.cat([padded[..., rows, columns] for rows, columns in group])).float()
        for (rows, columns), prediction in zip(group, predictions.split(len(image)), strict=True):
            mean[..., rows, columns] += feather * prediction
            total[..., rows, columns] += prediction
            squares[..., rows, columns] += prediction.square()
        progress((first + len(group)) / len(places))
    variance = ((squares - total.square() / 4) / 3).clamp_min(0).mean(1, keepdim=True)
    inside = (..., slice(stride, stride + height), slice(stride, stride + width))
    return Consensus(mean[inside], torch.exp(-variance[inside] / VARIANCE_SCALE))


def _mirrored(length: int, stride: int) -> Tensor:
    """Indices that extend ``length`` to whole strides, with one more stride on each side."""
    position = torch.arange(-stride, (math.ceil(length / stride) + 1) * stride) % (2 * length)
    return torch.minimum(position, 2 * length - 1 - position)
