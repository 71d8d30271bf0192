"""What the edges of a clipped glow say about its inside. Each takes a picture of about 100 pixels a side."""

from torch import Tensor

from .color import smoothstep
from .resample import blur, dilate


def clipped_hue(picture: Tensor) -> tuple[Tensor, Tensor]:
    """Where a channel is clipped, and the log of the gains that would give it the hue of its unclipped outskirts.

    Clipping turns an orange glow yellow, which is olive once it is dimmed.
    """
    peak = picture.amax(1, keepdim=True)
    clipped = smoothstep(peak, 0.72, 0.95)
    weighted = picture * peak.square() * (1.001 - clipped)
    outskirts = blur(weighted, 4) + 0.05 * blur(weighted, 12)
    local = blur(picture, 1)
    shift = (outskirts / outskirts.amax(1, keepdim=True).clamp_min(1e-6) + 0.1).log() - (local + 0.1).log()
    return blur(clipped, 1.5), shift - shift.amax(1, keepdim=True)


def glow_hue(picture: Tensor) -> Tensor:
    """The colour, with 1 for its highest channel, of the brightest light nearby that no shoulder has yet paled."""
    peak = picture.amax(1, keepdim=True)
    weighted = picture * (peak.square() + 1e-4) * (1.0001 - smoothstep(peak, 0.55, 0.85))
    outskirts = blur(weighted, 5) + 0.1 * blur(weighted, 14)
    # Clipping only ever pales a colour, so a glow is at least as deep as it looks.
    return _hue(_hue(outskirts).minimum(_hue(blur(picture, 2))))


def _hue(color: Tensor) -> Tensor:
    return (color + 1e-6) / (color.amax(1, keepdim=True) + 1e-6)


def depth_in_white(picture: Tensor) -> tuple[Tensor, Tensor]:
    """How deep each pixel lies in a white patch, and that depth over the greatest nearby, both from 0 to 1.

    A blown-out glow is flat, so only its outline says where its lamp is.
    """
    white = smoothstep(picture.mean(1, keepdim=True), 0.72, 0.98)
    depth = (blur(white, 1) + 2 * blur(white, 3) + 3 * blur(white, 9)) / 6
    return depth, depth / (dilate(depth, 7) + 1e-3) * smoothstep(blur(white, 1.5), 0, 0.1)


def surroundings(picture: Tensor, sigma: float) -> Tensor:
    """``picture`` blurred, with its bright parts left out: the light that would be there without a glow."""
    weight = (1.01 - picture.amax(1, keepdim=True)).square()
    return blur(picture * weight, sigma) / blur(weight, sigma)
