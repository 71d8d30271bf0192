"""`dehaze` and `merge`::

    photo -> prior -> faithful result -+--------------------------> merge -> image
                 +--> lost signal -----+-> a painter -> painting -+

The painter is a `Generator` for `dehaze`, and anything at all for `merge`.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .defaults import BRIGHTNESS, GENERATIVE_LEVEL
from .files.models import bundled
from .generation.base import Generator
from .generation.branches import Branches
from .imaging.memory import explaining_memory
from .imaging.scene import Scene, find_scene
from .imaging.tensors import (
    check_image,
    check_mask,
    check_output,
    check_seed,
    check_setting,
    colors,
    map_for_frame,
    result_like,
    size_of,
    without_autocast,
)
from .merging.alignment import AlignmentError
from .merging.frame import FrameRecord, Painting
from .prior.base import Prior
from .prior.denoiser import Denoiser
from .prior.faithful import Controls, faithful_bands
from .progress import Progress, nth, portion, silent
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
    check_setting("generative_level", generative_level)
    controls, seed = Controls(strength, glow, veil, brightness, keep_color, denoise), check_seed(seed)
    mask, protect = (None if x is None else check_mask(x, name) for x, name in ((mask, "mask"), (protect, "protect")))
    prior = _model(prior, Prior, "prior", image.device)
    denoiser = _model(denoiser, Denoiser, "denoiser", prior.weights_device) if denoise and strength else None
    branches = None
    if strength and (generative_level or generator is not None):
        generator = _model(generator, Generator, "generator", image.device)
        branches = Branches(generator, generative_level, min(strength, 1), seed, glow)
    steadier = Steadier() if sequence is True else sequence or None
    job = _Job(prior, denoiser, controls, branches, steadier, mask, protect)
    lost = torch.empty(len(image), 1, *size_of(image), device=image.device)
    faithful = result_like(image)
    picture = faithful if branches is None else torch.empty_like(faithful)
    result = Dehazed(picture, lost, (picture, result_like(colors(image))), faithful, steadier is not None, branches)
    for index in range(len(image)):
        job.run(image[index : index + 1], index, result, nth(progress, index, len(image)))
    return result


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


@dataclass(frozen=True)
class _Job:
    prior: Prior
    denoiser: Denoiser | None
    controls: Controls
    branches: Branches | None
    steadier: Steadier | None
    mask: Tensor | None
    protect: Tensor | None

    def run(self, frame: Tensor, index: int, result: Dehazed, progress: Progress) -> None:
        """Fill in frame ``index`` of ``result``."""
        batches = result.image, result.faithful, result.lost, result.haze
        picture, faithful, lost, haze = (batch[index : index + 1] for batch in batches)
        scene, branches = find_scene(frame), self.branches
        photo = scene.picture(frame, self.prior.weights_device)
        record = self._restore(
            photo, scene, faithful, lost, progress if branches is None else portion(progress, 0, 0.5)
        )
        scene.fill_outside(faithful, frame)
        scene.fill_outside(lost, 0.0)
        unprotected = record.within(self.protect, index, invert=True)
        record = unprotected.within(self.mask, index)

        if branches is not None:
            drift = (0.0, 0.0) if self.steadier is None else self.steadier.drift
            canvas = branches.canvas(photo, faithful, lost, record, drift)
            picture.copy_(faithful)
            if (painting := branches.paint(canvas, scene.size, index, portion(progress, 0.5, 0.95))) is not None:
                unprotected.paint(picture, faithful, painting)

        if self.mask is not None:
            mask = map_for_frame(self.mask, index, size_of(frame), frame.device)
            for target in (faithful,) if branches is None else (faithful, picture):
                torch.lerp(frame.float(), target, mask, out=target)
        result.frames.append(record)
        torch.sub(colors(frame), colors(picture), out=haze).clamp_min_(0)
        progress(1.0)

    def _restore(self, photo: Tensor, scene: Scene, faithful: Tensor, lost: Tensor, progress: Progress) -> FrameRecord:
        """Fill in the scene's part of ``faithful`` and ``lost``."""
        prior = self.prior
        view = prior.view(photo)
        maps = prior.estimate(view, self.controls.glow, portion(progress, 0, 0.2))
        check_output(maps, "The prior")
        maps = maps if self.steadier is None else self.steadier.steady(view, maps)
        restored = faithful_bands(photo, view, maps, prior, self.denoiser, self.controls, portion(progress, 0.2, 1))
        for rows, faithful_band, lost_band in restored:
            scene.store_colors(faithful, faithful_band, rows)
            scene.store_map(lost, lost_band.clamp(0, 1), rows)
        if self.steadier is not None:
            amounts = self.controls.strength, self.controls.denoise
            scene.store_colors(faithful, self.steadier.settle(photo, colors(scene.cut(faithful)), *amounts))
        return FrameRecord.of(scene, view, prior.transmission(maps))


def _model(given: Any, kind: type, name: str, device: torch.device) -> Any:
    if given is None:
        return bundled(name, device)
    if not isinstance(given, kind):
        raise TypeError(f"{name} must be a {name}, not a {getattr(given, 'kind', type(given).__name__)}")
    return given
