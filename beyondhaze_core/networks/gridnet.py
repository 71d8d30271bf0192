"""GridNet (Liu et al., GridDehazeNet, 2019): the backbone of the fog generator and of the GridNet dehazer."""

import torch
from torch import Tensor, nn

from ..imaging.resample import pad_to_multiple
from ..imaging.tensors import size_of

ROWS, COLUMNS = 3, 6
_DENSE_LAYERS = 4


class DenseBlock(nn.Module):
    """Four 3x3 convolutions that each see all before them, a 1x1 back to ``channels``, and a skip."""

    def __init__(self, channels: int, growth: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            nn.Conv2d(channels + index * growth, growth, 3, padding=1) for index in range(_DENSE_LAYERS)
        )
        self.merge = nn.Conv2d(channels + _DENSE_LAYERS * growth, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        features = x
        for layer in self.layers:
            features = torch.cat([features, layer(features).relu_()], dim=1)
        merged: Tensor = self.merge(features)
        return x + merged


class Junction(nn.Module):
    """Mixes what arrives along a row with what arrives along a column, by learned per-channel weights."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.ones(2, channels, 1, 1))

    def forward(self, along_row: Tensor, along_column: Tensor) -> Tensor:
        return self.weights[0] * along_row + self.weights[1] * along_column


def _down(channels: int) -> nn.Module:
    halve = nn.Conv2d(channels, channels, 3, stride=2, padding=1)
    return nn.Sequential(halve, nn.ReLU(), nn.Conv2d(channels, 2 * channels, 3, padding=1), nn.ReLU())


def _up(channels: int) -> nn.Module:
    double = nn.ConvTranspose2d(channels, channels, 3, stride=2, padding=1, output_padding=1)
    return nn.Sequential(double, nn.ReLU(), nn.Conv2d(channels, channels // 2, 3, padding=1), nn.ReLU())


class GridNet(nn.Module):
    """``[B, 3, H, W]`` of any size to the same shape, unbounded.

    Each row halves the resolution and doubles the channels. Features flow to the right along the rows, down in the
    left three columns, and up in the right three.
    """

    def __init__(self, channels: int = 16, growth: int = 16) -> None:
        super().__init__()
        self.enter = nn.Sequential(nn.Conv2d(3, channels, 3, padding=1), DenseBlock(channels, growth))
        self.blocks, self.links, self.junctions = nn.ModuleDict(), nn.ModuleDict(), nn.ModuleDict()
        for column in range(COLUMNS):
            for row, source in _column_order(column):
                name, width = f"{row}_{column}", channels << row
                if column > 0:
                    self.blocks[name] = DenseBlock(width, growth)
                if source is not None:
                    self.links[name] = (_down if source < row else _up)(channels << source)
                if column > 0 and source is not None:
                    self.junctions[name] = Junction(width)
        self.leave = DenseBlock(channels, growth)
        self.output = nn.Conv2d(channels, 3, 3, padding=1)

    def forward(self, image: Tensor) -> Tensor:
        height, width = size_of(image)
        padded = pad_to_multiple(image, 2 ** (ROWS - 1)).contiguous(memory_format=torch.channels_last)
        rows = {0: self.enter(padded)}
        for column in range(COLUMNS):
            for row, source in _column_order(column):
                name = f"{row}_{column}"
                if column > 0:
                    rows[row] = self.blocks[name](rows[row])
                if source is not None:
                    arriving = self.links[name](rows[source])
                    rows[row] = self.junctions[name](rows[row], arriving) if column > 0 else arriving
        output: Tensor = self.output(self.leave(rows[0]))
        return output[..., :height, :width]

    def start_at_zero(self) -> GridNet:
        """Zero the last layer, so that a model that adds this network's output starts from its other terms."""
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)
        return self


def _column_order(column: int) -> list[tuple[int, int | None]]:
    """The rows of a column in the order they are computed, each with the row that feeds it."""
    rows = list(range(ROWS)) if column < COLUMNS // 2 else list(reversed(range(ROWS)))
    return list(zip(rows, [None, *rows], strict=False))
