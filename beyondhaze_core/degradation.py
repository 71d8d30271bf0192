"""Severe degradation: BeyondHaze Eq. 4 and 5, with the settings of appendix C.2.2."""

import zlib
from dataclasses import dataclass

import torch
from torch import Tensor

from .defaults import MAX_SEVERITY
from .imaging.memory import explaining_memory
from .imaging.resample import Size, enlarged_bands, fit_long_side
from .imaging.scattering import smooth_noise
from .imaging.tensors import (
    check_image,
    check_seed,
    check_setting,
    colors,
    map_for_frame,
    result_like,
    size_of,
    store_colors,
    without_autocast,
)
from .progress import Progress, nth, silent

# The paper's lengths are for 512x512; here they are shares of the image, drawn on a grid of this size.
_GRID = 256
_REGIONS, _REGION_SIDE, _REGION_BOOST = 8, 128 / 512, 0.04
_GLOWS, _GLOW_SIDES = 10, (15 / 512, 160 / 512)
_BASE_WEIGHT = (0.001, 0.1)
_NOISE_LIMIT = 0.03
_SEVERITY_SAMPLE = 192


@dataclass(frozen=True)
class Degraded:
    image: Tensor
    """``I``, shaped like the input."""
    light_map: Tensor
    """``L``, ``[B, 3, H, W]``."""
    weight: Tensor
    """``W_b``, ``[B, 1, H, W]``."""
    severity: Tensor
    """``S`` of Eq. 5, measured on the result, ``[B]``."""


@without_autocast()
@explaining_memory()
def degrade(
    image: Tensor,
    severity: float | None = None,
    seed: int = 0,
    *,
    light_map: Tensor | None = None,
    progress: Progress = silent,
) -> Degraded:
    """Bury ``image`` ``[B, C, H, W]`` under light and noise, to make a training pair.

    ``severity`` None is the paper's random draw, which averages about 0.98. A value from 0 (the input) to 0.995
    is hit, unless the image or the light map is black. The draw depends on ``seed`` and on the photo, so photos
    differ from each other, and each comes out the same alone as in a batch. ``light_map`` ``[B or 1, C, h, w]``
    replaces the built-in ones; it is resized, and glows are added to it as in the paper.
    """
    check_image(image)
    seed = check_seed(seed)
    if severity is not None:
        check_setting("severity", severity, high=MAX_SEVERITY)
    if light_map is not None:
        check_image(light_map, "light_map")
    count, size, device = len(image), size_of(image), image.device
    pair = Degraded(
        result_like(image),
        torch.empty_like(colors(image), dtype=torch.float32),
        torch.empty(count, 1, *size, device=device),
        torch.zeros(count, device=device),
    )
    grid = fit_long_side(size, _GRID)
    for index in range(count):
        rng = _rng_for(colors(image)[index], seed)
        weight = _weight_map(grid, rng).to(device)
        glows = _glows(grid, rng).to(device)
        if light_map is None:
            light = _built_in_light(grid, rng).to(device)
        else:
            light = map_for_frame(colors(light_map), index, grid, device)
        light = (light + glows * (0.3 + light / light.amax(1, keepdim=True).clamp_min(1e-3))).clamp(0, 1)
        if image.shape[1] < 3:
            light = light.mean(1, keepdim=True).expand_as(light)
        frame = slice(index, index + 1)
        noise_scale = 1.0
        if severity is not None:
            weight, noise_scale = _solve(colors(image[frame]), weight, light, severity, rng)
        noise_rng = torch.Generator(device).manual_seed(int(torch.randint(2**62, (), generator=rng)))
        report = nth(progress, index, count)
        for rows, band in enlarged_bands(torch.cat([light, weight], dim=1), size):
            clear = colors(image[frame, :, rows]).float()
            blend = band[:, 3:].clamp_(0, 1) if severity != 0 else torch.ones_like(band[:, 3:])
            degraded = _blend(clear, blend, band[:, :3], noise_scale * _noise(clear, noise_rng))
            store_colors(pair.image[frame, :, rows], degraded if severity != 0 else clear)
            pair.light_map[frame, :, rows], pair.weight[frame, :, rows] = band[:, :3], blend
            pair.severity[index] += severity_of(clear, blend, degraded)[0] * (clear.shape[2] / size[0])
            report(rows.stop / size[0])
    return pair


def severity_of(clear: Tensor, weight: Tensor, degraded: Tensor) -> Tensor:
    """Eq. 5, per image. A value that is 0 before and after counts as fully kept."""
    return ((degraded - weight * clear).clamp_min_(0) / degraded.clamp_min(1e-12)).mean((1, 2, 3))


def _rng_for(photo: Tensor, seed: int) -> torch.Generator:
    sample = photo[:, :: max(1, photo.shape[1] // 16), :: max(1, photo.shape[2] // 16)]
    fingerprint = (sample.float() * 255).round().to("cpu", torch.int16).numpy().tobytes()
    return torch.Generator().manual_seed(zlib.crc32(fingerprint + str(seed).encode()))


def _blend(clear: Tensor, weight: Tensor, light: Tensor, noise: Tensor) -> Tensor:
    """Eq. 4."""
    return torch.lerp(light, clear, weight).add_(noise).clamp_(0, 1)


def _noise(like: Tensor, rng: torch.Generator) -> Tensor:
    noise = torch.empty(like.shape, device=rng.device).normal_(_NOISE_LIMIT / 2, _NOISE_LIMIT / 6, generator=rng)
    return noise.clamp_(0, _NOISE_LIMIT).to(like.device)


def _uniform(low: float, high: float, count: int, rng: torch.Generator) -> Tensor:
    return low + (high - low) * torch.rand(count, generator=rng)


def _centres(length: int) -> Tensor:
    return (torch.arange(length) + 0.5) / length


def _weight_map(grid: Size, rng: torch.Generator) -> Tensor:
    def spans(length: int) -> Tensor:
        middle = _uniform(_REGION_SIDE / 2, 1 - _REGION_SIDE / 2, _REGIONS, rng)
        return torch.sigmoid((_REGION_SIDE / 2 - (_centres(length) - middle[:, None]).abs()) / 0.015)

    boosts = _uniform(0, _REGION_BOOST, _REGIONS, rng)
    regions = torch.einsum("k,ky,kx->yx", boosts, spans(grid[0]), spans(grid[1]))
    return (_uniform(*_BASE_WEIGHT, 1, rng) + regions)[None, None]


def _glows(grid: Size, rng: torch.Generator) -> Tensor:
    sigma = _uniform(*_GLOW_SIDES, _GLOWS, rng)[:, None] / 3 * (grid[0] * grid[1]) ** 0.5
    strength = _uniform(0.3, 0.9, _GLOWS, rng) * (torch.arange(_GLOWS) <= torch.randint(_GLOWS, (), generator=rng))

    def bells(length: int) -> Tensor:
        distance = (_centres(length) - _uniform(0, 1, _GLOWS, rng)[:, None]) * length
        return (-0.5 * (distance / sigma) ** 2).clamp_min(-20).exp()

    return torch.einsum("k,ky,kx->yx", strength, bells(grid[0]), bells(grid[1]))[None, None]


def _built_in_light(grid: Size, rng: torch.Generator) -> Tensor:
    """Lit fog: two lamp colours, from sodium to cold LED, that trade places across an uneven frame."""
    lamps = torch.tensor([[1, 0.6, 0.25], [1, 0.82, 0.55], [1, 0.97, 0.9], [0.7, 0.88, 1], [0.72, 1, 0.85]])
    first, second = lamps[torch.randint(len(lamps), (2,), generator=rng)].view(2, 1, 3, 1, 1)
    mix, brightness = smooth_noise((2, 1), grid, 2, torch.device("cpu"), rng).split(1)
    return torch.lerp(first, second, torch.sigmoid(2 * mix)) * _uniform(0.5, 0.85, 1, rng) * (0.15 * brightness).exp()


def _solve(clear: Tensor, weight: Tensor, light: Tensor, severity: float, rng: torch.Generator) -> tuple[Tensor, float]:
    """The weight map and noise level that give ``severity``, by bisection on a sample of the pixels.

    The map's odds are scaled, which keeps its pattern and keeps it within 0..1. Black pixels count as wholly lost
    under any light at all, so mild severities also need the noise to fade as the weight nears 1.
    """
    if severity == 0:
        return torch.ones_like(weight), 0.0
    # Picked pixels rather than averaged ones, since Eq. 5 is far from linear near black.
    place = torch.rand(2, _SEVERITY_SAMPLE, _SEVERITY_SAMPLE, generator=rng).to(clear.device)

    def sample(maps: Tensor) -> Tensor:
        row, column = ((place[axis] * side).long().clamp_max(side - 1) for axis, side in enumerate(size_of(maps)))
        return maps[..., row, column].float().clamp(0, 1)

    pixels, lights, odds = sample(clear), sample(light), sample(weight).logit()
    noise = _noise(pixels, rng)
    low, high = -12.0, 12.0
    for _ in range(14):
        shift = (low + high) / 2
        blend = torch.sigmoid(odds + shift)
        noise_scale = min(1.0, 2 * (1 - float(blend.mean())))
        measured = severity_of(pixels, blend, _blend(pixels, blend, lights, noise_scale * noise))
        low, high = (shift, high) if measured > severity else (low, shift)
    return torch.sigmoid(weight.logit() + shift), noise_scale
