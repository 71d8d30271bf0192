"""``beyondhaze dehaze``."""

from argparse import Namespace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..dehazing import dehaze, dehaze_in_place, merge
from ..frame_job import FrameJob
from ..generation.base import Generator
from ..generation.level_map import generative_map, overlay
from ..prior.base import Prior
from ..prior.denoiser import Denoiser
from ..prior.faithful import Controls
from ..progress import Progress, portion
from ..result import Dehazed
from ..sequence import Steadier
from .folder_job import FolderJob
from .item import Item
from .models import chosen_model
from .paths import MatchedPictures, read_mask, read_picture
from .running import choose_device

_CONTROLS = ("strength", "glow", "veil", "brightness", "keep_color", "denoise")
_MATCHED = {"protect": read_mask, "mask": read_mask, "painting": read_picture}


def run_dehaze(options: Namespace) -> bool:
    if (options.lora is None) != (options.base is None) or (options.steps and options.lora is None):
        raise ValueError("--lora and --base go together, and --steps applies only to them")
    if options.painting is not None and (options.generator or options.lora or options.map_method == "attention"):
        raise ValueError("--painting takes a generator's place: leave out --generator, --lora and the attention map")
    job = FolderJob(options, **{name: MatchedPictures.of(options, name, read) for name, read in _MATCHED.items()})
    device = choose_device(options.device)
    prior, generator = chosen_model(options.prior, Prior, "prior", device), _generator(options, device)
    denoiser = options.denoiser and chosen_model(options.denoiser, Denoiser, "denoiser", device)
    controls = {name: getattr(options, name) for name in _CONTROLS}
    settings = controls | {"seed": options.seed, "prior": prior, "denoiser": denoiser}
    with_map = options.map or options.overlay
    plain = not any(getattr(options, name) for name in ("sequence", *options.extras, *_MATCHED))

    @lru_cache(1)
    def steadiers_of(series: Path) -> tuple[Steadier, Steadier]:
        """For the prior, and for the painting."""
        return Steadier(), Steadier()

    def dehazed(item: Item, generator: Generator | None, progress: Progress) -> Dehazed:
        steadied, level = options.sequence or item.series == item.path, options.generative_level
        first, second = steadiers_of(item.series) if steadied else (False, False)
        arguments: dict[str, Any] = settings | item.matched | {"sequence": first, "generator": generator}
        if (painting := arguments.pop("painting")) is None:
            return dehaze(item.image, 0 if generator is None else level, **arguments, progress=progress)
        result = dehaze(item.image, 0, **arguments, progress=portion(progress, 0, 0.6))
        return merge(result, painting, level, sequence=second, progress=portion(progress, 0.6, 1))

    def process(item: Item) -> dict[str, Tensor]:
        if plain and item.series != item.path and item.image.shape[1] == 3:
            image, level = item.image if item.disposable else item.image.clone(), options.generative_level
            one = FrameJob.of(image.device, Controls(**controls), level, options.seed, generator, prior, denoiser)
            dehaze_in_place(image, one, item.progress)
            return {"output": image}
        result = dehazed(item, generator, portion(item.progress, 0, 0.5 if with_map else 1))
        pictures = {"output": result.image, "lost": result.lost}
        pictures |= {name: getattr(result, name) for name in ("haze", "transmission") if getattr(options, name)}
        if with_map:
            pictures["map"] = generative_map(result, options.map_method, progress=portion(item.progress, 0.5, 1))
        if options.overlay:
            pictures["overlay"] = overlay(result.image, pictures["map"])
        return pictures

    def catch_up(item: Item) -> Dehazed:
        """The steadier does not follow the generator, so that need not run again."""
        return dehazed(item, None, item.progress)

    return job.run(process, catch_up if options.sequence else None)


def _generator(options: Namespace, device: torch.device) -> Generator | None:
    if options.lora is not None:
        from ..generation.stable_diffusion import LoraGenerator

        steps = {"steps": options.steps} if options.steps else {}
        return LoraGenerator.load(options.base, options.lora, device=device, **steps)
    if options.generator is None and (options.generative_level == 0 or options.painting is not None):
        return None
    return chosen_model(options.generator, Generator, "generator", device)
