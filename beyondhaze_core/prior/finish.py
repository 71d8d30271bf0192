"""Gives a dehazed picture back some of the photo's brightness and colour."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import torch
from torch import Tensor

from ..imaging.color import luminance
from ..imaging.resample import Size, blur, enlarged_bands, resize
from .curves import dim_glow

_MOST_LIFT = 8.0
_COLOR_SIDE, _TERMS_SIDE = 32, 128
# The spread of an edge, over its place's brightness.
_EDGE = 0.17
# At a clarity of 1, detail keeps its contrast exactly.
_MOST_DETAIL, _CLARITY = 0.06, 1.8


@dataclass(frozen=True)
class Finish:
    lift: float
    """`brighten`'s gain."""
    maps: Tensor
    """Small: the picture's `detail_terms`, then any three gains that bring back the photo's hues."""

    @classmethod
    def between(cls, photo: Tensor, dehazed: Tensor, brightness: float, keep_color: float) -> Finish:
        """From small copies of a photo and of its result, each ``[1, 3, h, w]``."""
        lift = float(lift_between(photo, dehazed, brightness)) if brightness else 1.0
        if not keep_color:
            return cls(lift, detail_terms(dehazed))
        broad = (blur(resize(x, (_COLOR_SIDE, _COLOR_SIDE)), 1.5) + 0.004 for x in (photo, dehazed))
        wanted, got = (x / luminance(x) for x in broad)
        cast = resize((wanted / got).clamp(0.25, 4) ** keep_color, (_TERMS_SIDE, _TERMS_SIDE))
        return cls(lift, torch.cat([detail_terms(cast * resize(dehazed, (_TERMS_SIDE, _TERMS_SIDE))), cast], dim=1))

    def bands(self, size: Size) -> Iterator[Tensor]:
        """``maps`` for each band of a picture of ``size``."""
        if self.lift == 1 and self.maps.shape[1] == 2:
            return repeat(self.maps)
        return (band for _, band in enlarged_bands(self.maps, size))

    def __call__(self, picture: Tensor, maps: Tensor) -> Tensor:
        """``maps`` are this finish's own, enlarged to ``picture``."""
        if maps.shape[1] > 2:
            picture = dim_glow(picture, maps[:, 2:], picture.new_tensor(4.0)).clamp_(0, 1)
        return picture if self.lift == 1 else brighten(picture, self.lift, maps[:, :2])


def detail_terms(picture: Tensor) -> Tensor:
    """Small maps ``a`` and ``b``, for which ``a v - b`` is the detail of the highest channel ``v``.

    This is the guided filter. Beside an edge that is strong for its place, both are 0, so that it gets no halo.
    """
    high = resize(picture, (_TERMS_SIDE, _TERMS_SIDE)).amax(1, keepdim=True).clamp_min(0)
    mean, square = blur(torch.cat([high, high * high], dim=1), 1.2).chunk(2, dim=1)
    share = 1 / (1 + ((square - mean * mean) / (_EDGE * mean + 0.005).square()).square())
    return blur(torch.cat([share, share * mean], dim=1), 1.0)


def brighten(picture: Tensor, gain: float | Tensor, terms: Tensor) -> Tensor:
    """``x (1 + (g - 1) (1 - v)² / (1 + (g + 1) v))``, where ``v`` is the pixel's highest channel less its detail.

    Shadows get the whole ``gain`` g and highlights none, so glows do not grow back. Hues stay as they are. With the
    detail left in, the curve would flatten the mid-tones, which looks like haze. ``terms`` are the `detail_terms`.
    """
    high = picture.amax(1, keepdim=True)
    detail = (terms[:, :1] * high).sub_(terms[:, 1:2]).clamp_(-_MOST_DETAIL, _MOST_DETAIL)
    smooth = high.sub(detail, alpha=_CLARITY).clamp_(0, 1)
    return (picture * _ratio(smooth, gain)).clamp_max_(1)


def _ratio(high: Tensor, gain: float | Tensor) -> Tensor:
    return (1 - high).square_().div_(high * (gain + 1) + 1).mul_(gain - 1).add_(1)


def lift_between(photo: Tensor, dehazed: Tensor, brightness: float | Tensor) -> Tensor:
    """The gains ``[B, 1, 1, 1]`` that take the mid-tones a share ``brightness`` of the way back up to the photo's."""
    middle = _mid_tones(dehazed)
    before, now, high = (
        x.mean(3, keepdim=True) for x in (luminance(_mid_tones(photo)), luminance(middle), middle.amax(1, keepdim=True))
    )
    # The way is counted in square roots, which the eye finds more even.
    more = (1 + brightness * ((before / now.clamp_min(1e-4)).clamp_min(1).sqrt() - 1)) ** 2 - 1
    # `brighten`'s formula, solved for the gain.
    gain: Tensor = 1 + more * (1 + 2 * high) / ((1 - high) ** 2 - more * high).clamp_min(1e-3)
    return gain.clamp_max(_MOST_LIFT)


def _mid_tones(picture: Tensor) -> Tensor:
    """The middle fifth of some pixels, ``[B, 3, 1, n]``. Their mean moves less between frames than a median does."""
    pixels = picture[..., ::3, ::3].flatten(2)[:, :, None]
    order, count = luminance(pixels).argsort(3), pixels.shape[3]
    return pixels.take_along_dim(order[..., 2 * count // 5 : 3 * count // 5 + 1], 3)
