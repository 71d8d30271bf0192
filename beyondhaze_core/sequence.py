"""Steadying a video: the prior's estimate before it is applied, and the result's tones and grain afterwards."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .imaging.color import smoothstep
from .imaging.resample import blur, fit_long_side, resize
from .imaging.tensors import size_of

_SIDE = 128
# The new frame's shares in two running averages, one after the other. One alone would follow each jolt with a kink.
_NEW_SHARES = (0.1, 0.25)
# Differences from the previous frame, once the camera's motion is taken out: one that is a real local change,
# such as a headlight, and one that, as a mean relative to the frame's own contrast, is a cut.
_LOCAL_CHANGE = 0.06
_CUT = 0.55
# Over this range of difference from the averaged frames, a place starts to take new maps.
_UNCHANGED = (0.3 / 255, 1.5 / 255)
# The past's share in a result that holds still.
_KEPT = 0.7
_TONE_SIDE, _TONE_JITTER = 48, 4 / 255
# Grain is judged in cells of this many pixels. Its deviation, in a mean of 2x2 pixels, lies in this range.
_CELL, _GRAIN = 8, (0.3 / 255, 5 / 255)


class Steadier:
    """Running averages that follow a pan, give way where the scene changes, and start again at a cut.

    Each frame goes through `steady`, and then its result through `settle`.
    """

    def __init__(self) -> None:
        self.drift = (0.0, 0.0)
        """How far the picture has moved since the last cut, in shares of its height and width."""
        self._small: Tensor | None = None
        self._seen: Tensor | None = None
        """The frames, averaged as their maps are."""
        self._maps: list[Tensor] = []
        self._shift: Tensor | None = None
        """Since the previous frame. None at a cut."""
        self._tones: Tensor | None = None
        self._grain: tuple[Tensor, Tensor] | None = None

    def steady(self, frame: Tensor, maps: Tensor) -> Tensor:
        """The maps to use for ``frame`` ``[1, 3, H, W]``, given the ones estimated from it alone."""
        small = blur(resize(frame, (_SIDE, _SIDE)), 1.0)
        previous, seen, averages = self._small, self._seen, self._maps
        self._small, self._seen, self._maps, self._shift = small, small, [maps, maps], None
        if previous is None or seen is None or averages[0].shape != maps.shape:
            return maps
        shift = _shift(previous, small)
        difference = (small - _move(previous, shift)).abs().mean(1, keepdim=True)
        contrast = torch.minimum(small.std((2, 3)).mean(), previous.std((2, 3)).mean())
        if difference.mean() > _CUT * contrast + 0.004:
            self.drift = (0.0, 0.0)
            return maps
        self._shift, self.drift = shift, (self.drift[0] + float(shift[0]), self.drift[1] + float(shift[1]))
        changed = (blur(difference, 2.0) / _LOCAL_CHANGE).square().clamp_max(1)
        # The network reads the whole frame, so a subtitle sways all of its maps. Unchanged places do not listen.
        seen = _move(seen, shift)
        stale = smoothstep(blur((small - seen).abs().mean(1, keepdim=True), 4.0), *_UNCHANGED)
        first = torch.lerp(_NEW_SHARES[0] * stale, torch.ones_like(stale), changed)
        second = _NEW_SHARES[1] + (1 - _NEW_SHARES[1]) * changed
        self._seen = torch.lerp(seen, small, first)
        for index, (average, share) in enumerate(zip(averages, (first, second), strict=True)):
            maps = self._maps[index] = torch.lerp(_move(average, shift), maps, resize(share, size_of(maps)))
        return maps

    def settle(self, frame: Tensor, result: Tensor, strength: float, denoise: float) -> Tensor:
        """``result``, made from ``frame``, without the jitter of its tones, and with less grain where it holds still.

        Both are ``[1, 3, H, W]``. Dehazing amplifies the jitter of a codec and a sensor, however steady its maps are.
        """
        kept = _KEPT * min(strength, 1)
        if not kept:
            return result
        frame = frame.to(result.device)
        if denoise and min(size_of(frame)) >= _CELL:
            result = self._without_grain(frame, result, kept * denoise)
        return self._without_jitter(result, kept)

    def _without_grain(self, frame: Tensor, result: Tensor, kept: float) -> Tensor:
        """A running average of results. Where it holds still is judged on a like average of the frames."""
        grey, before = F.avg_pool2d(frame.mean(1, keepdim=True), 2), self._grain
        if self._shift is None or before is None or before[1].shape != result.shape:
            self._grain = grey, result.clone()
            return result
        # Following the camera would mean resampling, which blurs. So its motion, in pixels, ends the averaging.
        motion = math.hypot(*(self._shift.cpu() * torch.tensor(size_of(frame))).tolist())
        still = _stillness(grey - before[0], grey) * kept * (1 - smoothstep(torch.tensor(motion), 0.2, 0.6))
        result = torch.lerp(result, before[1], resize(still, size_of(result)))
        self._grain = torch.lerp(grey, before[0], resize(still, size_of(grey))), result
        return result

    def _without_jitter(self, result: Tensor, kept: float) -> Tensor:
        """Pulls broad tones to their past by ``kept d / (1 + (d / j)²)``: at most 1.4 levels, too little to trail."""
        tones, before = resize(result, fit_long_side(size_of(result), _TONE_SIDE)), self._tones
        if self._shift is None or before is None or before.shape != tones.shape:
            self._tones = tones.clone()
            return result
        gap = _move(before, self._shift.to(before.device)) - tones
        pull = kept * gap / (1 + (gap / _TONE_JITTER).square())
        self._tones = tones + pull
        return (result + resize(pull, size_of(result))).clamp_(0, 1)


def _stillness(change: Tensor, grey: Tensor) -> Tensor:
    """For each cell: 1 where ``change`` is no more than grain, whose level is that of the frame's calmer cells."""
    mean, energy = (F.avg_pool2d(x, _CELL // 2, ceil_mode=True) for x in (change, change.square()))
    tone = F.avg_pool2d(grey, _CELL // 2, ceil_mode=True)
    unclipped = energy[(tone > 0.01) & (tone < 0.99)]
    grain = unclipped.kthvalue(len(unclipped) // 3 + 1).values if len(unclipped) else energy.new_zeros(())
    grain = grain.clamp(_GRAIN[0] ** 2, _GRAIN[1] ** 2)
    # Grain cancels out in a cell's mean, and a faint subject does not.
    moving = smoothstep(torch.maximum(energy, 3 * mean.square()) / grain, 2.5, 4.5)
    return 1 - F.max_pool2d(moving, 3, 1, 1)


def _shift(before: Tensor, after: Tensor) -> Tensor:
    """The camera's motion, down and right in shares of the frame: Lucas-Kanade, from coarse to fine."""
    shift = before.new_zeros(2)
    for sigma in (6.0, 2.0, 0.5, 0.5):
        greys = (x.mean(1, keepdim=True) for x in (_move(before, shift), after))
        # Without the broadest tones, so that a change of exposure does not pass for motion along a gradient.
        moved, target = ((blur(x, sigma) - blur(x, 3 * sigma + 2))[0, 0] for x in greys)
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
