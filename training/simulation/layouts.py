"""What the distance network's photos lack: thin things of known distance, and other cameras and weather."""

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.imaging.color import luminance
from beyondhaze_core.imaging.resample import blur
from simulation.draws import chance, coordinates, log_uniform, uniform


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
