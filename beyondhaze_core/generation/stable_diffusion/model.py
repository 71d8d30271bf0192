"""An SD 1.5 or SD 2 inpainting model, and the forward pass that training and inference share."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKL, DDPMScheduler, UNet2DConditionModel
from torch import Tensor, nn

from ..lora_file import family_name

NOISE_SCHEDULE: dict[str, Any] = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
_CHECKPOINT_SUFFIXES = (".safetensors", ".ckpt", ".pt", ".pth")
_END_OF_TEXT = 49407


class StableDiffusion(nn.Module):
    def __init__(self, name: str, unet: Any, vae: Any, text_encoder: Any) -> None:
        super().__init__()
        self.name, self.unet, self.vae, self.text_encoder = name, unet, vae, text_encoder
        self.eval().requires_grad_(False)

    @classmethod
    def load(cls, base: str | Path) -> StableDiffusion:
        """From a checkpoint file, a diffusers folder or a hub id: float32, on the CPU."""
        from transformers import CLIPTextModel

        from .checkpoint_file import read_checkpoint

        path = Path(base)
        source = path.as_posix()
        with torch.random.fork_rng(devices=[]):
            if path.is_file():
                return cls(path.name, *read_checkpoint(path))
            is_hub_id = re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", source) and path.suffix not in _CHECKPOINT_SUFFIXES
            if not path.is_dir() and not is_hub_id:
                raise FileNotFoundError(f"There is no file or folder {path.name} in {path.parent}")
            if UNet2DConditionModel.load_config(source, subfolder="unet").get("addition_embed_type"):
                raise ValueError(f"{base} is not an SD 1.5 or SD 2 model: its UNet has SDXL's extra inputs")
            if DDPMScheduler.load_config(source, subfolder="scheduler").get("prediction_type", "epsilon") != "epsilon":
                raise ValueError(f"{base} does not predict noise, as the inpainting models of SD 1.5 and SD 2 do")
            unet = UNet2DConditionModel.from_pretrained(source, subfolder="unet")
            vae = AutoencoderKL.from_pretrained(source, subfolder="vae")
            text_encoder = CLIPTextModel.from_pretrained(source, subfolder="text_encoder").float()
        return cls(path.resolve().name if path.is_dir() else source, unet, vae, text_encoder)

    @property
    def is_sd2(self) -> bool:
        return bool(self.unet.config.use_linear_projection)

    @property
    def is_inpainting(self) -> bool:
        return bool(self.unet.config.in_channels == 9)

    @property
    def family(self) -> str:
        return family_name("SD 2" if self.is_sd2 else "SD 1.5", self.is_inpainting)

    def tokens(self, prompts: Sequence[str]) -> Tensor:
        """A checkpoint file holds no tokenizer. Both versions use CLIP's, and differ only in the padding."""
        from open_clip.tokenizer import tokenize

        tokens: Tensor = tokenize(list(prompts))
        return tokens if self.is_sd2 else tokens.masked_fill((tokens == _END_OF_TEXT).cumsum(1) > 0, _END_OF_TEXT)

    @torch.no_grad()
    def embed(self, prompts: Sequence[str]) -> Tensor:
        """``[len(prompts), 77, width]``"""
        embeddings: Tensor = self.text_encoder(self.tokens(prompts).to(self.text_encoder.device))[0]
        return embeddings

    @torch.no_grad()
    def encode(self, image: Tensor) -> Tensor:
        """Pictures in 0..1 to scaled float32 latents: the posterior's mean, as ComfyUI takes it."""
        latent: Tensor = self.vae.encode((2 * image - 1).to(self.vae.device, self.vae.dtype)).latent_dist.mode()
        return latent.float() * float(self.vae.config.scaling_factor)

    @torch.no_grad()
    def decode(self, latent: Tensor) -> Tensor:
        image: Tensor = self.vae.decode((latent / self.vae.config.scaling_factor).to(self.vae.dtype)).sample
        return (image.float() + 1) / 2

    def forward(self, noisy: Tensor, timestep: Tensor, prompt: Tensor, hazy: Tensor) -> Tensor:
        """The predicted noise of Eq. 2. The inpainting mask is empty, and the "masked image" is the ``hazy`` latent."""
        dtype = self.unet.conv_in.weight.dtype
        inputs = torch.cat([noisy, torch.zeros_like(noisy[:, :1]), hazy], dim=1)
        noise: Tensor = self.unet(inputs.to(dtype), timestep, prompt.to(dtype)).sample
        return noise.float()


def half_precision(device: torch.device) -> torch.dtype:
    """What to run in on ``device``: bf16 where it is native, since it cannot overflow."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.float32
