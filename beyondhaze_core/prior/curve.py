"""The tone curve that removes haze from one pixel. The prior predicts its settings; it cannot add detail."""

import torch
from torch import Tensor

from ..color import smoothstep

CURVE_CHANNELS = 7
_TOE = 0.25
_BRIGHT = (0.45, 0.85)
_NEAR_WHITE = (0.72, 1.0)


def apply_curve(image: Tensor, settings: Tensor) -> Tensor:
    """Map ``image`` ``[B, 3, H, W]`` through per-pixel ``settings``: veil (3), gain (3) and shadow slope (1).

    The curve rises everywhere and maps white to white, so it cannot grey a lamp or clip a highlight. What is
    darker than the veil, such as a near silhouette, keeps the shadow slope rather than being crushed. With no veil
    and a gain of 1 it is the identity.
    """
    veil, gain, shadow = settings[:, :3], settings[:, 3:6], settings[:, 6:7]
    softness = (_TOE * veil).square() + 1e-12

    def unveil(value: Tensor) -> Tensor:
        excess = value - veil
        above = torch.lerp(excess, torch.addcmul(softness, excess, excess).sqrt(), 0.5)
        return torch.lerp(above, value, shadow)

    level = unveil(image)
    lifted = gain * level
    return _guard_highlights(image, lifted / (lifted + (unveil(image.new_ones(())) - level).clamp_min_(0)))


def _guard_highlights(image: Tensor, result: Tensor) -> Tensor:
    """Near white the curve is steep, and would turn an orange glow red and a white lamp's faint tint into a colour."""
    low, high, result_low = image.amin(1, keepdim=True), image.amax(1, keepdim=True), result.amin(1, keepdim=True)
    chroma = (high - low).clamp_min(1e-3)
    same_hue = torch.addcmul(result_low, image - low, (result.amax(1, keepdim=True) - result_low) / chroma)
    # A pixel that is nearly grey has no hue worth keeping, only noise.
    result = torch.lerp(result, same_hue, smoothstep(high, *_BRIGHT) * (8 * chroma).clamp_max(1).square())
    return torch.lerp(result, torch.maximum(result, image), smoothstep(low, *_NEAR_WHITE)).clamp_max(1)
