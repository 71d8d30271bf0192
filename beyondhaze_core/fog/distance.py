"""A small network that tells, from one photo, how far the land is and where the sky is."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..imaging.resample import Size, resize
from ..imaging.tensors import size_of
from ..networks.unet import ResNetUNet

SKY_LEVEL = 9
"""Distance comes in logarithmic levels: 0 is the nearest foreground, and this is the horizon."""
SETTINGS = ("day", "night", "room")
_LEVEL_RATIO, _MIDDLE_LEVEL = 1.6, 4


class DistanceEstimate(NamedTuple):
    level: Tensor
    """``[B, 1, H, W]``: the land's level, as a share of `SKY_LEVEL`. In the sky, that of the nearest land."""
    sky: Tensor
    """``[B, 1, H, W]``: the probability of sky."""
    setting: Tensor
    """``[B, 3, 1, 1]``: the probability of each of `SETTINGS`."""


def distance_at(level: Tensor) -> Tensor:
    """The length of fog up to a `DistanceEstimate`'s ``level``: from 0.15 to 10."""
    return torch.exp((SKY_LEVEL * level - _MIDDLE_LEVEL) * level.new_tensor(_LEVEL_RATIO).log())


def level_at(distance: Tensor) -> Tensor:
    return (distance.log() / distance.new_tensor(_LEVEL_RATIO).log() + _MIDDLE_LEVEL) / SKY_LEVEL


def working_size(size: Size, side: int, stretch_power: float = 0.5) -> Size:
    """About the area of a square of ``side``, in multiples of 32. Below a power of 0.5, ``size`` is partly squeezed."""
    stretch = min(max(size[1] / size[0], 0.25), 4.0) ** stretch_power
    return 32 * round(side / stretch / 32), 32 * round(side * stretch / 32)


class DistanceNet(ResNetUNet):
    """Trained by ``training/train_distance.py``, on photos squeezed to squares of ``side`` pixels."""

    side = 256

    def __init__(self) -> None:
        super().__init__(statistics=4, broad=1, fine=2)
        # One layer on the encoder. With more freedom, it learns the few rooms that there are to train on by heart.
        self.setting = nn.Linear(256, len(SETTINGS))

    def statistics(self, thumbnail: Tensor) -> Tensor:
        """Each place's colour, and its height in the frame."""
        colors = 4 * F.avg_pool2d(thumbnail, 4) - 2
        height = torch.linspace(-2, 2, colors.shape[2], device=colors.device)[:, None]
        return torch.cat([colors, height.expand_as(colors[:, :1])], dim=1)

    def logits(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Those of a `DistanceEstimate`."""
        features = self.encode(image)
        broad, fine = self.decode(image, features)
        level, sky = resize(fine, size_of(image)).chunk(2, dim=1)
        setting = self.setting(features[-1].detach().mean((2, 3))).float()
        return level + resize(broad, size_of(image)), 3 * sky, setting[..., None, None]

    def input_size(self, size: Size) -> Size:
        return working_size(size, self.side, 0.3)

    def estimate(self, image: Tensor) -> DistanceEstimate:
        """The mean over ``image`` and its mirror image, which is steadier than either."""
        both = (logits.chunk(2) for logits in self.logits(torch.cat([image, image.flip(3)])))
        level, sky, setting = ((plain + mirrored.flip(3)) / 2 for plain, mirrored in both)
        return DistanceEstimate(level.sigmoid(), sky.sigmoid(), (2 * setting).softmax(1))
