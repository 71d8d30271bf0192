"""Stable Diffusion with random weights: the full-size SD 2 inpainting architecture, or a tiny one like it."""

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from transformers import CLIPTextModel

from beyondhaze_core.generation.stable_diffusion.checkpoint_file import text_config, unet_config, vae_config
from beyondhaze_core.generation.stable_diffusion.model import StableDiffusion

FULL_UNET = unet_config([320, 640, 1280, 1280], [True, True, True, False], layers=2, context=1024, sd2=True)


def full_size() -> StableDiffusion:
    vae = AutoencoderKL(**vae_config([128, 256, 512, 512], layers=2))
    return StableDiffusion("random", UNet2DConditionModel(**FULL_UNET), vae, CLIPTextModel(text_config(1024, 23, True)))


def tiny(sd2: bool = True, in_channels: int = 9, width: int = 32) -> StableDiffusion:
    torch.manual_seed(0)
    unet = UNet2DConditionModel(**unet_config([width, 32], [True, False], 1, 16, sd2, in_channels))
    vae = AutoencoderKL(**vae_config([8] * 4, layers=1), norm_num_groups=4)
    return StableDiffusion("tiny", unet, vae, CLIPTextModel(text_config(16, 1, sd2)))
