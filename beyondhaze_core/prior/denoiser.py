"""The bundled denoiser: finds a camera's noise at full size, before dehazing amplifies it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..files.models import StoredModel
from ..imaging.resample import pad_to_multiple
from ..imaging.tensors import size_of

REACH = 32
"""Pixels further away than this hardly change an estimate, so tiles need no wider margin."""
_BLOCK, _BLOCKS_ACROSS = 24, 28


def roughness(blocks: Tensor) -> Tensor:
    """The mean size of the fine variation in each of ``blocks`` ``[N, 3, h, w]``, as ``[N, 1, 1, 1]``."""
    grey = blocks.mean(1, keepdim=True)
    # Second differences ignore gradients. Their step is two pixels, since a phone's noise comes in clumps.
    down = grey[..., 4:, 2:-2] + grey[..., :-4, 2:-2]
    return (grey[..., 2:-2, 2:-2] - (down + grey[..., 2:-2, 4:] + grey[..., 2:-2, :-4]) / 4).abs().mean((2, 3), True)


def noise_floor(photo: Tensor) -> Tensor:
    """The `roughness` of the plainer parts of ``photo`` ``[1, 3, H, W]``. What is far rougher than this is texture."""
    blocks = pad_to_multiple(photo, _BLOCK) if min(size_of(photo)) < _BLOCK else photo
    for axis in (2, 3):
        blocks = blocks.unfold(axis, _BLOCK, max(_BLOCK // 2, blocks.shape[axis] // _BLOCKS_ACROSS))
    blocks = blocks[0].flatten(1, 2).transpose(0, 1)
    # Clipping wipes out the noise.
    exposed = blocks[(blocks.mean((1, 2, 3)) - 0.5).abs() < 0.44]
    ordered = roughness(exposed if len(exposed) else blocks).sort(0).values
    return ordered[len(ordered) // 8][None]


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.mix, self.back = nn.Conv2d(width, width, 3, padding=1), nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.back(self.mix(x).relu_()).add_(x)


class Denoiser(StoredModel):
    """A U-Net that starts at half size, and is small enough for 24 megapixels on a CPU.

    ``widths`` are its channels at 1/2, 1/4, 1/8 and 1/16 of the size. It sees detail times ``scale``, compressed.
    """

    kind = "denoiser"
    format_version = 2

    def __init__(self, widths: tuple[int, int, int, int] = (16, 32, 64, 64), scale: float = 40.0) -> None:
        super().__init__(widths=widths, scale=scale)
        half, quarter, eighth, sixteenth = widths
        self.scale = scale
        self.enter = nn.Conv2d(12, half, 3, padding=1)
        self.down = nn.ModuleList(
            nn.Sequential(nn.ReLU(), nn.Conv2d(fine, coarse, 2, 2), *(_Block(coarse) for _ in range(blocks)))
            for fine, coarse, blocks in ((half, quarter, 1), (quarter, eighth, 1), (eighth, sixteenth, 2))
        )
        self.tone = nn.Conv2d(3, eighth, 1)
        self.floor = nn.Conv2d(1, quarter, 1, bias=False)
        self.up = nn.ModuleList(
            nn.Sequential(_Block(coarse), nn.ConvTranspose2d(coarse, fine, 2, 2))
            for coarse, fine in ((sixteenth, eighth), (eighth, quarter), (quarter, half))
        )
        self.leave = nn.Conv2d(half, 12 + 4, 3, padding=1)
        self.leave.weight.data.mul_(0.1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, image: Tensor, floor: Tensor) -> Tensor:
        """The noise in ``image`` ``[B, 3, H, W]``, which is part of a photo with the `noise_floor` ``floor``."""
        height, width = size_of(image)
        with torch.autocast(image.device.type, enabled=False):
            blocks = F.pixel_unshuffle(pad_to_multiple(image, 16).contiguous(memory_format=torch.channels_last), 2)
            tone = F.avg_pool2d(blocks, 4).unflatten(1, (3, 4)).mean(2)
            smooth = F.avg_pool2d(tone, 3, 1, 1, count_include_pad=False).repeat_interleave(4, 1)
            smooth = F.interpolate(
                smooth.contiguous(memory_format=torch.channels_last), scale_factor=4, mode="bilinear"
            )
            detail = blocks.sub_(smooth)
            seen = detail * self.scale
            seen = seen * seen.abs().add_(0.5).rsqrt_()
        skips = [self.enter(seen)]
        hints = self.floor((floor + 3e-4).log() + 6), self.tone(2 * tone - 1), 0
        for stage, hint in zip(self.down, hints, strict=True):
            skips.append(stage(skips[-1]).add_(hint))
        x = skips.pop()
        for stage in self.up:
            x = stage(x).add_(skips.pop())
        correction, share = self.leave(x.relu_()).float().split([12, 4], dim=1)
        # In empty air all detail is noise. A share of it is far easier to learn than an exact copy.
        noise = detail * torch.cat([(3 * share).sigmoid()] * 3, dim=1)
        return F.pixel_shuffle(noise.add_(correction, alpha=1 / self.scale), 2)[..., :height, :width]
