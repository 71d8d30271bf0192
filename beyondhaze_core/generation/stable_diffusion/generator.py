"""The paper's inference (section 3.3): conditioned on the hazy photo, from the low prompt to the high one."""

from pathlib import Path

import torch
from diffusers import EulerDiscreteScheduler
from torch import Tensor, nn

from ...imaging.tensors import check_output, check_setting, size_of
from ...progress import Progress
from ..attention import tapping
from ..base import AttentionTap, Tile, TileLayout
from ..latent import STEPS, TAPPED_STEPS, VAE_STRIDE, latent_layout, without_vae_error
from ..lora_file import Lora, layer_name
from .model import NOISE_SCHEDULE, StableDiffusion, half_precision


class LoraGenerator:
    """Samples ``model``, which already holds its LoRA, between the embeddings ``low`` and ``high``."""

    def __init__(self, model: StableDiffusion, low: Tensor, high: Tensor, resolution: int, steps: int = STEPS) -> None:
        check_setting("steps", steps, 1, 1000)
        self.model, self.low, self.high, self.resolution, self.steps = model, low, high, resolution, steps

    @classmethod
    def load(
        cls,
        base: str | Path | StableDiffusion,
        lora: str | Path,
        *,
        steps: int = STEPS,
        device: torch.device | str = "cpu",
        dtype: torch.dtype | None = None,
    ) -> LoraGenerator:
        """``base`` is a checkpoint file, a diffusers folder or a hub id, and ``lora`` a file from train_lora.py."""
        file = Lora(lora)
        model = base if isinstance(base, StableDiffusion) else StableDiffusion.load(base)
        layers = {layer_name(name): m for name, m in model.unet.named_modules() if isinstance(m, nn.Linear)}
        file.check_base(model.family, {name: layer.weight.shape for name, layer in layers.items()})
        for name in file.layers:
            layers[name].weight.add_(file.change(name).to(layers[name].weight))
        low, high = model.embed([file.info.low_prompt, file.info.high_prompt]).to(device)
        model.text_encoder = None
        model.to(device, dtype or half_precision(torch.device(device)))
        return cls(model, low, high, file.info.resolution, steps)

    @property
    def layout(self) -> TileLayout:
        return latent_layout(self.resolution)

    def share(self, level: float, lost: Tensor) -> Tensor:
        return torch.ones_like(lost)

    @torch.no_grad()
    def generate(self, tile: Tile, level: float, progress: Progress, tap: AttentionTap | None = None) -> Tensor:
        hazy, faithful = self.model.encode(torch.cat([tile.hazy, tile.faithful])).chunk(2)
        prompt = torch.lerp(self.low, self.high, level)[None]
        latent = self.sample(faithful, tile.noise(4, VAE_STRIDE).to(hazy), prompt, hazy, progress, tap)
        decoded, round_trip = (self.model.decode(z).to(tile.faithful.device) for z in (latent, faithful))
        check_output(decoded + round_trip, self.model.name)
        return without_vae_error(decoded.clamp(0, 1), round_trip.clamp(0, 1), tile.faithful, level * tile.lost)

    @torch.no_grad()
    def sample(
        self,
        start: Tensor,
        noise: Tensor,
        prompt: Tensor,
        hazy: Tensor,
        progress: Progress,
        tap: AttentionTap | None = None,
    ) -> Tensor:
        """Euler steps over the whole schedule, from the latent ``start`` under all the noise.

        In training, the last timestep still shows a picture's brightness. From noise alone, a night comes out grey.
        """
        scheduler = EulerDiscreteScheduler(**NOISE_SCHEDULE, timestep_spacing="trailing")
        scheduler.set_timesteps(self.steps, device=hazy.device)
        latent = start + noise * float(scheduler.sigmas[0] ** 2 + 1) ** 0.5
        for step, timestep in enumerate(scheduler.timesteps):
            with tapping(self.model.unet, tap if step >= self.steps - TAPPED_STEPS else None, size_of(hazy)):
                predicted = self.model(scheduler.scale_model_input(latent, timestep), timestep, prompt, hazy)
            latent = scheduler.step(predicted, timestep, latent).prev_sample
            progress((step + 1) / self.steps)
        return latent
