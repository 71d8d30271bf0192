"""`dehaze`: the prior's faithful result, and the generator's change composited over it at full size."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from .defaults import GENERATIVE_LEVEL, MAX_STRENGTH
from .files.models import bundled
from .generation.base import Generator, TileLayout
from .generation.branches import Branches
from .generation.tiling import Canvas
from .imaging.resample import enlarged_bands
from .imaging.tensors import (
    check_image,
    check_mask,
    check_output,
    check_setting,
    colors,
    map_for_frame,
    result_like,
    size_of,
    store_colors,
)
from .prior.base import Prior
from .progress import Progress, nth, portion, silent
from .sequence import Steadier


class Frame(NamedTuple):
    index: int  # type: ignore[assignment]
    hazy: Tensor
    maps: Tensor
    drift: tuple[float, float]


@dataclass(frozen=True)
class Job:
    """The settings of one `dehaze` call, and the steps that `generative_map` repeats."""

    image: Tensor
    prior: Prior
    branches: Branches | None
    protect: Tensor | None
    strength: float
    glow: float
    seed: int
    steadier: Steadier | None
    """Its state before the first frame."""

    @property
    def presence(self) -> float:
        """Below full strength, the generator fades out with the prior."""
        return min(self.strength, 1.0)

    @property
    def prior_share(self) -> float:
        """Roughly how much of a frame's time the prior takes."""
        return 1.0 if self.branches is None else 0.1

    def frames(self, progress: Progress, steadier: Steadier | None = None) -> Iterator[Frame]:
        steadier = steadier or copy(self.steadier)
        for index in range(len(self.image)):
            hazy = colors(self.image[index : index + 1].to(self.prior.weights_device, torch.float32))
            report = portion(nth(progress, index, len(self.image)), 0, self.prior_share / 2)
            maps = self.prior.estimate(hazy, self.glow, report)
            check_output(maps, "The prior")
            if steadier is None:
                yield Frame(index, hazy, maps, (0.0, 0.0))
            else:
                yield Frame(index, hazy, steadier.steady(hazy, maps), steadier.drift)

    def faithful_bands(self, frame: Frame, progress: Progress) -> Iterator[tuple[slice, Tensor, Tensor]]:
        for rows, restored, lost in self.prior.restore(frame.hazy, frame.maps):
            yield rows, _at_strength(frame.hazy[..., rows, :], restored, self.strength), lost
            progress(rows.stop / frame.hazy.shape[2])

    def canvas(self, frame: Frame, faithful: Tensor, lost: Tensor, layout: TileLayout) -> tuple[Canvas, Tensor | float]:
        """The generator's view of a frame, and where it may act: 1, or a full-size mask on the prior's device."""
        unprotected: Tensor | float = 1.0
        if self.protect is not None:
            unprotected = 1 - map_for_frame(self.protect, frame.index, size_of(lost), frame.hazy.device)
            lost = lost.to(frame.hazy.device) * unprotected
        return Canvas.of(frame.hazy, faithful, lost, layout, self.seed, frame.drift), unprotected


@dataclass(frozen=True)
class Dehazed:
    image: Tensor
    """Shaped like the input, float32."""
    lost: Tensor
    """``[B, 1, H, W]``: 0 where the scene survived the haze, 1 where too little did to be restored."""
    job: Job = field(repr=False)


@torch.no_grad()
def dehaze(
    image: Tensor,
    generative_level: float = GENERATIVE_LEVEL,
    strength: float = 1.0,
    glow: float = 1.0,
    seed: int = 0,
    *,
    generator: Generator | None = None,
    prior: Prior | None = None,
    protect: Tensor | None = None,
    sequence: bool | Steadier = False,
    progress: Progress = silent,
) -> Dehazed:
    """Remove haze and glow from ``image`` ``[B, C, H, W]``, float sRGB in 0..1, at its own size.

    Args:
        generative_level: from 0, only what the camera recorded, to 1, also clean, sharpen and fill in.
        strength: from 0, the input, through 1, to 1.5.
        glow: the share of the glow around lamps that is removed, from 0 to 1.
        seed: of the generator's noise. Global random state is left alone.
        generator, prior: replace the bundled models, which run on the image's device.
        protect: a mask ``[H, W]``, ``[B, H, W]`` or ``[B, 1, H, W]`` of any size. Where it is 1, the result is the
            prior's faithful one.
        sequence: treat the batch as the frames of a video. Otherwise each image comes out as if run alone.
            To feed a long video in pieces, pass the same `Steadier` with each.
    """
    check_image(image)
    check_setting("generative_level", generative_level)
    check_setting("strength", strength, high=MAX_STRENGTH)
    check_setting("glow", glow)
    protect = None if protect is None else check_mask(protect, "protect")
    if prior is None:
        prior = bundled("prior", image.device)
    if generator is None and generative_level > 0 and strength > 0:
        generator = bundled("generator", image.device)
    if not isinstance(prior, Prior):
        raise TypeError(f"prior must be a dehazing prior, not a {type(prior).__name__}")
    if generator is not None and not isinstance(generator, Generator):
        raise TypeError(f"generator must be a generator, not a {type(generator).__name__}")
    branches = Branches(generator, generative_level) if generator is not None and strength > 0 else None
    steadier = Steadier() if sequence is True else sequence or None
    job = Job(image, prior, branches, protect, strength, glow, seed, copy(steadier))

    result = Dehazed(result_like(image), torch.empty(len(image), 1, *size_of(image), device=image.device), job)
    for frame in job.frames(progress, steadier):
        report = nth(progress, frame.index, len(image))
        picture, lost = (x[frame.index : frame.index + 1] for x in (result.image, result.lost))
        for rows, faithful, lost_band in job.faithful_bands(
            frame, portion(report, job.prior_share / 2, job.prior_share)
        ):
            store_colors(picture[..., rows, :], faithful)
            lost[..., rows, :] = lost_band.clamp(0, 1)
        if branches is not None:
            canvas, unprotected = job.canvas(frame, colors(picture), lost, branches.generator.layout)
            change = branches.change(canvas, generative_level, portion(report, job.prior_share, 1), frame.index)
            if change is not None:
                _composite(picture, change * job.presence, unprotected)
        report(1.0)
    return result


def _at_strength(hazy: Tensor, restored: Tensor, strength: float) -> Tensor:
    if strength == 1:
        return restored
    if strength < 1:
        return torch.lerp(hazy, restored, strength) if strength > 0 else hazy
    # Going on in a straight line would clip the shadows, so what was darkened goes on by its ratio.
    ratio = (restored / hazy.clamp_min(1e-6)).clamp_max(1)
    return torch.where(restored < hazy, restored * ratio ** (strength - 1), torch.lerp(hazy, restored, strength)).clamp(
        0, 1
    )


def _composite(picture: Tensor, change: Tensor, unprotected: Tensor | float) -> None:
    """Add the enlarged ``change`` to ``picture``, which so keeps all detail finer than the working size."""
    for rows, band in enlarged_bands(change, size_of(picture)):
        if isinstance(unprotected, Tensor):
            band *= unprotected[..., rows, :]
        store_colors(picture[..., rows, :], band.to(picture.device).add_(colors(picture[..., rows, :])).clamp_(0, 1))
