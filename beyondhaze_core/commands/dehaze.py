"""``beyondhaze dehaze``."""

from argparse import Namespace
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..dehazing import Dehazed, dehaze
from ..generation.base import Generator
from ..generation.level_map import generative_map, overlay
from ..prior.base import Prior
from ..prior.denoiser import Denoiser
from ..progress import portion
from ..sequence import Steadier
from .folder_job import FolderJob
from .item import Item
from .models import chosen_model
from .paths import MatchedPictures, read_mask
from .running import choose_device

_SETTINGS = ("strength", "glow", "veil", "brightness", "keep_color", "denoise", "seed")
_MASKS = ("protect", "mask")


def run_dehaze(options: Namespace) -> bool:
    if (options.lora is None) != (options.base is None) or (options.steps and options.lora is None):
        raise ValueError("--lora and --base go together, and --steps applies only to them")
    job = FolderJob(options, **{name: MatchedPictures.of(options, name, read_mask) for name in _MASKS})
    device = choose_device(options.device)
    prior, generator = chosen_model(options.prior, Prior, "prior", device), _generator(options, device)
    settings = {name: getattr(options, name) for name in _SETTINGS}
    settings["prior"] = prior
    if options.denoiser is not None:
        settings["denoiser"] = chosen_model(options.denoiser, Denoiser, "denoiser", device)
    with_map = options.map or options.overlay

    @lru_cache(1)
    def steadier_of(series: Path) -> Steadier:
        return Steadier()

    def arguments(item: Item) -> dict[str, Any]:
        steadied = options.sequence or item.series == item.path
        return settings | item.matched | {"sequence": steadied and steadier_of(item.series)}

    def process(item: Item) -> dict[str, Tensor]:
        progress = portion(item.progress, 0, 0.5 if with_map else 1)
        result = dehaze(item.image, options.generative_level, **arguments(item), generator=generator, progress=progress)
        pictures = {"output": result.image, "lost": result.lost, "haze": result.haze}
        if options.transmission:
            pictures["transmission"] = result.transmission
        if with_map:
            pictures["map"] = generative_map(result, options.map_method, progress=portion(item.progress, 0.5, 1))
        if options.overlay:
            pictures["overlay"] = overlay(result.image, pictures["map"])
        return pictures

    def catch_up(item: Item) -> Dehazed:
        """The steadier does not follow the generator, so that need not run again."""
        return dehaze(item.image, 0, **arguments(item))

    return job.run(process, catch_up if options.sequence else None)


def _generator(options: Namespace, device: torch.device) -> Generator | None:
    if options.lora is not None:
        from ..generation.stable_diffusion import LoraGenerator

        steps = {"steps": options.steps} if options.steps else {}
        return LoraGenerator.load(options.base, options.lora, device=device, **steps)
    if options.generator is None and options.generative_level == 0:
        return None
    return chosen_model(options.generator, Generator, "generator", device)
