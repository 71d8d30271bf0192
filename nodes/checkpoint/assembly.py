"""Checks that a model, CLIP, VAE and LoRA belong together, and makes a generator of them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import comfy.lora
import comfy.sd
import node_helpers
import torch

from ...beyondhaze_core.generation.base import Generator, TileLayout
from ...beyondhaze_core.generation.latent import STEPS, latent_layout
from ...beyondhaze_core.generation.lora_file import Lora
from .generators import PaperInference, Refiner
from .sampler import Conditioning, Sampler, spans_the_photo
from .traits import Traits, traits_of

CLEAR_SCENE = "a clear, sharp, detailed photograph"
NEGATIVE = "fog, haze, mist, glare, blur, noise"
# Flux Fill, the one inpainting model with a guidance input, is made for this value. Other models ignore it.
_INPAINTING_GUIDANCE = 30.0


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
    positive_conditioning: Conditioning | None = None,
    negative_conditioning: Conditioning | None = None,
) -> Generator:
    """A ``cfg`` or ``resolution`` of 0 is the one that suits the model, or the LoRA."""
    if clip is None or vae is None:
        raise ValueError(f"This checkpoint holds no {'CLIP' if clip is None else 'VAE'}: load one with its own loader.")
    traits = traits_of(model, vae)
    if "beyondhaze" in (model.get_attachment("lora_metadata") or {}):
        raise ValueError("A BeyondHaze LoRA needs the hazy photo: choose it in this node, and remove the LoRA loader.")

    def embed(*parts: str) -> Conditioning:
        text = ", ".join(part.strip() for part in parts if part.strip())
        conditioning: Conditioning = clip.encode_from_tokens_scheduled(clip.tokenize(text))
        return conditioning

    def sampler(model: Any, usual_cfg: float) -> Sampler:
        # ComfyUI skips the negative at a cfg of 1, unless the sampler or a patch on the model needs it.
        avoided = negative_conditioning or embed(negative)
        return Sampler(model, vae, traits.stride, avoided, steps, cfg or usual_cfg, sampler_name, scheduler)

    def layout(usual_resolution: int) -> TileLayout:
        tiled = latent_layout(resolution or usual_resolution, traits.multiple)
        whole = spans_the_photo([*(positive_conditioning or []), *(negative_conditioning or [])])
        return replace(tiled, tile=tiled.max_pixels) if whole else tiled

    if lora is None:
        positive = positive_conditioning or embed(prompt, CLEAR_SCENE)
        inpainting = traits.extra_input == "inpainting"
        if inpainting and not positive_conditioning:
            positive = node_helpers.conditioning_set_values(positive, {"guidance": _INPAINTING_GUIDANCE})
        if traits.extra_input == "control" and "concat_latent_image" not in positive[0][1]:
            raise ValueError(
                f"This {traits.name} model needs a control picture. Give it one through InstructPixToPixConditioning, "
                "and connect that to positive_conditioning and negative_conditioning."
            )
        return Refiner(sampler(model, traits.cfg), layout(traits.resolution), positive, inpainting)

    file = Lora(lora)
    # The recipe never trains without a prompt, so there is no guidance by default.
    tuned = sampler(with_lora(model, file, traits), usual_cfg=1.0)
    high = embed(file.info.high_prompt, "" if positive_conditioning else prompt)
    if positive_conditioning:
        # The LoRA knows its task by the paper's prompt, so the artist's tokens go after it.
        high = [[torch.cat([high[0][0], tokens], 1), extras] for tokens, extras in positive_conditioning]
    return PaperInference(tuned, layout(file.info.resolution), embed(file.info.low_prompt), high)


def with_lora(model: Any, lora: Lora, traits: Traits) -> Any:
    """A clone of ``model`` with all of ``lora``. Left alone, the stock loader skips what does not fit."""
    weights = model.model.state_dict()
    names = comfy.lora.model_lora_keys_unet(model.model, {})
    lora.check_base(traits.name, {layer: weights[key].shape for layer, key in names.items() if key in weights})
    return comfy.sd.load_lora_for_models(model, None, lora.tensors, 1.0, 0.0)[0]
