"""The generative-level map: where a result was made up rather than recorded."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from ..defaults import MAP_METHODS as METHODS
from ..imaging.color import luminance
from ..imaging.memory import explaining_memory
from ..imaging.resample import bands, resize
from ..imaging.tensors import colors, size_of, without_autocast
from ..progress import Progress, nth, silent
from .branches import Branches
from .painting import Painted

_BLUE_TO_RED = ((0.05, 0.15, 0.85), (0.0, 0.75, 0.85), (0.95, 0.9, 0.15), (0.95, 0.1, 0.05))


class Generated(Protocol):
    """What the map reads from a result."""

    @property
    def image(self) -> Tensor: ...

    @property
    def painted(self) -> Sequence[Painted | None]: ...

    @property
    def branches(self) -> Branches | None: ...


@torch.no_grad()
@without_autocast()
@explaining_memory()
def generative_map(result: Generated, method: str = METHODS[0], *, progress: Progress = silent) -> Tensor:
    """How much of each pixel of a `dehaze` result was made up: ``[B, 1, H, W]``, 0 = recorded, 1 = made up.

    ``"difference"`` is how far the result is from the faithful one, which counts for more where the signal was lost.
    ``"attention"`` is BeyondHaze Eq. 8 to 10, with 0.5 (identical branches) shown as 0. Both scales are absolute, so
    a faithful result and protected regions are empty. ``result`` is not changed.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    device = result.image.device
    made_up = torch.zeros(len(result.image), 1, *size_of(result.image), device=device)
    for index, painted in enumerate(result.painted):
        report = nth(progress, index, len(made_up))
        if painted is not None and result.branches is not None:
            small = painted.difference
            if method == "attention":
                small = result.branches.attention(painted.canvas.converted(lambda x: x.to(device) / 255), index, report)
            values = resize(small.to(device), painted.scene.size).clamp(0, 1)
            if painted.allowed is not None:
                values.mul_(painted.allowed.to(device)).div_(255)
            painted.scene.store_map(made_up[index : index + 1], values)
            painted.scene.fill_outside(made_up[index : index + 1], 0.0)
        report(1.0)
    return made_up


def overlay(image: Tensor, made_up: Tensor) -> Tensor:
    """``made_up`` from blue (0) to red (1) over a grey copy of ``image``: ``[B, 3, H, W]``."""
    stops = torch.tensor(_BLUE_TO_RED, device=image.device)[..., None, None]
    picture = torch.empty_like(colors(image), dtype=torch.float32)
    for index in range(len(image)):
        for rows in bands(size_of(image), image.device):
            position = made_up[index, :, rows] * (len(stops) - 1)
            color = stops[0] + sum(
                (stops[i + 1] - stops[i]) * (position - i).clamp(0, 1) for i in range(len(stops) - 1)
            )
            grey = luminance(colors(image[index : index + 1, :, rows]).float())[0].clamp(0, 1)
            picture[index, :, rows] = torch.lerp(grey.sqrt(), color, 0.55)
    return picture
