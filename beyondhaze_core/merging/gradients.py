"""Editing a picture through its gradients, so that taking out an object's outline takes out its inside too."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.resample import blur, fit_long_side, resize
from ..imaging.tensors import size_of

_BROAD_SIDE = 32
# A slope of under one level a pixel is shading, not an outline. Taken along, it leaves a smudge where the object was.
_SHADING = 0.004


def outlined(picture: Tensor, weight: Tensor) -> Tensor:
    """The picture whose gradients are nearest those of ``picture``, times ``weight``.

    With a weight of 1 along an object's outline and 0 elsewhere, that is the object alone on a ground of 0.
    """
    across = (weight[..., 1:] + weight[..., :-1]) / 2 * F.hardshrink(picture.diff(dim=3), _SHADING)
    down = (weight[:, :, 1:] + weight[:, :, :-1]) / 2 * F.hardshrink(picture.diff(dim=2), _SHADING)
    picture = _solve_poisson(F.pad(across, (1, 1)).diff(dim=3) + F.pad(down, (0, 0, 1, 1)).diff(dim=2))
    # Outlines that do not close leave a broad drift.
    return picture - ground(picture)


def _solve_poisson(divergence: Tensor) -> Tensor:
    """The cosine transform makes the Laplacian diagonal, with no gradient across the picture's edges."""
    (rows, down), (columns, across) = (_cosines(side, divergence.device) for side in size_of(divergence))
    eigenvalues = down[:, None] + across
    eigenvalues[0, 0] = math.inf
    return rows.T @ (rows @ divergence @ columns.T / eigenvalues) @ columns


def _cosines(length: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """The orthonormal DCT-II matrix, and the second difference's eigenvalue for each of its rows."""
    steps = torch.arange(length, device=device, dtype=torch.float32)
    frequencies = steps * (math.pi / length)
    matrix = (frequencies[:, None] * (steps + 0.5)).cos() * math.sqrt(2 / length)
    matrix[0] /= math.sqrt(2)
    return matrix, -4 * (frequencies / 2).sin().square()


def ground(picture: Tensor) -> Tensor:
    """A wide local median, by reweighting: the broad tone of ``picture``, in which objects do not count."""
    small = resize(picture, fit_long_side(size_of(picture), _BROAD_SIDE))
    weight, ground = torch.ones_like(small[:, :1]), small
    for _ in range(5):
        sums = blur(torch.cat([small * weight, weight], dim=1), _BROAD_SIDE / 8)
        ground = sums[:, :-1] / sums[:, -1:]
        weight = 1 / ((small - ground).abs().mean(1, keepdim=True) + 0.004)
    return resize(ground, size_of(picture))
