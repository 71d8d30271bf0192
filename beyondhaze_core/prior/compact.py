"""The bundled prior: a network reads a thumbnail, and sets two smoothly varying curves for the full-size photo.

The first curve dims the glow round lamps, and the second stretches what is left to undo the veil. The network's
decisions are all relative to the photo's own brightness, so they can be averaged over the frames of a video.
"""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.clipping import clipped_hue
from ..imaging.color import colorfulness
from ..imaging.resample import blur, enlarged_bands, planar, resize
from ..imaging.tensors import size_of
from ..progress import Progress, silent
from .base import Prior
from .curves import dim_glow, stretch, stretch_terms
from .network import HazeNet

_ENVELOPES = 6
# The veil's decisions: the shares of the pivot's envelopes, then `_CHANGES` that are all 0 for an untouched photo.
_CHANGES = (_ENVELOPES, 3, 3, 1, 1)
_VEIL = _ENVELOPES + sum(_CHANGES)
_GLOW = 6


class Decisions(NamedTuple):
    """What the network decides. The veil's maps are at 1/4 of the thumbnail's size, and the rest at 1/2."""

    veil_under_glow: Tensor
    """For a picture that keeps its glow."""
    veil: Tensor
    """For a picture whose glow has been dimmed."""
    glow: Tensor
    """The logarithms of `dim_glow`'s gain and knee."""
    transmission: Tensor
    """A logit."""
    lost: Tensor
    """A logit."""


class CompactPrior(Prior):
    """Sees every photo as a square of ``side`` pixels, so that a preview and its original get the same look.

    ``smoothing`` blurs the veil's and the glow's decisions, in their own cells. ``limits`` are the largest logarithms
    of a change of level and of a slope. ``margin`` keeps the pivot and its level off black and white.
    """

    kind = "compact-prior"
    format_version = 2

    def __init__(
        self,
        side: int = 192,
        smoothing: tuple[float, float] = (1.0, 1.0),
        limits: tuple[float, float] = (3.0, 3.0),
        margin: float = 0.01,
    ) -> None:
        super().__init__(side=side, smoothing=smoothing, limits=limits, margin=margin)
        self.side, self.smoothing, self.limits, self.margin = side, smoothing, limits, margin
        self.net = HazeNet(2 * _VEIL + 1, _GLOW + 2)

    def decide(self, thumbnail: Tensor) -> Decisions:
        broad, fine = self.net(thumbnail)
        with torch.autocast(thumbnail.device.type, enabled=False):
            gate, *veils = blur(broad, self.smoothing[0]).split([1, _VEIL, _VEIL], dim=1)
            gain, knee = blur(fine[:, :_GLOW], self.smoothing[1]).chunk(2, dim=1)
            colorful = colorfulness(thumbnail)
            clipped, true_hue = clipped_hue(F.avg_pool2d(thumbnail, 2))
            # The network cannot see the colour of what was clipped, so there it sets only how much to dim.
            own_color = colorful * (1 - clipped)
            gain = -F.softplus(2 * _tinted(gain, own_color) - 3)
            gain = gain + clipped * torch.tanh(-2.5 * gain.mean(1, keepdim=True)) * true_hue
            knee = 1 + 3 * torch.tanh(_tinted(knee, own_color)) - 2 * clipped * _chroma(true_hue)
            under_glow, veil = (self._veil(x, torch.sigmoid(2 * gate), colorful) for x in veils)
            return Decisions(under_glow, veil, torch.cat([gain, knee], dim=1), *(2 * fine[:, _GLOW:]).chunk(2, dim=1))

    def _veil(self, head: Tensor, gate: Tensor, colorful: Tensor) -> Tensor:
        shares, shift, lift, slope, saturation, local_color = head.split([_ENVELOPES, *_CHANGES], dim=1)
        lift, slope = (
            limit * torch.tanh(_tinted(x, colorful)) for x, limit in zip((lift, slope), self.limits, strict=True)
        )
        changes = torch.cat([2 * shift, lift, slope, torch.tanh(saturation), 3 * local_color], dim=1)
        return torch.cat([2 * shares, gate * changes], dim=1)

    def view(self, image: Tensor) -> Tensor:
        return resize(image, (self.side, self.side)).clamp(0, 1).contiguous()

    def estimate(self, image: Tensor, glow: float, progress: Progress = silent) -> Tensor:
        decided = self.decide(self.view(image))
        veil = F.interpolate(torch.lerp(decided.veil_under_glow, decided.veil, glow), scale_factor=2)
        gain, knee = decided.glow.chunk(2, dim=1)
        return torch.cat([veil, glow * gain, knee, decided.transmission.sigmoid(), decided.lost.sigmoid()], dim=1)

    def with_veil(self, maps: Tensor, veil: float) -> Tensor:
        maps = maps.clone()
        maps[:, _ENVELOPES:_VEIL] *= min(veil, 1 + (veil - 1) / 2)
        # Above 1, half the push is the same everywhere, so that it also acts where the network saw no haze.
        push = max(veil - 1, 0)
        _, lift, slope, *_ = maps[:, _ENVELOPES:_VEIL].split(_CHANGES, dim=1)
        lift -= 0.6 * push
        slope += 0.7 * push
        return maps

    def transmission(self, maps: Tensor) -> Tensor:
        return maps[:, -2:-1]

    def fit(self, image: Tensor, maps: Tensor) -> Tensor:
        veil, glow, _, lost = maps.split([_VEIL, _GLOW, 1, 1], dim=1)
        small = F.avg_pool2d(image, 2)
        settings = self.veil_curve(dim_glow(small, *glow.exp().chunk(2, dim=1)), F.avg_pool2d(veil, 2))
        # Blurred once enlarged, because bilinear enlargement alone would leave creases in a sky.
        rounded = blur(resize(torch.cat([glow, settings, lost], dim=1), (self.side, self.side)), 1.0)
        glow, settings, lost = rounded.split([_GLOW, 9, 1], dim=1)
        return torch.cat([glow.exp(), stretch_terms(*settings.chunk(3, dim=1)), lost], dim=1)

    def restore(self, image: Tensor, maps: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        for rows, band in enlarged_bands(maps, size_of(image)):
            dimmed = dim_glow(planar(image[..., rows, :]).clamp(0, 1), band[:, :3], band[:, 3:_GLOW])
            yield rows, stretch(dimmed, band[:, _GLOW:-1]).clamp_(0, 1), band[:, -1:]

    def veil_curve(self, picture: Tensor, veil: Tensor) -> Tensor:
        """The pivot, its level and the log of the slope, ``[B, 9, h, w]``, for ``picture`` at twice ``veil``'s size.

        Pivot and level are each a mix of the picture's own envelopes. So they follow a sky's gradient exactly, where
        a veil that the network painted would leave blotches. A level from a wider envelope flattens a patch of smoke.
        """
        shares, shift, lift, slope, saturation, local_color = veil.split([_ENVELOPES, *_CHANGES], dim=1)
        envelopes = self.margin + (1 - 2 * self.margin) * _envelopes(picture)
        pivot, base = ((x.softmax(1)[:, :, None] * envelopes).sum(1) for x in (shares, shares + shift))
        color, own_color = _chroma(base.log()), _chroma((pivot / envelopes[:, -1]).log())
        level = base * (lift + saturation * color + local_color * own_color).exp()
        level = level.clamp(self.margin / 4, 1 - self.margin)
        return torch.cat([resize(x, size_of(picture)) for x in (pivot, level, slope)], dim=1)


def _envelopes(picture: Tensor) -> Tensor:
    """Smooth surfaces ``[B, 6, 3, H / 2, W / 2]`` that run under, through or over ``picture``. The last is widest."""

    def highest(x: Tensor, reach: int) -> Tensor:
        return F.max_pool2d(x, 2 * reach + 1, 1, reach)

    mean = F.avg_pool2d(picture, 2).contiguous(memory_format=torch.channels_last)
    floor = -highest(-mean, 1)
    opened = highest(floor, 1)
    # Morphological closing fills thin dark objects, so that an envelope does not dip beside them and leave a halo.
    ceiling = highest(opened, 2)
    closed = -highest(-ceiling, 2)
    bases = ((closed, 0.8), (opened, 1.2), (floor, 2), (floor, 6), (highest(ceiling, 2), 3), (mean, 14))
    return torch.stack([blur(base.contiguous(), sigma) for base, sigma in bases], dim=1)


def _tinted(maps: Tensor, colorful: Tensor) -> Tensor:
    """Three channels that mostly move together, and wholly so for a grey photo."""
    return 1.7 * maps.mean(1, keepdim=True) + 0.3 * colorful * _chroma(maps)


def _chroma(maps: Tensor) -> Tensor:
    return maps - maps.mean(1, keepdim=True)
