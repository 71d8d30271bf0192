"""Where the air was so clear that the photo would have shown any object."""

import torch
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import blur, dilate, resize

THUMBNAIL = (96, 96)


def clear_air(thumbnail: Tensor, transmission: Tensor) -> Tensor:
    """From 0, where haze could hide anything, to 1, from the photo's ``thumbnail`` and the prior's ``transmission``.

    To a prior, a plain road looks much like fog. But haze only adds light, so ``t >= 1 - photo / airlight`` (the dark
    channel's bound): a surface much darker than the haze is seen through little of it.
    """
    # Near enough to `to_linear`, which would import kornia.
    light, transmission = (0.05 + 0.95 * thumbnail.clamp(0, 1)) ** 2.4, resize(transmission, THUMBNAIL)
    airlight = _airlight(light, transmission)
    least = 1 - ((blur(light, 0.7) + 0.004) / (airlight + 0.004)).amin(1, keepdim=True)
    dark = smoothstep(least, 0.45, 0.8)
    # Opening takes out poles and wires, which say nothing of the air behind them.
    return dilate(-dilate(-torch.maximum(dark, smoothstep(transmission, 0.55, 0.9)), 2), 2)


def _airlight(light: Tensor, transmission: Tensor) -> Tensor:
    """The colour where the haze is thickest, which for smoke can be dark. Without thick haze, that of the sky."""
    # Erosion takes out lamps and road markings.
    ranked = (-dilate(-light, 1)).flatten(2).sort().values
    sky = ranked[..., int(0.9 * ranked.shape[2]), None, None]
    weight = (-transmission / 0.08).exp()
    thickest = ((weight * light).mean((2, 3), keepdim=True) + 0.003 * sky) / (weight.mean() + 0.003)
    return torch.minimum(thickest, sky)
