"""Losses for lamps and for empty air. Most need no target, so they can be taken on real photos."""

import torch
from torch import Tensor

from beyondhaze_core.imaging.clipping import glow_hue
from beyondhaze_core.imaging.color import luminance, smoothstep
from beyondhaze_core.imaging.resample import blur, dilate
from simulation.draws import coordinates


def lamp_error(hazy: Tensor, result: Tensor, clear: Tensor) -> Tensor:
    """The error, mostly of colour, where a channel is nearly clipped. That area is small, but the eye goes there."""
    error = result - clear
    return (_nearly_clipped(hazy) * (0.3 * error.abs() + _chroma(error).abs())).mean()


def empty_air(hazy: Tensor) -> Tensor:
    """Where a foggy photo shows only air, from 0 to 1."""
    grey = luminance(hazy)
    # Morphological closing fills dark shapes, so that the air right beside them counts too.
    closed = -dilate(-dilate(grey, 3), 3)
    detail = blur((closed - blur(closed, 1.5)).abs(), 2) / (blur(closed, 2) + 0.05)
    # What is smooth at the foot of the frame is more often a road.
    above_ground = 1 - smoothstep(coordinates(hazy)[0], 0.5, 0.8)
    return (1 - smoothstep(detail, 0.002, 0.008)) * smoothstep(grey / (closed + 1e-3), 0.82, 0.95) * above_ground


def with_true_hue(hazy: Tensor, dimmed: Tensor) -> Tensor:
    """Clipping turns a sodium glow yellow, and dimming then turns it olive. This gives it the hue of its outskirts.

    Towards white the colour pales as it does in a camera. Lit walls and signs have detail, and keep their own colour.
    """
    grey, peak = luminance(hazy), dimmed.amax(1, keepdim=True)
    smooth = 1 - smoothstep(blur((grey - blur(grey, 1)).abs(), 1.5), 0.02, 0.05)
    zone = blur(smoothstep(hazy.amax(1, keepdim=True), 0.65, 0.9) * smooth, 1)
    color = glow_hue(hazy) ** (1.2 * (1 - smoothstep(luminance(dimmed), 0.55, 1.0)))
    return torch.lerp(dimmed, color * (1.1 * peak).clamp_max(1), zone)


def glow_color_error(hazy: Tensor, result: Tensor, reference: Tensor) -> Tensor:
    return (_nearly_clipped(hazy) * _chroma(result - reference).abs()).mean()


def _nearly_clipped(hazy: Tensor) -> Tensor:
    return smoothstep(hazy.amax(1, keepdim=True), 0.75, 0.95)


def _chroma(picture: Tensor) -> Tensor:
    return picture - picture.mean(1, keepdim=True)
