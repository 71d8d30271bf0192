"""The five ways to tell where fog lies and what colour it has. Each looks at a small copy of the photo."""

from itertools import pairwise
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..imaging.resample import resize
from ..imaging.tensors import size_of
from ..networks.gridnet import GridNet
from .view import View, shrink

_PAPER_COLOR = (0.8, 0.8, 0.9)
DAY_THICKNESS, _NIGHT_THICKNESS = 0.32, 0.42
SKY_THICKNESS = 6.0


class Veil(NamedTuple):
    """What a method sees, at the trained density."""

    thickness: Tensor
    """Optical depth ``[B, 1, h, w]``, at a distance of 1."""
    color: Tensor | None = None
    """The method's own sRGB airlight ``[1, 3, 1, 1]``. None for the scene's light, which mixes in linear light."""
    texture: Tensor | None = None
    """The generator's ``alpha F`` ``[B, 3, h, w]``, which belongs with its own thickness and colour."""
    sky: Tensor | None = None
    """The share of each pixel that is sky, as maps for `read_sky`."""
    unevenness: Tensor | float = 1.0
    """A factor on the patches."""
    power: Tensor | float = 0.0
    """Optical depth grows with this power of the distance."""
    softens: bool = False
    """Whether the fog also blurs the distance and weakens shadows."""


def height_ramp(like: Tensor) -> Tensor:
    """Eq. 2's ``G_y``: ``[h, 1]``, from 0 at the top to 1 at the bottom."""
    return torch.linspace(0, 1, like.shape[-2], device=like.device)[:, None]


class SceneFog(nn.Module):
    """Ours: thickness grows with the estimated distance, and the sky is beyond it all."""

    def __init__(self) -> None:
        super().__init__()
        self.room_log_thickness = nn.Parameter(torch.tensor(0.0))
        self.room_distance_power = nn.Parameter(torch.tensor(0.7))
        self.room_falloff = nn.Parameter(torch.tensor(0.0))

    def forward(self, view: View) -> Veil:
        outdoors = _NIGHT_THICKNESS + (DAY_THICKNESS - _NIGHT_THICKNESS) * view.daylight
        # A room is usually deepest in the middle of the frame, whichever way up the photo is.
        off_centre = (2 * height_ramp(view.image) - 1) ** 2 + (2 * height_ramp(view.image.mT).T - 1) ** 2 - 2 / 3
        room = torch.exp(self.room_log_thickness - self.room_falloff * off_centre)
        thickness, power = torch.lerp(outdoors, room, view.indoors), 1 + (self.room_distance_power - 1) * view.indoors
        # There is no wind indoors, and real haze there is well mixed.
        return Veil(thickness, sky=view.sky, unevenness=1 - 0.6 * view.indoors, power=power, softens=True)


class GridNetFog(nn.Module):
    """The paper's generator: the terms of Eq. 1, ``I = J t' + A (1 - t') + alpha F``."""

    ALPHA, SLOPE, FIRST_BETA = 0.1, 0.4, 0.5

    def __init__(self, channels: int, growth: int) -> None:
        super().__init__()
        self.backbone = GridNet(channels, growth).start_at_zero()
        widths = (3, 32, 16, 1)
        first, second, third = (
            nn.Conv2d(inputs, outputs, 3, padding=1, padding_mode="replicate") for inputs, outputs in pairwise(widths)
        )
        self.transmission = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), third)
        self.color_shift = nn.Parameter(torch.zeros(1, 3, 1, 1))
        self.beta = nn.Parameter(torch.tensor(self.FIRST_BETA))

    def forward(self, view: View) -> Veil:
        # Eq. 2 upside down, so that fog thickens towards the far side.
        modulation = 1 - self.SLOPE * (1 - height_ramp(view.image))
        thickness = -F.logsigmoid(self.transmission(view.image).float()) - modulation.log()
        color = self.color_shift.new_tensor(_PAPER_COLOR).view(1, 3, 1, 1) + 0.1 * self.color_shift.tanh()
        strength = self.beta / self.FIRST_BETA
        # Fog's features are broad. On a small copy the backbone sees the whole scene, and costs little.
        features = resize(self.backbone(2 * shrink(view.image, 4) - 1).float(), size_of(view.image))
        return Veil(strength * thickness, color, strength * self.ALPHA * features)


class SimpleFog(nn.Module):
    """One transmission and one colour everywhere. Both are fitted to the training pairs, as in the other baselines."""

    def __init__(self) -> None:
        super().__init__()
        self.color_logit = nn.Parameter(torch.tensor(_PAPER_COLOR).logit().view(1, 3, 1, 1))
        self.log_thickness = nn.Parameter(torch.tensor(-0.5))

    def forward(self, view: View) -> Veil:
        return Veil(self.log_thickness.exp() * self.pattern(view), self.color_logit.sigmoid())

    def pattern(self, view: View) -> Tensor:
        return torch.ones_like(view.image[:, :1])


class DepthAwareFog(SimpleFog):
    """``t = exp(-beta d)``, on our estimate of the distance ``d``."""

    def pattern(self, view: View) -> Tensor:
        return view.distance * (SKY_THICKNESS / view.distance) ** view.estimate.sky


class DarkChannelFog(SimpleFog):
    """The dark channel prior in reverse: fog is thickest where the photo's dark channel is bright."""

    def __init__(self) -> None:
        super().__init__()
        self.log_floor = nn.Parameter(torch.tensor(-1.0))

    def pattern(self, view: View) -> Tensor:
        return self.log_floor.exp() - torch.log1p(-0.95 * view.dark_channel)
