"""Fog has no colour of its own: it shows the light that falls on it. All values here are linear."""

import torch
from torch import Tensor, nn

from ..imaging import scattering
from ..imaging.color import luminance, smoothstep
from ..imaging.resample import blur
from ..imaging.tensors import size_of
from .view import View, shrink

_AMBIENT_WIDTHS = (0.3, 0.12)
_OVERCAST = 0.68
_DARK = 1e-5


def _mean(maps: Tensor) -> Tensor:
    return maps.mean((2, 3), keepdim=True)


class SceneLight(nn.Module):
    """The airlight.

    In a room it is the blurred scene plus a wide wash from the lamps, by a dozen numbers that ``training/train_fog.py``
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
        self.wash_power = nn.Parameter(torch.tensor(0.5))
        self.saturation = nn.Parameter(torch.tensor(0.3))
        self.wash_saturation = nn.Parameter(torch.tensor(0.0))
        self.wash_contrast = nn.Parameter(torch.tensor(1.0))
        self.blueness = nn.Parameter(torch.tensor(0.0))
        self.log_halo = nn.Parameter(torch.tensor(-0.7))
        self.amount_power = nn.Parameter(torch.tensor(0.15))

    def forward(self, view: View, amount: float) -> Tensor:
        """``[B, 3, h, w]``, at a quarter of the view's size."""
        scene = shrink(view.linear, 4) + _DARK
        layers = [_mean(scene), *(blur(scene, width * max(size_of(scene))) for width in _AMBIENT_WIDTHS)]
        brightness = luminance(scene)
        # The light that fills the air is closer to the scene's highlights than to its mean.
        highlights = _mean(brightness**3) ** (1 / 3)
        wash = scattering.glow(shrink(view.lamps, 2), 1.0) + _DARK
        outdoors = torch.lerp(_night(layers, wash), _day(view, layers, highlights), view.daylight)
        # Thicker fog scatters light more often, so it is a little brighter.
        room = self._room(layers, wash, highlights) * amount**self.amount_power * self._tint(scene)
        return torch.lerp(outdoors * amount**0.1, room, view.indoors).clamp_max(0.95)

    def halos(self, view: View) -> Tensor:
        """The glow around lamps in the thickest fog, ``[B, 3, h, w]`` at half the view's size."""
        halos = scattering.glow(view.lamps, -0.3)
        if view.recorded is None:
            # Clipped lamps get a guessed power, and a street full of signs would have been exposed for less.
            halos = halos / (1 + 5 * _mean(halos.amax(1, keepdim=True)))
        return halos * (0.9 * (self.log_halo * view.indoors).exp())

    def _tint(self, scene: Tensor) -> Tensor:
        """Fine haze scatters blue more than red. A photo without colour gets none."""
        colourful = smoothstep(_mean(scene.amax(1, keepdim=True) / scene.amin(1, keepdim=True)), 1.02, 1.15)
        return torch.exp(0.1 * self.blueness * colourful * scene.new_tensor([-1.0, 0.2, 1.0]).view(3, 1, 1))

    def _room(self, layers: list[Tensor], wash: Tensor, highlights: Tensor) -> Tensor:
        ambient = torch.stack(torch.broadcast_tensors(*layers), dim=-1) @ self.spread.softmax(0)
        overall, lamps = _mean(luminance(ambient)), _mean(luminance(wash))
        level = self.log_gain.exp() * overall * (highlights / overall) ** self.highlight_power
        from_scene = level * (luminance(ambient) / overall) ** self.local_power * _hue(ambient, self.saturation)
        wash_level = self.log_wash.exp() * (lamps - _DARK).clamp_min(1e-12) ** self.wash_power
        light: Tensor = from_scene + wash_level * (luminance(wash) / lamps) ** self.wash_contrast * _hue(
            wash, self.wash_saturation
        )
        return light


def _night(layers: list[Tensor], wash: Tensor) -> Tensor:
    light = 0.1 * layers[0] + 0.3 * layers[1] + 0.5 * layers[2] + 0.35 * wash
    level = luminance(light)
    # A camera exposes a dim street for longer than a bright one, so their fogs differ less than their light does.
    return level * (0.045 / (_mean(level) + 0.002)) ** 0.4 * _hue(light, 0.75)


def _day(view: View, layers: list[Tensor], highlights: Tensor) -> Tensor:
    sky = shrink(view.linear * view.estimate.sky, 4)
    sky = blur(sky, 0.12 * max(size_of(sky))) + 0.5 * _mean(sky) + 0.05 * luminance(layers[0]) + 0.01 * layers[0]
    # The blue of a clear sky is lost in fog, but a low sun colours the fog itself, most of all around it.
    low_sun = smoothstep(1 - _mean(sky[:, 2:]) / _mean(sky[:, :1]), 0.15, 0.5)
    unevenness = luminance(layers[1].lerp(layers[2], low_sun)) / luminance(layers[0])
    level = _OVERCAST * (1 - 0.3 * low_sun) * (highlights / 0.4) ** 0.3 * unevenness ** (0.25 + 0.3 * low_sun)
    glare = blur(shrink(smoothstep(view.linear, 0.6, 1.0) * view.estimate.sky, 4), 0.06 * max(size_of(sky)))
    glare = luminance(glare).lerp(glare, low_sun)
    light: Tensor = level * _hue(sky, 0.09 + 0.55 * low_sun) + (0.15 + 0.35 * low_sun) * glare
    return light


def _hue(light: Tensor, saturation: float | Tensor) -> Tensor:
    """The colour of ``light`` at unit luminance, paled towards white."""
    paled = (light / luminance(light) + 0.02) ** saturation
    return paled / luminance(paled)
