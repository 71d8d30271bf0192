"""The U-Net of the compact prior and of Fog's distance network. Its encoder is the first three stages of ResNet-18."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .blocks import DecoderStage, ResidualBlock, conv, resnet_stages

_CONTEXT = 128


class ResNetUNet(nn.Module):
    """A thumbnail whose sides divide by 32, to ``broad`` maps at 1/4 of its size and ``fine`` maps at 1/2."""

    def __init__(self, statistics: int, broad: int, fine: int) -> None:
        super().__init__()
        self.stem, self.encoder = conv(3, 64, 7, 2), resnet_stages()
        self.coarse = ResidualBlock(256, 96, 2)
        self.context = nn.Sequential(
            nn.Linear(96 + 2 * statistics, _CONTEXT), nn.SiLU(), nn.Linear(_CONTEXT, _CONTEXT), nn.SiLU()
        )
        self.decoder = nn.ModuleList(
            DecoderStage(coarse, skip, statistics, width, _CONTEXT)
            for coarse, skip, width in ((96, 256, 96), (96, 128, 64), (64, 64, 32))
        )
        self.broad, self.to_fine = conv(32, broad, 1), conv(32, 16, 1)
        self.pixels = nn.Conv2d(3, 16, 2, 2)
        self.fine = conv(16, fine, 1)
        for head in (self.broad, self.fine):
            for parameter in head.parameters():
                nn.init.zeros_(parameter)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def statistics(self, thumbnail: Tensor) -> Tensor:
        """Maps at 1/4 of the size, which every stage of the decoder sees."""
        raise NotImplementedError

    def forward(self, thumbnail: Tensor) -> tuple[Tensor, Tensor]:
        return self.decode(thumbnail, self.encode(thumbnail))

    def encode(self, thumbnail: Tensor) -> list[Tensor]:
        """The features of the three stages."""
        with torch.autocast(thumbnail.device.type, enabled=False):
            # The encoder sees the contrast partly restored, so that it recognises things in dense fog too.
            spread, mean = torch.std_mean(thumbnail, (1, 2, 3), keepdim=True)
            x = (thumbnail.contiguous(memory_format=torch.channels_last) - mean) / (0.5 * spread + 0.09)
        x = F.relu(F.max_pool2d(self.stem(x), 3, 2, 1))
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        return skips

    def decode(self, thumbnail: Tensor, skips: list[Tensor]) -> tuple[Tensor, Tensor]:
        with torch.autocast(thumbnail.device.type, enabled=False):
            statistics = self.statistics(thumbnail).contiguous(memory_format=torch.channels_last)
        x, pixels = self.coarse(skips[-1]), thumbnail.contiguous(memory_format=torch.channels_last)
        context = self.context(torch.cat([x.mean((2, 3)), statistics.mean((2, 3)), statistics.std((2, 3))], dim=1))
        for stage, skip in zip(self.decoder, reversed(skips), strict=True):
            x = stage(x, skip, statistics, context)
        x = F.silu(x)
        fine = F.interpolate(self.to_fine(x), scale_factor=2, mode="bilinear") + self.pixels(4 * pixels - 2)
        return self.broad(x).float().contiguous(), self.fine(F.silu(fine)).float().contiguous()
