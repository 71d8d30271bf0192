"""From the network's coarse sky to a matte that is exact at the photo's full size.

Fog hides the sky entirely, so a rim of missed sky would be a halo, and a missed spire would vanish.
"""

import torch
from torch import Tensor

from ..color import smoothstep
from ..resample import blur
from .edges import fit_to_colors, read_from_colors


def sky_maps(image: Tensor, sky: Tensor, daylight: Tensor) -> Tensor:
    """Smooth maps ``[B, 11, h, w]`` for `sky_matte`, from a small ``image`` and its probability of ``sky``."""
    sure = smoothstep(sky, 0.6, 0.95)
    near, around = blur(sure, 8), blur(sure, 28)
    color = (blur(sure * image, 8) + 0.1 * blur(sure * image, 28)) / (near + 0.1 * around + 1e-4)
    # As in keying a blue screen: near the sky, a pixel is sky as far as it has the sky's chroma.
    chroma = color - color.mean(1, keepdim=True)
    key = chroma / (chroma.square().sum(1, keepdim=True) + 0.002) * smoothstep(around, 0.01, 0.25) * daylight
    return torch.cat([fit_to_colors(image, sky, 2.5, 0.02), key, color, smoothstep(blur(sure, 14), 0.0, 0.45)], dim=1)


def sky_matte(maps: Tensor, photo: Tensor) -> Tensor:
    """The share of each pixel of ``photo`` that is sky, from ``maps`` enlarged to its size."""
    fit, key, color, closeness = maps.split([4, 3, 3, 1], dim=1)
    # The offsets cut the faint tails that both estimates leave on the land.
    fitted = 1.3 * read_from_colors(fit, photo) - 0.15
    keyed = 1.7 * (key * photo).sum(1, keepdim=True) - 0.5
    alike = closeness * (1.3 - 6 * (photo - color).abs().sum(1, keepdim=True)).clamp_max(1)
    # Wires, masts and twigs are too thin for the network, but far darker than the sky behind them.
    brightness = (photo.amax(1, keepdim=True) + 0.1) / (color.amax(1, keepdim=True) + 0.1)
    return fitted.maximum(keyed).maximum(alike).clamp(0, 1) * (3.5 * brightness - 1.5).clamp(0, 1)
