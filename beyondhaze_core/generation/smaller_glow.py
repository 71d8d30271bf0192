"""How the bundled generator shrinks a blown-out glow: it dims the glow, and paints a smaller lamp in its middle."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.clipping import surroundings
from ..imaging.color import smoothstep
from ..imaging.resample import blur, dilate, resize
from ..imaging.tensors import size_of


class SmallerGlow(NamedTuple):
    """Small maps. All that the network decides is broad, so that the light still falls off steadily, with no ring."""

    share: Tensor
    """Of the glow that is taken away."""
    floor: Tensor
    """The light under the glow."""
    dimming: Tensor
    """For each channel, within a wide white patch: the share of each pixel's light above ``floor`` that goes."""
    lamp: Tensor
    """What is painted there."""
    spill: Tensor
    """The light that goes everywhere else."""
    smooth: Tensor
    """The brightness of the picture without its small lamps."""

    @classmethod
    def of(
        cls, head: Tensor, base: Tensor, hue: Tensor, depth: Tensor, centre: Tensor, most: float, level: float
    ) -> SmallerGlow:
        """From six maps of the network's, a small copy of the picture, and its `glow_hue` and `depth_in_white`."""
        share, shape = F.avg_pool2d(head, 2).split([1, 5], dim=1)
        share = F.max_pool2d(torch.sigmoid(3 * share - 3), 5, 1, 2)
        broad = resize(blur(torch.cat([share, torch.sigmoid(2 * shape)], dim=1), 3), size_of(base))
        share, width, narrowing, deepening, tight, loose = broad.split(1, dim=1)
        floor = torch.lerp(surroundings(base, 5), surroundings(base, 9), width)
        hue = hue.clamp_min(0.02) ** (0.8 + deepening)
        # What is left of a white patch takes the glow's colour. Dimmed evenly, it would be a grey collar.
        dimming = 1 - (1 - most * share) * torch.lerp(torch.ones_like(hue), hue, min(1.2 * most, 1) * share)
        # A very wide patch is deep nearly all over, so its middle is picked out more sharply.
        centre = centre ** (1 + 1.4 * level * blur(smoothstep(dilate(depth, 7), 0.5, 0.85), 2))
        # The lamp's weaker channels fall off sooner, which gives it a rim in its own colour.
        core = (1.1 * centre).clamp(1e-3, 1) ** ((0.2 + 0.8 * level) * (2.5 + 3 * narrowing) * (1.5 / (hue + 0.5)))
        peak = core.amax(1, keepdim=True)
        # There is always some corona. Without it, what is left of the glow outside the patch would be a ring.
        corona = hue * torch.tanh((0.8 + tight) * blur(peak, 2) + (0.9 + loose) * blur(peak, 5))
        lamp = dimming * (1 - floor) * (core + (1 - core) * corona)
        # Only a wide white patch is dimmed pixel by pixel. Elsewhere the glow's smooth part is subtracted, which
        # morphological opening gives, so that small lamps and the detail under the glow keep their contrast.
        blown = blur(smoothstep(dilate(depth, 2), 0.08, 0.25), 1.2)
        smooth = blur(dilate(-dilate(-base, 2), 2), 1.2)
        spill = (1 - blown) * (dimming * (smooth - floor) - lamp).relu()
        return cls(most * share, floor, blown * dimming, rounded(blown * lamp), spill, smooth.mean(1, keepdim=True))

    def applied(self, picture: Tensor) -> Tensor:
        floor, dimming, lamp, spill, smooth = (resize(x, size_of(picture)) for x in self[1:])
        # A small lamp stands far above the glow round it, and keeps all its light.
        in_glow = 1 - smoothstep(picture.mean(1, keepdim=True) - smooth, 0.03, 0.25)
        return (picture + lamp).addcmul(spill, in_glow, value=-1).addcmul(dimming, (picture - floor).relu(), value=-1)


def rounded(maps: Tensor) -> Tensor:
    """Twice the size, without the creases that bilinear enlargement alone would leave round a lamp."""
    return F.interpolate(maps, scale_factor=2, mode="bicubic")
