"""Laying a weighed change over a frame, at its full size."""

import torch
from torch import Tensor

from ..imaging.resample import enlarged_bands, planar
from ..imaging.scene import Scene
from ..imaging.tensors import colors
from .evidence import Change


def composite(target: Tensor, faithful: Tensor, scene: Scene, change: Change, allowed: Tensor | None) -> None:
    """Write the frame ``faithful``, with ``change``, into ``target``.

    ``allowed`` is in bytes, at the scene's size. Where it is 0, and outside the scene, ``faithful`` stays bit for bit.
    """
    recorded = colors(scene.cut(faithful))
    for rows, terms in enlarged_bands(change.terms, scene.size):
        if allowed is not None:
            terms *= allowed[..., rows, :].to(terms.device) / 255
        band = planar(recorded[..., rows, :]).to(terms.device)
        changed = torch.addcmul(terms[:, :3], terms[:, 3:], band).add_(band).clamp_(0, 1)
        scene.store_colors(target, changed, rows)
    scene.fill_outside(target, faithful)
