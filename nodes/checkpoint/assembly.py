"""Checks that a model, CLIP, VAE and LoRA belong together, and makes a generator of them."""

from pathlib import Path
from typing import Any

import comfy.lora
import comfy.sd

from ...beyondhaze_core.generation.base import Generator
from ...beyondhaze_core.generation.latent import STEPS, latent_layout
from ...beyondhaze_core.generation.lora_file import Lora
from .family import Family, family_of
from .generators import PaperInference, Refiner
from .sampler import Conditioning, Sampler

CLEAR_SCENE = "a clear, sharp, detailed photograph"
NEGATIVE = "fog, haze, mist, glare, blur, noise"


def make_generator(
    model: Any,
    clip: Any,
    vae: Any,
    lora: Path | None = None,
    prompt: str = "",
    negative: str = NEGATIVE,
    steps: int = STEPS,
    cfg: float = 0.0,
    sampler_name: str = "euler",
    scheduler: str = "simple",
    resolution: int = 0,
) -> Generator:
    """A ``cfg`` or ``resolution`` of 0 is the one that suits the model, or the LoRA."""
    if clip is None or vae is None:
        raise ValueError(f"This checkpoint holds no {'CLIP' if clip is None else 'VAE'}: load one with its own loader.")
    family = family_of(model, vae)
    if "beyondhaze" in (model.get_attachment("lora_metadata") or {}):
        raise ValueError("A BeyondHaze LoRA needs the hazy photo: choose it in this node, and remove the LoRA loader.")

    def embed(*parts: str) -> Conditioning:
        text = ", ".join(part.strip() for part in parts if part.strip())
        conditioning: Conditioning = clip.encode_from_tokens_scheduled(clip.tokenize(text))
        family.check_prompt(conditioning[0][0])
        return conditioning

    def sampler(model: Any, usual_cfg: float) -> Sampler:
        # ComfyUI skips the negative at a cfg of 1, unless the sampler or a patch on the model needs it.
        return Sampler(model, vae, embed(negative), steps, cfg or usual_cfg, sampler_name, scheduler)

    if lora is None:
        layout = latent_layout(resolution or family.resolution)
        return Refiner(sampler(model, family.cfg), layout, embed(prompt, CLEAR_SCENE), family.inpainting)
    file = Lora(lora)
    # The recipe never trains without a prompt, so there is no guidance by default.
    return PaperInference(
        sampler(with_lora(model, file, family), usual_cfg=1.0),
        latent_layout(resolution or file.info.resolution),
        low=embed(file.info.low_prompt),
        high=embed(file.info.high_prompt, prompt),
    )


def with_lora(model: Any, lora: Lora, family: Family) -> Any:
    """A clone of ``model`` with all of ``lora``. Left alone, the stock loader skips what does not fit."""
    weights = model.model.state_dict()
    names = comfy.lora.model_lora_keys_unet(model.model, {})
    lora.check_base(family.name, {layer: weights[key].shape for layer, key in names.items() if key in weights})
    return comfy.sd.load_lora_for_models(model, None, lora.tensors, 1.0, 0.0)[0]
