"""The generative-level map: where a result was made up rather than recorded."""

import torch
from torch import Tensor

from ..defaults import MAP_METHODS as METHODS
from ..dehazing import Dehazed
from ..imaging.color import luminance
from ..imaging.resample import bands, blur, fit_long_side, resize
from ..imaging.tensors import colors, size_of
from ..progress import Progress, nth, portion, silent
from .branches import Branches
from .tiling import Canvas

_MAP_SIDE = 256
# A mean change of this much (of 1) counts as half made up.
_HALF_CHANGE = 0.04
_BLUE_TO_RED = ((0.05, 0.15, 0.85), (0.0, 0.75, 0.85), (0.95, 0.9, 0.15), (0.95, 0.1, 0.05))


@torch.no_grad()
def generative_map(result: Dehazed, method: str = METHODS[0], *, progress: Progress = silent) -> Tensor:
    """How much of each pixel of a `dehaze` result was made up: ``[B, 1, H, W]``, 0 = recorded, 1 = made up.

    ``"difference"`` combines how far the result is from level 0 with where the signal was lost. ``"attention"``
    is BeyondHaze Eq. 8 to 10, with 0.5 (identical branches) shown as 0. Both scales are absolute, so level 0 and
    protected regions are empty. ``result`` is not changed.
    """
    if method not in METHODS:
        raise ValueError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    job, made_up = result.job, torch.zeros_like(result.lost)
    if job.branches is None or job.branches.level == 0:
        return made_up
    faithful = torch.empty_like(colors(result.image[:1]))
    for frame in job.frames(silent):
        report = nth(progress, frame.index, len(made_up))
        for rows, band, _ in job.faithful_bands(frame, portion(report, 0, 0.05)):
            faithful[..., rows, :] = band
        index = slice(frame.index, frame.index + 1)
        canvas, unprotected = job.canvas(frame, faithful, result.lost[index], job.branches.generator.layout)
        if method == "attention":
            small = job.branches.attention(canvas, frame.index, portion(report, 0.05, 1)).clamp(0, 1)
        else:
            small = _difference(job.branches, canvas, colors(result.image[index]), job.presence, report)
        made_up[index] = resize(small, size_of(made_up)).mul_(job.presence * unprotected).clamp_(0, 1)
        report(1.0)
    return made_up


def _difference(branches: Branches, canvas: Canvas, high: Tensor, presence: float, progress: Progress) -> Tensor:
    low = canvas.crop(canvas.whole.faithful)
    if (change := branches.change(canvas, 0.0, portion(progress, 0.05, 1))) is not None:
        low = low + presence * change
    size = fit_long_side(canvas.size, _MAP_SIDE)
    distance = blur(resize((resize(high.to(low), canvas.size) - low).abs().mean(1, keepdim=True), size), 1.5)
    changed = distance / (distance + _HALF_CHANGE)
    lost = resize(canvas.crop(canvas.whole.lost), size)
    # A change to what was recorded is mostly repair. Where nothing was recorded, even a flat fill is a guess.
    return torch.lerp(changed.square(), branches.level * 0.6 + 0.4 * changed, lost)


def overlay(image: Tensor, made_up: Tensor) -> Tensor:
    """``made_up`` from blue (0) to red (1) over a grey copy of ``image``: ``[B, 3, H, W]``."""
    stops = torch.tensor(_BLUE_TO_RED, device=image.device)[..., None, None]
    picture = torch.empty_like(colors(image), dtype=torch.float32)
    for index in range(len(image)):
        for rows in bands(size_of(image), image.device):
            position = made_up[index, :, rows] * (len(stops) - 1)
            color = stops[0] + sum(
                (stops[i + 1] - stops[i]) * (position - i).clamp(0, 1) for i in range(len(stops) - 1)
            )
            grey = luminance(colors(image[index : index + 1, :, rows]).float())[0].clamp(0, 1)
            picture[index, :, rows] = torch.lerp(grey.sqrt(), color, 0.55)
    return picture
