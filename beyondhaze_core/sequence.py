"""Steadying a prior's estimate over the frames of a video."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .imaging.resample import blur, resize
from .imaging.tensors import size_of

_SIDE = 128
_NEW_SHARE = 0.08
# Differences from the previous frame, once the camera's motion is taken out: one that is a real local change,
# such as a headlight, and one that, as a mean relative to the frame's own contrast, is a cut.
_LOCAL_CHANGE = 0.06
_CUT = 0.55


class Steadier:
    """A running average that follows a pan, gives way where the scene changes, and starts again at a cut."""

    def __init__(self) -> None:
        self.drift = (0.0, 0.0)
        """How far the picture has moved since the last cut, in shares of its height and width."""
        self._previous: tuple[Tensor, Tensor] | None = None

    def steady(self, frame: Tensor, maps: Tensor) -> Tensor:
        """The maps to use for ``frame`` ``[1, 3, H, W]``, given the ones estimated from it alone."""
        small = blur(resize(frame, (_SIDE, _SIDE)), 1.0)
        previous, self._previous = self._previous, (small, maps)
        if previous is None or previous[1].shape != maps.shape:
            return maps
        shift = _shift(previous[0], small)
        difference = (small - _move(previous[0], shift)).abs().mean(1, keepdim=True)
        contrast = torch.minimum(small.std((2, 3)).mean(), previous[0].std((2, 3)).mean())
        if difference.mean() > _CUT * contrast + 0.004:
            self.drift = (0.0, 0.0)
            return maps
        self.drift = (self.drift[0] + float(shift[0]), self.drift[1] + float(shift[1]))
        changed = (resize(blur(difference, 2.0), size_of(maps)) / _LOCAL_CHANGE).square().clamp_max(1)
        maps = torch.lerp(_move(previous[1], shift), maps, _NEW_SHARE + (1 - _NEW_SHARE) * changed)
        self._previous = small, maps
        return maps


def _shift(before: Tensor, after: Tensor) -> Tensor:
    """The camera's motion, down and right in shares of the frame: Lucas-Kanade, from coarse to fine."""
    shift = before.new_zeros(2)
    for sigma in (6.0, 2.0, 0.5, 0.5):
        moved, target = (blur(x.mean(1, keepdim=True), sigma)[0, 0] for x in (_move(before, shift), after))
        inner = slice(_SIDE // 16, -_SIDE // 16)
        slopes = torch.stack([g[inner, inner].flatten() for g in torch.gradient((moved + target) / 2)]) * _SIDE
        error = (moved - target)[inner, inner].flatten()
        weighted = slopes / (1 + (error / 0.03).square())
        normal = (weighted @ slopes.T).cpu() + 1e-2 * torch.eye(2)
        shift = shift + torch.linalg.solve(normal, (weighted @ error).cpu()).to(shift)
    return shift


def _move(maps: Tensor, shift: Tensor) -> Tensor:
    rows, columns = (
        ((torch.arange(side, device=maps.device) + 0.5) / side - shift[axis]).clamp(0.5 / side, 1 - 0.5 / side)
        for axis, side in enumerate(size_of(maps))
    )
    grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=-1)[None] * 2 - 1
    return F.grid_sample(maps, grid, align_corners=False)
