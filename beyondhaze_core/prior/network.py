"""The compact prior's network: a U-Net whose encoder is the first three stages of ResNet-18."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..imaging.resample import blur, dilate
from ..networks.blocks import DecoderStage, ResidualBlock, conv, resnet_stages

_STATISTICS = 24
_CONTEXT = 128


def local_statistics(thumbnail: Tensor) -> Tensor:
    """``[B, 24, H / 4, W / 4]``: what haze does to a photo, in terms that ImageNet's features ignore."""
    cells = thumbnail.unflatten(2, (-1, 4)).unflatten(4, (-1, 4))
    mean, low, high = cells.mean(3).mean(4), cells.amin(3).amin(4), cells.amax(3).amax(4)
    floor, near, wide = blur(-dilate(-low, 1), 1.5), blur(mean, 2), blur(mean, 12)
    spreads = [(high - low).mean(1, keepdim=True), blur((mean - near).abs().mean(1, keepdim=True), 2)]
    spreads.append(blur((mean - wide).abs().mean(1, keepdim=True), 8))
    # Logarithms and asinh, because in dense fog all that matters lies within a few hundredths.
    contrasts = (torch.cat(spreads, dim=1) + 0.002).log() / 1.5 + 2
    departures = (30 * torch.cat([mean - wide, wide - wide.mean(1, keepdim=True)], dim=1)).asinh() / 2
    return torch.cat([4 * torch.cat([mean, low, high, floor, wide], dim=1) - 1.5, contrasts, departures], dim=1)


class HazeNet(nn.Module):
    """A square thumbnail to ``broad`` maps at 1/4 of its size and ``fine`` maps at 1/2."""

    def __init__(self, broad: int, fine: int) -> None:
        super().__init__()
        self.stem, self.encoder = conv(3, 64, 7, 2), resnet_stages()
        self.coarse = ResidualBlock(256, 96, 2)
        self.context = nn.Sequential(
            nn.Linear(96 + 2 * _STATISTICS, _CONTEXT), nn.SiLU(), nn.Linear(_CONTEXT, _CONTEXT), nn.SiLU()
        )
        self.decoder = nn.ModuleList(
            DecoderStage(coarse, skip, _STATISTICS, width, _CONTEXT)
            for coarse, skip, width in ((96, 256, 96), (96, 128, 64), (64, 64, 32))
        )
        self.broad, self.to_fine = conv(32, broad, 1), conv(32, 16, 1)
        self.pixels = nn.Conv2d(3, 16, 2, 2)
        self.fine = conv(16, fine, 1)
        for head in (self.broad, self.fine):
            for parameter in head.parameters():
                nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, thumbnail: Tensor) -> tuple[Tensor, Tensor]:
        with torch.autocast(thumbnail.device.type, enabled=False):
            statistics = local_statistics(thumbnail).contiguous(memory_format=torch.channels_last)
            # The encoder sees the contrast partly restored, so that it recognises things in dense fog too.
            spread, mean = torch.std_mean(thumbnail, (1, 2, 3), keepdim=True)
            pixels = thumbnail.contiguous(memory_format=torch.channels_last)
            x = (pixels - mean) / (0.5 * spread + 0.09)
        x = F.relu(F.max_pool2d(self.stem(x), 3, 2, 1))
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        x = self.coarse(x)
        context = self.context(torch.cat([x.mean((2, 3)), statistics.mean((2, 3)), statistics.std((2, 3))], dim=1))
        for stage in self.decoder:
            x = stage(x, skips.pop(), statistics, context)
        x = F.silu(x)
        fine = F.interpolate(self.to_fine(x), scale_factor=2, mode="bilinear") + self.pixels(4 * pixels - 2)
        return self.broad(x).float().contiguous(), self.fine(F.silu(fine)).float().contiguous()
