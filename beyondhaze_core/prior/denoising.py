"""Takes noise out of a full-size photo, in step with how much dehazing is about to amplify it."""

from itertools import product

import torch
from torch import Tensor

from ..imaging.color import luminance, smoothstep
from ..imaging.resample import blur, dilate, resize
from ..imaging.tensors import check_output, size_of
from ..progress import Progress
from .denoiser import REACH, Denoiser, noise_floor

# On a CPU a tile's features stay in the cache; an accelerator wants few, large launches.
_TILE_CPU, _TILE_ACCELERATOR = 640, 2048
_GRAIN_KEPT = 0.6


def noise_share(photo: Tensor, dehazed: Tensor, gain: Tensor, lost: Tensor) -> Tensor:
    """The share of its noise to take from each place, given small maps of the result and of its ``gain`` on detail.

    An untouched place keeps its grain. One that is amplified, or is empty fog, ends with a little less than it had.
    """
    # The same noise shows more once the light behind it is darker.
    darkening = ((luminance(photo) + 0.05) / (luminance(dehazed) + 0.05)).clamp_min(1)
    amplified = blur(dilate(gain * darkening.sqrt(), 1), 2).clamp_min(1)
    return (
        1
        - (1 - (1 - _GRAIN_KEPT) * torch.maximum(smoothstep(amplified, 1.0, 1.4), smoothstep(lost, 0.1, 0.4)))
        / amplified
    )


def denoised(photo: Tensor, share: Tensor, denoiser: Denoiser, colorful: float, progress: Progress) -> Tensor:
    """A copy of ``photo`` ``[1, 3, H, W]`` less its noise times ``share``, a small map.

    ``colorful`` scales the noise's colour: at 0, a grey photo stays grey.
    """
    height, width = size_of(photo)
    share, clean = resize(share, (height, width)), torch.empty_like(photo, memory_format=torch.contiguous_format)
    side = _TILE_CPU if photo.device.type == "cpu" else _TILE_ACCELERATOR
    floor = noise_floor(photo)
    corners = list(product(range(0, height, side), range(0, width, side)))
    for index, (top, left) in enumerate(corners):
        inner = (..., slice(top, top + side), slice(left, left + side))
        clean[inner] = photo[inner]
        if share[inner].max() > 0.02:
            up, back = min(top, REACH), min(left, REACH)
            noise = denoiser(photo[..., top - up : top + side + REACH, left - back : left + side + REACH], floor)
            check_output(noise[..., ::16, ::16], "The denoiser")
            if colorful < 0.99:
                noise = torch.lerp(noise.mean(1, keepdim=True), noise, colorful)
            clean[inner].addcmul_(noise[..., up : up + side, back : back + side], share[inner], value=-1)
        progress((index + 1) / len(corners))
    return clean
