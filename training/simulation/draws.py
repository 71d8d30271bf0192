"""Random settings, one for each image of a batch, shaped to broadcast over it."""

import math

import torch
from torch import Tensor

from beyondhaze_core.imaging.scattering import smooth_noise
from beyondhaze_core.imaging.tensors import size_of


def uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return torch.empty(len(like), channels, 1, 1, device=like.device).uniform_(low, high)


def log_uniform(like: Tensor, low: float, high: float, channels: int = 1) -> Tensor:
    return uniform(like, math.log(low), math.log(high), channels).exp()


def chance(like: Tensor, probability: float, channels: int = 1) -> Tensor:
    """1 with ``probability``, else 0."""
    return torch.empty(len(like), channels, 1, 1, device=like.device).bernoulli_(probability)


def field(like: Tensor, cells: int, channels: int = 1) -> Tensor:
    """Smooth noise at the size of ``like``."""
    return smooth_noise((len(like), channels), size_of(like), cells, like.device)


def blob(like: Tensor) -> Tensor:
    """A soft-edged irregular patch, 1 inside and 0 outside."""
    rows, columns = coordinates(like)
    down = (rows - uniform(like, 0.1, 0.9)) / uniform(like, 0.06, 0.28)
    across = (columns - uniform(like, 0.1, 0.9)) / uniform(like, 0.06, 0.28)
    power = uniform(like, 2, 5)
    distance = (down.abs() ** power + across.abs() ** power) ** (1 / power) + uniform(like, 0, 0.25) * field(like, 8)
    return torch.sigmoid((1 - distance) / log_uniform(like, 0.015, 0.2))


def coordinates(like: Tensor) -> tuple[Tensor, Tensor]:
    """Row ``[H, 1]`` and column ``[W]`` positions from 0 to 1."""
    height, width = size_of(like)
    return torch.linspace(0, 1, height, device=like.device)[:, None], torch.linspace(0, 1, width, device=like.device)
