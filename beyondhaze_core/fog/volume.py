"""Fog as a volume: its density in slabs at growing distances, averaged along each line of sight."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import Size, resize
from ..imaging.scattering import smooth_noise
from .depth import CLEAR_FIELD, HORIZON, Depth
from .settings import FogSettings

_SLABS, _NEAREST, _FURTHEST = 10, 0.2, 16.0
_LOG_STEP = math.log(_FURTHEST / _NEAREST) / (_SLABS - 1)
# Bumps across the canvas, amplitude, and speed. Unequal speeds make the patches change as they move.
_OCTAVES = ((8, 0.75, 0.7), (17, 0.5, 1.0), (37, 0.3, 1.3))
_CANVAS = (192, 192)
_WIDTHS_PER_FRAME = 0.01
# In camera heights: the top of ground fog, and how much higher it billows for each unit of distance.
_LAYER_TOP, _LAYER_RISE = 0.45, 0.15
_LAYER_DENSITY = 5.0


def mean_densities(
    depth: Depth, settings: FogSettings, unevenness: Tensor | float, frame: int, pan: tuple[float, float]
) -> Tensor:
    """``[B, slabs, h, w]``: the mean density from where the fog starts to the far side of each slab. Even fog has 1.

    ``pan`` is how far the scene has moved in the frame, down and right, in shares of its sides.
    """
    size = (depth.land.shape[2] // 3, depth.land.shape[3] // 3)
    ends = _NEAREST * torch.exp(_LOG_STEP * torch.arange(_SLABS, device=depth.land.device)).view(1, -1, 1, 1)
    middles = ends * math.exp(-_LOG_STEP / 2)
    ripple = depth.land.new_zeros(len(depth.land), _SLABS, *size)
    # Real fog is nearly even, so the lower half of the range is gentle.
    spread = settings.patchiness**1.5 * unevenness
    if settings.patchiness:
        ripple += spread * _patches(size, middles, settings.seed, settings.drift * frame, pan)
    density = torch.exp(1.2 * ripple - 0.45 * spread**2)
    if settings.ground:
        height = 1 - ground_plane(depth, size) * (middles + CLEAR_FIELD)
        top = (_LAYER_TOP + _LAYER_RISE * middles) * torch.exp(0.4 * ripple)
        # The layer thins out towards the camera, so that the nearest figures stand in front of it.
        rise = (height / top - 0.2).clamp(0, 5)
        layer = _LAYER_DENSITY * torch.exp(-rise * (1.2 + 1.1 * rise)) * smoothstep(middles, 0.2, 0.9)
        density = density * (1 - settings.ground + settings.ground * layer)
    reached = (ends - depth.start).clamp_min(0)
    lengths = reached.diff(dim=1, prepend=torch.zeros_like(reached[:, :1])) + 1e-6
    return (density * lengths).cumsum(1) / lengths.cumsum(1)


def density_up_to(distance: Tensor, densities: Tensor) -> Tensor:
    """Read `mean_densities`, enlarged to the size of ``distance``, at each pixel's own distance."""
    place = (distance / _NEAREST).clamp_min(1).log().div(_LOG_STEP).clamp_max(_SLABS - 1.001).nan_to_num()
    slab = place.long()
    return torch.lerp(densities.gather(1, slab), densities[:, 1:].gather(1, slab), place.frac())


def ground_plane(depth: Depth, size: Size) -> Tensor:
    """``[B, 1, *size]``: the inverse distance at which each line of sight meets the ground. Negative above the horizon.

    For a plane, that is linear in the picture. Things stand on the ground, so it is fitted as a lower bound.
    """
    land, sky = (resize(x, (32, 32)).flatten(2).mT for x in (depth.nearness + HORIZON, depth.sky))
    places, bound = _places((32, 32), land.device), land - HORIZON * sky
    # Without land to go by: a level camera, with the horizon a little above the middle.
    usual = land.new_tensor([1.6, 0.0, 0.1]).view(3, 1)
    # Cameras are seldom rolled, and a sloping skyline would otherwise pass for a tilted ground.
    pull = torch.diag(land.new_tensor([30.0, 3e4, 2.0]))
    plane = usual
    for _ in range(10):
        above = (bound - places @ plane) / land
        weight = (
            (0.7 + places[:, :1]) * torch.where(above > 0, 0.15 * (1 - sky), 1 + 4 * sky) / (above.abs() + 0.1) / land
        )
        weighted = (weight * places).mT
        plane = torch.linalg.solve((weighted @ places + pull).cpu(), (weighted @ bound + pull @ usual).cpu()).to(land)
    slope = plane[:, :1].clamp_min(0.25)
    below = _places(size, land.device) @ torch.cat([slope, plane[:, 1:]], dim=1)
    # The sky rises at least as steeply as for that camera. A view down onto far land would otherwise be all fog.
    return torch.where(below < 0, below * (usual[0] / slope).clamp_min(1), below).view(-1, 1, *size)


def _places(size: Size, device: torch.device) -> Tensor:
    """``[h w, 3]``: down and across from the middle, in shares of the sides, and 1."""
    places = torch.cartesian_prod(*(torch.linspace(-0.5, 0.5, side, device=device) for side in size))
    return F.pad(places, (0, 1), value=1.0)


def _patches(size: Size, distances: Tensor, seed: int, travel: float, pan: tuple[float, float]) -> Tensor:
    """A field ``[1, slabs, *size]`` of about unit variance, blown to the right by ``travel`` frames of full drift."""
    rng, device = torch.Generator().manual_seed(seed % 2**64), distances.device
    down, across, _ = _places(size, device).view(*size, 3).unbind(2)
    # Further slabs show more of the canvas, so their patches are smaller and seem to drift more slowly.
    zoom, corners = (distances.view(-1, 1, 1) / 2).sqrt(), 4 * torch.rand(2, _SLABS, 1, 1, generator=rng).to(device)
    # Fog lies in banks, wider than they are tall.
    down, across = 1.3 * zoom * (down - pan[0]) + corners[0], 0.65 * zoom * (across - pan[1]) + corners[1]
    field = torch.zeros_like(down)
    for cells, amplitude, speed in _OCTAVES:
        canvas = smooth_noise((1, 1), _CANVAS, cells, device, rng)
        grid = torch.stack([across - 0.65 * speed * _WIDTHS_PER_FRAME * travel, down], dim=-1).flatten(0, 1)[None]
        field += amplitude * F.grid_sample(canvas, grid, padding_mode="reflection", align_corners=True).view_as(field)
    return field[None]
