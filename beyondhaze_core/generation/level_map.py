"""The generative-level map: where a result was made up rather than recorded."""

from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

from ..defaults import MAP_METHODS as METHODS
from ..imaging.memory import explaining_memory
from ..imaging.resample import resize
from ..imaging.tensors import size_of, without_autocast
from ..merging.frame import FrameRecord
from ..merging.made_up import made_up
from ..merging.overlay import overlay as overlay
from ..progress import Progress, nth, silent
from .branches import Branches


class Generated(Protocol):
    """What the map reads from a result."""

    @property
    def image(self) -> Tensor: ...

    @property
    def faithful(self) -> Tensor: ...

    @property
    def frames(self) -> Sequence[FrameRecord]: ...

    @property
    def branches(self) -> Branches | None: ...


@torch.no_grad()
@without_autocast()
@explaining_memory()
def generative_map(result: Generated, method: str = METHODS[0], *, progress: Progress = silent) -> Tensor:
    """How much of each pixel of a `dehaze` or `merge` result was made up: ``[B, 1, H, W]``, from 0 to 1.

    ``"difference"`` is the content that got in and that the photo does not support. A change of tone is none.
    ``"attention"`` is BeyondHaze Eq. 8 to 10, with 0.5 (identical branches) shown as 0. Both scales are absolute, so
    a faithful result and protected regions are empty. ``result`` is not changed.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    device = result.image.device
    maps = torch.zeros(len(result.image), 1, *size_of(result.image), device=device)
    for index, frame in enumerate(result.frames):
        report, scene = nth(progress, index, len(maps)), frame.scene
        picture, faithful, target = (batch[index : index + 1] for batch in (result.image, result.faithful, maps))
        if not torch.equal(picture, faithful):
            if method == "difference":
                small = made_up(scene.picture(faithful), scene.picture(picture))
            elif result.branches is None:
                raise ValueError("A merged painting has no attention to read. Use the map's difference method.")
            else:
                small = result.branches.attention(index, device, report)
            values = resize(small.to(device), scene.size).clamp(0, 1)
            if frame.allowed is not None:
                # The difference has already faded under a soft mask, along with the picture.
                allowed = frame.allowed.to(device)
                values.mul_(allowed > 0 if method == "difference" else allowed / 255)
            scene.store_map(target, values)
            scene.fill_outside(target, 0.0)
        report(1.0)
    return maps
