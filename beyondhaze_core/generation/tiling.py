"""Running a generator over a photo of any size: working size, overlapping tiles, and blending."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..imaging.memory import is_out_of_memory
from ..imaging.resample import Size, fit_pixels, pad_to_multiple, resize
from ..imaging.tensors import size_of
from ..progress import Progress, nth
from .base import Tile, TileLayout

_SMALLEST_TILE = 128


def working_size(size: Size, layout: TileLayout) -> Size:
    scale = math.sqrt(layout.min_pixels / (size[0] * size[1]))
    return (round(size[0] * scale), round(size[1] * scale)) if scale > 1 else fit_pixels(size, layout.max_pixels)


@dataclass(frozen=True)
class Canvas:
    """One photo at a generator's working size, padded to its multiple."""

    whole: Tile
    size: Size
    """Before padding."""
    layout: TileLayout

    @classmethod
    def of(
        cls,
        hazy: Tensor,
        faithful: Tensor,
        lost: Tensor,
        layout: TileLayout,
        seed: int,
        drift: tuple[float, float],
        glow: float = 1.0,
    ) -> Canvas:
        """``drift`` is in shares of the height and width."""
        size = working_size(size_of(faithful), layout)
        hazy, faithful, lost = (
            pad_to_multiple(resize(x.to(hazy.device), size).clamp(0, 1), layout.multiple)
            for x in (hazy, faithful, lost)
        )
        moved = round(drift[0] * size[0]), round(drift[1] * size[1])
        return cls(Tile(hazy, faithful, lost, seed % 2**64, (0, 0), size_of(hazy), moved, glow), size, layout)

    def converted(self, convert: Callable[[Tensor], Tensor]) -> Canvas:
        hazy, faithful, lost = map(convert, (self.whole.hazy, self.whole.faithful, self.whole.lost))
        return replace(self, whole=replace(self.whole, hazy=hazy, faithful=faithful, lost=lost))

    def crop(self, padded: Tensor) -> Tensor:
        return padded[..., : self.size[0], : self.size[1]]

    def map_tiles(self, run: Callable[[Tile, Progress], Tensor], progress: Progress) -> Tensor:
        """Blend ``run`` of every tile into one ``[1, C, *size]``. Out of memory, start again with smaller tiles."""
        side = self.layout.tile
        while True:
            try:
                return self._blend(run, side, progress)
            except (RuntimeError, MemoryError) as error:
                side = min(side, max(self.whole.frame)) // 2
                if not is_out_of_memory(error) or side < max(_SMALLEST_TILE, self.layout.multiple):
                    raise

    def _blend(self, run: Callable[[Tile, Progress], Tensor], side: int, progress: Progress) -> Tensor:
        whole, overlap = self.whole, min(self.layout.overlap, side // 4)
        down, across = (spans(length, side, overlap, self.layout.multiple) for length in whole.frame)
        windows = [(rows, columns) for rows in down for columns in across]
        if len(windows) == 1:
            return self.crop(run(whole, progress).to(whole.hazy))
        weights = torch.zeros(whole.frame, device=whole.hazy.device)
        total = weights
        for index, (rows, columns) in enumerate(windows):
            hazy, faithful, lost = (x[..., rows, columns] for x in (whole.hazy, whole.faithful, whole.lost))
            tile = replace(whole, hazy=hazy, faithful=faithful, lost=lost, corner=(rows.start, columns.start))
            piece = run(tile, nth(progress, index, len(windows))).to(weights)
            weight = (_feather(rows, overlap)[:, None] * _feather(columns, overlap)).to(weights)
            if index == 0:
                total = piece.new_zeros(*piece.shape[:2], *whole.frame)
            total[..., rows, columns] += piece * weight
            weights[rows, columns] += weight
        return self.crop(total / weights)


def spans(length: int, side: int, overlap: int, multiple: int) -> list[slice]:
    """The fewest equal runs of at most ``side`` that cover ``length`` and overlap by ``overlap`` or more."""
    length, side, overlap = length // multiple, side // multiple, -(-overlap // multiple)
    if length <= side:
        return [slice(0, length * multiple)]
    count = math.ceil((length - overlap) / (side - overlap))
    side = math.ceil((length + (count - 1) * overlap) / count)
    starts = [(length - side) * index // (count - 1) for index in range(count)]
    return [slice(start * multiple, (start + side) * multiple) for start in starts]


def _feather(span: slice, overlap: int) -> Tensor:
    rising = torch.arange(span.stop - span.start) + 0.5
    return (torch.minimum(rising, rising.flip(0)) / max(overlap, 1)).clamp_max(1).square()
