"""What `dehaze` needs from a generator. Working size, tiling, the merge and the map are done for it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor

from ..imaging.resample import Size
from ..progress import Progress

AttentionTap = Callable[[Tensor, Tensor, Size], None]
"""Receives a self-attention layer's queries and keys, each ``[heads, tokens, d]``, and the tokens' grid."""


@dataclass(frozen=True)
class TileLayout:
    """How a generator wants a photo cut up. Lengths are in pixels at the working size."""

    max_pixels: int
    """Larger photos are generated at this area, and keep their own finer detail."""
    tile: int
    """The longest side of a tile. It is halved when memory runs out."""
    overlap: int
    multiple: int
    """The sides and offsets of every tile divide by this."""
    min_pixels: int = 0
    """Smaller photos are enlarged to this area first."""


@dataclass(frozen=True)
class Tile:
    """One piece of one photo at the working size: float32 in 0..1, on the prior's device."""

    hazy: Tensor
    """``[1, 3, h, w]``"""
    faithful: Tensor
    """``[1, 3, h, w]``"""
    lost: Tensor
    """``[1, 1, h, w]``, already zero where the photo is protected."""
    seed: int
    corner: Size
    """Top and left, within ``frame``."""
    frame: Size
    drift: Size = (0, 0)
    """How far a video's picture has moved, down and right. The noise moves with it."""
    glow: float = 1.0
    """The share of the lamps' glow that the artist wants removed."""

    def noise(self, channels: int, stride: int = 1) -> Tensor:
        """This tile's part of the frame's Gaussian noise, ``[1, channels, h / stride, w / stride]`` on the CPU.

        Overlapping tiles agree on it, and so do the two branches of the map.
        """
        rng = torch.Generator().manual_seed(self.seed)
        noise = torch.randn(1, channels, self.frame[0] // stride, self.frame[1] // stride, generator=rng)
        noise = noise.roll((self.drift[0] // stride, self.drift[1] // stride), (2, 3))
        top, left = self.corner[0] // stride, self.corner[1] // stride
        return noise[..., top : top + self.hazy.shape[2] // stride, left : left + self.hazy.shape[3] // stride]


@runtime_checkable
class Generator(Protocol):
    @property
    def layout(self) -> TileLayout: ...

    def generate(self, tile: Tile, level: float, progress: Progress, tap: AttentionTap | None = None) -> Tensor:
        """The picture at ``level``, shaped like ``tile.faithful``. Level 0 is the map's low branch.

        ``tap`` must be called for the same layers and steps, in the same order, at every level, and must not
        change the picture. A few steps are enough.
        """
        ...

    def share(self, level: float, lost: Tensor) -> Tensor | None:
        """How much of what the merge admits of the generated picture is used: 0..1, shaped like ``lost``.

        None means nothing anywhere, and then `generate` is not run.
        """
        ...
