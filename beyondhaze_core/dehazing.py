"""`dehaze` and `merge`::

    photo -> prior -> faithful result -+--------------------------> merge -> image
                 +--> lost signal -----+-> a painter -> painting -+

The painter is a `Generator` for `dehaze`, and anything at all for `merge`.
"""

from dataclasses import replace

import torch
from torch import Tensor

from .defaults import BRIGHTNESS, GENERATIVE_LEVEL
from .frame_job import FrameJob
from .generation.base import Generator
from .imaging.memory import explaining_memory
from .imaging.tensors import (
    check_image,
    check_mask,
    check_setting,
    colors,
    result_like,
    size_of,
    without_autocast,
)
from .merging.alignment import AlignmentError
from .merging.frame import Painting
from .prior.base import Prior
from .prior.denoiser import Denoiser
from .prior.faithful import Controls
from .progress import Progress, nth, silent
from .result import Dehazed
from .sequence import Steadier


@torch.no_grad()
@without_autocast()
@explaining_memory()
def dehaze(
    image: Tensor,
    generative_level: float = GENERATIVE_LEVEL,
    strength: float = 1.0,
    glow: float = 1.0,
    seed: int = 0,
    *,
    brightness: float = BRIGHTNESS,
    denoise: float = 1.0,
    veil: float = 1.0,
    keep_color: float = 0.0,
    mask: Tensor | None = None,
    protect: Tensor | None = None,
    generator: Generator | None = None,
    prior: Prior | None = None,
    denoiser: Denoiser | None = None,
    sequence: bool | Steadier = False,
    progress: Progress = silent,
) -> Dehazed:
    """Remove haze and glow from ``image`` ``[B, C, H, W]``, float sRGB in 0..1, at its own size.

    Black bars, white borders and pixels under alpha 0 stay as they are, and a 360 photo still meets at its join.

    Args:
        generative_level: from 0, only what the camera recorded, to 1, also what was clipped or too faint.
        strength: from 0, the input, through 1, to 1.5.
        glow: the share of the glow around lamps that is removed, from 0 to 1.
        seed: of a diffusion generator's noise. The bundled generator has none. Global random state is left alone.
        brightness: from 0, as dark as taking the haze's light away leaves it, to 1, the photo's own mid-tones.
        denoise: from 0, which leaves the grain, to 1, which leaves less than the photo had.
        veil: how much of the veil goes, from 0, which removes only glow, through 1, to 1.5.
        keep_color: from 0, which removes the haze's cast, to 1, which keeps the photo's own hues.
        mask: ``[H, W]``, ``[B, H, W]`` or ``[B, 1, H, W]`` of any size. Where it is 0, the result is the input.
        protect: a mask too. Where it is 1, the result is the prior's faithful one.
        generator, prior, denoiser: replace the bundled models, which run on the image's device.
        sequence: treat the batch as the frames of a video. Otherwise each image comes out as if run alone.
            To feed a long video in pieces, pass the same `Steadier` with each.
    """
    check_image(image)
    controls = Controls(strength, glow, veil, brightness, keep_color, denoise)
    mask, protect = (None if x is None else check_mask(x, name) for x, name in ((mask, "mask"), (protect, "protect")))
    steadier = Steadier() if sequence is True else sequence or None
    job = FrameJob.of(image.device, controls, generative_level, seed, generator, prior, denoiser)
    job, branches = replace(job, steadier=steadier, mask=mask, protect=protect), job.branches
    lost = torch.empty(len(image), 1, *size_of(image), device=image.device)
    faithful = result_like(image)
    picture = faithful if branches is None else torch.empty_like(faithful)
    result = Dehazed(picture, lost, (picture, result_like(colors(image))), faithful, steadier is not None, branches)
    for index in range(len(image)):
        frame, haze, *targets = (batch[index : index + 1] for batch in (image, result.haze, picture, faithful, lost))
        report = nth(progress, index, len(image))
        result.frames.append(job.run(frame, index, targets[0], targets[1], targets[2], report))
        torch.sub(colors(frame), colors(targets[0]), out=haze).clamp_min_(0)
        report(1.0)
    return result


@torch.no_grad()
@explaining_memory()
def dehaze_in_place(photo: Tensor, job: FrameJob, progress: Progress) -> None:
    """Overwrite the float32 ``photo`` ``[1, 3, H, W]`` with its result alone, in a third of `dehaze`'s memory."""
    check_image(photo)
    job.run(photo, 0, photo, photo, photo.new_empty(1, 1, *size_of(photo)), progress)
    progress(1.0)


@torch.no_grad()
@without_autocast()
@explaining_memory()
def merge(
    result: Dehazed,
    painting: Tensor,
    generative_level: float = GENERATIVE_LEVEL,
    *,
    protect: Tensor | None = None,
    sequence: bool | Steadier | None = None,
    progress: Progress = silent,
) -> Dehazed:
    """Let ``painting`` into the faithful picture of ``result``, as far as the photo cannot contradict it.

    It takes the place of whatever was painted before. The masks that `dehaze` was given still hold.

    Args:
        painting: ``[B, C, h, w]``, a clear picture of the same scene from anywhere, one for each photo or one for all.
            It may have any size and shape, and be shifted, zoomed or slightly warped.
        generative_level: from 0, the faithful result exactly, to 1, all that the photo allows.
        protect: a mask, as for `dehaze`. Where it is 1, the result is the faithful one.
        sequence: steady the tone from frame to frame. By default, as `dehaze` did. To feed a long video in pieces,
            pass the same `Steadier` with each: another one than `dehaze` has.
    """
    if not isinstance(result, Dehazed):
        raise TypeError(f"result must be what dehaze returned, not {type(result).__name__}")
    check_image(painting, "painting")
    check_setting("generative_level", generative_level)
    protect = None if protect is None else check_mask(protect, "protect")
    if len(painting) not in (1, count := len(result.image)):
        raise ValueError(
            f"painting is a batch of {len(painting)}, but result is a batch of {count}: "
            "give one painting for each photo, or one for all"
        )
    sequence = result.sequence if sequence is None else sequence
    steadier = Steadier() if sequence is True else sequence or None
    image, frames = result.faithful.clone(), [x.within(protect, i, invert=True) for i, x in enumerate(result.frames)]
    for index, record in enumerate(frames if generative_level else []):
        faithful, lost, target = (batch[index : index + 1] for batch in (result.faithful, result.lost, image))
        try:
            aligned = Painting.aligned(
                painting[index % len(painting)][None], faithful, lost, record.scene, generative_level
            )
        except AlignmentError as error:
            raise AlignmentError(f"Picture {index + 1} of {count}: {error}" if count > 1 else str(error)) from None
        progress((index + 0.4) / count)
        record.paint(target, faithful, aligned, None if steadier is None else steadier.steady)
        progress((index + 1) / count)
    progress(1.0)
    return Dehazed(image, result.lost, result.removed, result.faithful, steadier is not None, None, frames)
