"""The fog model of format 1, whose distance network is a U-Net over MobileNetV3-small."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fog.distance import SETTINGS, DistanceEstimate, working_size
from ..fog.generator import FogGenerator
from ..imaging.resample import Size
from ..imaging.tensors import size_of

# MobileNetV3-small without its last two blocks: kernel, expanded and output channels, squeezed channels, stride.
_BLOCKS = (
    (3, 16, 16, 8, 2),
    (3, 72, 24, 0, 2),
    (3, 88, 24, 0, 1),
    (5, 96, 40, 24, 2),
    (5, 240, 40, 64, 1),
    (5, 240, 40, 64, 1),
    (5, 120, 48, 32, 1),
    (5, 144, 48, 40, 1),
    (5, 288, 96, 72, 2),
)
_RELU_BLOCKS = 3
_DECODER_WIDTHS = (64, 48, 32, 16, 8)
_DECODER_KERNELS = (3, 3, 3, 3, 1)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


def _decoder_stage(inputs: int, outputs: int, kernel: int) -> nn.Module:
    # Padding with zeros would draw a frame into the fog.
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, padding_mode="replicate", bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU())


class _Excite(nn.Sequential):
    def __init__(self, channels: int, squeezed: int) -> None:
        super().__init__(nn.Conv2d(channels, squeezed, 1), nn.ReLU(), nn.Conv2d(squeezed, channels, 1))

    def forward(self, x: Tensor) -> Tensor:
        return x * F.hardsigmoid(super().forward(x.mean((2, 3), keepdim=True)))


class _Block(nn.Sequential):
    def __init__(self, inputs: int, shape: tuple[int, ...], activation: type[nn.Module]) -> None:
        kernel, expanded, outputs, squeezed, stride = shape
        layers = [*_conv(inputs, expanded, 1), activation()] if expanded != inputs else []
        layers += [*_conv(expanded, expanded, kernel, stride, groups=expanded), activation()]
        layers += [_Excite(expanded, squeezed)] if squeezed else []
        super().__init__(*layers, *_conv(expanded, outputs, 1))
        self.halves, self.has_skip = stride == 2, stride == 1 and inputs == outputs

    def forward(self, x: Tensor) -> Tensor:
        changed: Tensor = super().forward(x)
        return x + changed if self.has_skip else changed


class Format1DistanceNet(nn.Module):
    side = 192

    def __init__(self) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([nn.Sequential(*_conv(3, 16, 3, 2), nn.Hardswish())])
        widths = [16]
        for index, shape in enumerate(_BLOCKS):
            self.encoder.append(_Block(widths[-1], shape, nn.ReLU if index < _RELU_BLOCKS else nn.Hardswish))
            widths = [*(widths if shape[-1] == 2 else widths[:-1]), shape[2]]
        # The coarsest stage also gets the mean of its features, and each place's height in the frame.
        arriving = (widths[-1] + 1, *_DECODER_WIDTHS)
        stages = zip(reversed(widths), arriving, _DECODER_WIDTHS, _DECODER_KERNELS, strict=False)
        self.decoder = nn.ModuleList(_decoder_stage(skip + below, *shape) for skip, below, *shape in stages)
        self.level = nn.Conv2d(_DECODER_WIDTHS[-2], 1, 1)
        self.sky = nn.Conv2d(_DECODER_WIDTHS[-1], 1, 1)
        self.setting = nn.Conv2d(widths[-1], len(SETTINGS), 1)

    def input_size(self, size: Size) -> Size:
        return working_size(size, self.side)

    def estimate(self, image: Tensor) -> DistanceEstimate:
        """The mean over ``image`` and its mirror image, which is steadier than either."""
        both = (logits.chunk(2) for logits in self(torch.cat([image, image.flip(3)])))
        level, sky, setting = ((plain + mirrored.flip(3)) / 2 for plain, mirrored in both)
        # Missed sky shows more than land taken for sky, and a photo has only one setting.
        return DistanceEstimate(level.sigmoid(), (sky + 0.7).sigmoid(), (2 * setting).softmax(1))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of a `DistanceEstimate`."""
        x = ((image - 0.45) / 0.225).contiguous(memory_format=torch.channels_last)
        skips = []
        for block in self.encoder:
            if isinstance(block, _Block) and block.halves:
                skips.append(x)
            x = block(x)
        height = torch.linspace(-4, 4, x.shape[2], device=x.device)[:, None].expand_as(x[:, :1])
        summary = x.mean((2, 3), keepdim=True)
        stages = [torch.cat([summary.expand_as(x), height], dim=1)]
        for stage, skip in zip(self.decoder, [x, *reversed(skips)], strict=True):
            stages.append(stage(torch.cat([skip, _enlarge(stages[-1], skip)], dim=1)))
        level, sky = self.level(stages[-2]).float(), self.sky(stages[-1]).float()
        return _enlarge(level, image), _enlarge(sky, image), self.setting(summary).float()

    logits = forward


class Format1FogGenerator(FogGenerator):
    format_version = 1
    distance_network = Format1DistanceNet


def _enlarge(maps: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(maps, size_of(like), mode="bilinear")
