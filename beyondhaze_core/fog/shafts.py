"""Light that fog makes visible: rays from the sun or the brightest lamp, and cones under street lamps."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.color import luminance, smoothstep
from ..imaging.resample import blur, dilate, resize
from ..imaging.scattering import smooth_noise
from ..imaging.tensors import size_of
from .depth import Depth
from .view import View, shrink
from .volume import ground_plane

_TAPS, _PASSES = 4, 3
# The length of a cone, as a share of the frame's height, for a far and for a near lamp.
_CONES = (0.1, 0.3)


def rays(view: View, depth: Depth, seed: int) -> Tensor:
    """``[B, 1, h, w]``: the logarithm of a gain on the fog's light, which is low where something casts a shadow."""
    lamps, nearness, grey = resize(luminance(view.lamps), size_of(view.image)), depth.nearness, luminance(view.linear)
    sunlight = smoothstep(grey, 0.3, 1.0).square() * (0.2 + depth.sky)
    sun, sunny = _brightest(sunlight)
    # A sun that is out of view stands above the frame, on the side where the sky is brightest.
    sun = torch.lerp(torch.cat([1.5 * sun[..., :1], torch.full_like(sun[..., 1:], -1.6)], dim=3), sun, sunny)
    lamp = _brightest(lamps)[0]
    lamplit = smoothstep(lamps.amax((2, 3), keepdim=True), 0.1, 1) * (1 - view.daylight)
    # In a room with no lamp, a window stands for the sun.
    by_day = (lamplit < 0.5).float()
    source = torch.lerp(lamp, sun, by_day)
    # By day light comes from the sky, and through any bright gap. A lamp's is stopped by all that stands before it.
    behind_lamp = smoothstep(nearness - _sample(dilate(nearness, 2), lamp), 0.08, 0.0)
    open_air = torch.lerp(behind_lamp, torch.maximum(depth.sky * grey.sqrt(), smoothstep(grey, 0.5, 1)), by_day)

    height, width = size_of(grey)
    grid = F.affine_grid(torch.eye(2, 3, device=grey.device)[None], [1, 1, height, width], align_corners=False)
    across, down = ((grid - source) * grid.new_tensor([width / height, 1])).movedim(3, 1).chunk(2, dim=1)
    radius = torch.hypot(across, down) + 1e-3
    lit = _towards(open_air, grid, source)
    # Leaves, clouds and the lamp's own glass, too fine or too far to be seen, also break the light into rays.
    canvas = smooth_noise((1, 1), (256, 256), 24, grey.device, torch.Generator().manual_seed(seed % 2**64))
    broken = _sample(canvas.expand(len(grey), -1, -1, -1), (torch.cat([across, down], dim=1) / radius).movedim(1, 3))
    shadows = torch.tanh(2.5 * (lit - blur(lit, 14)) / (blur(lit, 14) + 0.05))
    present = torch.lerp(lamplit, torch.maximum(view.daylight, sunny), by_day)
    reach = torch.lerp(torch.exp(-1.3 * radius), torch.exp(-0.3 * radius), by_day) * smoothstep(radius, 0, 0.15)
    return present * reach * blur(1.1 * shadows + (0.3 - 0.15 * depth.sky * view.daylight) * broken, 1.0)


def cones(view: View, depth: Depth) -> Tensor:
    """``[B, 3, h, w]``: linear light under each lamp that hangs above the camera, hidden by what stands in front."""
    nearness = shrink(depth.nearness, 2)
    size = size_of(nearness)
    # A street lamp outshines all round it, which a window in a lit wall does not.
    peak = luminance(blur(view.lamps, 0.8))
    alone = smoothstep(peak / (blur(peak, 5) + 0.02), 2, 6) * smoothstep(peak / (dilate(peak, 8) + 1e-3), 0.4, 0.9)
    lamps = view.lamps * alone * smoothstep(ground_plane(depth, size), 0.1, -0.02)
    # The moon has no land beside it.
    lamps = lamps * smoothstep(blur(1 - shrink(depth.sky, 2), 0.1 * size[0]), 0.01, 0.06)
    own = shrink(dilate(depth.land, 2), 2)
    light = torch.zeros_like(lamps)
    for length, share in zip(_CONES, (smoothstep(own, 0.35, 0.1), smoothstep(own, 0.1, 0.35)), strict=True):
        weight = share * luminance(lamps)
        spread = _hung(torch.cat([share * lamps, weight, weight * own], dim=1), length * size[0])
        hidden = smoothstep(nearness / (spread[:, 4:] / (spread[:, 3:4] + 1e-6) + 0.03), 1.3, 2.2)
        light += spread[:, :3] * (1 - hidden)
    return light / (1 + 2 * light.amax(1, keepdim=True))


def _hung(maps: Tensor, length: float) -> Tensor:
    """``maps`` convolved with a cone of light that opens downwards."""
    height, width = size_of(maps)
    size = 2 * height, 2 * width
    down, across = (torch.fft.fftfreq(side, 1 / side, device=maps.device) for side in size)
    radius = torch.hypot(down[:, None], across)
    cone = smoothstep(down[:, None] / (radius + 0.5), math.cos(0.7), math.cos(0.4))
    cone = 0.25 * cone * torch.exp(-radius / length) / (radius + 6)
    spread: Tensor = torch.fft.irfft2(torch.fft.rfft2(maps, size) * torch.fft.rfft2(cone), size)
    return spread[..., :height, :width].clamp_min(0)


def _brightest(light: Tensor) -> tuple[Tensor, Tensor]:
    """Where ``light`` peaks, as a point for `grid_sample`, and from 0 to 1 how much that peak stands out."""
    broad = blur(light, 6) + 1e-6
    peak = broad.amax((2, 3), keepdim=True)
    weight = (broad / peak).clamp_min(0.3) ** 40
    axes = [torch.linspace(-1, 1, side, device=light.device) for side in size_of(light)]
    point = [(weight.sum(2 + axis) * axes[1 - axis]).sum(2) / weight.sum((2, 3)) for axis in (0, 1)]
    compact = smoothstep(smoothstep(broad / peak, 0.5, 0.8).mean((2, 3), keepdim=True), 0.14, 0.06)
    return torch.cat(point, dim=1).view(-1, 1, 1, 2), compact * smoothstep(peak, 0.08, 0.3)


def _towards(maps: Tensor, grid: Tensor, source: Tensor) -> Tensor:
    """The mean of ``maps`` along the line from each pixel nearly to ``source``. Each pass is four times finer."""
    for finer in range(_PASSES):
        zooms = (0.15 ** (tap / _TAPS ** (finer + 1)) for tap in range(_TAPS))
        maps = torch.stack([_sample(maps, source + (grid - source) * zoom) for zoom in zooms]).mean(0)
    return maps


def _sample(maps: Tensor, points: Tensor) -> Tensor:
    return F.grid_sample(maps, points, padding_mode="border", align_corners=False)
