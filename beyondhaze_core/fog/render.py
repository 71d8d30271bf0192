"""Fog is worked out on a small view of the photo, then laid over the photo itself, one band of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import torch
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import enlarged_bands, planar
from ..imaging.tensors import check_output, size_of, without_autocast
from .depth import Depth, distance_of
from .generator import FogGenerator
from .methods import DAY_THICKNESS, SKY_THICKNESS, Veil
from .mixing import Mixer
from .settings import FogSettings
from .sky import read_sky
from .view import View
from .volume import density_up_to, mean_densities


@dataclass(frozen=True)
class Placing:
    """What, besides the settings, says where one frame's fog lies."""

    depth: Depth
    holdout: Tensor | None = None
    """At the photo's size."""
    frame: int = 0
    pan: tuple[float, float] = (0.0, 0.0)


def foggy_bands(
    photo: Tensor, view: View, settings: FogSettings, model: FogGenerator, placing: Placing
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield ``(rows, foggy colours, transmission)`` for each band of ``photo`` ``[B, 3, H, W]``."""
    veil: Veil = model.methods[settings.method](view)
    depth = placing.depth
    # The generator's texture corrects its own thickness and colour, so replacing either drops both corrections.
    if settings.color != "auto" or (depth.given is not None and veil.texture is not None):
        veil = veil._replace(texture=None, color=None)
    if depth.given is not None:
        veil = veil._replace(thickness=torch.full_like(veil.thickness, DAY_THICKNESS), power=1.0, sky=None)
    for maps in (veil.thickness, depth.land, depth.sky):
        check_output(maps, "The fog model")
    mixer, size = Mixer(view, veil, depth, settings, model), size_of(photo)
    veiled = _veiled_bands(photo, veil, depth, settings, placing, view.white)
    for (rows, band, transmission, reached), (_, maps) in zip(veiled, enlarged_bands(mixer.maps, size), strict=True):
        foggy = mixer.mix(band, transmission, maps)
        if placing.holdout is not None:
            behind = 1 - placing.holdout[..., rows, :]
            reached, transmission = behind * (1 if reached is None else reached), 1 - behind * (1 - transmission)
        yield rows, foggy if reached is None else torch.lerp(photo[..., rows, :], foggy, reached), transmission


@without_autocast()
def foggy(photo: Tensor, view: View, settings: FogSettings, model: FogGenerator, depth: Depth | None = None) -> Tensor:
    """The whole foggy batch at once, with gradients: for training."""
    placing = Placing(depth or Depth.estimated(view))
    return torch.cat([band for _, band, _ in foggy_bands(photo, view, settings, model, placing)], dim=2)


def _veiled_bands(
    photo: Tensor, veil: Veil, depth: Depth, settings: FogSettings, placing: Placing, white: float | None
) -> Iterator[tuple[slice, Tensor, Tensor, Tensor | None]]:
    """Yield ``(rows, the scene behind the fog, transmission, 0 where it is nearer than the fog's start)``."""
    size, thickness = size_of(photo), settings.amount * veil.thickness
    densities = mean_densities(depth, settings, veil.unevenness, placing.frame, placing.pan)
    volumes = enlarged_bands(densities, size) if settings.patchiness or settings.ground else repeat((None, None))
    skies = repeat((None, None)) if veil.sky is None else enlarged_bands(veil.sky, size)
    in_sky = settings.amount * SKY_THICKNESS * (1 - depth.start / distance_of(depth.start.new_zeros(())))
    for (rows, optical), distance, (_, volume), (_, sky) in zip(
        enlarged_bands(thickness, size), depth.bands(photo), volumes, skies, strict=False
    ):
        band, reached = planar(photo[..., rows, :]).clamp(0, white), None
        optical = optical * torch.exp(veil.power * distance.clamp_min(1e-6).log())
        if volume is not None:
            optical = optical * density_up_to(distance, volume)
        if settings.start:
            beyond = (1 - depth.start / distance.clamp_min(1e-6)).clamp_min(0)
            optical, reached = optical * beyond, smoothstep(beyond, 0, 0.15)
        transmission = torch.exp(-optical)
        if sky is not None:
            share, greying = read_sky(sky, band if white else band.clamp_max(1))
            through = torch.exp(-torch.maximum(optical, in_sky if volume is None else in_sky * volume[:, -1:]))
            # The blue fades as the sky itself does.
            band = torch.addcmul(band, 0.85 * (1 - through) * (1 - share), greying).clamp(0, white)
            if reached is not None:
                # A near reflection of the sky is not sky enough to be fogged.
                reached = torch.maximum(reached, smoothstep(share, 0.2, 0.6))
                share = share * reached
            transmission = torch.lerp(transmission, through, share)
        yield rows, band, transmission, reached
