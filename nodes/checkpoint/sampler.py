"""A native MODEL, CLIP and VAE, run by ComfyUI's own sampler with its previews, offloading and interrupt."""

from dataclasses import dataclass
from typing import Any

import comfy.model_management
import comfy.sample
import comfy.samplers
import latent_preview
import node_helpers
import torch
from torch import Tensor

from ...beyondhaze_core.generation.base import AttentionTap, Tile
from ...beyondhaze_core.generation.latent import TAPPED_STEPS, VAE_STRIDE
from ...beyondhaze_core.imaging.tensors import check_output
from .attention import add_tap, stop_skipping_steps

Conditioning = list[list[Any]]

# The first two choose their own steps, which a pixel's strength and the map rely on. The third seeds torch globally.
SAMPLERS = [name for name in comfy.samplers.KSampler.SAMPLERS if name not in ("dpm_fast", "dpm_adaptive", "ddim")]


@dataclass(frozen=True)
class Sampler:
    model: Any
    vae: Any
    negative: Conditioning
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str

    def sigmas(self) -> Tensor:
        sampling = self.model.get_model_object("model_sampling")
        sigmas: Tensor = comfy.samplers.calculate_sigmas(sampling, self.scheduler, self.steps)
        return sigmas.cpu()

    def encode(self, image: Tensor) -> Tensor:
        latent: Tensor = self.vae.encode(image.movedim(1, -1)).float()
        check_output(latent, "The VAE")
        return latent

    def decode(self, latent: Tensor, like: Tensor) -> Tensor:
        image: Tensor = self.vae.decode(latent).movedim(-1, 1).to(like)
        check_output(image, "The VAE")
        return image

    def sample(
        self,
        tile: Tile,
        latent: Tensor,
        positive: Conditioning,
        inputs: dict[str, Tensor],
        sigmas: Tensor,
        tap: AttentionTap | None,
        release: Tensor | None = None,
    ) -> Tensor:
        """Noise ``latent`` to the first of ``sigmas`` and denoise it. ``inputs`` go to an inpainting model.

        With ``release``, each pixel is held at ``latent`` until the noise has fallen to its value there.
        """
        model = self.model.clone()
        if release is not None:
            model.set_model_denoise_mask_function(lambda sigma, mask, **_: (sigma[0] <= mask * 1.001).to(mask))
        tapped = sigmas[:-1][-TAPPED_STEPS:].tolist()
        # With no tap too, so that the map is of the picture that was given.
        stop_skipping_steps(model, tapped[0])
        if tap:
            add_tap(model, tap, tapped)
        preview = latent_preview.prepare_callback(model, len(sigmas) - 1)

        def after_step(*state: Any) -> None:
            comfy.model_management.throw_exception_if_processing_interrupted()
            preview(*state)

        result: Tensor = comfy.sample.sample_custom(
            model,
            tile.noise(latent.shape[1], VAE_STRIDE).contiguous(),
            self.cfg,
            comfy.samplers.sampler_object(self.sampler_name),
            sigmas.clone(),
            node_helpers.conditioning_set_values(positive, inputs),
            node_helpers.conditioning_set_values(self.negative, inputs),
            latent,
            noise_mask=release,
            callback=after_step,
            disable_pbar=True,
            seed=tile.seed % 2**63,
        ).to(torch.float32)
        check_output(result, "The checkpoint")
        return result
