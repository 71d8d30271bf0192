"""What a generator must know of one of ComfyUI's models, read from the model itself."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import comfy.model_sampling
import comfy.supported_models
import torch

from ...beyondhaze_core.generation.lora_file import family_name

ExtraInput = Literal["none", "inpainting", "control"]


@dataclass(frozen=True)
class Traits:
    name: str
    """As a LoRA file records its base."""
    extra_input: ExtraInput
    """What the model takes beside the noisy latent: a picture with a mask, or a control picture."""
    stride: int
    """Pixels to a latent pixel."""
    multiple: int
    """Pixels to a token: a picture's sides must divide by this."""
    resolution: int
    cfg: float


def traits_of(model: Any, vae: Any) -> Traits:
    """Raises an error that says why, unless ``model`` makes pictures and ``vae`` goes with it."""
    latent = model.get_model_object("latent_format")
    version, resolution = _version(model.model)
    if latent.latent_dimensions not in (2, 3):
        raise ValueError(f"This {version} model does not make pictures. Connect an image model.")
    if (vae.latent_channels, vae.latent_dim) != (latent.latent_channels, latent.latent_dimensions):
        raise ValueError(f"This VAE does not belong to the {version} model. Connect the model's own VAE.")
    extra_input, stride = _extra_input(model.model, latent), latent.spacial_downscale_ratio
    # Nothing tells a distilled flow model from its base. Guidance burns the first, and the second can do without.
    cfg = 1.0 if isinstance(model.get_model_object("model_sampling"), comfy.model_sampling.CONST) else 4.0
    name = family_name(version, extra_input == "inpainting")
    return Traits(name, extra_input, stride, math.lcm(16, stride * patch_size(model)), resolution, cfg)


def patch_size(model: Any) -> int:
    """Latent pixels along the side of a transformer's token. 1 for a UNet."""
    patch = getattr(model.model.diffusion_model, "patch_size", 1)
    return int(patch[-1] if isinstance(patch, list | tuple) else patch)


def _version(network: Any) -> tuple[str, int]:
    """A name, and the side trained at. No file records that, but every model after SD 2 works at a megapixel."""
    if isinstance(network.model_config, comfy.supported_models.SD15):
        return "SD 1.5", 512
    if isinstance(network.model_config, comfy.supported_models.SD20):
        return "SD 2", 768 if network.model_type.name == "V_PREDICTION" else 512
    return type(network.model_config).__name__.removesuffix("Inpaint"), 1024


def _extra_input(network: Any, latent: Any) -> ExtraInput:
    """Found by asking for the model's extra channels under an empty mask and under a full one."""
    blank = torch.zeros(1, latent.latent_channels, *[1] * (latent.latent_dimensions - 2), 2, 2)
    empty, full = (
        network.concat_cond(noise=blank, device="cpu", concat_latent_image=blank, concat_mask=blank[:, :1] + mask)
        for mask in (0, 1)
    )
    if empty is None:
        return "none"
    return "control" if torch.equal(empty, full) else "inpainting"
