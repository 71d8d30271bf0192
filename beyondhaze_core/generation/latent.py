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

# Pixels that are denoised less than the first of these stay as recorded, and those above the second are replaced.
_FADE_IN = (0.04, 0.2)


def latent_layout(resolution: int) -> TileLayout:
    """For a model that was trained on squares of ``resolution``: an ordinary photo is a single tile."""
    side = 64 * max(1, round(resolution / 64))
    return TileLayout(max_pixels=side**2 * 3 // 2, tile=2 * side, overlap=side // 4, multiple=16, min_pixels=side**2)


def denoising_strength(level: float, lost: Tensor) -> Tensor:
    """The share of the noise schedule that each pixel goes through, when there is no LoRA."""
    return level * lost


def denoised_share(strength: Tensor) -> Tensor:
    return smoothstep(strength, *_FADE_IN)


def release_plan(strength: Tensor, sigmas: Tensor) -> tuple[Tensor, Tensor]:
    """The end of the schedule ``sigmas`` that must be run, and the noise level at which each latent pixel joins it.

    Until then a pixel is held at the faithful latent. One that never joins gets -1.
    """
    steps = len(sigmas) - 1
    counts = (F.avg_pool2d(strength, VAE_STRIDE) * steps).round().long().clamp(0, steps).cpu()
    run = min(steps, max(TAPPED_STEPS, int(counts.max())))
    return sigmas[steps - run :], torch.where(counts > 0, sigmas[steps - counts], -1)


def without_vae_error(decoded: Tensor, round_trip: Tensor, faithful: Tensor, invented: Tensor) -> Tensor:
    """Give ``decoded`` back what the VAE takes from ``faithful`` on its ``round_trip``.

    Colour is corrected everywhere. Fine detail is not, on ``invented`` pixels, where it would be a ghost.
    """
    error = faithful - round_trip
    small = F.avg_pool2d(error, VAE_STRIDE)
    colour = resize(blur(small, 1.0), size_of(error))
    return decoded + error - invented * (error - colour)


def without_drift(picture: Tensor, faithful: Tensor, held: Tensor) -> Tensor:
    """Remove the cast that new content puts on the whole decoded picture, as measured on the ``held`` pixels."""
    weight = held.sum().clamp_min(0.01 * math.prod(size_of(held)))
    return picture - ((picture - faithful) * held).sum((2, 3), keepdim=True) / weight
