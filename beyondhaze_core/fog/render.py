"""Fog is worked out on a small view of the photo, then laid over the photo itself, one band of rows at a time."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from ..imaging import scattering
from ..imaging.color import smoothstep, to_linear, to_srgb
from ..imaging.resample import enlarged_bands, resize
from ..imaging.tensors import check_output, size_of, without_autocast
from .generator import FogGenerator
from .methods import SKY_THICKNESS, Veil
from .patches import patches, placement
from .settings import FogSettings
from .sky import read_sky
from .view import View


def foggy_bands(
    photo: Tensor, view: View, settings: FogSettings, model: FogGenerator, depth: Tensor | None = None, frame: int = 0
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield ``(rows, foggy colours, transmission)`` for each band of ``photo`` ``[B, 3, H, W]``."""
    veil: Veil = model.methods[settings.method](view)
    # The generator's texture corrects its own thickness and colour, so replacing either drops both corrections.
    if settings.color != "auto" or (depth is not None and veil.texture is not None):
        veil = veil._replace(texture=None, color=None)
    colors = _Colors(view, veil, settings, model)
    veiled, lights = (
        _veiled_bands(photo, veil, settings, depth, frame, view.white),
        enlarged_bands(colors.maps, size_of(photo)),
    )
    for (rows, band, transmission), (_, maps) in zip(veiled, lights, strict=True):
        yield rows, colors.mix(band.clamp(0, view.white), transmission, maps), transmission


@without_autocast()
def foggy(photo: Tensor, view: View, settings: FogSettings, model: FogGenerator) -> Tensor:
    """The whole foggy batch at once, with gradients: for training."""
    return torch.cat([band for _, band, _ in foggy_bands(photo, view, settings, model)], dim=2)


def _veiled_bands(
    photo: Tensor, veil: Veil, settings: FogSettings, depth: Tensor | None, frame: int, white: float | None
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield ``(rows, the scene behind the fog, transmission)``."""
    check_output(veil.thickness, "The fog model")
    field = torch.zeros_like(veil.thickness)
    if settings.patchiness:
        field = veil.unevenness * patches(size_of(field), settings.seed, settings.drift * frame, photo.device)
    gain, extra = (settings.amount * term for term in placement(field, settings.patchiness, settings.ground))
    land = torch.exp(-gain * veil.thickness - extra)
    if depth is not None:
        for rows, maps in enlarged_bands(torch.cat([gain, extra], dim=1), size_of(photo)):
            yield rows, photo[..., rows, :], torch.exp(-maps[:, :1] * _thickness_at(depth[..., rows, :]) - maps[:, 1:])
    elif veil.sky is None:
        for rows, transmission in enlarged_bands(land, size_of(photo)):
            yield rows, photo[..., rows, :], transmission
    else:
        check_output(veil.sky, "The fog model")
        sky = torch.exp(-gain * veil.thickness.clamp_min(SKY_THICKNESS) - extra)
        for rows, maps in enlarged_bands(torch.cat([land, sky, veil.sky], dim=1), size_of(photo)):
            band = photo[..., rows, :].contiguous().clamp(0, white)
            share, greying = read_sky(maps[:, 2:], band if white else band.clamp_max(1))
            # The blue fades as the sky itself does.
            overcast = 0.85 * (1 - maps[:, 1:2]) * (1 - share)
            yield rows, torch.addcmul(band, overcast, greying), torch.lerp(maps[:, :1], maps[:, 1:2], share)


def _thickness_at(depth: Tensor) -> Tensor:
    """Depth nodes give nearness, about the inverse of distance: white has little fog, and black as much as sky."""
    return 0.6 * (1.15 - depth) / (depth + 0.07)


class _Colors:
    """The airlight and the glow as small maps, and how they mix with a band of the photo."""

    def __init__(self, view: View, veil: Veil, settings: FogSettings, model: FogGenerator) -> None:
        size = size_of(view.image)
        self.linear = veil.color is None
        self.glows, self.white = settings.glow > 0, view.white
        if veil.color is not None:
            airlight = veil.color
        elif isinstance(settings.color, str):
            airlight = resize(model.light(view, settings.amount), size)
        else:
            airlight = to_linear(view.image.new_tensor(settings.color)).view(1, 3, 1, 1)
        # Both grow with the share of light that is scattered, which is 0.63 at the trained density.
        scattered = 1 - math.exp(-settings.amount)
        parts = [airlight.expand_as(view.image)]
        if self.glows:
            halo = resize(model.light.halos(view), size) * (settings.glow * scattered)
            parts += [halo, (2 * view.lamp_gate).clamp_max(1) * min(settings.glow, 1.0)]
        if veil.texture is not None:
            parts.append(veil.texture * (scattered / (1 - math.exp(-1))))
        self.maps = torch.cat(parts, dim=1)
        check_output(self.maps, "The fog model")

    def mix(self, band: Tensor, transmission: Tensor, maps: Tensor) -> Tensor:
        airlight, halo, gate, texture = maps.tensor_split([3, 6, 7] if self.glows else [3, 3, 3], dim=1)
        if self.linear:
            clear = to_linear(band)
            mixed = scattering.scatter(clear, transmission, airlight)
        else:
            # Eq. 1 and the baselines mix the stored values, not light.
            mixed = scattering.scatter(band, transmission, airlight)
            mixed = (mixed + texture if texture.numel() else mixed).clamp(0, self.white)
            if not self.glows:
                return mixed
            clear, mixed = to_linear(band), to_linear(mixed)
        if self.glows and self.white is None:
            mixed = mixed + halo  # Its lamps are as bright as they really were, and need no help.
        elif self.glows:
            # A lamp is far brighter than the white it was clipped to, so it shines through.
            lamp = gate * smoothstep(clear.amax(1, keepdim=True), 0.5, 1.0)
            mixed = torch.addcmul(mixed + halo, clear, lamp * ((transmission + 1e-12) ** 0.12 - transmission))
        return to_srgb(mixed, self.white)
