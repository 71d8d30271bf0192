"""Where the artist puts the fog: seeded patches that drift, and a layer on the ground."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import Size
from ..imaging.scattering import smooth_noise

# Bumps across a canvas two frames wide, amplitude, and speed. Unequal speeds make the patches change as they move.
_OCTAVES = ((5, 0.75, 0.7), (11, 0.5, 1.0), (23, 0.3, 1.3), (47, 0.15, 1.5))
_CANVAS = (192, 192)
_WIDTHS_PER_FRAME = 0.01


def patches(size: Size, seed: int, travel: float, device: torch.device) -> Tensor:
    """A field ``[1, 1, *size]`` of about unit variance, blown to the right by ``travel`` frames of full drift."""
    rng = torch.Generator().manual_seed(seed % 2**64)
    # Fog lies in banks, wider than they are tall.
    down = torch.linspace(-1, 1, size[0], device=device)[:, None].expand(size)
    across = torch.linspace(-0.5, 0.5, size[1], device=device).expand(size)
    field = torch.zeros(1, 1, *size, device=device)
    for cells, amplitude, speed in _OCTAVES:
        canvas = smooth_noise((1, 1), _CANVAS, cells, device, rng)
        grid = torch.stack([across - speed * _WIDTHS_PER_FRAME * travel, down], dim=-1)[None]
        field += amplitude * F.grid_sample(canvas, grid, padding_mode="reflection", align_corners=True)
    return field


def placement(field: Tensor, patchiness: float, ground: float) -> tuple[Tensor, Tensor]:
    """``(gain, extra)``, each like ``field``: an optical depth becomes ``gain * depth + extra``."""
    ripple = patchiness * field
    height = torch.linspace(0, 1, field.shape[2], device=field.device)[:, None]
    layer = smoothstep(height + 0.1 * ripple, 0.3, 0.85) ** 2
    gain = torch.exp(0.8 * ripple - 0.16 * patchiness**2)
    return gain * (1 - ground + ground * layer), gain * ground * layer * 0.8
