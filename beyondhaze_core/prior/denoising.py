"""Takes noise out of a full-size photo, in step with how much dehazing is about to amplify it."""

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


def denoise_into(
    clean: Tensor, photo: Tensor, share: Tensor, denoiser: Denoiser, colorful: float, progress: Progress
) -> None:
    """Write ``photo`` ``[1, 3, H, W]``, less its noise times the small map ``share``, into ``clean``: it may be itself.

    ``colorful`` scales the noise's colour: at 0, a grey photo stays grey.
    """
    height, width = size_of(photo)
    side = _TILE_CPU if photo.device.type == "cpu" else _TILE_ACCELERATOR
    share, floor, above = resize(share, (height, min(share.shape[3], width))), noise_floor(photo), photo[..., :0, :]
    for top in range(0, height, side):
        strip = torch.cat([above, photo[..., top : top + side + REACH, :]], dim=2)
        shares = share[..., top : top + side, :]
        shares, own = resize(shares, (shares.shape[2], width)), slice(above.shape[2], above.shape[2] + side)
        clean[..., top : top + side, :] = strip[..., own, :]
        for left in range(0, width, side):
            columns, back = slice(left, left + side), min(left, REACH)
            if shares[..., columns].max() > 0.02:
                noise = denoiser(strip[..., left - back : left + side + REACH], floor)[..., own, back : back + side]
                check_output(noise[..., ::16, ::16], "The denoiser")
                if colorful < 0.99:
                    noise = torch.lerp(noise.mean(1, keepdim=True), noise, colorful)
                clean[..., top : top + side, columns].addcmul_(noise, shares[..., columns], value=-1)
            progress((top + shares.shape[2] * min((left + side) / width, 1)) / height)
        above = strip[..., own.stop - REACH : own.stop, :].clone()
