"""Full-size crops of hazy photos, with and without a camera's noise."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.files import read_rgb
from beyondhaze_core.imaging.color import luminance, smoothstep
from beyondhaze_core.imaging.resample import blur
from beyondhaze_core.prior.denoiser import roughness
from data.photos import Photos, find_photos
from simulation.camera import jpeg, soften
from simulation.draws import blob, chance, coordinates, field, log_uniform, uniform
from simulation.props import posts

_PATCH, _PATCHES_PER_PHOTO = 192, 10


class NoisyCrops(NamedTuple):
    noisy: Tensor
    clean: Tensor
    floor: Tensor
    """What `noise_floor` might say of the whole photo."""


def real_noise(folders: Sequence[Path]) -> Photos:
    """Noise of unit variance, from the emptiest patches of photos as they left the camera."""
    patches = []
    for path in find_photos(folders):
        tiles = read_rgb(path)[0].unfold(1, _PATCH, _PATCH).unfold(2, _PATCH, _PATCH).flatten(1, 2).transpose(0, 1)
        coarse = F.avg_pool2d(tiles, 8)
        structure = (coarse - blur(coarse, 1.5))[..., 3:-3, 3:-3].abs().amax((1, 2, 3))
        unclipped = (coarse.amin((1, 2, 3)) > 0.03) & (coarse.amax((1, 2, 3)) < 0.95)
        empty = tiles[unclipped][structure[unclipped].argsort()[:_PATCHES_PER_PHOTO]]
        noise = empty - blur(empty, 8)
        noise = (noise - blur(noise, 8))[..., 16:-16, 16:-16]
        patches += list(noise / noise.std((1, 2, 3), keepdim=True).clamp_min(1e-4))
    if not patches:
        raise ValueError(f"No photo in {folders[0]} has an unclipped patch of {_PATCH} pixels to take noise from")
    # `Photos` holds values from 0 to 1.
    return Photos([0.5 + patch / 16 for patch in patches])


def noisy_crops(sharp: Photos, noise: Photos, count: int, size: int) -> NoisyCrops:
    """Large photos are soft at 100%, so most crops are enlarged."""
    scene = torch.cat(
        [sharp.crops(1, size, (shrink, shrink)) for shrink in torch.empty(count).uniform_(-1.1, 1.0).exp().tolist()]
    )
    scene = torch.lerp(scene, uniform(scene, 0, 0.2), posts(scene) * chance(scene, 0.15))
    air = (
        uniform(scene, 0.06, 0.85)
        * log_uniform(scene, 0.75, 1.15, 3)
        * (log_uniform(scene, 0.01, 0.3) * field(scene, 1)).exp()
    )
    through = log_uniform(scene, 0.03, 1.1) * (0.3 * field(scene, 2)).exp() * chance(scene, 0.9)
    bank = torch.lerp(blob(scene), (field(scene, 2) * log_uniform(scene, 3, 100)).sigmoid(), chance(scene, 0.7))
    clean = torch.lerp(air, scene, (through * (1 - bank * chance(scene, 0.4))).clamp_max(1))
    # Stars and distant lamps are as small as noise, but far brighter.
    points = (torch.rand_like(clean[:, :1]) < 3e-4) * chance(scene, 0.12) * log_uniform(scene, 0.8, 4)
    clean = (clean + soften(points, uniform(scene, 0.5, 1.3), 3)).clamp(0, 1)

    grain = torch.lerp(_made_up_noise(clean), 16 * (noise.crops(count, size, (0.75, 1.25)) - 0.5), chance(scene, 0.5))
    amount = log_uniform(scene, 0.0006, 0.05) * chance(scene, 0.9) * (1 - uniform(scene, -0.3, 0.7) * luminance(clean))
    # A phone smooths some places more than others.
    amount = amount * (uniform(scene, 0, 0.4) * chance(scene, 0.5) * field(scene, size // 24)).exp()
    # The blocks of a JPEG lie anywhere in a photo that has been cropped since.
    shift = torch.randint(16, (2,)).tolist()
    noisy = F.pad(clean + amount * grain, (shift[0], 0, shift[1], 0), mode="reflect").clamp(0, 1)
    noisy = jpeg(noisy, 100 - 38 * uniform(scene, 0, 1) ** 2)[..., shift[1] :, shift[0] :]
    # The plainest parts of a photo may have been smoothed more than the rest. Some photos have no plain part at all.
    misjudged = log_uniform(scene, 0.3, 1.1) * log_uniform(scene, 1, 5) ** chance(scene, 0.15)
    return NoisyCrops(noisy, clean, misjudged * roughness(torch.lerp(noisy - clean, amount * grain, 0.5)))


def masked_by_texture(crops: NoisyCrops) -> Tensor:
    """From 0 in empty air to 1 where the scene's own texture hides the noise.

    The least-squares answer would wipe out faint foliage along with the noise, and the eye minds that far more.
    """
    # The mean of square roots is high on texture, and stays low beside a lone edge.
    texture, noise = (
        blur((x - blur(x, 2.5)).abs().sqrt(), 3).square()
        for x in (luminance(crops.clean), luminance(crops.noisy - crops.clean))
    )
    return smoothstep(texture / (noise + 1e-4), 0.3, 1.1)


def _made_up_noise(like: Tensor) -> Tensor:
    """Clumped as after a phone's own denoising, then sharpened, with broader blotches of colour."""

    def unit(noise: Tensor) -> Tensor:
        return noise / noise.std((1, 2, 3), keepdim=True)

    grey = soften(torch.randn_like(like[:, :1]), log_uniform(like, 0.3, 2.5))
    grey = _wormy(grey, uniform(like, 0.5, 2.5) * chance(like, 0.4))
    grey = unit(grey - uniform(like, 0, 0.9) * soften(grey, uniform(like, 1, 3)))
    grey = unit(grey * (1 + uniform(like, 0, 1) * chance(like, 0.3) * grey.abs()))
    color = unit(soften(torch.randn_like(like), log_uniform(like, 0.4, 3.5)))
    return unit(grey + uniform(like, 0, 1) * 1.3 * color)


def _wormy(noise: Tensor, pixels: Tensor) -> Tensor:
    """Pushed about by ``pixels``, into the short streaks that a filter leaves when it takes noise for edges."""
    side, (rows, columns) = noise.shape[3], coordinates(noise)
    grid = torch.stack(torch.broadcast_tensors(columns, rows)) + pixels / side * field(noise, side // 5, 2)
    return F.grid_sample(noise, 2 * grid.movedim(1, -1) - 1, "bicubic", "reflection", align_corners=True)
