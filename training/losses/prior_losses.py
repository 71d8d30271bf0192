"""The prior's losses."""

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.format1.curve import apply_curve
from beyondhaze_core.imaging.color import luminance, smoothstep
from beyondhaze_core.imaging.resample import blur, dilate


def _detail(image: Tensor) -> Tensor:
    """Absolute differences between neighbouring pixels, ``[B, 1, H - 1, W - 1]``."""
    corner = image[..., :-1, :-1]
    return ((image[..., 1:, :-1] - corner).abs() + (image[..., :-1, 1:] - corner).abs()).mean(1, keepdim=True)


def _color_shift(hazy: Tensor, result: Tensor) -> Tensor:
    """Change of colour, other than the moderate rise in saturation that removing a veil brings."""
    before, after = (x / x.sum(1, keepdim=True) - 1 / 3 for x in (F.avg_pool2d(x, 4) + 0.03 for x in (hazy, result)))
    saturation = (before * after).sum(1, keepdim=True) / (before.square().sum(1, keepdim=True) + 1e-6)
    shift = (after - saturation.detach().clamp(0.9, 1.4) * before).abs()
    # The square finds a small patch that is far off, such as a sodium glow gone olive.
    return (shift + 30 * shift.square()).mean()


def rings(hazy: Tensor, result: Tensor, reference: Tensor) -> Tensor:
    """Slopes that run against the photo's more than those of ``reference`` do, as beyond a dark ring around a lamp."""
    before, *others = (blur(luminance(F.avg_pool2d(x, 2)), 0.7) for x in (hazy, result, reference))

    def excess(axis: int) -> Tensor:
        direction = torch.tanh(before.diff(dim=axis) / 0.004)
        against, allowed = ((-x.diff(dim=axis) * direction).relu() for x in others)
        return (against - allowed).relu().mean((1, 2, 3))

    return excess(2) + excess(3)


def halos(hazy: Tensor, result: Tensor, reference: Tensor) -> Tensor:
    """Slopes where the photo is smooth, beyond its own and those of ``reference``, as in a sky beside a branch."""
    before, after, allowed = (_detail(F.avg_pool2d(x, 2)) for x in (hazy, result, reference))
    return ((-before / 0.03).exp() * (after - torch.maximum(1.5 * before, allowed)).relu()).mean()


def paired_loss(result: Tensor, clear: Tensor) -> Tensor:
    """Per image: error in level, which sets PSNR, and in local structure, which stops it from playing safe."""
    error = result - clear
    means = [F.avg_pool2d(x, 3) for x in (result, clear, error)]
    variances = [F.avg_pool2d(x * x, 3) - mean**2 for x, mean in zip((result, clear, error), means, strict=True)]
    structure = variances[2] / (variances[0] + variances[1] + 9e-4)
    level = means[2] ** 2 / (means[0] ** 2 + means[1] ** 2 + 1e-3)
    per_pixel = 0.5 * error.abs().mean((1, 2, 3)) + 0.5 * (error.square().mean((1, 2, 3)) + 1e-6).sqrt()
    return per_pixel + (0.2 * structure + 0.08 * level).mean((1, 2, 3))


def roughness(hazy: Tensor, result: Tensor, settings: Tensor) -> Tensor:
    """Bends that the result has where the photo is smooth (halos and blotches), and bends in the settings."""
    before, after = F.avg_pool2d(hazy, 2), F.avg_pool2d(result, 2)
    smooth = (-F.max_pool2d(F.pad(_detail(hazy), (0, 1, 0, 1)), 2) / 0.035).exp()
    added = ((after - blur(after, 2)).abs() - 2 * (before - blur(before, 2)).abs()).relu()
    pivot, level, log_slope = settings.split(3, dim=1)
    lift = level.logit() - pivot.logit()
    return 3 * (smooth * added).mean() + 0.02 * sum((x - blur(x, 4)).abs().mean() for x in (lift, log_slope))


def unpaired_losses(hazy: Tensor, curve: Tensor) -> dict[str, Tensor]:
    """What is known of a real hazy photo's clear version: less veil, more contrast, the same light, live shadows.

    Synthetic haze alone leaves some real photos nearly untouched. Each term stops pulling once it is met. Veil and
    contrast are read from each pixel's own curve: measured on the result, they would reward painted ripples.
    """
    result = apply_curve(hazy, curve)
    darkest = -dilate(-hazy, 1)
    veil = luminance(apply_curve(darkest, curve)).mean((1, 2, 3)) / (luminance(darkest).mean((1, 2, 3)) + 0.01)
    neighbour = F.pad(hazy, (0, 1, 0, 1), mode="replicate")[..., 1:, 1:]
    steps = (neighbour - hazy, apply_curve(neighbour, curve) - result)
    detail_before, detail_after = (F.avg_pool2d(step.abs().mean(1, keepdim=True), 12) + 0.001 for step in steps)
    contrast = detail_after.mean((1, 2, 3)) / detail_before.mean((1, 2, 3))
    # A crisp photo with some glare is asked for little, or it would come back crunchy.
    wanted = 1.2 + smoothstep(darkest.mean((1, 2, 3)) / (hazy.mean((1, 2, 3)) + 1e-3), 0.6, 0.85)
    tone_before, tone_after = luminance(hazy), luminance(result)
    lamp = smoothstep(hazy.amax(1, keepdim=True), 0.85, 1.0)
    floor = torch.minimum(0.7 * tone_before, 0.03 + 0.2 * tone_before)
    return {
        "veil": 0.05 * (veil - 0.28).relu().mean(),
        "contrast": 0.03 * (wanted - contrast).relu().mean() + 0.02 * (1 - detail_after / detail_before).relu().mean(),
        "halos": 2.5 * halos(hazy, result, hazy),
        "rings": 16 * rings(hazy, result, hazy).mean(),
        "hue": 0.5 * _color_shift(hazy, result),
        "shadows": 1.0 * (floor - tone_after).relu().mean(),
        "lamps": 0.5 * (lamp * ((result - hazy).abs() - 0.05).relu()).mean(),
    }
