"""Filling opaque patches from their surroundings, for a generator too small to paint across them."""

import torch
from torch import Tensor

from ..imaging.color import smoothstep
from ..imaging.resample import blur, dilate, fit_long_side, resize
from ..imaging.tensors import size_of

_SIDE = 96


def find_holes(hazy: Tensor, lost: Tensor) -> Tensor | None:
    """A small, soft mask of what is wholly lost and has recorded scene on all sides, unlike a sky or a lamp."""
    size = fit_long_side(size_of(lost), _SIDE)
    lost, brightness = resize(lost, size), resize(hazy, size).amax(1, keepdim=True)
    inner, certain = lost > 0.55, (lost > 0.8).float()
    if not certain.any():
        return None
    # A glow brightens towards its lamp, whereas a patch stays dull right up to a lamp beside it.
    open_ended = (inner & (dilate(brightness, 2) > 0.93) & (-dilate(-brightness, 1) > 0.55)).float()
    for edge in (0, -1):
        open_ended[..., edge, :], open_ended[..., edge] = inner[..., edge, :], inner[..., edge]
    for _ in range(_SIDE // 2):
        open_ended, certain = (dilate(x, 1) * inner for x in (open_ended, certain))
    holes = certain * (1 - open_ended)
    # Grown past the patch's rim, which the prior leaves bright.
    return blur(dilate(smoothstep(blur(holes, 1.5), 0.02, 0.25), 1), 0.8) if holes.any() else None


def filled(picture: Tensor, holes: Tensor) -> Tensor:
    """``picture`` as it might go on inside ``holes``: copied from the side, in the tone of the surroundings.

    Most scenes change least along the horizon, so the copy comes from the same rows, on whichever side fits better.
    """
    size, known = size_of(picture), 1 - smoothstep(holes, 0.0, 0.3)
    small, span = resize(picture, size_of(holes)), float((1 - known).sum(3).max()) / holes.shape[3]
    rim = dilate(1 - known, 3) * known

    def misfit(side: int) -> float:
        source, usable = (_slid(x, side * span) for x in (small, known))
        return float((rim * (source - small).abs()).mean() + (holes * (1 - usable)).mean())

    shift = min((-1, 1), key=misfit) * span
    source, usable = _slid(small, shift), _slid(known, shift)
    copy = _slid(picture, shift) + resize(_spread(small - source, known * usable), size)
    return torch.lerp(resize(_spread(small, known), size), copy, resize(usable, size)).clamp(0, 1)


def _slid(image: Tensor, share: float) -> Tensor:
    """``image`` moved sideways by a share of its width, and mirrored at its edges."""
    width = image.shape[3]
    columns = (torch.arange(width, device=image.device) + round(share * width)) % (2 * width)
    return image[..., torch.minimum(columns, 2 * width - 1 - columns)]


def _spread(values: Tensor, known: Tensor) -> Tensor:
    """``values`` carried smoothly from where they are ``known`` to everywhere."""
    weighted = torch.cat([values * known, known], dim=1)
    sums = torch.stack([blur(weighted, sigma) / sigma**2 for sigma in (2, 4, 8, 24)]).sum(0)
    return sums[:, :-1] / sums[:, -1:].clamp_min(1e-12)
