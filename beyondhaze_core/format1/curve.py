"""The tone curve that removes haze from one pixel. The prior predicts its settings; it cannot add detail."""

import torch
from torch import Tensor

from ..imaging.color import smoothstep

CURVE_CHANNELS = 9
# Differences of colour up to this size are mostly noise and JPEG, which a steep curve would turn into a rainbow.
_MOTTLE = 0.016
# Where one channel of a coloured glow stops being clipped, a steeper fall than this draws a ring.
_RIM_SLOPE = 3.0
_BRIGHT = (0.45, 0.85)
_NEAR_WHITE = (0.72, 1.0)


def coefficients(settings: Tensor) -> Tensor:
    """What `apply_curve` needs, from a pivot (3), the level that it maps to (3), and the log of the slope there (3).

    The curve is two hyperbolas that meet at the pivot and end at black and white. It rises everywhere, so it cannot
    crush a shadow, grey a lamp or clip a highlight. With the level at the pivot and a slope of 1 it is the identity.
    """
    pivot, level, log_slope = settings.split(3, dim=1)
    run = (-log_slope).exp()
    above, below = 1 / (1 - level) - run / (1 - pivot), 1 / level - run / pivot
    mottle = _MOTTLE * (1 - run.mean(1, keepdim=True)).clamp_min(0).square()
    return torch.cat([pivot, level, run, (above - below) / 2, (above + below) / 2, mottle], dim=1)


def apply_curve(image: Tensor, curve: Tensor) -> Tensor:
    """Map each pixel of ``image`` ``[B, 3, H, W]`` through its own `coefficients`."""
    pivot, level, run, odd, even, mottle = curve.split(3, dim=1)
    offset = image - pivot
    tint = torch.clamp(offset - offset.mean(1, keepdim=True), -mottle, mottle)
    # Just past black and white, the hyperbolas can have their poles.
    offset = image.sub(tint, alpha=0.85).clamp(0, 1) - pivot
    result = torch.addcdiv(level, offset, torch.addcmul(run, odd, offset).addcmul_(even, offset.abs()))
    return _guard_highlights(image, result)


def _guard_highlights(image: Tensor, result: Tensor) -> Tensor:
    """Near white the curve is steep, and would turn an orange glow red and a white lamp's faint tint into a colour."""
    low, high, result_low = image.amin(1, keepdim=True), image.amax(1, keepdim=True), result.amin(1, keepdim=True)
    chroma = (high - low).clamp_min(1e-3)
    result_high = torch.maximum(result.amax(1, keepdim=True), 1 - _RIM_SLOPE * (1 - high))
    same_hue = torch.addcmul(result_low, image - low, (result_high - result_low) / chroma)
    # A pixel that is nearly grey has no hue worth keeping, only noise.
    result = torch.lerp(result, same_hue, smoothstep(high, *_BRIGHT) * (8 * chroma).clamp_max(1).square())
    return torch.lerp(result, torch.maximum(result, image), smoothstep(low, *_NEAR_WHITE)).clamp(0, 1)
