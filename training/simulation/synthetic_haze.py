"""Random night and day haze over clear photos, with the targets that the prior should reach."""

from typing import NamedTuple

import torch
from torch import Tensor

from beyondhaze_core.format1.prior import THUMBNAIL
from beyondhaze_core.format1.prior_network import STRIDE
from beyondhaze_core.imaging.color import luminance, smoothstep, to_linear, to_srgb
from beyondhaze_core.imaging.resample import blur, dilate, resize
from beyondhaze_core.imaging.scattering import glow, lamp_light, scatter
from beyondhaze_core.imaging.tensors import size_of
from simulation.draws import blob, chance, coordinates, field, log_uniform, uniform

# Linear colours of street lighting: sodium, tungsten, white, LED, mercury, dusk and a red signal.
_LAMP_COLORS = torch.tensor(
    [[1, 0.3, 0.04], [1, 0.45, 0.1], [1, 0.62, 0.25], [1, 0.8, 0.5], [1, 0.92, 0.8], [1, 1, 1], [0.75, 0.88, 1],
     [0.6, 1, 0.7], [0.35, 0.8, 1], [0.45, 0.55, 1], [1, 0.1, 0.08]]
)  # fmt: skip
_LAMPS = 6
_SMALL = (THUMBNAIL // STRIDE,) * 2
_HALF = (THUMBNAIL // 2,) * 2


class Pairs(NamedTuple):
    hazy: Tensor
    clear: Tensor
    glowing: Tensor
    """The target when the veil goes but the glow stays."""
    lost: Tensor


def lamp_color(like: Tensor) -> Tensor:
    color = _LAMP_COLORS[torch.randint(len(_LAMP_COLORS), (len(like),))].to(like.device)[..., None, None]
    color = color * log_uniform(like, 0.88, 1.13, 3)
    return color / color.amax(1, keepdim=True)


def relight(clear: Tensor, color: Tensor, amount: Tensor) -> Tensor:
    """``clear`` as if partly lit by ``color``, with its lamps still white."""
    linear = to_linear(clear)
    tint = color / luminance(color) ** 0.7
    lit = torch.lerp(linear, torch.lerp(linear, luminance(linear), 0.6) * tint, amount)
    return to_srgb(torch.lerp(lit, linear, smoothstep(linear.amin(1, keepdim=True), 0.5, 1.0)))


def day_for_night(day: Tensor) -> Tensor:
    """Pools of light and a dark sky over a day photo. Clear night photos are nearly all of cities; these add trees."""
    rows, _ = coordinates(day)
    light = log_uniform(day, 0.12, 0.5) * (0.8 * field(day, 3) + 1.5 * (rows - 0.6)).exp().clamp_max(2)
    sky = smoothstep(day[:, 2:], 0.45, 0.7) * smoothstep(1 - rows, 0.3, 0.6)
    return to_srgb(to_linear(day) ** 1.2 * light * (1 - 0.93 * sky))


def lost_signal(hazy: Tensor, clear: Tensor, transmission: Tensor) -> Tensor:
    """0 where a third or more of the scene's contrast reached the file, rising to 1 where a thirtieth did."""
    hazy_level, clear_level = (resize(luminance(to_linear(x)), _SMALL) + 0.05 for x in (hazy, clear))
    blown = smoothstep(hazy.amin(1, keepdim=True), 0.9, 1.0) * (1 - smoothstep(luminance(clear), 0.7, 0.95))
    surviving = resize(transmission * (1 - blown), _SMALL) * (clear_level / hazy_level) ** 0.58
    return smoothstep(-surviving.clamp_min(1e-4).log(), 1.1, 3.4)


def night_haze(clear: Tensor, silhouettes: Tensor, real_haze: Tensor) -> Pairs:
    """``silhouettes`` are day photos whose dark parts become foreground; ``real_haze`` lends its airlight."""
    color = lamp_color(clear)
    # A city's clear night has a veil of its own, which the deeper shadows take out of the target.
    clear = _restore_black(clear) ** uniform(clear, 1.05, 1.4)
    clear = relight(clear, color, uniform(clear, 0.3, 1) * chance(clear, 0.6))
    scene = to_linear(clear) * log_uniform(clear, 1.0, 2.0)
    small = resize(to_linear(clear), _SMALL)
    cores, planted_glow = planted_lamps(clear, color)

    spill = blur(small, 20)
    ambient = torch.lerp(color, spill / spill.amax(1, keepdim=True).clamp_min(1e-4), uniform(clear, 0, 0.7))
    ambient = torch.lerp(ambient, luminance(ambient), uniform(clear, 0, 1) ** 2) * log_uniform(clear, 0.015, 0.45)
    ambient = ambient * (uniform(clear, 0, 0.5) * field(small, 2) + 0.08 * field(small, 2, 3)).exp()
    borrowed = blur(-dilate(-resize(to_linear(real_haze), _SMALL), 2), 4) * log_uniform(clear, 0.6, 2)
    ambient = resize(torch.lerp(ambient, borrowed, chance(clear, 0.35)), size_of(clear)).clamp_max(0.7)

    half = resize(to_linear(clear), _HALF)
    lamps = lamp_light(half)
    own_glow = glow(lamps + 0.7 * half, uniform(clear, -0.6, 0.7)) * log_uniform(clear, 0.1, 1.2)
    own_glow = own_glow / (1 + own_glow.mean((1, 2, 3), keepdim=True) / 0.12)
    lamp_glow = resize(own_glow, size_of(clear)) + planted_glow

    # One picture in eight has clear air, and only the glare of its lamps.
    transmission = _transmission(clear, uniform(clear, 0.35, 2.2) * chance(clear, 0.875))
    near = _foreground(silhouettes)
    scene = torch.lerp(scene, to_linear(silhouettes) * color * log_uniform(clear, 0.1, 0.7), near) + cores
    transmission = torch.lerp(transmission, transmission**0.3, near)
    lamp_glow = lamp_glow * (1 - uniform(clear, 0.4, 0.9) * near)

    unclipped = scene + 4 * smoothstep(scene, 0.75, 1.0) * smoothstep(luminance(scene), 0.5, 1.0) * (1 - near)
    hazy = scatter(unclipped, transmission, ambient) + lamp_glow
    # The brightest glow hid all that was behind it. Keeping it gives a lamp a natural falloff in its own colour.
    bright = (lamp_glow + ambient * (1 - transmission)).amax(1, keepdim=True).clamp_max(1)
    target = scene + lamp_glow * bright**1.2
    return _finish(hazy, target, scene + lamp_glow, transmission, ambient * log_uniform(clear, 0.8, 2.5))


def day_haze(clear: Tensor) -> Pairs:
    scene = to_linear(_restore_black(clear)) * log_uniform(clear, 0.65, 1.1)
    airlight = log_uniform(clear, 0.2, 0.85) * _tint(clear, -0.16, 0.2) * log_uniform(clear, 0.97, 1.03, 3)
    airlight = (airlight * (uniform(clear, 0, 0.15) * field(clear, 2)).exp()).clamp_max(0.97)
    transmission = _transmission(clear, log_uniform(clear, 0.2, 1.9))
    rows, _ = coordinates(clear)
    # Skies are endlessly deep: under fog they take its colour, and should come back as they are, not darkened.
    flat = 1 - smoothstep(blur((clear - blur(clear, 1.5)).abs().mean(1, keepdim=True), 2), 0.004, 0.02)
    sky_colored = smoothstep(clear[:, 2:], 0.4, 0.55) * smoothstep(clear[:, 2:] - clear[:, :1], -0.06, -0.01)
    sky = sky_colored * dilate(flat * sky_colored, 8) * smoothstep(1 - rows, 0.3, 0.55)
    scene = torch.lerp(scene, (airlight * 1.05).clamp_max(1), sky * chance(clear, 0.8))
    near = posts(clear) * chance(clear, 0.3)
    scene = torch.lerp(scene, scene * uniform(clear, 0.02, 0.2), near)
    transmission = torch.lerp(transmission, transmission**0.2, near)
    hazy = scatter(scene, transmission, airlight) * log_uniform(clear, 0.8, 1.1)
    target = scatter(scene, 1 - 0.7 * (1 - smoothstep(transmission, 0.01, 0.15)) ** 2, airlight)
    return _finish(hazy, target, target, transmission, airlight)


def room_haze(clear: Tensor) -> Pairs:
    """Smoke or mist close by, which is lit by the scene itself and is brightest beside its windows and lamps."""
    scene = to_linear(clear)
    small = resize(scene, _SMALL)
    light = small + resize(lamp_light(resize(scene, _HALF), log_uniform(clear, 0.5, 12)), _SMALL)
    air = torch.lerp(glow(light, uniform(clear, 0, 1.5)), light.mean((2, 3), keepdim=True), uniform(clear, 0, 0.7))
    air = torch.lerp(air, luminance(air), uniform(clear, 0.2, 0.9)) * _tint(clear, -0.05, 0.22)
    air = air * (uniform(clear, 0.1, 0.5) * field(small, 2)).exp()
    brightness = (small.mean((1, 2, 3), keepdim=True) + 0.03) * log_uniform(clear, 0.9, 2.6)
    air = resize(air * brightness / air.mean((1, 2, 3), keepdim=True).clamp_min(1e-4), size_of(clear))
    air = air / (1 + air**2).sqrt()
    transmission = (-uniform(clear, 0.3, 2.0) * (uniform(clear, 0.1, 0.45) * field(clear, 2)).exp()).exp()
    unclipped = scene + uniform(clear, 0, 3) * smoothstep(luminance(scene), 0.6, 1.0)
    hazy = to_srgb(scatter(unclipped, transmission, air))
    return Pairs(hazy, clear, clear, lost_signal(hazy, clear, transmission))


def _tint(like: Tensor, warmest: float, coldest: float) -> Tensor:
    return (uniform(like, warmest, coldest) * torch.tensor([-1.0, 0, 1.2], device=like.device).view(3, 1, 1)).exp()


def _restore_black(clear: Tensor) -> Tensor:
    black = 0.8 * resize(clear, _HALF).amin((1, 2, 3), keepdim=True)
    return ((clear - black) / (1 - black)).clamp(0, 1)


def _transmission(like: Tensor, depth: Tensor) -> Tensor:
    """Mean optical ``depth``, spread unevenly and mostly thicker towards the top."""
    rows, _ = coordinates(like)
    slope = uniform(like, -0.4, 2.2) * chance(like, 0.7) * (0.5 - rows.clamp_min(0.25))
    uneven = uniform(like, 0, 0.35) * field(like, 2) + uniform(like, 0, 0.15) * field(like, 6)
    return (-depth * (slope + uneven).exp()).exp()


def _foreground(day: Tensor) -> Tensor:
    tone = blur(luminance(day), 0.6) + 0.08 * field(day, 3)
    threshold = tone.mean((2, 3), keepdim=True) - uniform(day, 0.2, 1.0) * tone.std((2, 3), keepdim=True)
    shapes = (1 - smoothstep(tone, threshold - 0.03, threshold + 0.03)) * chance(day, 0.2)
    return torch.maximum(shapes, posts(day) * chance(day, 0.15))


def posts(like: Tensor, count: int = 5) -> Tensor:
    """1 on a few straight trunks, poles and wires, most of them upright."""
    rows, columns = coordinates(like)
    lean = uniform(like, -1.6, 1.6, count) * (0.08 + chance(like, 0.3, count))
    across = (columns - uniform(like, 0, 1, count)) * lean.cos() + (rows - uniform(like, 0, 1, count)) * lean.sin()
    inside = (THUMBNAIL * (log_uniform(like, 0.002, 0.04, count) - across.abs()) + 0.5).clamp(0, 1)
    return (inside * chance(like, 0.6, count)).amax(1, keepdim=True)


def planted_lamps(like: Tensor, color: Tensor) -> tuple[Tensor, Tensor]:
    """Extra lamps: their cores, which belong to the clear scene, and their glows, some wide enough to blow out."""
    rows, columns = coordinates(like)
    down = rows - uniform(like, -0.05, 0.7, _LAMPS)
    across = (columns - uniform(like, -0.05, 1.05, _LAMPS)) * log_uniform(like, 0.7, 1.5)
    squared = down**2 + across**2
    lit = (uniform(like, 0, 1, _LAMPS) < uniform(like, -0.3, 0.8)).float()
    width = log_uniform(like, 0.012, 0.09) * log_uniform(like, 0.5, 1.6, _LAMPS)
    cores = lit * 4 / (1 + squared / (0.1 * width + 0.002) ** 2) ** 2
    halo = lit * log_uniform(like, 0.25, 2.2, _LAMPS) / (1 + squared / width**2) ** uniform(like, 0.8, 1.5)
    downward = torch.sigmoid(8 * (down / (squared + 1e-5).sqrt() - uniform(like, 0, 0.7)))
    halo = halo * torch.lerp(torch.ones_like(halo), 0.25 + 1.3 * downward, chance(like, 0.25))
    halo = halo * _streaks(torch.atan2(down, across))
    hue = torch.lerp(color, lamp_color(like), chance(like, 0.25))
    return cores.sum(1, keepdim=True) * (0.35 + 0.65 * hue), halo.sum(1, keepdim=True) * (0.06 + 0.94 * hue)


def _streaks(angle: Tensor) -> Tensor:
    """The uneven rays of a lens's flare. They are no part of the scene, so a steep curve must not bring them out."""
    rays = sum(torch.sin(n * angle + uniform(angle, 0, 7, _LAMPS)) for n in torch.randint(3, 30, (3,)).tolist())
    return 1 + uniform(angle, 0.02, 0.12) * chance(angle, 0.5) * rays


def _finish(hazy: Tensor, target: Tensor, glowing: Tensor, transmission: Tensor, airlight: Tensor) -> Pairs:
    """Add a bank of opaque fog to some pictures, encode them, and pull down blacks as cameras and editors do."""
    through = 1 - blob(hazy) * chance(hazy, 0.12) * uniform(hazy, 0.93, 1.03).clamp_max(1)
    bank = torch.lerp(airlight, uniform(hazy, 0.1, 0.7), chance(hazy, 0.4))
    hazy, clear = to_srgb(scatter(hazy, through, bank)), to_srgb(target)
    lost = lost_signal(hazy, clear, transmission * through)
    black = resize(hazy, _HALF).amin((1, 2, 3), keepdim=True) * uniform(hazy, 0, 1.1) * chance(hazy, 0.45)
    hazy = ((hazy - black.clamp_max(0.3)) / (1 - black.clamp_max(0.3))).clamp(0, 1)
    return Pairs(hazy, clear, to_srgb(glowing), lost)
