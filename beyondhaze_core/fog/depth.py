"""How near each pixel is, from the distance network or from the artist's depth map.

Nearness is disparity, 1 for the nearest thing and 0 at the horizon. It is what depth nodes give.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import torch
from torch import Tensor

from ..imaging.edges import sharpened, sharpening_maps
from ..imaging.resample import blur, dilate, enlarged_bands, resize
from ..imaging.tensors import check_mask, size_of
from .view import View

HORIZON = 0.06
"""The inverse of the horizon's distance from the camera."""
CLEAR_FIELD = 0.8
"""Fog begins at this distance from the camera, a little in front of the nearest thing."""
_FURTHEST_LAND, _FLAT_NEARNESS = 10.0, 0.3
# In pixels of the view, the blur of the network's outlines. In the photo's, the widest edge that is still crisp.
_ESTIMATE_BLUR, _CRISP = 1.2, 2.5


def distance_of(nearness: Tensor) -> Tensor:
    """The length of fog in front of a pixel: 0.14 for the nearest thing, and 16 at the horizon."""
    return (nearness + HORIZON).reciprocal() - CLEAR_FIELD


def nearness_of(distance: Tensor) -> Tensor:
    return (distance + CLEAR_FIELD).reciprocal() - HORIZON


def check_depth(depth: Tensor) -> Tensor:
    """``[B, 1, h, w]``. Depth nodes repeat their grey in three channels."""
    depth = depth[:, :1] if depth.ndim == 4 and depth.shape[1] <= 4 else depth
    check_mask(depth.new_zeros(()).expand_as(depth), "depth")
    return depth.reshape(-1, 1, *size_of(depth))


def read_depth(values: Tensor, depth_type: str, start: float) -> tuple[Tensor, float]:
    """The nearness of one map ``[1, 1, h, w]`` at any scale, and that of the place where the fog starts.

    NaN and infinite values are sky.
    """
    land = values.isfinite()
    values = torch.where(land, -values if depth_type.startswith("inverted") else values, torch.nan)
    low, high = _extremes(values)
    # A flat map, black included, says nothing about distance.
    if not high - low > 1e-3 * abs(high):
        return torch.where(land | ~land.any(), _FLAT_NEARNESS, 0.0), 1 - start
    values, low, high = values - min(low, 0), max(low, 0), high - min(low, 0)
    if depth_type.endswith("disparity"):
        return (values / high).nan_to_num_(0), 1 - start * (1 - low / high)
    # A render gives the sky one largest value, which may be any number of times that of the land.
    if (values == high).float().mean() > 0.01:
        values = values.masked_fill(values == high, torch.nan)
        furthest = _extremes(values)[1]
        high = furthest if high > 10 * furthest > 12 * low else high
    scale = _FURTHEST_LAND / high
    begins = nearness_of(torch.tensor(scale * (low + start * (high - low))))
    return nearness_of(scale * values).nan_to_num_(0), float(begins)


def _extremes(values: Tensor) -> tuple[float, float]:
    """The least and the greatest that are not NaN."""
    return float(values.nan_to_num(torch.inf).min()), float(values.nan_to_num(-torch.inf).max())


@dataclass(frozen=True)
class Depth:
    image: Tensor
    """The view's."""
    land: Tensor
    """``[B, 1, h, w]``: nearness at the view's size. In an estimate's sky, that of the nearest land."""
    sky: Tensor
    """``[B, 1, h, w]``"""
    start: Tensor
    """``[B, 1, 1, 1]``: the distance up to which the air is clear."""
    sharpening: Tensor | None
    """The `sharpening_maps` that move a soft outline onto the photo's own."""
    given: Tensor | None = None
    """The nearness of the artist's map, at the photo's size."""

    @classmethod
    def estimated(cls, view: View, start: float = 0.0, holdout: Tensor | None = None) -> Depth:
        land = nearness_of(view.distance)
        nearest, furthest = land.amax((2, 3), keepdim=True), land.amin((2, 3), keepdim=True)
        if holdout is not None:
            # The network draws a subject a little too wide, which would leave a rim of clear air round it.
            behind = 1 - dilate(resize(holdout, size_of(land)), 4) + 1e-4
            land = torch.lerp(blur(behind * land, 6) / blur(behind, 6), land, behind.clamp_max(1))
        begins = distance_of(torch.lerp(nearest, furthest, start)) * (start > 0)
        return cls(view.image, land, view.estimate.sky, begins, sharpening_maps(view.image, land, _ESTIMATE_BLUR))

    @classmethod
    def of_map(cls, view: View, nearness: Tensor, start: float | None) -> Depth:
        """``nearness`` has the photo's size. ``start`` is a nearness too, or None for fog all the way."""
        land, width = resize(nearness, size_of(view.image)), _edge_width(nearness)
        softness = min(max(0.4 * width * land.shape[3] / nearness.shape[3], 0.5), 4.0)
        sharpening = sharpening_maps(view.image, land, softness) if width > _CRISP else None
        begins = land.new_zeros(()) if start is None else distance_of(land.new_tensor(start))
        return cls(view.image, land, (1 - land / 0.02).clamp_min(0), begins.view(1, 1, 1, 1), sharpening, nearness)

    @property
    def nearness(self) -> Tensor:
        """Of land and sky together, at the view's size."""
        return self.land * (1 - self.sky)

    @cached_property
    def softened(self) -> Tensor:
        """The view's picture, blurred so that near things do not bleed into what is behind them."""
        far = (self.nearness + 0.05) ** -2
        return blur(far * self.image, 0.6) / blur(far, 0.6)

    def bands(self, photo: Tensor) -> Iterator[Tensor]:
        """The distance of the land in each band of ``photo``."""
        size = size_of(photo)
        sharpenings = repeat((None, None)) if self.sharpening is None else enlarged_bands(self.sharpening, size)
        for (rows, nearness), (_, maps) in zip(enlarged_bands(self.land, size), sharpenings, strict=False):
            nearness = nearness if self.given is None else self.given[..., rows, :]
            yield distance_of(nearness if maps is None else sharpened(nearness, photo[..., rows, :], maps))


def _edge_width(values: Tensor) -> float:
    """In pixels, of the steepest edges: their height over their slope."""
    widths = []
    for lines in (values[0, 0, ::8], values[0, 0, :, ::8].T):
        reach = max(lines.shape[1] // 40, 4)
        if lines.shape[1] > reach:
            height, slope = (lines[:, reach:] - lines[:, :-reach]).abs().max(), lines.diff().abs().max()
            widths.append((float(height), float(height / (slope + 1e-9))))
    return max(widths, default=(0.0, 0.0))[1]
