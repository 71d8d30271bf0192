"""The mix of pictures in each of the prior's batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from beyondhaze_core.imaging.color import luminance, smoothstep, to_linear, to_srgb
from beyondhaze_core.imaging.resample import blur
from data.photos import Photos
from data.scenes import Scenes
from simulation.camera import edited, jpeg
from simulation.draws import chance, field, log_uniform, uniform
from simulation.props import plumes
from simulation.shot import LOST_BETWEEN, Shot
from simulation.weather import day_fog, distance_haze, night_fog, smoke, thickened


class PriorBatch(NamedTuple):
    """Each tensor labels as many of the first pictures as it holds: nights, other simulated haze and clear photos,
    real pairs, and last the real hazy photos, which have no target.

    Those come in five equal parts: three of nights, one of days, and the same days in thicker fog.
    """

    hazy: Tensor
    without_veil: Tensor
    without_glow: Tensor
    transmission: Tensor
    lost: Tensor
    clear: Tensor


@dataclass(frozen=True)
class Sources:
    night: Photos
    """With the channels of `Scenes`, as ``day`` has."""
    day: Photos
    others: Photos
    """Clear photos that need no depth, such as rooms and portraits."""
    hazy_night: Photos
    hazy_day: Photos
    side: int

    def night_fog(self, nights: int, days: int, prominent_lamps: bool = False) -> Shot:
        drawn = Scenes.draw(self.night, nights, self.side), Scenes.draw(self.day, days, self.side)
        scenes = Scenes(*map(torch.cat, zip(*drawn, strict=True)))
        by_day = (torch.arange(nights + days) >= nights).to(scenes.clear).view(-1, 1, 1, 1)
        return night_fog(scenes, by_day, self.hazy_night.views(nights + days, self.side // 2), prominent_lamps)

    def day_fog(self, count: int) -> Shot:
        return day_fog(Scenes.draw(self.day, count, self.side, 0.45), self.hazy_day.views(count, self.side // 2))


def draw_batch(sources: Sources, pairs: Sequence[Photos], units: int) -> PriorBatch:
    """30 pictures for each of ``units``."""
    side = sources.side
    chosen = torch.randint(len(pairs), (4 * units,)).tolist()
    real_hazy, real_clear = _vary_pairs(torch.cat([pairs[index].views(1, side, 0.6) for index in chosen]))
    days, others = Scenes.draw(sources.day, 6 * units, side, 0.35), sources.others.views(2 * units, side)
    night = sources.night_fog(3 * units, 2 * units)
    shots = [
        night,
        sources.day_fog(4 * units),
        distance_haze(Scenes.draw(sources.day, units, side)),
        smoke(days.clear[units:], patchy=True),
        smoke(torch.lerp(others[:units], real_clear[:units], chance(others[:units], 0.3)), patchy=False),
    ]
    simulated = torch.cat([edited(shot.hazy, 0.55 if shot is night else 0.25) for shot in shots])
    # Clear nights stay as they are. So do clear days, but for the haze in their own distances.
    nights = Scenes.draw(sources.night, 3 * units, side, 0.45).photo
    # A close view of a wall or a cheek is as plain as smoke.
    plain = sources.others.crops(units, side, (0.4, 1.6))
    by_day = chance(plain, 0.7)
    still_hazy, still_clear = (torch.lerp(others[units:], x[:units], by_day) for x in (days.photo, days.clear))
    real_nights = _vary_colors(sources.hazy_night.views(3 * units, side, 0.55))
    real_days = _vary_colors(sources.hazy_day.views(units, side, 0.7))
    hazy = torch.cat([simulated, nights, plain, still_hazy, real_hazy, real_nights, real_days, thickened(real_days)])
    spoiled = torch.randperm(len(hazy))[: len(hazy) // 6]
    hazy[spoiled] = jpeg(hazy[spoiled], uniform(hazy[spoiled], 85, 100))
    ones = torch.ones(5 * units, 1, side, side, device=hazy.device)
    return PriorBatch(
        hazy,
        night.without_veil(),
        hazy[: len(night.hazy)] * (night.without_glow() + 1e-3) / (night.hazy + 1e-3),
        torch.cat([*(shot.transmission() for shot in shots), ones]),
        torch.cat([*(shot.lost() for shot in shots), 1 - ones, _measured_loss(real_hazy, real_clear)]),
        torch.cat([*(shot.clear() for shot in shots), nights, plain, still_clear, real_clear]),
    )


def _measured_loss(hazy: Tensor, clear: Tensor) -> Tensor:
    """The lost signal of a real pair, from the share of the clear photo's local contrast that the hazy one has."""
    seen, scene = (x - blur(x, 4) for x in (luminance(hazy), luminance(clear)))
    shared, energy = (blur(x, 5) + 0.02 * x.mean((2, 3), keepdim=True) for x in (seen * scene, scene * scene))
    return smoothstep(-(shared / (energy + 1e-7)).clamp_min(1e-3).log(), *LOST_BETWEEN)


def _vary_colors(image: Tensor) -> Tensor:
    """The same change of hue, saturation, exposure and tone for each photo of ``image`` ``[B, 3 n, H, W]``."""
    swap, saturation = chance(image, 0.15), uniform(image, 0.6, 1.25) * chance(image, 0.97)
    gain, gamma = log_uniform(image, 0.75, 1.25) * log_uniform(image, 0.9, 1.11, 3), log_uniform(image, 0.88, 1.13)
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
    # Clearings make patchy smoke out of an even one.
    amount = amount * (1 - 0.8 * chance(hazy, 0.25) * torch.sigmoid(2 * plumes(hazy)))
    return to_srgb(torch.lerp(to_linear(clear), to_linear(hazy), amount)), clear
