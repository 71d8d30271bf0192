"""Errors between a picture and its target, and the faults that the eye sees first. Each is ``[B]``."""

import torch
import torch.nn.functional as F
from torch import Tensor

from beyondhaze_core.imaging.color import luminance
from beyondhaze_core.imaging.resample import blur


def _detail(image: Tensor) -> Tensor:
    """Absolute differences between neighbouring pixels, ``[B, 1, H - 1, W - 1]``."""
    corner = image[..., :-1, :-1]
    return ((image[..., 1:, :-1] - corner).abs() + (image[..., :-1, 1:] - corner).abs()).mean(1, keepdim=True)


def rings(hazy: Tensor, result: Tensor, reference: Tensor) -> Tensor:
    """Slopes that run against the photo's more than those of ``reference`` do, as beyond a dark ring around a lamp."""
    before, *others = (blur(luminance(x), 0.7) for x in (hazy, result, reference))

    def excess(axis: int) -> Tensor:
        direction = torch.tanh(before.diff(dim=axis) / 0.004)
        against, allowed = ((-x.diff(dim=axis) * direction).relu() for x in others)
        return (against - allowed).relu().mean((1, 2, 3))

    return excess(2) + excess(3)


def halos(hazy: Tensor, result: Tensor, reference: Tensor) -> Tensor:
    """Slopes where the photo is smooth, beyond its own and those of ``reference``, as in a sky beside a branch."""
    before, after, allowed = (_detail(x) for x in (hazy, result, reference))
    return ((-before / 0.015).exp() * (after - torch.maximum(1.5 * before, allowed)).relu()).mean((1, 2, 3))


def paired_loss(result: Tensor, clear: Tensor) -> Tensor:
    """Error in level, which sets PSNR, and in local structure, which stops a model from playing safe."""
    error = result - clear
    per_pixel = 0.5 * error.abs().mean((1, 2, 3)) + 0.5 * (error.square().mean((1, 2, 3)) + 1e-6).sqrt()
    return per_pixel + 0.2 * structure_error(result, clear)


def structure_error(result: Tensor, clear: Tensor) -> Tensor:
    """Error in each 3x3 block, relative to the block's own contrast and brightness."""
    pictures = result, clear, result - clear
    means = [F.avg_pool2d(x, 3) for x in pictures]
    variances = [F.avg_pool2d(x * x, 3) - mean**2 for x, mean in zip(pictures, means, strict=True)]
    contrast = variances[2] / (variances[0] + variances[1] + 9e-4)
    return (contrast + 0.4 * means[2] ** 2 / (means[0] ** 2 + means[1] ** 2 + 1e-3)).mean((1, 2, 3))


def color_error(result: Tensor, clear: Tensor) -> Tensor:
    """Broad error in colour, which level errors hide but the eye sees as a cast or a stain."""
    got, wanted = (x / (x.mean(1, keepdim=True) + 0.1) for x in (F.avg_pool2d(x, 4) for x in (result, clear)))
    error = got - wanted
    return (error - error.mean(1, keepdim=True)).abs().mean((1, 2, 3))


def blotches(result: Tensor, clear: Tensor) -> Tensor:
    """Error in broad slopes where the target is smooth, as in a sky or a glow."""
    error, clear = F.avg_pool2d(result - clear, 2), F.avg_pool2d(clear, 2)
    smooth = (-_detail(clear) / 0.03).exp()
    return (smooth * _detail(error)).mean((1, 2, 3))
