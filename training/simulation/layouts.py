"""What the distance network's photos lack: thin things and figures of known distance, and other cameras and weather."""

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.imaging.color import luminance, smoothstep
from beyondhaze_core.imaging.resample import blur, dilate
from simulation.draws import chance, coordinates, field, log_uniform, uniform


def with_poles(photo: Tensor, level: Tensor, sky: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Stand poles, some with arms or blades, on the land of some scenes. Each is as far away as its foot."""
    for _ in range(2):
        foot = torch.cat([uniform(photo, 0.03, 0.97), uniform(photo, 0.45, 1)], dim=1)
        own, in_sky = (F.grid_sample(x, 2 * foot.movedim(1, -1) - 1, align_corners=True) for x in (level, sky))
        height = uniform(photo, 0.3, 1) * (1.15 - own)
        top = foot + height * torch.cat([uniform(photo, -0.05, 0.05), -torch.ones_like(own)], dim=1)
        width = height * log_uniform(photo, 0.004, 0.025)
        cover, angle = _stroke(photo, foot, top, width), uniform(photo, 0, 7)
        for turn in (angle, angle + 2.1, angle + 4.2):
            tip = top + height * uniform(photo, 0.2, 0.6) * torch.cat([turn.cos(), turn.sin()], dim=1)
            cover = cover.maximum(_stroke(photo, top, tip, 0.6 * width) * chance(photo, 0.4))
        cover = cover * chance(photo, 0.25) * (in_sky < 0.1) * (level.maximum(sky) > own - 0.05)
        color = uniform(photo, -0.2, 1.3).clamp(0.05, 1) * photo.amax((1, 2, 3), keepdim=True)
        color = (color * log_uniform(photo, 0.88, 1.05, 3)).clamp_max(1)
        photo, level, sky = photo.lerp(color, cover), level.lerp(own, cover), sky * (1 - cover)
    return photo, level, sky


def with_figures(photo: Tensor, level: Tensor, sky: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Stand figures in some scenes. Legs, body and head differ in colour, but are all as far away as the feet."""
    for _ in range(2):
        foot = torch.cat([uniform(photo, 0.05, 0.95), uniform(photo, 0.55, 1)], dim=1)
        own, in_sky = (F.grid_sample(x, 2 * foot.movedim(1, -1) - 1, align_corners=True) for x in (level, sky))
        height, stout = uniform(photo, 0.25, 0.75) * (1.1 - own), log_uniform(photo, 0.6, 1.2)
        shown = chance(photo, 0.25) * (in_sky < 0.1) * (level.maximum(sky) > own - 0.05)
        hips, neck = (foot + height * _offset(photo, 0.04, rise) for rise in (0.5, 0.77))
        legs = [(foot + height * _offset(photo, 0.13, 0.04), hips, 0.045) for _ in range(2)]
        arms = [(neck, hips + height * _offset(photo, 0.25, 0.03), 0.028) for _ in range(2)]
        face, hair = (neck + height * _offset(photo, 0.015, rise) for rise in (0.14, 0.175))
        head = [(neck, hair, 0.025), (face, hair, 0.05)]
        for parts in (legs, arms, [(hips, neck, 0.09)], head, [(hair, face, 0.03)]):
            strokes = [_stroke(photo, start, end, height * stout * width) for start, end, width in parts]
            cover = shown * torch.stack(strokes).amax(0)
            color = uniform(photo, 0.2, 1) ** 2 * log_uniform(photo, 0.55, 1.2, 3) * photo.amax((1, 2, 3), keepdim=True)
            color = (color * (uniform(photo, 0.05, 0.35) * field(photo, 40)).exp()).clamp_max(1)
            photo, level, sky = photo.lerp(color, cover), level.lerp(own, cover), sky * (1 - cover)
    return photo, level, sky


def with_sky_colored_land(photo: Tensor, sky: Tensor) -> Tensor:
    """Paint a stretch of land in the sky's colour or in blue, as roofs, signs and far mountains often are."""
    land = 1 - dilate(sky, 1)
    own = (photo * sky).mean((2, 3), keepdim=True) / (sky.mean((2, 3), keepdim=True) + 1e-4)
    paint = torch.lerp(own, photo.new_tensor([0.3, 0.45, 0.85]).view(3, 1, 1), uniform(photo, -0.5, 1).clamp_min(0))
    painted = (paint * uniform(photo, 0.55, 1) * (0.55 + luminance(photo))).clamp_max(1)
    return photo.lerp(
        painted, land * smoothstep(field(photo, 3), 0, 0.5) * uniform(photo, 0.6, 1) * chance(photo, 0.25)
    )


def _offset(like: Tensor, sway: float, rise: float) -> Tensor:
    return torch.cat([uniform(like, -sway, sway), uniform(like, -1.05 * rise, -0.95 * rise)], dim=1)


def _stroke(like: Tensor, start: Tensor, end: Tensor, half_width: Tensor) -> Tensor:
    """1 on the line between two points ``[B, 2, 1, 1]``, given as shares across and down."""
    rows, columns = coordinates(like)
    across, down, (run, rise) = columns - start[:, :1], rows - start[:, 1:], (end - start).chunk(2, dim=1)
    along = ((across * run + down * rise) / (run * run + rise * rise)).clamp(0, 1)
    return (0.5 + like.shape[3] * (half_width - torch.hypot(across - along * run, down - along * rise))).clamp(0, 1)


def restyled(photo: Tensor, level: Tensor, sky: Tensor) -> Tensor:
    """Other exposures, colours, lenses and air, so that the network goes by shape."""
    far = (2.5 * (level.maximum(sky) - uniform(photo, 0.2, 0.6))).clamp(0, 1)
    photo = photo.lerp(blur(photo * far, 2) / blur(far, 2).clamp_min(1e-3), far * chance(photo, 0.1))
    air = (1.5 * photo.mean((1, 2, 3), keepdim=True)).clamp_max(0.9)
    photo = photo.lerp(air, far * uniform(photo, 0.3, 0.85) * chance(photo, 0.12))
    photo = torch.lerp(luminance(photo), photo, uniform(photo, -0.1, 1.5).clamp_min(0)).clamp_min(0)
    photo = photo ** log_uniform(photo, 0.67, 1.5) * uniform(photo, 0.8, 1.25) * uniform(photo, 0.9, 1.1, 3)
    grain = uniform(photo, -0.02, 0.02).clamp_min(0) * torch.randn_like(photo[:, :1])
    return (photo + uniform(photo, -0.03, 0.05) + grain).clamp(0, 1)
