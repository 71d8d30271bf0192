"""What the generators on latent diffusion models share, whether diffusers or ComfyUI runs them."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import blur, resize
from ..imaging.tensors import size_of
from .base import TileLayout

STEPS = 20
VAE_STRIDE = 8
TAPPED_STEPS = 2
"""The attention map reads this many of the last steps, which are run at every level."""
GONE = 0.5
"""A pixel with this much lost signal is a hole to paint afresh, as it is to stock inpainting."""
NEVER = -1.0
"""The release level of a pixel that is held to the end."""

_RECORDED = 0.1
# An ordinary image-to-image strength: enough to redraw texture, and too little to move things.
_LIGHTEST = 0.4


def latent_layout(resolution: int, multiple: int = 16) -> TileLayout:
    """For a model that was trained on squares of ``resolution``: an ordinary photo is a single tile."""
    side = 64 * max(1, round(resolution / 64))
    return TileLayout(side**2 * 3 // 2, tile=2 * side, overlap=side // 4, multiple=multiple, min_pixels=side**2)


def painted_afresh(lost: Tensor) -> Tensor:
    """From 0 where the scene was recorded to 1 where it is gone."""
    return smoothstep(lost, _RECORDED, GONE)


def denoising_strength(afresh: Tensor) -> Tensor:
    """The share of the noise schedule that each pixel goes through, when there is no LoRA."""
    return _LIGHTEST + (1 - _LIGHTEST) * afresh


def release_levels(strength: Tensor, sigmas: Tensor) -> Tensor:
    """The noise level at which each pixel joins ``sigmas``, which is the schedule of the strongest.

    Until then a pixel is held at the faithful latent.
    """
    steps = len(sigmas) - 1
    counts = (strength / strength.max() * steps).round().long()
    return torch.where(counts > 0, sigmas[steps - counts], NEVER)


def without_vae_error(decoded: Tensor, round_trip: Tensor, faithful: Tensor, invented: Tensor) -> Tensor:
    """Give ``decoded`` back what the VAE takes from ``faithful`` on its ``round_trip``.

    Colour is corrected everywhere. Fine detail is not, on ``invented`` pixels, where it would be a ghost.
    """
    error = faithful - round_trip
    small = F.avg_pool2d(error, VAE_STRIDE)
    colour = resize(blur(small, 1.0), size_of(error))
    return decoded + error - invented * (error - colour)


def without_drift(picture: Tensor, faithful: Tensor, recorded: Tensor) -> Tensor:
    """Remove the cast that new content puts on the whole decoded picture, as measured on the ``recorded`` pixels."""
    weight = recorded.sum().clamp_min(0.01 * math.prod(size_of(recorded)))
    return picture - ((picture - faithful) * recorded).sum((2, 3), keepdim=True) / weight
