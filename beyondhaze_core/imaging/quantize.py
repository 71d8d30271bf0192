"""Float pictures as whole numbers."""

import numpy as np
from torch import Tensor

from .resample import bands
from .tensors import size_of


def check_bits(bits: int) -> None:
    if bits not in (8, 16):
        raise ValueError(f"bits must be 8 or 16, not {bits}")


def quantize(image: Tensor, bits: int = 8) -> np.ndarray:
    """``[1, C, H, W]`` rounded to ``[H, W, C]`` of 8 or 16 bits, with no full-size copy in floats."""
    check_bits(bits)
    pixels = np.empty((*size_of(image), image.shape[1]), np.uint16 if bits == 16 else np.uint8)
    for rows in bands(size_of(image), image.device):
        band = image[0, :, rows].detach().movedim(0, -1).float()
        pixels[rows] = band.clamp(0, 1).mul_(2**bits - 1).round_().cpu().numpy()
    return pixels
