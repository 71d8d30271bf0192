"""`dehaze` and `merge`::

    photo -> prior -> faithful result -+--------------------------> merge -> image
                 +--> lost signal -----+-> a painter -> painting -+

The painter is a `Generator` for `dehaze`, and anything at all for `merge`.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from .defaults import BRIGHTNESS, GENERATIVE_LEVEL
from .files.models import bundled
from .generation.base import Generator
from .generation.branches import Branches
from .generation.level_map import FrameRecord
from .generation.tiling import Canvas
from .imaging.memory import explaining_memory
from .imaging.resample import resize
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
from .merging.alignment import AlignmentError, align
from .merging.clear_air import THUMBNAIL, clear_air
from .merging.compositing import composite
from .merging.evidence import weigh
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
        branches = Branches(_model(generator, Generator, "generator", image.device), generative_level, min(strength, 1))
    steadier = Steadier() if sequence is True else sequence or None
    job = _Job(prior, denoiser, controls, branches, steadier, mask, protect, seed)
    lost = torch.empty(len(image), 1, *size_of(image), device=image.device)
    faithful = result_like(image)
    picture = faithful if branches is None else torch.empty_like(faithful)
    result = Dehazed(picture, lost, result_like(colors(image)), faithful, steadier is not None, branches)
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
    image, frames = result.faithful.clone(), []
    for index, record in enumerate(result.frames):
        faithful, lost, target = (batch[index : index + 1] for batch in (result.faithful, result.lost, image))
        record = replace(record, allowed=_narrowed(record.allowed, protect, record.scene, index), canvas=None)
        if generative_level:
            try:
                aligned = align(painting[index % len(painting)][None].to(faithful).clamp(0, 1), faithful, record.scene)
            except AlignmentError as error:
                raise AlignmentError(f"Picture {index + 1} of {count}: {error}") if count > 1 else error from None
            progress((index + 0.4) / count)
            recorded = resize(record.scene.picture(faithful), size_of(aligned.painting))
            cover = resize(aligned.cover, size_of(recorded))
            painted, share = torch.lerp(recorded, aligned.painting, cover), generative_level * (4 * cover).clamp_max(1)
            _paint(target, faithful, record, recorded, painted, record.scene.cut(lost), share, steadier)
        frames.append(record)
        progress((index + 1) / count)
    haze = torch.add(result.haze, colors(result.image)).sub_(colors(image)).clamp_min_(0)
    return Dehazed(image, result.lost, haze, result.faithful, steadier is not None, None, frames)


def _paint(
    target: Tensor,
    faithful: Tensor,
    record: FrameRecord,
    recorded: Tensor,
    painting: Tensor,
    lost: Tensor,
    share: Tensor,
    steadier: Steadier | None = None,
) -> None:
    """The one path of every painter. ``recorded`` is the frame ``faithful``, lined up with ``painting``."""
    change = weigh(recorded, painting, clear_air(record.thumbnail, record.transmission).to(recorded.device), lost)
    if steadier is not None:
        change.steady(recorded, steadier.steady)
    change.terms.mul_(share)
    composite(target, faithful, record.scene, change, record.allowed)


def _narrowed(allowed: Tensor | None, protect: Tensor | None, scene: Scene, index: int) -> Tensor | None:
    """`FrameRecord.allowed`, less what ``protect`` covers."""
    if protect is None:
        return allowed
    free = 1 - scene.map_for_frame(protect, index, torch.device("cpu"))
    return _bytes(free if allowed is None else free.mul_(allowed).div_(255))


@dataclass(frozen=True)
class _Job:
    prior: Prior
    denoiser: Denoiser | None
    controls: Controls
    branches: Branches | None
    steadier: Steadier | None
    mask: Tensor | None
    protect: Tensor | None
    seed: int

    def run(self, frame: Tensor, index: int, result: Dehazed, progress: Progress) -> None:
        """Fill in frame ``index`` of ``result``."""
        batches = result.image, result.faithful, result.lost, result.haze
        picture, faithful, lost, haze = (batch[index : index + 1] for batch in batches)
        scene, branches = find_scene(frame), self.branches
        photo = scene.picture(frame, self.prior.weights_device)
        restoring = progress if branches is None else portion(progress, 0, 0.5)
        small = self._restore(photo, scene, faithful, lost, restoring)
        scene.fill_outside(faithful, frame)
        scene.fill_outside(lost, 0.0)
        mask = None if self.mask is None else map_for_frame(self.mask, index, size_of(frame), frame.device)
        allowed = _narrowed(None if mask is None else _bytes(scene.cut(mask)), self.protect, scene, index)
        record = FrameRecord(scene, *small, allowed)

        canvas = None if branches is None else self._canvas(photo, faithful, lost, record, branches.generator)
        if mask is not None:
            torch.lerp(frame.float(), faithful, mask, out=faithful)
        if branches is not None and canvas is not None:
            picture.copy_(faithful)
            if (painted := branches.paint(canvas, index, portion(progress, 0.5, 0.95))) is not None:
                # A generator may work at a larger size than a small photo has.
                recorded, paintable = canvas.crop(canvas.whole.faithful), canvas.crop(canvas.whole.lost)
                recorded, painting, share = (_at_most(x, scene) for x in (recorded, *painted))
                _paint(picture, faithful, record, recorded, painting, paintable, share)
                record = replace(record, canvas=canvas.converted(_bytes))
        result.frames.append(record)
        torch.sub(colors(frame), colors(picture), out=haze).clamp_min_(0)
        progress(1.0)

    def _restore(
        self, photo: Tensor, scene: Scene, faithful: Tensor, lost: Tensor, progress: Progress
    ) -> tuple[Tensor, Tensor]:
        """Fill in the scene's part of ``faithful`` and ``lost``. Returns a thumbnail and a small transmission map."""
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
        return resize(view, THUMBNAIL).to("cpu", copy=True), prior.transmission(maps).to("cpu", copy=True)

    def _canvas(self, photo: Tensor, faithful: Tensor, lost: Tensor, record: FrameRecord, painter: Generator) -> Canvas:
        paintable = record.scene.cut(lost)
        if record.allowed is not None:
            paintable = paintable * record.allowed.to(lost.device) / 255
        drift = (0.0, 0.0) if self.steadier is None else self.steadier.drift
        return Canvas.of(photo, record.scene.picture(faithful), paintable, painter.layout, self.seed, drift)


def _bytes(values: Tensor) -> Tensor:
    return values.mul(255).round_().to("cpu", torch.uint8)


def _at_most(maps: Tensor, scene: Scene) -> Tensor:
    return resize(maps, scene.size) if maps.shape[2] > scene.size[0] else maps


def _model(given: Any, kind: type, name: str, device: torch.device) -> Any:
    if given is None:
        return bundled(name, device)
    if not isinstance(given, kind):
        raise TypeError(f"{name} must be a {name}, not a {getattr(given, 'kind', type(given).__name__)}")
    return given
