"""Which of ComfyUI's models can dehaze, and what suits each."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ...beyondhaze_core.generation.latent import VAE_STRIDE
from ...beyondhaze_core.generation.lora_file import family_name

# By the name of ComfyUI's model config: our name, the side it was trained at, and its usual guidance scale.
_SDXL, _FLUX = ("SDXL", 1024, 4.0), ("Flux", 1024, 1.0)
_FAMILIES = {
    "SD15": ("SD 1.5", 512, 4.0),
    "SD20": ("SD 2", 512, 4.0),
    **dict.fromkeys(["SDXL", "SDXLRefiner", "SSD1B", "Segmind_Vega", "KOALA_700M", "KOALA_1B"], _SDXL),
    **dict.fromkeys(["Flux", "FluxSchnell", "FluxInpaint"], _FLUX),
}


@dataclass(frozen=True)
class Family:
    name: str
    inpainting: bool
    resolution: int
    cfg: float
    prompt_width: int

    def check_prompt(self, embedding: Tensor) -> None:
        if embedding.shape[-1] != self.prompt_width:
            raise ValueError(
                f"This CLIP does not belong to the {self.name} model: it gives {embedding.shape[-1]} values a token, "
                f"and the model reads {self.prompt_width}. Connect the checkpoint's own CLIP."
            )


def family_of(model: Any, vae: Any) -> Family:
    """Raises an error that says why, unless ``model`` is supported and ``vae`` goes with it."""
    config = model.model.model_config
    kind, channels = type(config).__name__, config.latent_format.latent_channels
    extra_inputs = config.unet_config["in_channels"] - channels if kind in _FAMILIES else 0
    inpainting = kind == "FluxInpaint" or extra_inputs == channels + 1
    if kind not in _FAMILIES or (extra_inputs and not inpainting):
        raise ValueError(
            f"BeyondHaze cannot use this {kind} model{' with a control input' if extra_inputs else ''}. "
            "It takes SD 1.5, SD 2, SDXL and Flux.1 checkpoints, plain or inpainting."
        )
    version, resolution, cfg = _FAMILIES[kind]
    if (vae.latent_channels, vae.latent_dim, vae.spacial_compression_encode()) != (channels, 2, VAE_STRIDE):
        raise ValueError(f"This VAE does not belong to the {version} model. Connect the checkpoint's own VAE.")
    if kind == "SD20" and model.model.model_type.name == "V_PREDICTION":
        resolution = 768
    width = config.unet_config.get("context_dim") or config.unet_config["context_in_dim"]
    return Family(family_name(version, inpainting), inpainting, resolution, cfg, width)
