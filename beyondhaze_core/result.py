"""What `dehaze` and `merge` return."""

from dataclasses import dataclass, field
from functools import cached_property

import torch
from torch import Tensor

from .generation.branches import Branches
from .imaging.resample import resize
from .imaging.tensors import colors
from .merging.frame import FrameRecord


@dataclass(frozen=True)
class Dehazed:
    """Holds nothing of the input or of the prior, so both can be reused at once."""

    image: Tensor
    """Shaped like the input, float32."""
    lost: Tensor
    """``[B, 1, H, W]``: 0 where the scene survived the haze, 1 where too little did to be restored."""
    removed: tuple[Tensor, Tensor] = field(repr=False)
    """The ``image`` and the ``haze`` of the `dehaze` that this result began with."""
    faithful: Tensor = field(repr=False)
    """``image`` before anything was painted. If nothing was, it is the same tensor."""
    sequence: bool
    """Whether the batch is the frames of a video."""
    branches: Branches | None = field(repr=False)
    """The generator, which only the map's ``attention`` method runs again."""
    frames: list[FrameRecord] = field(default_factory=list, repr=False)

    @cached_property
    def haze(self) -> Tensor:
        """``[B, 3, H, W]``: the light that was taken away. Added to ``image``, it puts the haze back."""
        image, haze = self.removed
        return haze if image is self.image else torch.add(haze, colors(image)).sub_(colors(self.image)).clamp_min_(0)

    @cached_property
    def transmission(self) -> Tensor:
        """``[B, 1, H, W]``: the prior's estimate of how much of the scene came through the haze, from 0 to 1."""
        transmission = torch.empty_like(self.lost)
        for target, frame in zip(transmission.split(1), self.frames, strict=True):
            frame.scene.store_map(target, resize(frame.transmission.to(target.device), frame.scene.size).clamp(0, 1))
            frame.scene.fill_outside(target, 1.0)
        return transmission
