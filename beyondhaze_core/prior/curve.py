"""The tone curve that removes haze from one pixel. The prior predicts its settings; it cannot add detail."""

import torch
from torch import Tensor

from ..color import smoothstep

CURVE_CHANNELS = 7
_TOE = 0.25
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
    result = lifted / (lifted + (unveil(image.new_ones(())) - level).clamp_min_(0))
    # Under a bright veil the curve is steep near white, and would turn a lamp's faint tint into a strong one.
    return torch.lerp(result, torch.maximum(result, image), smoothstep(image.amin(1, keepdim=True), *_NEAR_WHITE))
