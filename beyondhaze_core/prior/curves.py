"""The two curves that take haze out of one pixel. Their settings vary smoothly, so they cannot add detail."""

import torch
from torch import Tensor


def whiteness(image: Tensor) -> Tensor:
    """The mean of each pixel's two lower channels, which go on rising towards a lamp after the highest has clipped."""
    return (image.sum(1, keepdim=True) - image.amax(1, keepdim=True)) / 2


def dim_glow(image: Tensor, gain: Tensor, knee: Tensor) -> Tensor:
    """``x (g + (1 - g) w / (w + k (1 - w)))``, where ``w`` is the pixel's `whiteness`.

    A dark or coloured pixel is scaled by the ``gain`` g. Towards white the gain returns to 1, so a lamp stays white.
    The ``knee`` k says how late: a sodium lamp's red returns before its green, as when a camera exposes for less.
    """
    white = whiteness(image)
    return image * torch.lerp(gain, image.new_ones(()), white / torch.addcmul(white, knee, 1 - white))


def stretch_terms(pivot: Tensor, level: Tensor, log_slope: Tensor) -> Tensor:
    """What `stretch` needs, ``[B, 15, h, w]``, for a curve that maps ``pivot`` to ``level`` at the given slope."""
    flatness = (-2 * log_slope).exp()
    above = (1 - level) ** -2 - flatness / (1 - pivot) ** 2
    below = level**-2 - flatness / pivot**2
    return torch.cat([pivot, level, flatness, (above + below) / 2, (above - below) / 2], dim=1)


def stretch(image: Tensor, terms: Tensor) -> Tensor:
    """``level + d / sqrt(1 / slope² + c d²)``, where ``d = x - pivot``.

    Near the pivot this is the straight line that undoes a veil. Further out it bends, with one ``c`` on each side
    chosen so that black stays black and white stays white. So a silhouette in front of the fog is not crushed.
    """
    pivot, level, flatness, mean_bend, bend_gap = terms.split(3, dim=1)
    offset = image - pivot
    bend = torch.addcmul(mean_bend * offset, bend_gap, offset.abs())
    return torch.addcmul(level, offset, torch.addcmul(flatness, bend, offset).clamp_min(1e-5).rsqrt())
