"""The layers of the compact priors: ResNet-18's first three stages, and a decoder for them."""

import torch.nn.functional as F
from torch import Tensor, nn


def conv(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, size, stride, size // 2)


class ResidualBlock(nn.Module):
    """ResNet's basic block, with batch normalisation folded into the convolutions."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.conv2 = conv(inputs, outputs, stride=stride), conv(outputs, outputs)
        self.shortcut = conv(inputs, outputs, 1, stride) if inputs != outputs or stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(self.conv2(F.relu(self.conv1(x))) + self.shortcut(x))


class DecoderStage(nn.Module):
    """One level of the decoder: coarser features, an encoder skip and local statistics, under the frame's context."""

    def __init__(self, coarse: int, skip: int, statistics: int, width: int, context: int) -> None:
        super().__init__()
        self.coarse, self.skip = conv(coarse, width, 1), conv(skip, width, 1)
        self.statistics = conv(statistics, width, 1)
        self.context = nn.Linear(context, 2 * width)
        self.conv1, self.conv2 = (nn.Conv2d(width, width, 3, padding=1, padding_mode="replicate") for _ in range(2))

    def forward(self, coarse: Tensor, skip: Tensor, statistics: Tensor, context: Tensor) -> Tensor:
        x = F.interpolate(self.coarse(coarse), skip.shape[-2:], mode="bilinear") + 0.3 * self.skip(skip)
        x = x + self.statistics(F.avg_pool2d(statistics, statistics.shape[-1] // skip.shape[-1]))
        scale, shift = self.context(context)[..., None, None].chunk(2, dim=1)
        return x + self.conv2(F.silu(self.conv1(F.silu(x)) * (1 + scale) + shift))


def resnet_stages() -> nn.ModuleList:
    """Each halves the size of the one before, and gives 64, 128 and 256 channels."""
    return nn.ModuleList(
        nn.Sequential(ResidualBlock(inputs, width, stride), ResidualBlock(width, width))
        for inputs, width, stride in ((64, 64, 1), (64, 128, 2), (128, 256, 2))
    )
