"""The mix of pictures in each of the prior's batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from beyondhaze_core.degradation import degrade
from beyondhaze_core.format1.prior import THUMBNAIL
from beyondhaze_core.format1.prior_network import STRIDE
from beyondhaze_core.imaging.color import luminance, to_linear, to_srgb
from beyondhaze_core.imaging.resample import blur
from data.photos import Photos
from simulation.camera import add_noise, jpeg, soften
from simulation.draws import chance, field, log_uniform, uniform
from simulation.synthetic_haze import (
    Pairs,
    day_for_night,
    day_haze,
    lamp_color,
    lost_signal,
    night_haze,
    posts,
    relight,
    room_haze,
)


class PriorBatch(NamedTuple):
    """Pictures with every label come first, then real pairs, then hazy photos with no target."""

    hazy: Tensor
    seen: Tensor
    """``hazy`` with noise and JPEG, for the network. The loss uses ``hazy``, lest noise teach it to hold back."""
    clear: Tensor
    weight: Tensor
    glowing: Tensor
    lost: Tensor


@dataclass(frozen=True)
class PriorBatches:
    night: Photos
    day: Photos
    hazy: Photos
    pairs: Sequence[Photos]
    units: int

    def draw(self) -> PriorBatch:
        def views(photos: Photos, share: int, least: float = 0.5) -> Tensor:
            return photos.views(share * self.units, THUMBNAIL, least)

        def real_pairs(share: int) -> tuple[Tensor, Tensor]:
            chosen = torch.randint(len(self.pairs), (share * self.units,)).tolist()
            return _vary_pairs(torch.cat([self.pairs[i].views(1, THUMBNAIL, 0.6) for i in chosen]))

        nights = torch.cat([views(self.night, 5), day_for_night(views(self.day, 1))])
        lenders = self.hazy.views(self.units, THUMBNAIL).repeat(6, 1, 1, 1)
        days, rooms = views(self.day, 2), real_pairs(2)[1]
        # Rooms also come with no haze, or the network would take every room for a smoky one.
        others = torch.lerp(days[: self.units], rooms[: self.units], chance(days[: self.units], 0.4))
        parts = [
            (night_haze(nights, views(self.day, 1).repeat(6, 1, 1, 1).flip(0), lenders), 1.0),
            (day_haze(views(self.day, 2)), 1.0),
            (room_haze(torch.cat([_vary_colors(days[self.units :]), rooms])), 1.0),
            (_severe(self.night.views(max(1, self.units // 2), THUMBNAIL)), 0.2),
            (_untouched(torch.cat([views(self.night, 2, 0.6), others])), 0.7),
            (_bare_fog(views(self.hazy, 1)), 0.1),
        ]
        known = Pairs(*(torch.cat(tensors) for tensors in zip(*(pairs for pairs, _ in parts), strict=True)))
        real_hazy, real_clear = real_pairs(5)
        weights = [torch.full((len(pairs.hazy),), weight) for pairs, weight in parts] + [torch.ones(len(real_hazy))]
        hazy = torch.cat([known.hazy, real_hazy, _vary_colors(views(self.hazy, 2, 0.6))])
        seen, spoiled = hazy.clone(), torch.randperm(len(hazy))[: len(hazy) // 3]
        worn = hazy[spoiled]
        seen[spoiled] = jpeg(add_noise(soften(worn, uniform(worn, 0, 0.7), 2), 0.012), uniform(worn, 70, 100))
        clear = torch.cat([known.clear, real_clear])
        return PriorBatch(hazy, seen, clear, torch.cat(weights).to(hazy.device), known.glowing, known.lost)


def _severe(clear: Tensor) -> Pairs:
    pair = degrade(clear, seed=int(torch.randint(2**31, ())))
    return Pairs(pair.image, clear, clear, lost_signal(pair.image, clear, pair.weight))


def _untouched(clear: Tensor) -> Pairs:
    clear = relight(clear, lamp_color(clear), uniform(clear, 0.3, 1) * chance(clear, 0.15))
    return Pairs(clear, clear, clear, torch.zeros_like(clear[:, :1, ::STRIDE, ::STRIDE]))


def _bare_fog(hazy: Tensor) -> Pairs:
    """Dark posts in featureless fog, where any halo shows. There is nothing behind them to restore."""
    fog = blur(hazy, 25)
    fog = torch.lerp(fog, luminance(fog), uniform(fog, 0, 1))
    fog = torch.lerp(fog, uniform(fog, 0.2, 0.85) * log_uniform(fog, 0.88, 1.12, 3), uniform(fog, 0, 1.3).clamp_max(1))
    near = posts(fog)
    picture = fog * (1 - near * uniform(fog, 0.3, 0.9))
    return Pairs(picture, picture, picture, 1 - near[..., ::STRIDE, ::STRIDE])


def _vary_colors(image: Tensor) -> Tensor:
    """The same change of hue, saturation, exposure and tone for each photo of ``image`` ``[B, 3 n, H, W]``."""
    swap, saturation = chance(image, 0.2), uniform(image, 0.6, 1.25) * chance(image, 0.96)
    gain, gamma = log_uniform(image, 0.75, 1.25) * log_uniform(image, 0.88, 1.13, 3), log_uniform(image, 0.88, 1.13)
    varied = []
    for photo in image.split(3, dim=1):
        linear = to_linear(torch.lerp(photo, photo.flip(1), swap)) ** gamma
        linear = linear * torch.lerp(gain, torch.ones_like(gain), linear**2)
        varied.append(to_srgb(torch.lerp(luminance(linear), linear, saturation)))
    return torch.cat(varied, dim=1)


def _vary_pairs(pairs: Tensor) -> tuple[Tensor, Tensor]:
    """Real pairs are few, so turn them, recolour them, and thin or thicken their haze."""
    pairs = torch.lerp(pairs, pairs.mT, chance(pairs, 0.5))
    hazy, clear = _vary_colors(torch.lerp(pairs, pairs.flip(2), chance(pairs, 0.5))).chunk(2, dim=1)
    amount = 1 + chance(hazy, 0.5) * (uniform(hazy, -0.5, 0.1) + 0.08 * field(hazy, 2)).clamp_max(0.1)
    return to_srgb(torch.lerp(to_linear(clear), to_linear(hazy), amount)), clear
