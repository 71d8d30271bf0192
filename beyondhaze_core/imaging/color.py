"""sRGB, linear light and luminance."""

import torch
from torch import Tensor


def to_linear(srgb: Tensor) -> Tensor:
    return torch.where(srgb <= 0.04045, srgb / 12.92, ((srgb.clamp_min(0.04045) + 0.055) / 1.055) ** 2.4)


def to_srgb(linear: Tensor) -> Tensor:
    """Encode linear light, clipped to 0..1 as a sensor clips it."""
    linear = linear.clamp(0, 1)
    return torch.where(linear <= 0.0031308, linear * 12.92, 1.055 * linear.clamp_min(0.0031308) ** (1 / 2.4) - 0.055)


def luminance(rgb: Tensor) -> Tensor:
    """``[B, 3, H, W]`` to ``[B, 1, H, W]``, with the Rec. 709 weights."""
    red, green, blue = rgb.split(1, dim=1)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def colorfulness(rgb: Tensor) -> Tensor:
    """``[B, 1, 1, 1]``: 0 for a grey picture, near 1 for any other. Models scale their colour changes by it."""
    return torch.tanh(60 * (rgb.amax(1) - rgb.amin(1)).mean((1, 2))).view(-1, 1, 1, 1)


def smoothstep(values: Tensor, low: float | Tensor, high: float | Tensor) -> Tensor:
    """0 below ``low``, 1 above ``high``, and a smooth ramp between."""
    ramp = ((values - low) / (high - low)).clamp(0, 1)
    return ramp * ramp * (3 - 2 * ramp)
