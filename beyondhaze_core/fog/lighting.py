"""Fog has no colour of its own: it shows the light that falls on it. All values here are linear."""

import torch
from torch import Tensor, nn

from .. import haze
from ..color import luminance
from ..images import size_of
from ..resample import blur
from .view import View, shrink

_AMBIENT_WIDTHS = (0.3, 0.12)
_OVERCAST = 0.66
_DARK = 1e-5


def _mean(maps: Tensor) -> Tensor:
    return maps.mean((2, 3), keepdim=True)


class SceneLight(nn.Module):
    """The airlight.

    In a room it is the blurred scene plus a wide wash from the lamps, by a few numbers that ``training/train_fog.py``
    fits to real haze. Outdoors at night no walls return the light, so it is darker and keeps more of the lamps'
    colours. By day the fog replaces the sky, so it is an overcast white with a trace of the sky's colour.
    """

    def __init__(self) -> None:
        super().__init__()
        self.spread = nn.Parameter(torch.tensor([-1.0, 1.0, 1.0]))
        self.log_gain = nn.Parameter(torch.tensor(0.0))
        self.highlight_power = nn.Parameter(torch.tensor(1.0))
        self.local_power = nn.Parameter(torch.tensor(0.6))
        self.log_wash = nn.Parameter(torch.tensor(-1.0))
        self.wash_power = nn.Parameter(torch.tensor(0.55))

    def forward(self, view: View) -> Tensor:
        """``[B, 3, h, w]``, at a quarter of the view's size."""
        scene = shrink(view.linear, 4) + _DARK
        layers = [_mean(scene), *(blur(scene, width * max(size_of(scene))) for width in _AMBIENT_WIDTHS)]
        brightness = luminance(scene)
        # The light that fills the air is closer to the scene's highlights than to its mean.
        highlights = _mean(brightness**3) ** (1 / 3)
        wash = haze.glow(shrink(view.lamps, 2), 1.0) + _DARK
        outdoors = torch.lerp(_night(layers, wash), _day(view, layers, highlights), view.daylight)
        return torch.lerp(outdoors, self._room(layers, wash, highlights), view.indoors).clamp_max(0.92)

    def _room(self, layers: list[Tensor], wash: Tensor, highlights: Tensor) -> Tensor:
        ambient = sum(weight * layer for weight, layer in zip(self.spread.softmax(0), layers, strict=True))
        overall, lamps = _mean(luminance(ambient)), _mean(luminance(wash))
        level = self.log_gain.exp() * overall * (highlights / overall) ** self.highlight_power
        from_scene = level * (luminance(ambient) / overall) ** self.local_power * _hue(ambient, 0.3)
        wash_level = self.log_wash.exp() * (lamps - _DARK).clamp_min(1e-12) ** self.wash_power
        light: Tensor = from_scene + wash_level * luminance(wash) / lamps * _hue(wash, 0.3)
        return light


def _night(layers: list[Tensor], wash: Tensor) -> Tensor:
    light = 0.1 * layers[0] + 0.3 * layers[1] + 0.5 * layers[2] + 0.35 * wash
    level = luminance(light)
    # A camera exposes a dim street for longer than a bright one, so their fogs differ less than their light does.
    return level * (0.03 / (_mean(level) + 0.003)) ** 0.25 * _hue(light, 0.75)


def _day(view: View, layers: list[Tensor], highlights: Tensor) -> Tensor:
    sky = _mean(view.linear * view.layout.sky) + 0.05 * luminance(layers[0]) + 0.01 * layers[0]
    unevenness = luminance(layers[1]) / luminance(layers[0])
    return _OVERCAST * (highlights / 0.4) ** 0.35 * unevenness**0.25 * _hue(sky, 0.09)


def _hue(light: Tensor, saturation: float) -> Tensor:
    """The colour of ``light`` at unit luminance, paled towards white."""
    paled = (light / luminance(light) + 0.02) ** saturation
    return paled / luminance(paled)
