"""From the network's coarse sky to a matte that is exact at the photo's full size.

Fog hides the sky entirely, so a rim of missed sky would be a halo, and a missed spire would vanish.
"""

import torch
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.edges import fit_to_colors, read_from_colors
from ..imaging.resample import blur


def sky_maps(image: Tensor, sky: Tensor, daylight: Tensor) -> Tensor:
    """Smooth maps ``[B, 13, h, w]`` for `read_sky`, from a small ``image`` and its probability of ``sky``."""
    sure = smoothstep(sky, 0.5, 0.9)
    weighted = torch.cat([sure * image, sure], dim=1)
    near, around, far = (blur(weighted, sigma) for sigma in (10, 28, 70))
    pooled = near + 0.1 * around + 0.01 * far
    color = pooled[:, :3] / (pooled[:, 3:] + 1e-5)
    # As in keying a blue screen: how much of the sky's chroma a pixel has.
    chroma = color - color.mean(1, keepdim=True)
    key = daylight * smoothstep(chroma[:, 2:], 0.0, 0.06) * chroma / (chroma.square().sum(1, keepdim=True) + 0.002)
    # A blue roof or mountain has the sky's colour too. Only where the network is in some doubt can it be sky.
    doubt = smoothstep(blur(sky, 2), 0.01, 0.12)
    wide = smoothstep(around[:, 3:], 0.01, 0.25)
    # At night, dark land taken for sky hardly shows, but missed sky is a dark rim.
    close = torch.lerp(wide, smoothstep(near[:, 3:], 0.0, 0.4), daylight)
    reaches = [close * doubt, wide * doubt, smoothstep(far[:, 3:], 0, 0.1)]
    # The fit is wide, so that where the photo has no edge the matte has none either.
    return torch.cat([fit_to_colors(image, sky, 6, 0.03), key, color, *reaches], dim=1)


def read_sky(maps: Tensor, photo: Tensor) -> tuple[Tensor, Tensor]:
    """The share of each pixel that is sky, and what to add to ``photo`` to turn the sky's blue to grey.

    ``maps`` are enlarged to the photo's size. The greying takes care of gaps in trees and of reflections in water.
    """
    fit, key, color, near, around, far = maps.split([4, 3, 3, 1, 1, 1], dim=1)
    blue, peak = (key * photo).sum(1, keepdim=True), color.amax(1, keepdim=True)
    # The offsets cut the faint tails that each estimate leaves on the land.
    fitted = 1.25 * read_from_colors(fit, photo) - 0.1
    keyed = 1.7 * around * blue - 0.5
    alike = near * (1.3 - 6 * (photo - color).abs().sum(1, keepdim=True)).clamp_max(1)
    # Wires, masts and twigs are too thin for the network, but far darker than the sky behind them.
    bright_enough = (3.5 * (photo.amax(1, keepdim=True) + 0.1) / (peak + 0.1) - 1.5).clamp(0, 1)
    greying = (far * blue.clamp(0, 1.2)) * (peak - color)
    return fitted.maximum(keyed).maximum(alike).clamp(0, 1) * bright_enough, greying
