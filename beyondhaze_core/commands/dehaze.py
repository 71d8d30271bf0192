"""The commands that write pictures: dehaze, fog and degrade."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from ..degradation import degrade
from ..dehazing import dehaze
from ..files.models import bundled, load_model
from ..fog import add_fog
from ..fog.generator import FogGenerator
from ..generation.base import Generator
from ..generation.level_map import generative_map, overlay
from ..imaging.tensors import colors
from ..prior.base import Prior
from ..progress import portion
from ..sequence import Steadier
from .folder_job import FolderJob, Item
from .running import choose_device, say


def run_dehaze(options: Namespace) -> bool:
    if (options.lora is None) != (options.base is None) or (options.steps and options.lora is None):
        raise ValueError("--lora and --base go together, and --steps applies only to them")
    job, device = FolderJob(options, options.protect), choose_device(options.device)
    prior, generator = _model(options.prior, Prior, "prior", device), _generator(options, device)
    sequence = Steadier() if options.sequence else False
    with_map = options.map or options.overlay

    def process(item: Item) -> dict[str, Tensor]:
        result = dehaze(
            item.image,
            options.generative_level,
            options.strength,
            options.glow,
            options.seed,
            generator=generator,
            prior=prior,
            protect=None if item.matched is None else _as_mask(item.matched),
            sequence=sequence,
            progress=portion(item.progress, 0, 0.5 if with_map else 1),
        )
        pictures = {"output": result.image, "lost": result.lost}
        if with_map:
            pictures["map"] = generative_map(result, options.map_method, progress=portion(item.progress, 0.5, 1))
        if options.overlay:
            pictures["overlay"] = overlay(result.image, pictures["map"])
        return pictures

    return job.run(process)


def run_fog(options: Namespace) -> bool:
    job = FolderJob(options, options.depth)
    model = _model(options.model, FogGenerator, "fog", choose_device(options.device))
    names = ("density", "seed", "method", "color", "glow", "patchiness", "ground", "drift")
    settings = {name: getattr(options, name) for name in names}

    def process(item: Item) -> dict[str, Tensor]:
        fogged = add_fog(
            item.image, **settings, first_frame=item.number, depth=item.matched, model=model, progress=item.progress
        )
        return {"output": fogged.image, "transmission": fogged.transmission}

    return job.run(process)


def run_degrade(options: Namespace) -> bool:
    def process(item: Item) -> dict[str, Tensor]:
        pair = degrade(item.image, options.severity, options.seed, light_map=item.matched, progress=item.progress)
        say(f"{item.path.name}: severity {float(pair.severity):.3f}", to_output=True)
        return {"output": pair.image, "light": pair.light_map, "weight": pair.weight}

    return FolderJob(options, options.light_map).run(process)


def _model(path: Path | None, kind: type, name: str, device: torch.device) -> Any:
    model = bundled(name, device) if path is None else load_model(path, device)
    if not isinstance(model, kind):
        raise ValueError(f"{path} holds a {model.kind.replace('-', ' ')}, where a {name} model is needed")
    return model


def _generator(options: Namespace, device: torch.device) -> Generator | None:
    if options.lora is not None:
        from ..generation.stable_diffusion import LoraGenerator

        steps = {"steps": options.steps} if options.steps else {}
        return LoraGenerator.load(options.base, options.lora, device=device, **steps)
    if options.generator is None and options.generative_level == 0:
        return None
    return _model(options.generator, Generator, "generator", device)


def _as_mask(image: Tensor) -> Tensor:
    """White is 1. Transparent is 0, whatever colour is stored under it."""
    mask = colors(image).mean(1, keepdim=True)
    return mask * image[:, -1:] if image.shape[1] in (2, 4) else mask
