"""Haze in linear light: scattering, glow around lamps, and unevenness. Shared by Fog and by the prior's training.

Glow and unevenness are smooth, so compute them on a small copy of the photo and enlarge them.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .color import smoothstep
from .resample import Size, blur, dilate

# Widths of the Gaussians whose sum stands for fog's long-tailed spread of light, as shares of the long side.
_GLOW_WIDTHS = (0.008, 0.02, 0.05, 0.12, 0.3)


def scatter(radiance: Tensor, transmission: Tensor, airlight: Tensor) -> Tensor:
    """The scattering model ``J t + A (1 - t)``. ``radiance`` and ``airlight`` are linear; shapes broadcast."""
    return torch.lerp(airlight, radiance, transmission)


def lamp_light(linear: Tensor, headroom: float | Tensor = 12.0) -> Tensor:
    """The light that the sensor clipped from the lamps in ``linear`` ``[B, 3, H, W]``, up to ``headroom`` times white.

    A clipped core has lost its colour, so it takes that of the bright pixels around it.
    """
    peak = linear.amax(1, keepdim=True)
    rim = blur(linear * smoothstep(peak, 0.1, 0.5), 0.008 * max(linear.shape[-2:]))
    hue = (rim / rim.amax(1, keepdim=True).clamp_min(1e-6)) ** 1.5
    return headroom * smoothstep(peak, 0.6, 1.0) ** 2 * hue


def glow(light: Tensor, reach: float | Tensor = 0.0) -> Tensor:
    """``light`` ``[B, 3, H, W]`` as fog spreads it, with about the same energy.

    ``reach`` (a number, or ``[B, 1, 1, 1]``) runs from -1, a tight halo, to 1, a wash over the whole frame.
    """
    reach = torch.as_tensor(reach, device=light.device)
    weights = torch.stack([reach * index for index in range(len(_GLOW_WIDTHS))]).float().softmax(0)
    layers = [weights[index] * blur(light, width * max(light.shape[-2:])) for index, width in enumerate(_GLOW_WIDTHS)]
    return torch.stack(layers).sum(0)


def dark_channel(image: Tensor) -> Tensor:
    """The minimum over colours and 15x15 pixels, ``[B, 1, H, W]``."""
    return -dilate(-image.amin(1, keepdim=True), 7)


def smooth_noise(
    shape: tuple[int, int], size: Size, cells: int, device: torch.device, rng: torch.Generator | None = None
) -> Tensor:
    """Fields ``[*shape, *size]`` of about unit variance, with about ``cells`` bumps along each side.

    The draw does not depend on ``size`` or ``device``, so a preview and the full photo get the same field.
    """
    knots = torch.randn(*shape, cells + 1, cells + 1, generator=rng).to(device)
    return F.interpolate(knots, size, mode="bicubic", align_corners=True)
