"""Street lamps: their colours, their light on the scene, and their glow in fog."""

from typing import NamedTuple

import torch
from torch import Tensor

from beyondhaze_core.imaging.color import luminance, smoothstep
from simulation.draws import chance, coordinates, log_uniform, uniform
from simulation.shot import GLOW_KEPT

# Linear colours: sodium (three), tungsten, warm and cold white, LED, mercury, teal, dusk, and red and green signals.
_COLORS = torch.tensor(
    [[1, 0.22, 0.02], [1, 0.33, 0.05], [1, 0.45, 0.1], [1, 0.62, 0.25], [1, 0.8, 0.5], [1, 0.92, 0.8], [1, 1, 1],
     [0.75, 0.88, 1], [0.65, 1, 0.7], [0.25, 0.8, 1], [0.45, 0.55, 1], [1, 0.06, 0.05], [0.9, 0.9, 0.35]]
)  # fmt: skip
_COUNT = 5


class Lamps(NamedTuple):
    cores: Tensor
    glow: Tensor
    clear_glow: Tensor
    poles: Tensor
    """1 on the posts that some of them stand on."""


def lamp_color(like: Tensor) -> Tensor:
    color = _COLORS[torch.randint(len(_COLORS), (len(like),))].to(like.device)[..., None, None]
    color = color * log_uniform(like, 0.85, 1.17, 3)
    return color / color.amax(1, keepdim=True)


def relight(linear: Tensor, color: Tensor, amount: Tensor) -> Tensor:
    """A scene as if partly lit by ``color``, with its own lamps still white."""
    lit = torch.lerp(linear, luminance(linear), 0.6) * color / luminance(color) ** 0.7
    return torch.lerp(linear, lit, amount * (1 - smoothstep(linear.amin(1, keepdim=True), 0.5, 1.0)))


def planted_lamps(like: Tensor, color: Tensor, prominent: bool) -> Lamps:
    """Up to five lamps, most of them of ``color``. Some glows blow out, and most ``prominent`` ones do."""

    def each(low: float, high: float) -> Tensor:
        return uniform(like, low, high, _COUNT)

    rows, columns = coordinates(like)
    # The network sees photos squeezed to a square, so round lamps come as ellipses.
    squeeze = log_uniform(like, 0.8, 1.35)
    down, across = (rows - each(-0.03, 0.7)) / squeeze, (columns - each(-0.03, 1.03)) * squeeze
    squared = down**2 + across**2
    lit = (each(0, 1) < uniform(like, 0.3 if prominent else -0.1, 1.0)).float()
    width = log_uniform(like, 0.012, 0.09) * log_uniform(like, 0.35, 1.5, _COUNT)
    peak = lit * log_uniform(like, 2.5 if prominent else 0.8, 11) * log_uniform(like, 0.5, 1.5, _COUNT)
    radius = (0.003 + width * uniform(like, 0.08, 0.2)).square()
    cores = 30 * lit / (1 + (squared / radius).square().square())
    # Lanterns and signs are wide, and have an outline that their own glow is too weak to hide.
    wide = chance(like, 0.3, _COUNT) * (width < 0.05)
    halves = (width * log_uniform(like, 0.35, 1.1, _COUNT) for _ in range(2))
    inside = (half - x.abs() for half, x in zip(halves, (down, across + each(-0.3, 0.3) * down), strict=True))
    cores = torch.lerp(cores, 8 * lit * (0.7 * like.shape[3] * torch.minimum(*inside)).clamp(0, 1) ** 3, wide)
    peak = torch.lerp(peak, peak.clamp_max(1.3), wide)
    glow = peak * (-uniform(like, 0.7, 1.35) * (squared / width**2).log1p()).exp()
    steepness = down * (squared + radius).rsqrt()
    cone = 0.2 + 1.5 * torch.sigmoid(log_uniform(like, 4, 20) * (steepness - uniform(like, 0, 0.8)))
    glow = glow * torch.lerp(torch.ones_like(cone), cone, chance(like, 0.25))
    # A lens's flare has uneven rays.
    rays = torch.sin(each(6, 25) * steepness + each(2, 9) * across * (squared + radius).rsqrt())
    glow = glow * (1 + rays * uniform(like, 0.03, 0.2) * chance(like, 0.3))
    window = (1 + squared / (0.8 * width).square()).rsqrt()
    clear_glow = (1 - GLOW_KEPT) * glow * window * window * window
    hues = torch.stack([torch.lerp(color, lamp_color(like), chance(like, 0.25)) for _ in range(_COUNT)], 1)[..., 0, 0]
    on_pole = (across.abs() < 0.002 + 0.08 * width) & (down > 1.5 * radius.sqrt()) & (down < 9 * width)
    poles = (on_pole * lit * chance(like, 0.5)).amax(1, keepdim=True)

    def colored(lights: Tensor, white: float) -> Tensor:
        return torch.einsum("bkyx,bkc->bcyx", lights, hues * (1 - white) + white)

    return Lamps(colored(cores, 0.15), colored(glow, 0.01), colored(clear_glow, 0.01), poles)
