"""The base of the released LoRA. It is too large to commit, so its weights follow from their shapes."""

import math

import torch
from diffusers import DDPMScheduler

from beyondhaze_core.generation.stable_diffusion.model import NOISE_SCHEDULE
from random_diffusion import tiny


def write_pinned_base(folder):
    """A tiny Stable Diffusion that depends on no library's way of drawing initial weights."""
    model = tiny()
    for name, parameter in model.named_parameters():
        if parameter.ndim == 1:
            parameter.fill_(name.endswith("weight"))
        else:
            wave = torch.arange(parameter.numel(), dtype=torch.float64).square().remainder(10007).sin()
            parameter.copy_(wave.view_as(parameter) / math.sqrt(parameter[0].numel()))
    for part in ("unet", "vae", "text_encoder"):
        getattr(model, part).save_pretrained(folder / part)
    DDPMScheduler(**NOISE_SCHEDULE).save_pretrained(folder / "scheduler")
    return folder


def predicted_noise(generator):
    """What a `LoraGenerator`'s UNet makes of fixed latents, under its high prompt."""
    noisy, hazy = torch.arange(512.0).sin().view(2, 1, 4, 8, 8)
    return generator.model(noisy, torch.tensor(500), generator.high[None], hazy)
