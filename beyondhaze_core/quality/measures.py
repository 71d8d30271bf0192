"""Measures that need no weights. Each takes RGB batches ``[B, 3, H, W]`` and gives ``[B]``, NaN where undefined."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from ..imaging.quantize import quantize
from ..imaging.resample import Size, bands, fit_long_side
from ..imaging.scattering import dark_channel
from ..imaging.tensors import size_of

MEASURING_SIDE = 512
_SSIM_WINDOW, _SSIM_SIGMA, _SSIM_ROWS = 11, 1.5, 128


def at_measuring_size(image: Tensor) -> Tensor:
    """``image`` with a long side of at most 512 (Lanczos), as for our published figures."""
    return resized_in_8_bits(image, fit_long_side(size_of(image), MEASURING_SIDE), Image.Resampling.LANCZOS)


def resized_in_8_bits(image: Tensor, size: Size, kernel: Image.Resampling) -> Tensor:
    """What Pillow makes of the saved picture. Published scores include its rounding, which moves ClipIQA by 0.02."""
    pictures = [Image.fromarray(quantize(picture[None])).resize(size[::-1], kernel) for picture in image]
    return torch.from_numpy(np.array(pictures)).to(image.device).movedim(-1, 1) / 255


def psnr(image: Tensor, reference: Tensor) -> Tensor:
    """In dB, infinite for identical pictures."""
    errors = [
        (image[..., rows, :] - reference[..., rows, :]).square().sum((1, 2, 3))
        for rows in bands(size_of(image), image.device)
    ]
    return -10 * (torch.stack(errors).sum(0) / image[0].numel()).log10()


def ssim(image: Tensor, reference: Tensor) -> Tensor:
    """With an 11-pixel Gaussian window and no padding, so undefined for smaller pictures. Differentiable."""
    margin = _SSIM_WINDOW - 1
    height, width = (side - margin for side in size_of(image))
    if min(height, width) < 1:
        return image.new_full((len(image),), math.nan)
    strips = [slice(top, top + _SSIM_ROWS + margin) for top in range(0, height, _SSIM_ROWS)]
    sums = [_ssim_map(image[..., rows, :].float(), reference[..., rows, :].float()).sum((1, 2, 3)) for rows in strips]
    return torch.stack(sums).sum(0) / (image.shape[1] * height * width)


def _ssim_map(x: Tensor, y: Tensor) -> Tensor:
    # Not kornia's, which gives the same values in 2.5 times as long: two more seconds for 24 megapixels.
    moments = torch.cat([x, y, x * x + y * y, x * y], dim=1).contiguous(memory_format=torch.channels_last)
    count = moments.shape[1]
    offsets = torch.arange(_SSIM_WINDOW, device=x.device) - _SSIM_WINDOW // 2
    window = (-0.5 * (offsets / _SSIM_SIGMA) ** 2).softmax(0).repeat(count, 1, 1, 1)
    # The variances are small differences of large moments, which half precision loses.
    with torch.autocast(x.device.type, enabled=False):
        moments = F.conv2d(F.conv2d(moments, window.mT, groups=count), window, groups=count)
    mean_x, mean_y, squares, product = moments.chunk(4, dim=1)
    mean_product, mean_squares = mean_x * mean_y, mean_x.square() + mean_y.square()
    brightness = (2 * mean_product + 0.01**2) / (mean_squares + 0.01**2)
    return brightness * (2 * (product - mean_product) + 0.03**2) / (squares - mean_squares + 0.03**2)


def haze(image: Tensor) -> Tensor:
    """The mean dark channel: near 0 for a clear picture, and the veil's brightness for a hazy one."""
    return dark_channel(image).mean((1, 2, 3))


def veil_left(output: Tensor, hazy: Tensor) -> Tensor:
    """The share of the haze in ``hazy`` that is still in ``output``."""
    return haze(output) / haze(hazy)
