"""Snapping a coarse map to the edges of a photo, at any resolution."""

from collections.abc import Sequence
from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from .color import smoothstep
from .resample import blur, dilate


def fit_to_colors(guide: Tensor, values: Tensor, sigma: float, tolerance: float) -> Tensor:
    """The colour guided filter (He et al., 2010): ``values`` ``[B, 1, h, w]`` as a local linear function of ``guide``.

    Returns ``[B, 4, h, w]`` for `read_from_colors`. The maps are smooth, so they can be enlarged to the photo's full
    size. Where ``values`` is level the slopes are zero, so texture does not leak into it. Colour differences well
    below ``tolerance`` do not count as edges.
    """
    mean_guide, mean_values = blur(guide, sigma), blur(values, sigma)
    rows = [blur(guide * guide[:, [c]], sigma) - mean_guide * mean_guide[:, [c]] for c in range(3)]
    for c, row in enumerate(rows):
        row[:, c] += tolerance**2
    covariance = blur(guide * values, sigma) - mean_guide * mean_values
    # The 3x3 systems are solved by cofactors: a batched solver is slower, and missing on some devices.
    cofactors = [torch.linalg.cross(rows[c - 2], rows[c - 1], dim=1) for c in range(3)]
    slopes = torch.cat([_dot(cofactor, covariance) for cofactor in cofactors], dim=1) / _dot(rows[0], cofactors[0])
    return blur(torch.cat([slopes, mean_values - _dot(slopes, mean_guide)], dim=1), sigma)


def read_from_colors(fit: Tensor, guide: Tensor) -> Tensor:
    """The map that ``fit`` describes, for a ``guide`` of the same size."""
    return _dot(fit[:, :3], guide) + fit[:, 3:]


def snap(guide: Tensor, values: Tensor, sigma: float, tolerance: float) -> Tensor:
    return read_from_colors(fit_to_colors(guide, values, sigma, tolerance), guide)


def pooled_by_color(guide: Tensor, values: Tensor, steps: Sequence[int], tolerance: float) -> Tensor:
    """A joint bilateral filter: each of ``values`` moves to those of like colour, at each of ``steps`` pixels in turn.

    Unlike the guided filter, it can move an outline that lies a few pixels off the photo's.
    """
    height, width = guide.shape[-2:]
    for step in steps:
        around = F.pad(torch.cat([guide, values], dim=1), (step,) * 4, mode="reflect")
        total, weights = 0.3 * values, torch.full_like(values, 0.3)
        for top, left in set(product((0, step, 2 * step), repeat=2)) - {(step, step)}:
            other = around[..., top : top + height, left : left + width]
            weight = (other[:, :3] - guide).square().sum(1, keepdim=True).div(tolerance**2).add(1).pow(-2)
            total, weights = total.addcmul(weight, other[:, 3:]), weights + weight
        values = total / weights
    return values


def sharpening_maps(guide: Tensor, values: Tensor, softness: float) -> Tensor:
    """Smooth maps ``[B, 6, h, w]`` for `sharpened`, for ``values`` from 0 to 1 with outlines blurred by ``softness``.

    Where they step, ``values`` are fitted to the colours of ``guide`` blurred alike. The same slopes then turn what
    the blur took from the photo into what it took from the outline.
    """
    soft, window = blur(guide, softness), 1.5 * softness + 1
    stepping = blur((values - blur(values, window)).abs(), window) / (blur(values, window) + 0.15)
    slopes = fit_to_colors(soft, values, window, 0.025)[:, :3] * smoothstep(stepping, 0.012, 0.04)
    reach = round(2 * softness)
    return torch.cat([slopes, _dot(slopes, soft), -dilate(-values, reach), dilate(values, reach)], dim=1)


def sharpened(values: Tensor, guide: Tensor, maps: Tensor) -> Tensor:
    """``values`` with the outlines of ``guide``. They stay within the range of their neighbours."""
    slopes, offset, least, most = maps.split([3, 1, 1, 1], dim=1)
    return (values + _dot(slopes, guide) - offset).clamp(least.minimum(values), most.maximum(values))


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(1, keepdim=True)
