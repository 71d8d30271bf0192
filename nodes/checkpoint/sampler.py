"""A native MODEL and VAE, run by ComfyUI's own sampler with its previews, offloading and interrupt."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import comfy.sample
import comfy.samplers
import latent_preview
import torch
from torch import Tensor

from ...beyondhaze_core.generation.base import AttentionTap, Tile
from ...beyondhaze_core.generation.latent import TAPPED_STEPS
from ...beyondhaze_core.imaging.tensors import check_output, size_of
from ...beyondhaze_core.progress import Progress
from ..progress import show_preview
from .attention import add_tap, stop_skipping_steps

Conditioning = list[list[Any]]
"""ComfyUI's: pairs of a prompt's tokens and a dictionary of all else, such as a ControlNet."""

# The first two choose their own steps, which a pixel's strength and the map rely on. The third seeds torch globally.
SAMPLERS = [name for name in comfy.samplers.KSampler.SAMPLERS if name not in ("dpm_fast", "dpm_adaptive", "ddim")]
_PLACED = {"control", "reference_latents", "concat_latent_image", "mask", "area", "gligen"}


def spans_the_photo(conditioning: Conditioning) -> bool:
    """Whether it holds a picture or a region, which ComfyUI would stretch over each tile."""
    return any(_PLACED & extras.keys() for _, extras in conditioning)


@dataclass(frozen=True)
class Sampler:
    model: Any
    vae: Any
    stride: int
    negative: Conditioning
    steps: int
    cfg: float
    sampler_name: str
    scheduler: str

    def sigmas(self, denoise: float = 1.0) -> Tensor:
        """KSampler's own: all the steps, within the last ``denoise`` of the schedule."""
        stock = comfy.samplers.KSampler(self.model, self.steps, "cpu", self.sampler_name, self.scheduler, denoise)
        sigmas: Tensor = stock.sigmas
        return sigmas

    def encode(self, image: Tensor) -> Tensor:
        """``[1, C, h, w]``, or ``[1, C, 1, h, w]`` from a VAE that takes a picture as a video of one frame."""
        latent: Tensor = self.vae.encode(image.movedim(1, -1)).float()
        if latent.shape[-1] * self.stride != image.shape[-1]:
            raise ValueError("This VAE does not belong to the model: its latents have another scale.")
        check_output(latent, "The VAE")
        return latent

    def decode(self, latent: Tensor, like: Tensor) -> Tensor:
        image: Tensor = self.vae.decode(latent).flatten(0, -4)[:1, ..., :3].movedim(-1, 1).to(like)
        check_output(image, "The VAE")
        return image

    def sample(
        self,
        tile: Tile,
        latent: Tensor,
        positive: Conditioning,
        inputs: dict[str, Tensor],
        sigmas: Tensor,
        progress: Progress,
        tap: AttentionTap | None,
        release: Tensor | None = None,
    ) -> Tensor:
        """Noise ``latent`` to the first of ``sigmas`` and denoise it.

        ``inputs`` go to an inpainting model, unless the conditioning has its own.
        With ``release``, each pixel is held at ``latent`` until the noise has fallen to its value there.
        """
        if size_of(tile.faithful) != tile.frame and spans_the_photo(positive + self.negative):
            raise ValueError(
                "The picture does not fit in memory at once, and conditioning that holds a picture or a region "
                "cannot be cut into tiles. Lower the Checkpoint Generator's resolution."
            )
        model = self.model.clone()
        if release is not None:
            model.set_model_denoise_mask_function(lambda sigma, mask, **_: (sigma[0] <= mask * 1.001).to(mask))
        tapped = sigmas[:-1][-TAPPED_STEPS:].tolist()
        # With no tap too, so that the map is of the picture that was given.
        stop_skipping_steps(model, tapped[0])
        if tap:
            add_tap(model, tap, tapped)
        previewer = latent_preview.get_previewer(model.load_device, model.model.latent_format)

        def after_step(step: int, denoised: Tensor, _: Tensor, steps: int) -> None:
            progress(min(1.0, (step + 1) / steps))
            if previewer:
                show_preview(previewer.decode_latent_to_preview_image("JPEG", denoised))

        with _explaining_misfit(positive):
            result: Tensor = comfy.sample.sample_custom(
                model,
                tile.noise(latent.shape[1], self.stride).reshape(latent.shape).contiguous(),
                self.cfg,
                comfy.samplers.sampler_object(self.sampler_name),
                sigmas.clone(),
                *([[tokens, inputs | extras] for tokens, extras in side] for side in (positive, self.negative)),
                latent,
                noise_mask=release,
                callback=after_step,
                disable_pbar=True,
                seed=tile.seed % 2**63,
            ).to(torch.float32)
        check_output(result, "The checkpoint")
        return result


@contextmanager
def _explaining_misfit(positive: Conditioning) -> Iterator[None]:
    """Models do not declare which text encoder they read. The wrong one fails in the first layer that it reaches."""
    try:
        yield
    except RuntimeError as error:
        if not re.search("shapes cannot be multiplied|normalized_shape", str(error)):
            raise
        raise ValueError(
            f"This CLIP does not belong to the model, or a ControlNet does not: the prompt has "
            f"{positive[0][0].shape[-1]} values a token. Connect the model's own text encoder. ({error})"
        ) from error
