"""What got into a picture: content that the faithful result does not support, whoever painted it."""

import torch
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import blur, fit_pixels, resize
from ..imaging.tensors import size_of
from .detail import Band, split
from .gradients import ground, outlined

_MAX_PIXELS = 1_500_000
# New content of this contrast (of 1) reads 0.5.
_HALF = 0.06
# A band holds about a third of the contrast of the edges and texture in it.
_BAND_TO_CONTRAST = 3.0


def made_up(faithful: Tensor, picture: Tensor) -> Tensor:
    """A small map from 0 to 1. Another tone, colour or contrast of what was recorded reads 0."""
    size = fit_pixels(size_of(faithful), _MAX_PIXELS)
    faithful, picture, fine = split(resize(faithful, size), resize(picture, size))
    coarse, change, size = Band.of(faithful, picture, 2), picture - faithful, size_of(faithful)
    texture = resize(_BAND_TO_CONTRAST * (_new_energy(coarse) + _new_energy(fine)).sqrt(), size)
    outline = smoothstep(_new_energy(coarse) / (coarse.painted_energy + 0.004**2), 0.3, 0.7)
    shapes = _size(outlined(change, resize(outline, size)))
    # Both reach beyond the new content, so they are held to what changed at the very place, apart from its tone.
    changed = torch.minimum(_size(change), _size(change - ground(change)))
    nearby = 2 * blur(changed + resize((fine.painted - fine.recorded).abs_(), size), 0.6)
    contrast = torch.maximum(torch.minimum(texture, nearby), torch.minimum(shapes, changed)).square()
    return contrast / (contrast + _HALF**2)


def _new_energy(band: Band) -> Tensor:
    """A curve bends a strong edge's profile a little, which is no new content."""
    return (band.unsupported_energy - 0.1 * band.painted_energy).clamp_min(0)


def _size(change: Tensor) -> Tensor:
    return change.square().mean(1, keepdim=True).sqrt()
