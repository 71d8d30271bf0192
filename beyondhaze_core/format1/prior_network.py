"""The compact prior's network: a U-Net whose encoder has the shape of ResNet-18's first three stages."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..networks.blocks import DecoderStage, ResidualBlock, conv, resnet_stages

STRIDE = 4


class HazeNet(nn.Module):
    """A square thumbnail, and local statistics of it at 1/4 size, to ``outputs`` maps at 1/4 size."""

    def __init__(self, statistics: int, outputs: int) -> None:
        super().__init__()
        self.stem = conv(3, 64, 7, 2)
        self.encoder = resnet_stages()
        self.coarse = ResidualBlock(256, 96, 2)
        self.context = nn.Sequential(nn.Linear(96 + 3 * statistics, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU())
        self.decoder = nn.ModuleList(
            DecoderStage(coarse, skip, statistics, width, 128)
            for coarse, skip, width in ((96, 256, 96), (96, 128, 64), (64, 64, 32))
        )
        self.head = conv(32, outputs, 1)
        nn.init.zeros_(self.head.weight)

    def forward(self, thumbnail: Tensor, statistics: Tensor) -> Tensor:
        x = ((thumbnail - 0.45) / 0.226).contiguous(memory_format=torch.channels_last)
        x = F.relu(F.max_pool2d(self.stem(x), 3, 2, 1))
        skips = []
        for stage in self.encoder:
            x = stage(x)
            skips.append(x)
        x = self.coarse(x)
        whole = [x.mean((2, 3)), statistics.mean((2, 3)), statistics.amin((2, 3)), statistics.amax((2, 3))]
        context = self.context(torch.cat(whole, dim=1))
        statistics = statistics.contiguous(memory_format=torch.channels_last)
        for stage in self.decoder:
            x = stage(x, skips.pop(), statistics, context)
        return self.head(F.silu(x)).float().contiguous()
