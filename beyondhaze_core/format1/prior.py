"""The compact prior of format 1: a network reads a thumbnail and sets a tone curve for each place."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ..imaging.color import colorfulness, luminance, smoothstep
from ..imaging.resample import blur, dilate, enlarged_bands, planar, resize
from ..imaging.tensors import size_of
from ..prior.base import Prior
from ..progress import Progress
from .curve import CURVE_CHANNELS, apply_curve, coefficients
from .prior_network import STRIDE, HazeNet

THUMBNAIL = 192
_ENVELOPES = 5
_HEAD_CHANNELS = _ENVELOPES + 10
_STATISTICS = 16
# Keeps the pivot off black and white, where one of the curve's two halves would vanish.
_MARGIN = 0.015
# All that the network decides is blurred by this many cells. Given finer control, it paints ripples into fog.
_BROAD = 1.5


class Format1Prior(Prior):
    """Sees every photo at the same small size, so that a preview and its original get the same look."""

    kind = "compact-prior"

    def __init__(self) -> None:
        super().__init__()
        self.net = HazeNet(_STATISTICS, 2 * _HEAD_CHANNELS + 1)

    def curves(self, thumbnail: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Curve settings that keep the glow, those that remove it, and the lost signal's logit, at 1/4 size."""
        with torch.autocast(thumbnail.device.type, enabled=False):
            statistics, envelopes = _measure(thumbnail)
        heads = self.net(thumbnail, statistics)
        with torch.autocast(thumbnail.device.type, enabled=False):
            limits = envelopes, colorfulness(thumbnail), _steepest(thumbnail)
            keeping, removing, lost = heads.split(_HEAD_CHANNELS, dim=1)
            return _settings(keeping, *limits), _settings(removing, *limits), lost

    def estimate(self, image: Tensor, glow: float, progress: Progress | None = None) -> Tensor:
        keeping, removing, lost = self.curves(resize(image, (THUMBNAIL, THUMBNAIL)).clamp(0, 1))
        return torch.cat([torch.lerp(keeping, removing, glow), lost.sigmoid()], dim=1)

    def restore(self, image: Tensor, maps: Tensor) -> Iterator[tuple[slice, Tensor, Tensor]]:
        settings, lost = round_off(maps).split(CURVE_CHANNELS, dim=1)
        for rows, band in enlarged_bands(torch.cat([coefficients(settings), lost], dim=1), size_of(image)):
            yield rows, apply_curve(planar(image[..., rows, :]).clamp(0, 1), band[:, :-1]), band[:, -1:]


def round_off(maps: Tensor, factor: int = 3) -> Tensor:
    """Enlarge maps without the creases that bilinear enlargement alone would leave in a sky."""
    return blur(resize(maps, (factor * maps.shape[2], factor * maps.shape[3])), factor / 2)


def _measure(thumbnail: Tensor) -> tuple[Tensor, Tensor]:
    """Local statistics for the network, and smooth lower envelopes ``[B, K, 3, h, w]`` to take the pivot from."""
    cells = thumbnail.unflatten(2, (-1, STRIDE)).unflatten(4, (-1, STRIDE))
    mean, low, high = cells.mean(3).mean(4), cells.amin(3).amin(4), cells.amax(3).amax(4)
    floor = -dilate(-low, 1)
    opened = dilate(floor, 1)
    # The finest envelope passes over branches and leans into dark shapes. Dipping beside them would leave a halo.
    closed = -dilate(-dilate(opened, 2), 2)
    bases = ((torch.lerp(closed, dilate(closed, 1), 0.6), 0.8), (opened, 2.2), (floor, 6), (floor, 1.5), (mean, 16))
    envelopes = [blur(base, sigma) for base, sigma in bases]
    contrast = ((high - low).mean(1, keepdim=True) + 0.004).log() / 4 + 1
    return 4 * torch.cat([mean, low, high, envelopes[1], envelopes[2], contrast], dim=1) - 1, torch.stack(envelopes, 1)


def _steepest(thumbnail: Tensor) -> Tensor:
    """The log of the steepest slope that is worth having: in a featureless glow, it brings out only noise and JPEG."""
    detail = luminance(thumbnail)
    for sigma in (1.2, 2):
        detail = detail - blur(detail, sigma)
    levels = 255 * blur(detail.abs(), 4)[..., STRIDE // 2 :: STRIDE, STRIDE // 2 :: STRIDE]
    # Haze that lifts even the darkest twentieth of the frame has flattened real detail everywhere.
    darkest = resize(thumbnail, (24, 24)).amin(1).flatten(1).sort(1).values[:, 29, None, None, None]
    return blur((1.3 + 2.8 * levels).clamp_max(6).log(), _BROAD) + 0.5 * smoothstep(darkest, 0.12, 0.28)


def _settings(head: Tensor, envelopes: Tensor, colorful: Tensor, steepest: Tensor) -> Tensor:
    """The pivot is a mix of the photo's own envelopes, so it follows a sky's gradient exactly and leaves no blotch.

    Level and slope are set apart. Set through a veil to subtract, a steep slope needs that veil to within a hundredth,
    and the network plays safe with a flat one.
    """
    shares, gate, changes = blur(head, _BROAD).split([_ENVELOPES, 1, 9], dim=1)
    pivot = _MARGIN + (1 - 2 * _MARGIN) * ((2 * shares).softmax(1)[:, :, None] * envelopes).sum(1)
    changes = torch.tanh(changes) * torch.sigmoid(2 * gate)
    lift, saturation, slope, tint, slope_tint = changes.split([1, 1, 1, 3, 3], dim=1)
    odds = pivot.logit()
    lift = torch.maximum(4 * lift, _least_lift(pivot, steepest))
    odds = odds + lift + saturation * _chroma(odds) + colorful * _chroma(tint)
    slope = 2.5 * slope + 0.5 * colorful * _chroma(slope_tint)
    slope = slope * (1 + (slope.relu() / steepest) ** 6) ** (-1 / 6)
    return torch.cat([pivot, odds.sigmoid(), slope], dim=1)


def _least_lift(pivot: Tensor, steepest: Tensor) -> Tensor:
    """Darkening a glow that is nearly white makes the curve steep above the pivot too, at the lamp's rim."""
    grey = pivot.mean(1, keepdim=True)
    return (1 - 1.1 * steepest.exp() * (1 - grey)).logit(1e-4) - grey.logit()


def _chroma(maps: Tensor) -> Tensor:
    return maps - maps.mean(1, keepdim=True)
