"""The compact prior's network: a U-Net whose encoder has the shape of ResNet-18's first three stages."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

STRIDE = 4


def _conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2)


class ResidualBlock(nn.Module):
    """ResNet's basic block, with batch normalisation folded into the convolutions."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.conv2 = _conv(inputs, outputs, stride=stride), _conv(outputs, outputs)
        self.shortcut = _conv(inputs, outputs, 1, stride) if inputs != outputs or stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.conv2(F.relu(self.conv1(x))) + self.shortcut(x))


class _Stage(nn.Module):
    """One level of the decoder: coarser features, an encoder skip and local statistics, under the frame's context."""

    def __init__(self, coarse: int, skip: int, statistics: int, width: int, context: int) -> None:
        super().__init__()
        self.coarse, self.skip = _conv(coarse, width, 1), _conv(skip, width, 1)
        self.statistics = _conv(statistics, width, 1)
        self.context = nn.Linear(context, 2 * width)
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate") for _ in range(2))

    def forward(self, coarse: Tensor, skip: Tensor, statistics: Tensor, context: Tensor) -> Tensor:
        x = F.interpolate(self.coarse(coarse), skip.shape[-2:], mode="bilinear") + 0.3 * self.skip(skip)
        x = x + self.statistics(F.avg_pool2d(statistics, statistics.shape[-1] // skip.shape[-1]))
        scale, shift = self.context(context)[..., None, None].chunk(2, dim=1)
        return x + self.conv2(F.silu(self.conv1(F.silu(x)) * (1 + scale) + shift))


class HazeNet(nn.Module):
    """A square thumbnail, and local statistics of it at 1/4 size, to ``outputs`` maps at 1/4 size."""

    def __init__(self, statistics: int, outputs: int) -> None:
        super().__init__()
        self.stem = _conv(3, 64, 7, 2)
        self.encoder = nn.ModuleList(
            nn.Sequential(ResidualBlock(inputs, width, stride), ResidualBlock(width, width))
            for inputs, width, stride in ((64, 64, 1), (64, 128, 2), (128, 256, 2))
        )
        self.coarse = ResidualBlock(256, 96, 2)
        self.context = nn.Sequential(nn.Linear(96 + 3 * statistics, 128), nn.SiLU(), nn.Linear(128, 128), nn.SiLU())
        self.decoder = nn.ModuleList(
            _Stage(coarse, skip, statistics, width, 128)
            for coarse, skip, width in ((96, 256, 96), (96, 128, 64), (64, 64, 32))
        )
        self.head = _conv(32, outputs, 1)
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
