"""Lays a generator's change over one full-size frame, and keeps what the map needs to know of it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..imaging.resample import blur, enlarged_bands, fit_long_side, resize
from ..imaging.scene import Scene
from ..imaging.tensors import colors
from ..progress import Progress
from .branches import Branches
from .tiling import Canvas

_MAP_SIDE = 256
# A mean change of this much (of 1) counts as half made up.
_HALF_CHANGE = 0.04


@dataclass(frozen=True)
class Painted:
    """What a generator did to one frame. It holds copies, in bytes where they are large."""

    scene: Scene
    difference: Tensor
    """The map's ``difference`` method, at a small size."""
    canvas: Canvas
    """What the generator was given, times 255, for the ``attention`` method to run the low branch on."""
    allowed: Tensor | None
    """Where the generator could act, times 255, at the scene's size. None for everywhere."""


def paint(
    picture: Tensor,
    scene: Scene,
    canvas: Canvas,
    branches: Branches,
    allowed: Tensor | None,
    frame: int,
    progress: Progress,
) -> Painted | None:
    """Add the enlarged change to ``picture``, which so keeps all detail finer than the generator's working size."""
    if (change := branches.change(canvas, frame, progress)) is None:
        return None
    faithful = colors(scene.cut(picture))
    for rows, band in enlarged_bands(change, scene.size):
        if allowed is not None:
            band *= allowed[..., rows, :]
        scene.store_colors(picture, band.to(picture.device).add_(faithful[..., rows, :]).clamp_(0, 1), rows)
    size = fit_long_side(canvas.size, _MAP_SIDE)
    distance = blur(resize(change.abs().mean(1, keepdim=True), size), 1.5)
    changed = distance / (distance + _HALF_CHANGE)
    # A change to what was recorded is mostly repair, so it counts for less.
    difference = torch.lerp(changed.square(), changed, resize(canvas.crop(canvas.whole.lost), size))
    return Painted(scene, difference.cpu(), canvas.converted(_bytes), None if allowed is None else _bytes(allowed))


def _bytes(values: Tensor) -> Tensor:
    return values.mul(255).round_().to("cpu", torch.uint8)
