"""The compact prior's network."""

import torch
from torch import Tensor

from ..imaging.resample import blur, dilate
from ..networks.unet import ResNetUNet


class HazeNet(ResNetUNet):
    def __init__(self, broad: int, fine: int) -> None:
        super().__init__(24, broad, fine)

    def statistics(self, thumbnail: Tensor) -> Tensor:
        """``[B, 24, H / 4, W / 4]``: what haze does to a photo, in terms that ImageNet's features ignore."""
        cells = thumbnail.unflatten(2, (-1, 4)).unflatten(4, (-1, 4))
        mean, low, high = cells.mean(3).mean(4), cells.amin(3).amin(4), cells.amax(3).amax(4)
        floor, near, wide = blur(-dilate(-low, 1), 1.5), blur(mean, 2), blur(mean, 12)
        spreads = [(high - low).mean(1, keepdim=True), blur((mean - near).abs().mean(1, keepdim=True), 2)]
        spreads.append(blur((mean - wide).abs().mean(1, keepdim=True), 8))
        # Logarithms and asinh, because in dense fog all that matters lies within a few hundredths.
        contrasts = (torch.cat(spreads, dim=1) + 0.002).log() / 1.5 + 2
        departures = (30 * torch.cat([mean - wide, wide - wide.mean(1, keepdim=True)], dim=1)).asinh() / 2
        return torch.cat([4 * torch.cat([mean, low, high, floor, wide], dim=1) - 1.5, contrasts, departures], dim=1)
