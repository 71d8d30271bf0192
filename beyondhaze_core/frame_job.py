"""The steps that take one frame from the photo to its result."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .files.models import bundled
from .generation.base import Generator
from .generation.branches import Branches
from .imaging.scene import Scene, find_scene
from .imaging.tensors import check_output, check_seed, check_setting, colors, map_for_frame, size_of
from .merging.frame import FrameRecord
from .prior.base import Prior
from .prior.denoiser import Denoiser
from .prior.faithful import Controls, faithful_bands
from .progress import Progress, portion
from .sequence import Steadier


@dataclass(frozen=True)
class FrameJob:
    prior: Prior
    denoiser: Denoiser | None
    controls: Controls
    branches: Branches | None
    steadier: Steadier | None = None
    mask: Tensor | None = None
    protect: Tensor | None = None

    @classmethod
    def of(
        cls,
        device: torch.device,
        controls: Controls,
        level: float,
        seed: int,
        generator: Generator | None,
        prior: Prior | None,
        denoiser: Denoiser | None,
    ) -> FrameJob:
        """A model that is needed but not given is the bundled one, on ``device``."""
        check_setting("generative_level", level)
        seed, strength, branches = check_seed(seed), controls.strength, None
        chosen = _model(prior, Prior, "prior", device)
        needed = controls.denoise and strength
        denoiser = _model(denoiser, Denoiser, "denoiser", chosen.weights_device) if needed else None
        if strength and (level or generator is not None):
            painter = _model(generator, Generator, "generator", device)
            branches = Branches(painter, level, min(strength, 1), seed, controls.glow)
        return cls(chosen, denoiser, controls, branches)

    def run(
        self, frame: Tensor, index: int, picture: Tensor, faithful: Tensor, lost: Tensor, progress: Progress
    ) -> FrameRecord:
        """Fill in the three results of frame ``index``.

        ``picture`` and ``faithful`` may be the RGB ``frame`` itself, if there is no steadier and no mask.
        """
        scene, branches = find_scene(frame), self.branches
        photo = scene.picture(frame, self.prior.weights_device)
        hazy = photo if branches is None else branches.shrunk(photo)
        restoring = progress if branches is None else portion(progress, 0, 0.5)
        record = self._restore(photo, scene, faithful, lost, restoring, disposable=faithful is frame)
        scene.fill_outside(faithful, frame)
        scene.fill_outside(lost, 0.0)
        unprotected = record.within(self.protect, index, invert=True)
        record = unprotected.within(self.mask, index)

        if branches is not None:
            drift = (0.0, 0.0) if self.steadier is None else self.steadier.drift
            canvas = branches.canvas(hazy, faithful, lost, record, drift)
            picture.copy_(faithful)
            if (painting := branches.paint(canvas, scene.size, index, portion(progress, 0.5, 0.95))) is not None:
                unprotected.paint(picture, faithful, painting)

        if self.mask is not None:
            mask = map_for_frame(self.mask, index, size_of(frame), frame.device)
            for target in (faithful,) if branches is None else (faithful, picture):
                torch.lerp(frame.float(), target, mask, out=target)
        return record

    def _restore(
        self, photo: Tensor, scene: Scene, faithful: Tensor, lost: Tensor, progress: Progress, disposable: bool
    ) -> FrameRecord:
        """Fill in the scene's part of ``faithful`` and ``lost``."""
        prior = self.prior
        view = prior.view(photo).clone() if disposable else prior.view(photo)
        maps = prior.estimate(view, self.controls.glow, portion(progress, 0, 0.2))
        check_output(maps, "The prior")
        maps = maps if self.steadier is None else self.steadier.steady(view, maps)
        progress = portion(progress, 0.2, 1)
        restored = faithful_bands(photo, view, maps, prior, self.denoiser, self.controls, progress, disposable)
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
