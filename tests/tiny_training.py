"""Small photos, pair sets, Stable Diffusion folders and LoRAs for the tests of training and of inference."""

import torch
from diffusers import DDPMScheduler

from beyondhaze_core.files import write_rgb
from beyondhaze_core.generation.stable_diffusion.model import NOISE_SCHEDULE
from beyondhaze_core.imaging.resample import resize
from lora.stable_diffusion_base import StableDiffusionBase
from random_diffusion import tiny


def scene(seed, size=(64, 96)):
    return resize(torch.rand(1, 3, 6, 8, generator=torch.Generator().manual_seed(seed)), size)


def photo_folders(root):
    """Two hazy photos and two clear ones."""
    for seed, name in enumerate(["a.png", "ночь 2.JPG"]):
        write_rgb(root / "hazy" / name, 0.4 * scene(seed) + 0.4)
        write_rgb(root / "clear" / name, scene(seed + 2, (80, 70)))
    return root / "hazy", root / "clear"


def diffusers_folder(folder, **architecture):
    model = tiny(**architecture)
    for part in ("unet", "vae", "text_encoder"):
        getattr(model, part).save_pretrained(folder / part)
    DDPMScheduler(**NOISE_SCHEDULE).save_pretrained(folder / "scheduler")
    return folder


def base_with_lora(model, path):
    """The trainer's base, with a LoRA that is far from zero, exported to ``path``."""
    torch.manual_seed(0)
    base = StableDiffusionBase(model, crop=64)
    for name, parameter in base.named_parameters():
        if "lora_B" in name:
            parameter.data.normal_(std=0.05)
    base.export(path)
    return base
