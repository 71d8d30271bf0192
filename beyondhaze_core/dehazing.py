"""`dehaze`: the prior's faithful result, and a generator's change laid over it at full size."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from .defaults import BRIGHTNESS, GENERATIVE_LEVEL
from .files.models import bundled
from .generation.base import Generator
from .generation.branches import Branches
from .generation.painting import Painted, paint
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
from .prior.base import Prior
from .prior.denoiser import Denoiser
from .prior.faithful import Controls, faithful_bands
from .progress import Progress, nth, portion, silent
from .sequence import Steadier


@dataclass(frozen=True)
class Dehazed:
    """Holds nothing of the input or of the prior, so both can be reused at once."""

    image: Tensor
    """Shaped like the input, float32."""
    lost: Tensor
    """``[B, 1, H, W]``: 0 where the scene survived the haze, 1 where too little did to be restored."""
    haze: Tensor
    """``[B, 3, H, W]``: the light that was taken away. Added to ``image``, it puts the haze back."""
    branches: Branches | None = field(repr=False)
    """The generator, which only the map's ``attention`` method runs again."""
    painted: list[Painted | None] = field(default_factory=list, repr=False)
    small_transmissions: list[tuple[Scene, Tensor]] = field(default_factory=list, repr=False)

    @cached_property
    def transmission(self) -> Tensor:
        """``[B, 1, H, W]``: the prior's estimate of how much of the scene came through the haze, from 0 to 1."""
        transmission = torch.empty_like(self.lost)
        for frame, (scene, small) in zip(transmission.split(1), self.small_transmissions, strict=True):
            scene.store_map(frame, resize(small.to(frame.device), scene.size).clamp_(0, 1))
            scene.fill_outside(frame, 1.0)
        return transmission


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
    result = Dehazed(result_like(image), lost, result_like(colors(image)), branches)
    for index in range(len(image)):
        job.run(image[index : index + 1], index, result, nth(progress, index, len(image)))
    return result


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
        picture, lost, haze = (batch[index : index + 1] for batch in (result.image, result.lost, result.haze))
        scene, prior, branches = find_scene(frame), self.prior, self.branches
        photo = scene.picture(frame, prior.weights_device)
        restoring = progress if branches is None else portion(progress, 0, 0.5)

        view = prior.view(photo)
        maps = prior.estimate(view, self.controls.glow, portion(restoring, 0, 0.2))
        check_output(maps, "The prior")
        maps = maps if self.steadier is None else self.steadier.steady(view, maps)
        result.small_transmissions.append((scene, prior.transmission(maps).to("cpu", copy=True)))
        restored = faithful_bands(photo, view, maps, prior, self.denoiser, self.controls, portion(restoring, 0.2, 1))
        for rows, faithful, lost_band in restored:
            scene.store_colors(picture, faithful, rows)
            scene.store_map(lost, lost_band.clamp(0, 1), rows)

        if branches is not None:
            allowed = self._allowed(scene, index, photo.device)
            paintable = scene.cut(lost) if allowed is None else scene.cut(lost).to(photo.device) * allowed
            drift = (0.0, 0.0) if self.steadier is None else self.steadier.drift
            canvas = Canvas.of(
                photo, colors(scene.cut(picture)), paintable, branches.generator.layout, self.seed, drift
            )
            result.painted.append(paint(picture, scene, canvas, branches, allowed, index, portion(progress, 0.5, 1)))

        scene.fill_outside(picture, frame)
        scene.fill_outside(lost, 0.0)
        if self.mask is not None:
            torch.lerp(
                frame.float(), picture, map_for_frame(self.mask, index, size_of(frame), frame.device), out=picture
            )
        torch.sub(colors(frame), colors(picture), out=haze).clamp_min_(0)
        progress(1.0)

    def _allowed(self, scene: Scene, index: int, device: torch.device) -> Tensor | None:
        """Where a generator may act. None for everywhere."""
        allowed = None if self.protect is None else 1 - scene.map_for_frame(self.protect, index, device)
        if self.mask is None:
            return allowed
        # The mask's soft edge fades the whole result afterwards.
        inside = scene.map_for_frame(self.mask, index, device).ceil()
        return inside if allowed is None else allowed * inside


def _model(given: Any, kind: type, name: str, device: torch.device) -> Any:
    if given is None:
        return bundled(name, device)
    if not isinstance(given, kind):
        raise TypeError(f"{name} must be a {name}, not a {getattr(given, 'kind', type(given).__name__)}")
    return given
