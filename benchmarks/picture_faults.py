"""Measures of a result's faults that need no ground truth. docs/benchmarks.md defines each.

Each takes the photo and its result, ``[1, 3, H, W]``, and gives NaN where the photo has nothing to measure.
"""

import math

import torch
import torch.nn.functional as F
from kornia.color import rgb_to_lab
from kornia.filters import gaussian_blur2d
from skimage.measure import label
from torch import Tensor

from beyondhaze_core.imaging.resample import fit_long_side, resize
from beyondhaze_core.imaging.tensors import size_of
from beyondhaze_core.quality.measures import MEASURING_SIDE

Box = tuple[float, ...]
"""Left, top, right and bottom, as shares of the picture."""


def _smooth(image: Tensor, sigma: float) -> Tensor:
    return gaussian_blur2d(image, 2 * math.ceil(4 * sigma) + 1, (sigma, sigma))


def _small(image: Tensor) -> Tensor:
    return resize(image, fit_long_side(size_of(image), MEASURING_SIDE)).clamp(0, 1)


def _lightness(image: Tensor) -> Tensor:
    return rgb_to_lab(_small(image))[:, :1]


def fine_variation(photo: Tensor, result: Tensor, box: Box) -> float:
    """Grain in a box of empty air, and texture in a box of true detail."""
    (height, width), (left, top, right, bottom) = size_of(photo), box
    part = (..., slice(int(top * height), int(bottom * height)), slice(int(left * width), int(right * width)))
    before, after = (lab - _smooth(lab, 3) for lab in (rgb_to_lab(photo[part]), rgb_to_lab(result[part])))
    return float(after.norm() / before.norm())


def glow_left(photo: Tensor, result: Tensor) -> float:
    lightness, photo, result = _lightness(photo), _small(photo), _small(result)
    even = _smooth((lightness - _smooth(lightness, 2)).abs(), 3) < 0.8
    zone = even & (photo.amax(1, keepdim=True) > 0.9) & (photo.amin(1, keepdim=True) < 0.8)
    return float((zone * result**2.2).sum() / (zone * photo**2.2).sum()) if zone.sum() >= 100 else math.nan


def lamps(photo: Tensor, result: Tensor) -> float:
    patches = torch.from_numpy(label((_small(photo).amin(1)[0] >= 0.94).numpy())).flatten().long()
    peaks = torch.zeros(int(patches.max()) + 1).scatter_reduce(0, patches, _small(result).amax(1).flatten(), "amax")
    return float(peaks[1:].mean())


def brightness(photo: Tensor, result: Tensor) -> float:
    return float(_lightness(result).median() / _lightness(photo).median())


def reach(photo: Tensor, result: Tensor) -> float:
    before, after = (_smooth(x, 1.5) - _smooth(x, 5) for x in (_lightness(photo), _lightness(result)))
    energy, shared = F.avg_pool2d(before * before, 16), F.avg_pool2d(before * after, 16)
    faint = (energy.sqrt() > 0.2) & (energy.sqrt() < 0.7)
    return float((shared / energy)[faint].median()) if faint.sum() >= 10 else math.nan


def tint(photo: Tensor, result: Tensor) -> float:
    before, after = (rgb_to_lab(_smooth(_small(x), 1.5))[0].flatten(1) for x in (photo, result))
    darkening = before[0] - after[0]
    colors = after[1:, darkening >= darkening.median()]
    return float(colors.mean(1).norm() / colors.std(1).norm())
