"""The faithful result of one frame: a prior's estimate, applied at full size under the artist's controls."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..defaults import MAX_STRENGTH, MAX_VEIL
from ..imaging.color import colorfulness
from ..imaging.resample import resize
from ..imaging.tensors import check_setting, size_of
from ..progress import Progress, portion
from .base import Prior
from .denoiser import Denoiser
from .denoising import denoise_into, noise_share
from .finish import Finish

_PREVIEW = (192, 192)
_NUDGE = 0.004


@dataclass(frozen=True)
class Controls:
    """The settings of `dehaze` that shape the faithful result."""

    strength: float
    glow: float
    veil: float
    brightness: float
    keep_color: float
    denoise: float

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            check_setting(name, value, high={"strength": MAX_STRENGTH, "veil": MAX_VEIL}.get(name, 1.0))


def faithful_bands(
    photo: Tensor,
    view: Tensor,
    maps: Tensor,
    prior: Prior,
    denoiser: Denoiser | None,
    controls: Controls,
    progress: Progress,
    disposable: bool = False,
) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Yield ``(rows, faithful result, lost signal)`` for each band of ``photo``, from the ``maps`` of its ``view``.

    A ``disposable`` photo is denoised in place. Each band of it may be overwritten once that band has been yielded.
    """
    maps = prior.fit(view, maps if controls.veil == 1 else prior.with_veil(maps, controls.veil))
    preview = resize(view, _PREVIEW).clamp(0, 1)
    dehazed, lost = prior.restore_whole(preview, maps)
    finish, source = Finish.between(preview, dehazed, controls.brightness, controls.keep_color), photo
    if denoiser is not None:
        tone = resize(finish.maps, _PREVIEW)
        dehazed, nudged = (finish(x, tone) for x in (dehazed, prior.restore_whole(preview - _NUDGE, maps)[0]))
        share = controls.denoise * noise_share(
            preview, dehazed, (dehazed - nudged).mean(1, keepdim=True) / _NUDGE, lost
        )
        if not disposable or controls.strength != 1:
            source = torch.empty_like(photo, memory_format=torch.contiguous_format)
        denoise_into(source, photo, share, denoiser, float(colorfulness(preview)), portion(progress, 0, 0.8))
        progress = portion(progress, 0.8, 1)
    for (rows, restored, lost), tone in zip(prior.restore(source, maps), finish.bands(size_of(photo)), strict=False):
        yield rows, _at_strength(photo[..., rows, :], finish(restored, tone), controls.strength), lost
        progress(rows.stop / photo.shape[2])


def _at_strength(hazy: Tensor, restored: Tensor, strength: float) -> Tensor:
    if strength == 1:
        return restored
    if strength < 1:
        return torch.lerp(hazy, restored, strength) if strength > 0 else hazy
    # Going on in a straight line would clip the shadows, so what was darkened goes on by its ratio.
    darker = restored * (restored / hazy.clamp_min(1e-6)).clamp_max(1) ** (strength - 1)
    return torch.where(restored < hazy, darker, torch.lerp(hazy, restored, strength)).clamp(0, 1)
