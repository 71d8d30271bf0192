"""Resizing and blurring, and applying small maps to a large photo one band of rows at a time."""

import math
from collections.abc import Iterator
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

Size = tuple[int, int]

_LARGE = 1024
# On a CPU a band stays in the cache through a chain of operations; an accelerator wants few, large launches.
_BAND_PIXELS_CPU = 2**16
_BAND_PIXELS_ACCELERATOR = 2**22
# Maps are widened this many columns at a time, by small matrix products that outrun torch's own interpolation.
_RUN = 128
_BANDS_AT_ONCE = 4


def resize(image: Tensor, size: Size) -> Tensor:
    """Bilinear resize of ``[B, C, H, W]`` to ``(height, width)``, antialiased where it shrinks."""
    height, width = image.shape[-2:]
    if (height, width) == tuple(size):
        return image
    # Averaging runs of rows first is exact enough, and far cheaper than the antialiasing filter.
    run = max((n for n in range(2, min(height // size[0], 16) + 1) if height % n == 0), default=1)
    if run > 1 and height >= _LARGE:
        image = image.unflatten(2, (-1, run)).sum(3).div_(run)
    return F.interpolate(image, size, mode="bilinear", antialias=size[0] < height or size[1] < width)


def fit_long_side(size: Size, long_side: int) -> Size:
    """``size`` scaled down, never up, so that neither side exceeds ``long_side``."""
    scale = min(1.0, long_side / max(size))
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def fit_pixels(size: Size, pixels: int) -> Size:
    """``size`` scaled down, never up, to about ``pixels`` in area."""
    return fit_long_side(size, round(max(size) * math.sqrt(pixels / (size[0] * size[1]))))


def pad_to_multiple(image: Tensor, multiple: int) -> Tensor:
    """Repeat the last row and column until both sides divide by ``multiple``."""
    height, width = image.shape[-2:]
    return F.pad(image, (0, -width % multiple, 0, -height % multiple), mode="replicate")


def blur(image: Tensor, sigma: float) -> Tensor:
    """Gaussian blur, normalised at the borders. Its cost does not depend on ``sigma``; meant for small maps."""
    down, across = (_gaussian_weights(length, sigma, image.device).to(image.dtype) for length in image.shape[-2:])
    return down @ (image.contiguous() @ across.T)


@lru_cache(96)
@torch.inference_mode(False)
def _gaussian_weights(length: int, sigma: float, device: torch.device) -> Tensor:
    position = torch.arange(length, device=device, dtype=torch.float32)
    exponent = -0.5 * ((position[:, None] - position) / sigma) ** 2
    # Without the floor, the far tail is denormal, which makes CPU arithmetic many times slower.
    return exponent.clamp_min(-30).softmax(1)


def dilate(maps: Tensor, reach: int) -> Tensor:
    """The maximum within ``reach`` cells, for small maps."""
    # Each step doubles the window. This is quicker than kornia's, whose import would also slow the command by 8%.
    padded = F.pad(maps, (reach,) * 4, value=-math.inf)
    for axis in (2, 3):
        covered = 1
        while step := min(covered, 2 * reach + 1 - covered):
            length, covered = padded.shape[axis] - step, covered + step
            padded = torch.maximum(padded.narrow(axis, 0, length), padded.narrow(axis, step, length))
    return padded


def bands(size: Size, device: torch.device) -> list[slice]:
    """Runs of rows that cover an image of ``size``."""
    height, width = size
    step = max(1, (_BAND_PIXELS_CPU if device.type == "cpu" else _BAND_PIXELS_ACCELERATOR) // width)
    return [slice(top, min(top + step, height)) for top in range(0, height, step)]


def enlarged_bands(maps: Tensor, size: Size) -> Iterator[tuple[slice, Tensor]]:
    """Yield ``(rows, resize(maps, size)[..., rows, :])`` for each band, never holding the full-size maps."""
    height, width = size
    maps = resize(maps, (min(height, maps.shape[-2]), min(width, maps.shape[-1])))
    # With rows first, each band is one matrix product.
    lines = maps.movedim(2, 0).flatten(1, 2).contiguous()
    by_rows = _bilinear_weights(len(lines), height, bands(size, maps.device)[0].stop)
    # Only a few bands' lines are widened at a time, so that they are still in the cache when they are read.
    for first in range(0, len(by_rows), _BANDS_AT_ONCE):
        group = by_rows[first : first + _BANDS_AT_ONCE]
        top = group[0][1].start
        wide = _widened(lines[top : group[-1][1].stop], width)
        for rows, used, weights in group:
            band = weights.to(wide) @ wide[used.start - top : used.stop - top].flatten(1)
            yield rows, band.view(-1, *maps.shape[:2], width).movedim(0, 2)


def _widened(lines: Tensor, width: int) -> Tensor:
    if lines.shape[2] == width:
        return lines
    narrow, runs = lines.flatten(0, 1), _bilinear_weights(lines.shape[2], width, _RUN)
    wide = torch.cat([narrow[:, used] @ weights.to(narrow).T for _, used, weights in runs], dim=1)
    return wide.view(*lines.shape[:2], width)


@lru_cache(32)
@torch.inference_mode(False)
def _bilinear_weights(length: int, enlarged: int, step: int) -> list[tuple[slice, slice, Tensor]]:
    """For each run of ``step`` pixels of an enlarged axis: the cells of ``length`` that it uses, and their weights."""
    source = ((torch.arange(enlarged) + 0.5) * (length / enlarged) - 0.5).clamp(0, length - 1)
    places, runs = source.tolist(), []
    for start in range(0, enlarged, step):
        run = slice(start, min(start + step, enlarged))
        used = slice(int(places[run.start]), math.ceil(places[run.stop - 1]) + 1)
        runs.append((run, used, (1 - (source[run, None] - torch.arange(used.start, used.stop)).abs()).clamp_min(0)))
    return runs


def planar(image: Tensor) -> Tensor:
    """``image`` with each channel's rows contiguous. Arithmetic on interleaved pixels is several times slower."""
    return image if image.stride(3) == 1 else torch.stack(image.unbind(1), dim=1)
