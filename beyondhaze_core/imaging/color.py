"""sRGB, linear light and luminance."""

from collections.abc import Callable

import torch
from torch import Tensor


def to_linear(srgb: Tensor) -> Tensor:
    from kornia.color import rgb_to_linear_rgb  # Slow to import, and dehazing does without it.

    return _on_any_shape(rgb_to_linear_rgb, srgb)


def to_srgb(linear: Tensor, white: float | None = 1.0) -> Tensor:
    """Encode linear light, clipped at ``white`` as a sensor clips it. With None, the curve goes on above 1."""
    from kornia.color import linear_rgb_to_rgb

    return _on_any_shape(linear_rgb_to_rgb, linear.clamp(0, white))


def _on_any_shape(curve: Callable[[Tensor], Tensor], values: Tensor) -> Tensor:
    """kornia's curves act on each value alone, but insist on three channels."""
    if values.shape[-3:-2] == (3,):
        return curve(values)
    return curve(values.reshape(1, 1, -1).expand(3, -1, -1))[0].view(values.shape)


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
